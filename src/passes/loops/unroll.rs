//! Copies of a body in the place of the node that runs it.

use rustc_hash::FxHashMap;

use crate::analysis::Builder;
use crate::graph::{DType, Graph, Node, Tensor, ValueId};
use crate::operators::states;
use crate::rewrite::Rewrite;

/// What one rule may add to a model. More would keep a builder busy for hours.
const MAX_NODES: usize = 20_000;

/// Keeps count, since loops inside each other multiply.
#[derive(Default)]
pub struct Inliner {
    added_nodes: usize,
}

impl Inliner {
    /// A Loop whose count is known.
    pub fn unroll(&mut self, b: &Builder, node: &Node) -> Option<Rewrite> {
        let body = node.graph("body")?;
        let turns = usize::try_from(b.analysis().turns(node)?.known()?).ok()?;
        let mut carried: Vec<_> =
            states(node).iter().map(|state| node.input(state.initial)).collect::<Option<_>>()?;
        let mut stacks = vec![vec![]; body.outputs.len().checked_sub(1 + carried.len())?];
        if turns == 0 && !stacks.is_empty() {
            return None;
        }
        self.reserve(body, turns)?;
        let like_input = |index: usize, dtype, value| {
            let shape = vec![1; b.rank(body.inputs[index]).unwrap_or(0) as usize];
            b.constant(Tensor::from_ints(dtype, shape, [value]))
        };
        for turn in 0..turns {
            let leading = [like_input(0, DType::I64, turn as i128), like_input(1, DType::Bool, 1)];
            let outputs = inline(b, body, &[&leading[..], &carried].concat());
            let (next, rows) = outputs[1..].split_at(carried.len());
            stacks.iter_mut().zip(rows).for_each(|(stack, &row)| stack.push(b.unsqueeze(row, &[0])));
            carried = next.into();
        }
        carried.extend(stacks.into_iter().map(|rows| b.concat(rows, 0)));
        Some(Rewrite::Values(carried))
    }

    /// The outputs of a body for each list of arguments.
    pub fn map(&mut self, b: &Builder, body: &Graph, calls: &[Vec<ValueId>]) -> Option<Vec<Vec<ValueId>>> {
        if calls.iter().any(|arguments| arguments.len() != body.inputs.len()) {
            return None;
        }
        self.reserve(body, calls.len())?;
        Some(calls.iter().map(|arguments| inline(b, body, arguments)).collect())
    }

    fn reserve(&mut self, body: &Graph, copies: usize) -> Option<()> {
        let nodes = copies.checked_mul(body.all_nodes().len() + body.outputs.len())?;
        self.added_nodes = self.added_nodes.checked_add(nodes).filter(|&total| total <= MAX_NODES)?;
        Some(())
    }
}

/// Adds a copy of a body's nodes, and gives its outputs.
fn inline(b: &Builder, body: &Graph, arguments: &[ValueId]) -> Vec<ValueId> {
    let twin = |id: ValueId| {
        let value = b.values()[id].clone();
        let twin = b.value(&value.name);
        value.declared.into_iter().for_each(|declared| b.declare(twin, declared));
        (id, twin)
    };
    let mut twins: FxHashMap<_, _> = body.definitions().into_iter().skip(arguments.len()).map(twin).collect();
    twins.extend(body.inputs.iter().copied().zip(arguments.iter().copied()));
    let mut copy = body.clone();
    copy.replace_uses(&|id| twins.get(&id).copied().unwrap_or(id));
    redefine(&mut copy, &twins);
    b.extend(copy.nodes);
    copy.outputs.iter().map(|output| output.value).collect()
}

fn redefine(graph: &mut Graph, twins: &FxHashMap<ValueId, ValueId>) {
    graph.inputs.iter_mut().for_each(|id| *id = twins[id]);
    for node in &mut graph.nodes {
        // Names must not repeat, and a node without one goes by its result's.
        node.name.clear();
        node.outputs.iter_mut().flatten().for_each(|id| *id = twins[id]);
        node.subgraphs_mut().for_each(|subgraph| redefine(subgraph, twins));
    }
}

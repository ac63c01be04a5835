//! Composite operators as exporters spell them out.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::{Graph, Node, Op, ValueId, Values};

/// How many nodes may lie between a norm's sum of squares and its division.
const MAX_STEPS: usize = 8;

/// A normalization: a sum of squares, what makes a deviation of it, and the division by that.
pub struct Norm {
    /// The results of its nodes.
    pub members: Vec<ValueId>,
    /// Its input less the mean, if it starts with that as a layer norm does.
    pub centred: Option<ValueId>,
}

pub fn spelled_out_norms(graph: &Graph, values: &Values) -> Vec<Norm> {
    let (producers, consumers) = (graph.producers(), graph.consumers());
    let producer = |node: &Node, index| producers.get(&node.input(index)?).copied();
    let norm = |sum: &Node| {
        let square = match sum.op {
            Op::ReduceL2 | Op::ReduceSumSquare => sum,
            Op::ReduceMean | Op::ReduceSum => producer(sum, 0).filter(|node| is_square(node, values))?,
            _ => return None,
        };
        let centring = producer(square, 0).filter(|node| node.op == Op::Sub).and_then(|difference| {
            Some([difference, producer(difference, 1).filter(|node| node.op == Op::ReduceMean)?])
        });
        let before = [square, sum].into_iter().chain(centring.into_iter().flatten());
        let members = before.flat_map(Node::results).chain(after(sum, &consumers, values)).collect();
        Some(Norm { members, centred: centring.and_then(|[difference, _]| difference.output(0)) })
    };
    graph.all_nodes().into_iter().filter_map(norm).collect()
}

/// The members of those that have the form of a layer norm.
pub fn layer_norm_members(graph: &Graph, values: &Values) -> FxHashSet<ValueId> {
    spelled_out_norms(graph, values)
        .into_iter()
        .filter(|norm| norm.centred.is_some())
        .flat_map(|norm| norm.members)
        .collect()
}

fn is_square(node: &Node, values: &Values) -> bool {
    let exponent = || values.constant(node.input(1)?).filter(|tensor| tensor.len() == 1);
    let is_two = |tensor: &crate::graph::Tensor| {
        tensor.floats().is_some_and(|floats| floats.eq([2.0]))
            || tensor.ints().is_some_and(|ints| ints.eq([2]))
    };
    match node.op {
        Op::Mul => node.input(0) == node.input(1),
        Op::Pow => exponent().is_some_and(is_two),
        _ => false,
    }
}

fn after(sum: &Node, consumers: &FxHashMap<ValueId, Vec<&Node>>, values: &Values) -> Vec<ValueId> {
    let (mut members, mut statistics) = (vec![], sum.results().collect::<Vec<_>>());
    for _ in 0..MAX_STEPS {
        for node in std::mem::take(&mut statistics).iter().filter_map(|id| consumers.get(id)).flatten() {
            let is_statistic = match node.op {
                Op::Add
                | Op::Clip
                | Op::Expand
                | Op::Max
                | Op::Pow
                | Op::Reciprocal
                | Op::Relu
                | Op::Reshape
                | Op::Sqrt
                | Op::Sub
                | Op::Unsqueeze => true,
                Op::Div | Op::Mul => node.operands().any(|id| values.constant(id).is_some()),
                _ => continue,
            };
            if let Some(id) = node.output(0).filter(|id| !members.contains(id)) {
                members.push(id);
                statistics.extend(is_statistic.then_some(id));
            }
        }
    }
    members
}

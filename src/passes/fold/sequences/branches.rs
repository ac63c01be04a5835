//! Sequences that come out of an If.

use crate::graph::{Extent, Node, Op, Output, Type, ValueId};
use crate::rewrite::{Context, Rewrite};

const BRANCHES: [&str; 2] = ["then_branch", "else_branch"];

/// Where both branches make a sequence in the same way, the If chooses its items instead.
pub fn choose_items(b: &Context, node: &Node) -> Option<Rewrite> {
    let (index, makers) = (0..node.outputs.len()).find_map(|index| Some((index, makers(node, index)?)))?;
    let mut results: Vec<_> = node.outputs.iter().map(|_| b.value("result")).collect();
    let mut choice = Node { outputs: results.iter().copied().map(Some).collect(), ..node.clone() };
    choice.outputs.remove(index);
    for name in BRANCHES {
        choice.graph_mut(name)?.outputs.remove(index);
    }
    let kept = usize::from(makers[0].op == Op::SequenceInsert);
    let mut operands: Vec<_> = makers[0].operands().take(kept).collect();
    for items in makers[0].operands().zip(makers[1].operands()).skip(kept) {
        for (name, item) in BRANCHES.into_iter().zip([items.0, items.1]) {
            choice.graph_mut(name)?.outputs.push(output_of(b, item)?);
        }
        let chosen = b.value("item");
        choice.outputs.push(Some(chosen));
        operands.push(chosen);
    }
    for (name, maker) in BRANCHES.into_iter().zip(makers) {
        let branch = choice.graph_mut(name)?;
        let uses = branch.use_counts();
        branch
            .nodes
            .retain(|node| node.outputs != maker.outputs || node.results().any(|id| uses.contains_key(&id)));
    }
    b.push(choice);
    results[index] = b.op(makers[0].op, operands);
    Some(Rewrite::Values(results))
}

/// The nodes behind a result, if both list as many items, or both append to the same sequence.
fn makers(node: &Node, index: usize) -> Option<[&Node; 2]> {
    let maker = |name| {
        let branch = node.graph(name)?;
        let result = branch.original(branch.outputs.get(index)?.value);
        branch.nodes.iter().find(|node| node.output(0) == Some(result))
    };
    let (yes, no) = (maker(BRANCHES[0])?, maker(BRANCHES[1])?);
    let appends = yes.op == Op::SequenceInsert && yes.input(2).is_none() && yes.input(0) == no.input(0);
    let are_alike = yes.op == no.op && yes.operands().count() == no.operands().count();
    (are_alike && (appends || yes.op == Op::SequenceConstruct)).then_some([yes, no])
}

/// A subgraph's output, declared with the type and the rank of its value.
pub fn output_of(b: &Context, value: ValueId) -> Option<Output> {
    let declared = Type::tensor(b.dtype(value)?, (0..b.rank(value)?).map(|_| Extent::Unknown));
    Some(Output { name: "item".into(), value, declared: Some(declared) })
}

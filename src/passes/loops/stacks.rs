//! Stacks: tensors whose first axis counts the turns of a loop, with one row for each.

use crate::analysis::Builder;
use crate::graph::{Extent, Graph, Node, Op, Output, Type, ValueId};
use crate::operators::State;

/// The node that makes a state's next value of its current one, if nothing else reads either.
pub fn sole_update<'a>(body: &'a Graph, state: &State) -> Option<&'a Node> {
    let [update] = updates(body, state)?.try_into().ok()?;
    Some(update)
}

/// The chain of nodes from a state's current value to its next, if nothing else reads a link of it.
pub fn updates<'a>(body: &'a Graph, state: &State) -> Option<Vec<&'a Node>> {
    let (uses, producers) = (body.use_counts(), body.producers());
    let (mut link, mut chain) = (body.outputs.get(state.next)?.value, vec![]);
    while uses[&link] == 1 {
        if link == state.current {
            return Some(chain.into_iter().rev().filter(|node: &&Node| node.op != Op::Identity).collect());
        }
        let node = *producers.get(&link).filter(|node| node.output(0) == Some(link))?;
        chain.push(node);
        link = node.input(0)?;
    }
    None
}

/// Adds a Loop like this one that stacks `row` in place of carrying its state number `index`.
///
/// Gives the stack, and a value for each result of `node`, of which the caller replaces that state's.
pub fn stack_instead(
    b: &Builder,
    node: &Node,
    index: usize,
    row: ValueId,
) -> Option<(ValueId, Vec<ValueId>)> {
    if !has_one_shape(b, node, row) {
        return None;
    }
    let fact = b.fact(row);
    let declared = Type::tensor(fact.dtype?, fact.shape.as_ref()?.iter().map(|_| Extent::Unknown));
    let results: Vec<_> = node.outputs.iter().map(|_| b.value("result")).collect();
    let stack = *results.get(index)?;

    let mut stacking = Node { outputs: results.iter().copied().map(Some).collect(), ..node.clone() };
    stacking.inputs.remove(2 + index);
    stacking.outputs[index..].rotate_left(1);
    let body = stacking.graph_mut("body")?;
    let mut dropped = body.inputs.remove(2 + index);
    // The update and the Identities behind it form one chain.
    body.nodes.retain(|node| match node.output(0).filter(|_| node.input(0) == Some(dropped)) {
        Some(result) => {
            dropped = result;
            false
        }
        None => true,
    });
    body.outputs.remove(1 + index);
    body.outputs.push(Output { name: "row".into(), value: row, declared: Some(declared) });
    if body.outputs.len() != results.len() + 1 {
        return None;
    }
    b.push(stacking);
    Some((stack, results))
}

/// Whether a value in a loop's body has the same shape in every turn. A size that may differ is a new
/// variable each time that the body is analysed.
fn has_one_shape(b: &Builder, node: &Node, id: ValueId) -> bool {
    let first = b.fact(id);
    b.infer(node);
    first.shape.is_some() && first.shape == b.fact(id).shape
}

/// Moves the axis that counts the rows from one place to another.
pub fn move_rows(b: &Builder, stack: ValueId, from: i64, to: i64) -> Option<ValueId> {
    let mut order: Vec<_> = (0..b.rank(stack)?).filter(|&axis| axis != from).collect();
    order.insert(to as usize, from);
    Some(b.transpose(stack, &order))
}

/// The Concat of all rows along one of their axes.
pub fn join_rows(b: &Builder, stack: ValueId, axis: i64) -> Option<ValueId> {
    let (rank, moved) = (b.rank(stack)?, move_rows(b, stack, 0, axis)?);
    let sizes = |axes| b.slice(b.op(Op::Shape, [moved]), 0, axes);
    let joined = b.op(Op::Mul, [sizes(axis..axis + 1), sizes(axis + 1..axis + 2)]);
    let shape = b.concat([sizes(0..axis), joined, sizes(axis + 2..rank)], 0);
    let may_be_empty = b.fact(moved).shape.as_ref()?.iter().any(|size| !size.is_at_least(1));
    Some(b.op_with(Op::Reshape, [moved, shape], may_be_empty.then_some(("allowzero", 1.into()))))
}

//! Loops that do more with a sequence than to append one item, and that cannot be unrolled.

use super::branches::output_of;
use super::lists::items;
use super::rows::sequence_after;
use crate::graph::{DType, Node, Op, Output};
use crate::operators::{State, states};
use crate::passes::loops::{join_rows, sole_update, stack_instead, updates};
use crate::rewrite::{Context, Rewrite};

/// A loop that appends several like items in each turn stacks them in blocks.
pub fn collected_in_blocks(b: &Context, node: &Node) -> Option<Rewrite> {
    let body = node.graph("body")?;
    let (index, inserts) = states(node).iter().enumerate().find_map(|(index, state)| {
        let inserts = updates(body, state)?;
        (inserts.len() > 1 && inserts.iter().all(|insert| is_append(insert))).then_some((index, inserts))
    })?;
    let items: Vec<_> = inserts.iter().filter_map(|insert| insert.input(1)).collect();
    let shape = b.fact(*items.first()?).shape.clone()?;
    if items.iter().any(|&item| b.fact(item).shape.as_ref() != Some(&shape)) {
        return None;
    }
    let block = b.concat(items.iter().map(|&item| b.unsqueeze(item, &[0])), 0);
    let mut node = node.clone();
    node.graph_mut("body")?.nodes.extend(b.take_nodes());
    let (blocks, mut results) = stack_instead(b, &node, index, block)?;
    results[index] = sequence_after(b, node.input(2 + index)?, join_rows(b, blocks, 0)?)?;
    Some(Rewrite::Values(results))
}

/// A loop that puts each item first, as a backward pass over time does, stacks them and turns the stack over.
pub fn collected_backwards(b: &Context, node: &Node) -> Option<Rewrite> {
    let body = node.graph("body")?;
    let (index, insert) = states(node).iter().enumerate().find_map(|(index, state)| {
        let insert = sole_update(body, state).filter(|update| update.op == Op::SequenceInsert)?;
        (b.fact(insert.input(2)?).ints()? == [0]).then_some((index, insert))
    })?;
    let initial = node.input(2 + index).filter(|&initial| b.made_by(initial, Op::SequenceEmpty).is_some())?;
    let (stack, mut results) = stack_instead(b, node, index, insert.input(1)?)?;
    let rows = b.size(stack, 0);
    let last = b.cast(b.op(Op::Sub, [rows, b.number(DType::I64, 1.0)]), DType::I32);
    let backwards = b.op(Op::Sub, [last, b.count_to(rows, DType::I32)]);
    results[index] = sequence_after(b, initial, b.op(Op::Gather, [stack, backwards]))?;
    Some(Rewrite::Values(results))
}

/// A loop that reads the last item of its sequence carries that item beside it.
pub fn carry_last_item(b: &Context, node: &Node) -> Option<Rewrite> {
    let (body, states) = (node.graph("body")?, states(node));
    let reads_last = |read: &Node, state: &State| {
        let position = read.input(1).filter(|_| read.op == Op::SequenceAt);
        read.input(0) == Some(state.current) && position.is_some_and(|id| b.fact(id).ints() == Some(vec![-1]))
    };
    let state = states.iter().find(|state| body.nodes.iter().any(|read| reads_last(read, state)))?;
    let next = body.original(body.outputs.get(state.next)?.value);
    let insert = body.nodes.iter().find(|insert| insert.output(0) == Some(next) && is_append(insert))?;
    let first = items(b, node.input(state.initial)?)?.pop()?;
    let (last, output) = (b.value("last"), Output { value: insert.input(1)?, ..output_of(b, first)? });
    b.declare(last, output.declared.clone()?);

    let mut node = node.clone();
    node.inputs.push(Some(first));
    node.outputs.resize(body.outputs.len() - 1, None);
    node.outputs.insert(states.len(), Some(b.value("last")));
    let body = node.graph_mut("body")?;
    body.inputs.push(last);
    body.outputs.insert(1 + states.len(), output);
    for read in body.nodes.iter_mut().filter(|read| reads_last(read, state)) {
        *read = Node::new(Op::Identity, [last], read.output(0)?);
    }
    Some(node.into())
}

fn is_append(node: &Node) -> bool {
    node.op == Op::SequenceInsert && node.input(2).is_none()
}

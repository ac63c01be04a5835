//! Sequences whose items all have one shape, as the rows of a tensor. Their length may vary.

use super::lists::{drops_axis, items};
use crate::graph::{Node, Op, ValueId};
use crate::operators::{axis_index, states};
use crate::passes::loops::{join_rows, move_rows, sole_update, stack_instead};
use crate::rewrite::{Context, Rewrite};

pub fn item(b: &Context, node: &Node) -> Option<Rewrite> {
    let position = b.reshape(node.input(1)?, &[]);
    Some(b.op(Op::Gather, [stack_of(b, node.input(0)?)?, position]).into())
}

pub fn length(b: &Context, node: &Node) -> Option<Rewrite> {
    Some(b.size(stack_of(b, node.input(0)?)?, 0).into())
}

pub fn concat(b: &Context, node: &Node) -> Option<Rewrite> {
    let stack = stack_of(b, node.input(0)?)?;
    let (rank, axis) = (b.rank(stack)? as usize, node.int("axis")?);
    let joined = match node.flag("new_axis") {
        true => move_rows(b, stack, 0, axis_index(axis, rank)? as i64),
        false => join_rows(b, stack, axis_index(axis, rank - 1)? as i64),
    };
    Some(joined?.into())
}

pub fn append(b: &Context, node: &Node) -> Option<Rewrite> {
    if node.input(2).is_some() {
        return None;
    }
    let stack = one_above_the_other(b, stack_of(b, node.input(0)?)?, b.unsqueeze(node.input(1)?, &[0]))?;
    Some(sequence_of(b, stack).into())
}

/// A loop that only appends one item to a sequence in each turn stacks the items instead.
pub fn collected_by_loop(b: &Context, node: &Node) -> Option<Rewrite> {
    let body = node.graph("body")?;
    let (index, insert) = states(node).iter().enumerate().find_map(|(index, state)| {
        let is_sequence = b.fact(state.current).is_container;
        let update = is_sequence.then(|| sole_update(body, state))??;
        (update.op == Op::SequenceInsert && update.input(2).is_none()).then_some((index, update))
    })?;
    let (stack, mut results) = stack_instead(b, node, index, insert.input(1)?)?;
    results[index] = sequence_after(b, node.input(2 + index)?, stack)?;
    Some(Rewrite::Values(results))
}

/// The items of `initial`, and then the rows of a stack.
pub fn sequence_after(b: &Context, initial: ValueId, mut stack: ValueId) -> Option<ValueId> {
    if b.made_by(initial, Op::SequenceEmpty).is_none() {
        stack = one_above_the_other(b, stack_of(b, initial)?, stack)?;
    }
    Some(sequence_of(b, stack))
}

/// The items along a new first axis.
fn stack_of(b: &Context, sequence: ValueId) -> Option<ValueId> {
    if let Some(items) = items(b, sequence) {
        let shape = b.fact(*items.first()?).shape.clone()?;
        let are_alike = items.iter().all(|&item| b.fact(item).shape.as_ref() == Some(&shape));
        return are_alike.then(|| b.concat(items.iter().map(|&item| b.unsqueeze(item, &[0])), 0));
    }
    let split = b.made_by(sequence, Op::SplitToSequence)?;
    let whole = split.input(0)?;
    let axis = axis_index(split.int("axis")?, b.rank(whole)? as usize)? as i64;
    if split.input(1).is_some_and(|each| b.rank(each) != Some(0) || b.fact(each).ints() != Some(vec![1])) {
        return None;
    }
    let stack = move_rows(b, whole, axis, 0)?;
    Some(if drops_axis(b, split) { stack } else { b.unsqueeze(stack, &[axis + 1]) })
}

fn sequence_of(b: &Context, stack: ValueId) -> ValueId {
    b.op_with(Op::SplitToSequence, [stack], [("keepdims", 0.into())])
}

/// `None` unless the rows of both are known to have one shape.
fn one_above_the_other(b: &Context, first: ValueId, second: ValueId) -> Option<ValueId> {
    let [above, below] = [first, second].map(|stack| b.fact(stack));
    (above.shape.as_ref()?[1..] == below.shape.as_ref()?[1..]).then(|| b.concat([first, second], 0))
}

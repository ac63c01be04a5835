//! Operators that move the elements of each sequence in a batch by its own amount.

use super::tensors::{expand_as, int32, on_axis, positions, size32, with_trailing_axes};
use crate::graph::{DType, Node, Op, ValueId};
use crate::operators::axis_index;
use crate::rewrite::{Context, Rewrite};

/// A builder's own TensorScatter writes into the caller's buffer, so its cache must be an input, and
/// its result an output. One of FLOAT32 no longer is once a lower precision has put a Cast behind it.
pub fn may_run_in_place(b: &Context, node: &Node) -> bool {
    let updates_an_input =
        b.visible_inputs().any(|id| node.input(0) == Some(id) && !b.fact(id).is(DType::F32));
    updates_an_input && node.results().all(|id| b.is_output(id))
}

pub fn tensor_scatter(b: &Context, node: &Node) -> Option<Rewrite> {
    let (cache, update) = (node.input(0)?, node.input(1)?);
    let rank = b.rank(cache).filter(|&rank| b.rank(update) == Some(rank))? as usize;
    let axis = axis_index(node.int("axis")?, rank).filter(|&axis| axis > 0)?;
    let mut places = positions(b, update, axis)?;
    if let Some(starts) = node.input(2) {
        places = b.op(Op::Add, [per_sequence(b, starts, rank - 1)?, places]);
    }
    let places = match node.string("mode")? {
        "linear" => places,
        "circular" => b.op(Op::Mod, [places, size32(b, cache, axis)]),
        _ => return None,
    };
    Some(on_axis(b, Op::ScatterElements, [cache, expand_as(b, places, update), update], axis).into())
}

pub fn reversal(b: &Context, node: &Node) -> Option<Rewrite> {
    let x = node.input(0)?;
    let rank = b.rank(x)? as usize;
    let (batch, time) =
        (axis_index(node.int("batch_axis")?, rank)?, axis_index(node.int("time_axis")?, rank)?);
    let (lengths, steps) = (per_sequence(b, node.input(1)?, rank - batch - 1)?, positions(b, x, time)?);
    let mirrored = b.op(Op::Sub, [b.op(Op::Sub, [lengths, int32(b, 1)]), steps]);
    let sources = b.op(Op::Where, [b.op(Op::Less, [steps, lengths]), mirrored, steps]);
    Some(on_axis(b, Op::GatherElements, [x, expand_as(b, sources, x)], time).into())
}

/// A number for each sequence, with the axes that follow the batch's.
fn per_sequence(b: &Context, numbers: ValueId, trailing: usize) -> Option<ValueId> {
    (b.rank(numbers)? == 1).then(|| with_trailing_axes(b, b.cast(numbers, DType::I32), trailing))
}

//! Pools as one strided Slice for each place in the window, for the forms that a target's own lack.
//!
//! Each spatial axis is pooled by itself, so a window takes as many Slices as its sides add up to.

use crate::graph::{DType, Node, Op, ValueId};
use crate::passes::lower::windows::{Axis, explicit_axes, window_axes};
use crate::rewrite::{Context, Rewrite};

const MAX_SIDE: i64 = 64;

/// A dilated MaxPool, or one whose indices are used.
pub fn max_pool(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, axes) = (node.input(0)?, small_axes(node)?);
    let dtype = b.dtype(x).filter(|dtype| dtype.is_float())?;
    let mut values = padded(b, x, &axes, b.number(dtype, f64::NEG_INFINITY));
    let Some(result_indices) = node.output(1) else {
        for (index, axis) in axes.iter().enumerate() {
            values = b.op(Op::Max, taps(b, values, index, axis));
        }
        return Some(values.into());
    };
    if node.flag("storage_order") {
        return None;
    }
    let index_type = if b.fact(result_indices).range.fits(DType::I32) { DType::I32 } else { DType::I64 };
    let zero = b.number(index_type, 0.0);
    let mut indices = padded(b, positions(b, x, index_type)?, &axes, b.number(index_type, -1.0));
    // From the last axis, so that the first of equal elements in row-major order wins.
    for (index, axis) in axes.iter().enumerate().rev() {
        let candidates = taps(b, values, index, axis).into_iter().zip(taps(b, indices, index, axis));
        (values, indices) = candidates.reduce(|(best, at), (value, place)| {
            let wins = b.op(Op::Or, [b.op(Op::Greater, [value, best]), b.op(Op::Less, [at, zero])]);
            (b.op(Op::Where, [wins, value, best]), b.op(Op::Where, [wins, place, at]))
        })?;
    }
    Some(Rewrite::Values(vec![values, b.cast(indices, DType::I64)]))
}

/// A dilated AveragePool.
pub fn average_pool(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, axes) = (node.input(0)?, small_axes(node)?);
    let dtype = b.dtype(x)?;
    let mut mean = padded(b, x, &axes, b.number(dtype, 0.0));
    for (index, (axis, stated)) in axes.iter().zip(window_axes(node)?).enumerate() {
        let counts = b.op(Op::Sum, taps(b, counted_places(b, node, index, axis, &stated)?, index, axis));
        mean = b.op(Op::Div, [b.op(Op::Sum, taps(b, mean, index, axis)), counts]);
    }
    Some(mean.into())
}

/// Along one padded axis, 1 where an element counts toward the mean and 0 elsewhere. What `ceil_mode`
/// adds to the stated padding never counts.
fn counted_places(b: &Context, node: &Node, index: usize, axis: &Axis, stated: &Axis) -> Option<ValueId> {
    let x = node.input(0)?;
    let size = b.size(x, index as i64 + 2);
    let plus = |count: i64| b.cast(b.op(Op::Add, [size, b.number(DType::I64, count as f64)]), DType::I32);
    let places = b.count_to(plus(axis.before + axis.after), DType::I32);
    let (first, end) = match node.flag("count_include_pad") {
        true => (0, plus(axis.before + stated.after)),
        false => (axis.before, plus(axis.before)),
    };
    let is_before = b.op(Op::Less, [places, b.number(DType::I32, first as f64)]);
    let counts = b.op(Op::And, [b.op(Op::Not, [is_before]), b.op(Op::Less, [places, end])]);
    let other_axes: Vec<_> = (0..b.rank(x)?).filter(|&other| other != index as i64 + 2).collect();
    Some(b.unsqueeze(b.cast(counts, b.dtype(x)?), &other_axes))
}

fn small_axes(node: &Node) -> Option<Vec<Axis>> {
    explicit_axes(node).filter(|axes| axes.iter().all(|axis| axis.side <= MAX_SIDE))
}

fn padded(b: &Context, x: ValueId, axes: &[Axis], fill: ValueId) -> ValueId {
    let before = [0, 0].into_iter().chain(axes.iter().map(|axis| axis.before));
    let pads: Vec<_> = before.chain([0, 0]).chain(axes.iter().map(|axis| axis.after)).collect();
    b.op(Op::Pad, [x, b.ints(&pads), fill])
}

/// For each place in the window along one spatial axis, the element there of every window.
fn taps(b: &Context, x: ValueId, index: usize, axis: &Axis) -> Vec<ValueId> {
    let along = index as i64 + 2;
    let size = b.unsqueeze(b.size(x, along), &[0]);
    let tap = |place| {
        let start = place * axis.dilation;
        let end = b.op(Op::Sub, [size, b.ints(&[axis.reach() - 1 - start])]);
        b.op(Op::Slice, [x, b.ints(&[start]), end, b.ints(&[along]), b.ints(&[axis.stride])])
    };
    (0..axis.side).map(tap).collect()
}

/// Each element's place in row-major order.
fn positions(b: &Context, x: ValueId, dtype: DType) -> Option<ValueId> {
    let step = |outer, axis| {
        let size = b.cast(b.size(x, axis), dtype);
        b.op(Op::Add, [b.op(Op::Mul, [b.unsqueeze(outer, &[-1]), size]), b.count_to(size, dtype)])
    };
    Some((1..b.rank(x)?).fold(b.count_to(b.size(x, 0), dtype), step))
}

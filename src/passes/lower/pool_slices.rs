//! Pools as one strided Slice for each place in the window, for the forms that a target's own lack.
//!
//! Each spatial axis is pooled by itself, so a window takes as many Slices as its sides add up to.

use super::windows::{Axis, explicit_axes};
use crate::graph::{DType, Node, Op, ValueId};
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

/// A dilated AveragePool whose windows all count the same number of elements.
pub fn average_pool(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, axes) = (node.input(0)?, small_axes(node)?);
    let has_padding = axes.iter().any(|axis| axis.before + axis.after > 0);
    if has_padding && (node.flag("ceil_mode") || !node.flag("count_include_pad")) {
        return None;
    }
    let dtype = b.dtype(x)?;
    let mut mean = padded(b, x, &axes, b.number(dtype, 0.0));
    for (index, axis) in axes.iter().enumerate() {
        mean = b.op(Op::Div, [b.op(Op::Sum, taps(b, mean, index, axis)), b.number(dtype, axis.side as f64)]);
    }
    Some(mean.into())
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

//! Pools as one strided Slice for each place in the window, for the forms that a target's own lack.
//!
//! Each spatial axis is pooled by itself, so a window takes as many Slices as its sides add up to.

use super::{Math, padding};
use crate::graph::{DType, Node, Op, ValueId};
use crate::passes::lower::windows::{Axis, window_axes};
use crate::rewrite::Rewrite;

const MAX_SIDE: i64 = 64;

/// A dilated MaxPool, or one whose indices are used.
pub fn max_pool(m: &Math, node: &Node) -> Option<Rewrite> {
    let (x, axes, padding) = (node.input(0)?, small_axes(node)?, padding(m, node)?);
    let mut values = m.pad(x, 2, &padding, Some(m.number(m.float_type(x)?, f64::NEG_INFINITY)))?;
    let Some(result_indices) = node.output(1) else {
        for (index, axis) in axes.iter().enumerate() {
            values = m.op(Op::Max, taps(m, values, index, axis));
        }
        return Some(values.into());
    };
    let index_type = if m.fact(result_indices).range.fits(DType::I32) { DType::I32 } else { DType::I64 };
    let positions = positions(m, x, index_type, node.flag("storage_order"))?;
    let mut indices = m.pad(positions, 2, &padding, Some(m.number(index_type, -1.0)))?;
    // From the last axis, so that the first of equal elements in row-major order wins.
    for (index, axis) in axes.iter().enumerate().rev() {
        let candidates = taps(m, values, index, axis).into_iter().zip(taps(m, indices, index, axis));
        (values, indices) = candidates.reduce(|(best, at), (value, place)| {
            let wins = m.op(Op::Or, [m.op(Op::Greater, [value, best]), m.apply(Op::Less, at, 0)]);
            (m.op(Op::Where, [wins, value, best]), m.op(Op::Where, [wins, place, at]))
        })?;
    }
    Some(Rewrite::Values(vec![values, m.cast(indices, DType::I64)]))
}

/// A dilated AveragePool.
pub fn average_pool(m: &Math, node: &Node) -> Option<ValueId> {
    let (x, axes, padding) = (node.input(0)?, small_axes(node)?, padding(m, node)?);
    let mut mean = m.pad(x, 2, &padding, None)?;
    for (index, axis) in axes.iter().enumerate() {
        let counted = counted_places(m, node, index, axis, padding[index])?;
        let counts = m.op(Op::Sum, taps(m, counted, index, axis));
        mean = m.div(m.op(Op::Sum, taps(m, mean, index, axis)), counts);
    }
    Some(mean)
}

/// Along one padded axis, 1 where an element counts toward the mean and 0 elsewhere. What `ceil_mode`
/// adds to the stated padding never counts.
fn counted_places(
    m: &Math,
    node: &Node,
    index: usize,
    axis: &Axis,
    [before, after]: [ValueId; 2],
) -> Option<ValueId> {
    let (x, along) = (node.input(0)?, index as i64 + 2);
    let data_end = m.add(m.extent(x, along), before);
    let padded_end = m.add(data_end, after);
    let (first, end) = match node.flag("count_include_pad") {
        true if node.string("auto_pad")?.starts_with("SAME") => (m.int(0), padded_end),
        true => (m.int(0), m.add(data_end, axis.after)),
        false => (before, data_end),
    };
    let places = m.places(padded_end);
    let [is_early, is_before_end] = [first, end].map(|limit| m.op(Op::Less, [places, m.as_index(limit)]));
    let counts = m.op(Op::And, [m.op(Op::Not, [is_early]), is_before_end]);
    let other_axes: Vec<_> = (0..m.rank(x)?).filter(|&other| other != along).collect();
    Some(m.unsqueeze(m.cast(counts, m.dtype(x)?), &other_axes))
}

fn small_axes(node: &Node) -> Option<Vec<Axis>> {
    window_axes(node).filter(|axes| axes.iter().all(|axis| axis.side <= MAX_SIDE))
}

/// For each place in the window along one spatial axis, the element there of every window.
fn taps(m: &Math, x: ValueId, index: usize, axis: &Axis) -> Vec<ValueId> {
    let along = index as i64 + 2;
    let size = m.vector(&[m.extent(x, along)]);
    let tap = |place| {
        let start = place * axis.dilation;
        let end = m.sub(size, m.ints(&[axis.reach() - 1 - start]));
        m.op(Op::Slice, [x, m.ints(&[start]), end, m.ints(&[along]), m.ints(&[axis.stride])])
    };
    (0..axis.side).map(tap).collect()
}

/// Each element's place in the whole tensor. Column-major order only reverses the spatial axes.
fn positions(m: &Math, x: ValueId, dtype: DType, is_column_major: bool) -> Option<ValueId> {
    let mut order: Vec<_> = (0..m.rank(x)?).collect();
    if is_column_major {
        order[2..].reverse();
    }
    let step = |outer, &axis: &i64| {
        let size = m.cast(m.extent(x, axis), dtype);
        m.add(m.mul(m.trailing(outer, 1), size), m.count_to(size, dtype))
    };
    let counted = order[1..].iter().fold(m.count_to(m.extent(x, 0), dtype), step);
    Some(if is_column_major { m.transpose(counted, &order) } else { counted })
}

//! Operators that mark single positions, as comparisons with a count.

use super::tensors::{from_start, int32, positions, size32, with_trailing_axes};
use crate::analysis::SMALL;
use crate::graph::{DType, Node, Op};
use crate::operators::axis_index;
use crate::rewrite::{Context, Rewrite};

pub fn as_where(b: &Context, node: &Node) -> Option<Rewrite> {
    let (indices, depth, values) = (node.input(0)?, node.input(1)?, node.input(2)?);
    let rank = b.rank(indices)? as usize;
    let axis = axis_index(node.int("axis")?, rank + 1)?;
    if b.rank(values)? != 1 {
        return None;
    }
    // An index far out of range must not wrap around into it.
    let fact = b.fact(indices);
    let dtype = if fact.is(DType::I64) && !fact.range.fits(DType::I32) { DType::I64 } else { DType::I32 };
    let depth = b.cast(b.squeeze(depth, &(0..b.rank(depth)?).collect::<Vec<_>>()), dtype);
    let classes = with_trailing_axes(b, b.count_to(depth, dtype), rank - axis);
    let indices = b.unsqueeze(from_start(b, b.cast(indices, dtype), depth)?, &[axis as i64]);
    let [off, on] = [0, 1].map(|index| b.slice(values, 0, index..index + 1));
    let is_hot = b.op(Op::Equal, [indices, classes]);
    if !b.fact(is_hot).count().is_some_and(|count| (1..=SMALL).contains(&count)) {
        return Some(b.op(Op::Where, [is_hot, on, off]).into());
    }
    // So small a result may be a shape, and among those a builder only chooses within vectors.
    let flat = b.op(Op::Where, [b.reshape(is_hot, &[-1]), on, off]);
    Some(b.op(Op::Reshape, [flat, b.op(Op::Shape, [is_hot])]).into())
}

/// The first of the greatest, which a target's ArgMax need not choose.
pub fn hardmax(b: &Context, node: &Node) -> Option<Rewrite> {
    let x = node.input(0)?;
    let axis = axis_index(node.int("axis")?, b.rank(x)? as usize)?;
    let (places, axes) = (positions(b, x, axis)?, [axis as i64]);
    let is_less = b.op(Op::Less, [x, b.reduce(Op::ReduceMax, x, &axes, true)]);
    let first = b.reduce(Op::ReduceMin, b.op(Op::Where, [is_less, size32(b, x, axis), places]), &axes, true);
    Some(b.cast(b.op(Op::Equal, [places, first]), b.dtype(x)?).into())
}

pub fn eye(b: &Context, node: &Node) -> Option<Rewrite> {
    let x = node.input(0).filter(|&x| b.rank(x) == Some(2))?;
    let diagonals = b.op(Op::Sub, [positions(b, x, 1)?, positions(b, x, 0)?]);
    let wanted = int32(b, node.int("k")?.clamp(i32::MIN.into(), i32::MAX.into()));
    Some(b.cast(b.op(Op::Equal, [diagonals, wanted]), b.dtype(node.output(0)?)?).into())
}

//! CumSum and CumProd along a short axis.

use super::tensors::{arithmetic_type, dims, expand_as, extended, max_size, prefix, size};
use crate::graph::{DType, Node, Op};
use crate::operators::axis_index;
use crate::rewrite::{Context, Rewrite};

/// Each element takes two nodes.
const MAX_LENGTH: i64 = 256;

/// One element after the other, since products in another order may overflow where these do not.
pub fn unrolled(b: &Context, node: &Node) -> Option<Rewrite> {
    let x = node.input(0)?;
    let (shape, dtype) = (dims(b, x)?, arithmetic_type(b, x)?);
    let axis = axis_index(*b.fact(node.input(1)?).ints()?.first()?, shape.len())?;
    let length = max_size(&shape[axis]).filter(|length| (1..=MAX_LENGTH).contains(length))?;
    let (op, neutral) = if node.op == Op::CumProd { (Op::Mul, 1.0) } else { (Op::Add, 0.0) };
    let neutral = b.number(dtype, neutral);

    let lacking = b.op(Op::Sub, [b.number(DType::I64, length as f64), size(b, x, axis)]);
    let whole = if shape[axis].known().is_some() { x } else { extended(b, x, axis, lacking, neutral)? };
    let mut parts: Vec<_> = (0..length).map(|index| b.slice(whole, axis as i64, index..index + 1)).collect();
    if node.flag("reverse") {
        parts.reverse();
    }
    if node.flag("exclusive") {
        parts.rotate_right(1);
        parts[0] = expand_as(b, neutral, parts[0]);
    }
    for index in 1..parts.len() {
        parts[index] = b.op(op, [parts[index - 1], parts[index]]);
    }
    if node.flag("reverse") {
        parts.reverse();
    }
    Some(prefix(b, b.concat(parts, axis as i64), axis, size(b, x, axis)).into())
}

//! The steps that every kind of attention takes. Inside, tensors are `[batch, head, position, feature]`.

use crate::analysis::Builder;
use crate::graph::{DType, Node, Op, ValueId};
use crate::passes::contrib::operands::{exact_quotient, float_type};

const SWAP_HEAD_AND_POSITION: &[i64] = &[0, 2, 1, 3];

/// From `[batch, position, feature]`.
pub fn split(b: &Builder, x: ValueId, heads: i64) -> Option<ValueId> {
    if b.rank(x).is_some_and(|rank| rank != 3) {
        return None;
    }
    let head_size = b.known_size(x, 2).map_or(Some(-1), |width| exact_quotient(width, heads))?;
    Some(b.transpose(b.reshape(x, &[0, 0, heads, head_size]), SWAP_HEAD_AND_POSITION))
}

/// To `[batch, position, feature]`.
pub fn merge(b: &Builder, x: ValueId) -> ValueId {
    let width = b.known_size(x, 1).zip(b.known_size(x, 3)).and_then(|(heads, size)| heads.checked_mul(size));
    b.reshape(b.transpose(x, SWAP_HEAD_AND_POSITION), &[0, 0, width.unwrap_or(-1)])
}

/// From `[batch, position, head, tensor, feature]` to `[batch, position, feature]`, for one of the tensors.
pub fn unpack(b: &Builder, packed: ValueId, index: i64) -> ValueId {
    b.reshape(b.slice(packed, 3, index..index + 1), &[0, 0, -1])
}

/// The query is scaled first, so that the product cannot overflow FLOAT16 before it is.
pub fn scores(b: &Builder, node: &Node, query: ValueId, key: ValueId) -> Option<ValueId> {
    let dtype = float_type(b, query)?;
    let stated = node.float("scale").filter(|&scale| scale != 0.0).map(f64::from);
    let scale = match stated.or_else(|| Some((b.known_size(query, 3)? as f64).powf(-0.5))) {
        Some(scale) => b.number(dtype, scale),
        None => b.cast(b.op(Op::Reciprocal, [b.op(Op::Sqrt, [b.cast(b.size(query, 3), DType::F32)])]), dtype),
    };
    Some(b.op(Op::MatMul, [b.op(Op::Mul, [query, scale]), b.transpose(key, &[0, 1, 3, 2])]))
}

//! What the expansions share.

use crate::analysis::{Builder, Dim};
use crate::graph::{DType, Node, Op, ValueId};

/// Bounds the number of heads or groups, and the like, so that their products cannot overflow.
const MAX_COUNT: i64 = 1 << 16;

/// The sum, or the first operand if the second is left out.
pub fn plus(b: &Builder, x: ValueId, term: Option<ValueId>) -> ValueId {
    term.map_or(x, |term| b.op(Op::Add, [x, term]))
}

/// An attribute that counts heads or groups.
pub fn count(node: &Node, name: &str) -> Option<i64> {
    node.int(name).filter(|count| (1..=MAX_COUNT).contains(count))
}

/// `None` unless the quotient is whole and positive.
pub fn exact_quotient(whole: i64, divisor: i64) -> Option<i64> {
    (whole > 0 && divisor > 0 && whole % divisor == 0).then(|| whole / divisor)
}

pub fn float_type(b: &Builder, x: ValueId) -> Option<DType> {
    b.dtype(x).filter(|dtype| dtype.is_float())
}

pub fn dim(b: &Builder, x: ValueId, axis: usize) -> Option<Dim> {
    b.fact(x).shape.as_ref()?.get(axis).cloned()
}

/// Whether two axes have the same size on every run.
pub fn are_same_size(b: &Builder, first: (ValueId, usize), second: (ValueId, usize)) -> bool {
    dim(b, first.0, first.1).is_some_and(|size| Some(size) == dim(b, second.0, second.1))
}

pub fn int32(b: &Builder, value: i64) -> ValueId {
    b.number(DType::I32, value as f64)
}

/// The size of an axis, as an INT32 scalar.
pub fn size32(b: &Builder, x: ValueId, axis: i64) -> ValueId {
    b.cast(b.size(x, axis), DType::I32)
}

/// `0, 1, ...` along an axis, in INT32.
pub fn positions_along(b: &Builder, x: ValueId, axis: i64) -> ValueId {
    b.count_to(b.size(x, axis), DType::I32)
}

pub fn gather(b: &Builder, x: ValueId, indices: ValueId, axis: i64) -> ValueId {
    b.op_with(Op::Gather, [x, indices], [("axis", axis.into())])
}

/// The sizes of some axes, as a vector.
pub fn sizes(b: &Builder, x: ValueId, axes: &[i64]) -> ValueId {
    b.op(Op::Gather, [b.op(Op::Shape, [x]), b.ints(axes)])
}

//! Arithmetic in the forms that a parser has.

use crate::analysis::{Dim, Range};
use crate::graph::{DType, Node, Op};
use crate::rewrite::{Context, Rewrite};

/// FLOAT32 has every integer up to this.
const MAX_EXACT: i128 = 1 << 24;

/// A vector times a stack of matrices, with the axis that the vector gains written out.
pub fn vector_times_stack(b: &Context, node: &Node) -> Option<Rewrite> {
    let (vector, stack) = (node.input(0)?, node.input(1)?);
    if b.rank(vector)? != 1 || b.rank(stack)? <= 2 {
        return None;
    }
    Some(b.squeeze(b.op(Op::MatMul, [b.unsqueeze(vector, &[0]), stack]), &[-2]).into())
}

/// The remainder with the divisor's sign, from the one with the dividend's.
pub fn floored_remainder(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, divisor) = (node.input(0)?, node.input(1)?);
    let dtype = b.dtype(x).filter(|dtype| dtype.is_float() && !node.flag("fmod"))?;
    // A parser takes a multiple of the divisor away, and 0 times infinity is NaN.
    let is_small = b.op(Op::Less, [b.op(Op::Abs, [x]), b.op(Op::Abs, [divisor])]);
    let rest = b.op(Op::Where, [is_small, x, b.op_with(Op::Mod, [x, divisor], [("fmod", 1.into())])]);
    let signs = b.op(Op::Mul, [b.op(Op::Sign, [rest]), b.op(Op::Sign, [divisor])]);
    let has_other_sign = b.op(Op::Less, [signs, b.number(dtype, 0.0)]);
    Some(b.op(Op::Where, [has_other_sign, b.op(Op::Add, [rest, divisor]), rest]).into())
}

/// A stack of matrices times a vector, as products and their sums.
pub fn stack_times_vector(b: &Context, node: &Node) -> Option<Rewrite> {
    let (stack, vector) = (node.input(0)?, node.input(1)?);
    if b.rank(vector)? != 1 || b.rank(stack)? <= 2 {
        return None;
    }
    Some(b.reduce(Op::ReduceSum, b.op(Op::Mul, [stack, vector]), &[-1], false).into())
}

/// The remainder of large integers with the divisor's sign, from the one with the dividend's.
pub fn integer_remainder(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, divisor) = (node.input(0)?, node.input(1)?);
    let [dividends, divisors] = [x, divisor].map(|id| b.fact(id));
    let is_small = Range::new(-MAX_EXACT, MAX_EXACT).covers(dividends.range.hull(divisors.range));
    // Sizes are computed on the CPU.
    let is_size = dividends.dims().is_some_and(|dims| dims.iter().all(Dim::is_size));
    if node.flag("fmod") || !dividends.is(DType::I32) || is_small || is_size {
        return None;
    }
    let rest = b.op_with(Op::Mod, [x, divisor], [("fmod", 1.into())]);
    let zero = b.number(DType::I32, 0.0);
    let is_negative = |id| b.op(Op::Less, [id, zero]);
    let has_other_sign = match (dividends.range.lo.value >= 0, divisors.range.lo.value > 0) {
        (true, true) => return Some(rest.into()),
        (false, true) => is_negative(rest),
        (_, false) => b.op(
            Op::Or,
            [
                b.op(Op::And, [is_negative(rest), b.op(Op::Greater, [divisor, zero])]),
                b.op(Op::And, [is_negative(divisor), b.op(Op::Greater, [rest, zero])]),
            ],
        ),
    };
    Some(b.op(Op::Add, [rest, b.op(Op::Where, [has_other_sign, divisor, zero])]).into())
}

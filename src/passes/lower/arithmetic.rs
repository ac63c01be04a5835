//! Float arithmetic in the forms that a parser has.

use crate::graph::{Node, Op};
use crate::rewrite::{Context, Rewrite};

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

/// Transposes the constant weight of a Gemm beforehand.
pub fn upright_weight(b: &Context, node: &Node) -> Option<Rewrite> {
    let weight = node.input(1).filter(|&id| node.flag("transB") && b.tensor(id).is_some())?;
    let upright = b.op_with(Op::Transpose, [weight], [("perm", vec![1, 0].into())]);
    Some(node.clone().without("transB").with_input(1, upright).into())
}

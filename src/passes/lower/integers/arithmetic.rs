//! Operators that a target only has for floats, on integers.

use super::signed::{
    self, MAX_EXACT, confined, floor_div, is_exact_as_float, like, low_bits, repeated, with,
};
use crate::graph::{DType, Node, Op};
use crate::rewrite::{Context, Rewrite};

/// Relu and PRelu.
pub fn relu(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, _) = signed::operand(b, node, 0)?;
    let positive = with(b, Op::Max, x, 0);
    let Some(slope) = node.input(1) else { return Some(positive.into()) };
    Some(b.op(Op::Add, [positive, b.op(Op::Mul, [with(b, Op::Min, x, 0), slope])]).into())
}

pub fn sign(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, _) = signed::operand(b, node, 0)?;
    Some(with(b, Op::Max, with(b, Op::Min, x, 1), -1).into())
}

/// Every product by itself, and then their sums.
pub fn mat_mul(b: &Context, node: &Node) -> Option<Rewrite> {
    let ((left, _), (right, _)) = (signed::operand(b, node, 0)?, signed::operand(b, node, 1)?);
    let product = match (b.rank(left)?, b.rank(right)?) {
        (_, 1) => return Some(b.reduce(Op::ReduceSum, b.op(Op::Mul, [left, right]), &[-1], false).into()),
        (1, _) => b.op(Op::Mul, [b.unsqueeze(left, &[-1]), right]),
        _ => b.op(Op::Mul, [b.unsqueeze(left, &[-1]), b.unsqueeze(right, &[-3])]),
    };
    Some(b.reduce(Op::ReduceSum, product, &[-2], false).into())
}

/// Only with whole factors, since the standard does not say how others round.
pub fn gemm(b: &Context, node: &Node) -> Option<Rewrite> {
    let matrix = |index, transposes| {
        let (id, _) = signed::operand(b, node, index).filter(|&(id, _)| b.rank(id) == Some(2))?;
        Some(if node.flag(transposes) { b.transpose(id, &[1, 0]) } else { id })
    };
    let scaled = |id, name| {
        let factor = node.float(name).filter(|factor| factor.fract() == 0.0)? as i128;
        DType::I32.holds(factor).then(|| with(b, Op::Mul, id, factor))
    };
    let product = scaled(b.op(Op::MatMul, [matrix(0, "transA")?, matrix(1, "transB")?]), "alpha")?;
    if node.input(2).is_none() {
        return Some(product.into());
    }
    Some(b.op(Op::Add, [product, scaled(signed::operand(b, node, 2)?.0, "beta")?]).into())
}

/// Copies the nearest element in FLOAT32, in several parts if that cannot hold it.
pub fn resize(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, dtype) = signed::operand(b, node, 0)?;
    if node.string("mode")? != "nearest" {
        return None;
    }
    let resized = |x| repeated(b, node.clone().with_input(0, x)).first().copied();
    if is_exact_as_float(b, x) {
        return Some(b.cast(resized(b.cast(x, DType::F32))?, dtype).into());
    }
    if node.float("extrapolation_value")? != 0.0 {
        return None;
    }
    let base = like(b, x, MAX_EXACT);
    let (high, low) = (resized(floor_div(b, x, base))?, resized(low_bits(b, x, MAX_EXACT.ilog2()))?);
    let whole = b.op(Op::Add, [b.op(Op::Mul, [high, base]), low]);
    Some(confined(b, whole, b.fact(node.output(0)?).range).into())
}

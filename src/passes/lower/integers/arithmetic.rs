//! Operators that a target only has for floats, on integers.

use crate::analysis::Range;
use crate::graph::{DType, Node, Op, ValueId};
use crate::rewrite::{Context, Rewrite};

/// FLOAT32 has every integer up to this.
const MAX_EXACT: i128 = 1 << 24;
/// No integer but 0, 1 and -1 has a greater power.
const MAX_EXPONENT: i128 = 63;

pub fn relu(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, dtype) = integer_operand(b, node, 0)?;
    Some(b.op(Op::Max, [x, b.number(dtype, 0.0)]).into())
}

pub fn sign(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, dtype) = integer_operand(b, node, 0)?;
    Some(b.op(Op::Max, [b.op(Op::Min, [x, b.number(dtype, 1.0)]), b.number(dtype, -1.0)]).into())
}

pub fn power(b: &Context, node: &Node) -> Option<Rewrite> {
    let (base, exponent) = (node.input(0)?, node.input(1)?);
    let dtype = b.dtype(base)?;
    if dtype.is_float() {
        integer_operand(b, node, 1)?;
        return Some(node.clone().with_input(1, b.cast(exponent, dtype)).into());
    }
    let fact = b.fact(exponent);
    let whole = match fact.is_integer() {
        true => fact.range.exact()?,
        false => fact.span.exact().filter(|value| value.fract() == 0.0)? as i128,
    };
    if !(0..=MAX_EXPONENT).contains(&whole) {
        return None;
    }
    let power = match whole {
        0 => b.op(Op::Add, [b.op(Op::Mul, [base, b.number(dtype, 0.0)]), b.number(dtype, 1.0)]),
        _ => (1..whole).fold(base, |product, _| b.op(Op::Mul, [product, base])),
    };
    Some(match b.rank(exponent) {
        Some(0) => power.into(),
        _ => b.op(Op::Expand, [power, b.op(Op::Shape, [exponent])]).into(),
    })
}

/// Every product by itself, and then their sums.
pub fn mat_mul(b: &Context, node: &Node) -> Option<Rewrite> {
    let ((left, _), (right, _)) = (integer_operand(b, node, 0)?, integer_operand(b, node, 1)?);
    let product = match (b.rank(left)?, b.rank(right)?) {
        (_, 1) => return Some(b.reduce(Op::ReduceSum, b.op(Op::Mul, [left, right]), &[-1], false).into()),
        (1, _) => b.op(Op::Mul, [b.unsqueeze(left, &[-1]), right]),
        _ => b.op(Op::Mul, [b.unsqueeze(left, &[-1]), b.unsqueeze(right, &[-3])]),
    };
    Some(b.reduce(Op::ReduceSum, product, &[-2], false).into())
}

/// ArgMax, ArgMin and TopK, for integers that FLOAT32 tells apart.
pub fn ranking(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, _) = integer_operand(b, node, 0)?;
    if !Range::new(-MAX_EXACT, MAX_EXACT).covers(b.fact(x).range) {
        return None;
    }
    let ranked = node.clone().with_input(0, b.cast(x, DType::F32));
    if node.op != Op::TopK {
        return Some(ranked.into());
    }
    let (values, indices) = (b.value("values"), b.value("indices"));
    b.push(Node { outputs: vec![Some(values), Some(indices)], ..ranked });
    // Gathered, since a Cast back would lose what is known of their range.
    let values = b.op_with(Op::GatherElements, [x, indices], [("axis", node.int("axis")?.into())]);
    Some(Rewrite::Values(vec![values, indices]))
}

fn integer_operand(b: &Context, node: &Node, index: usize) -> Option<(ValueId, DType)> {
    let id = node.input(index)?;
    b.dtype(id).filter(|dtype| matches!(dtype, DType::I32 | DType::I64)).map(|dtype| (id, dtype))
}

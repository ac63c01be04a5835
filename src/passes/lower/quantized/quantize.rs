//! Quantization that a target lacks, as float arithmetic with the same levels.

use super::layout::Layout;
use super::levels::{Lowering, StandIn, signed_zero, uniform_zero};
use super::{add_if_allowed, float, with_operands};
use crate::eval::quantized::level_limits;
use crate::graph::{DType, Node, Op, Tensor, ValueId};
use crate::passes::Fault;
use crate::rewrite::{Context, Rewrite};

/// Also quantizes to INT8 where that has the same grid. Each user then takes the one that suits it.
pub fn in_floats(b: &Context, node: &Node, lowering: &Lowering) -> Option<Rewrite> {
    let (levels, dtype) = (rounded(b, node, lowering)?, b.dtype(node.output(0)?)?);
    let signed = signed_zero(b, dtype, node.input(2))
        .and_then(|zero| Some((to_int8(b, node, node.input(0)?, lowering)?, zero)));
    Some(lowering.integers(b, StandIn { levels, signed }, dtype).into())
}

/// A tensor of nothing but zeros gets the scale 1, as in ONNX Runtime.
pub fn dynamically(b: &Context, node: &Node, lowering: &Lowering) -> Option<Rewrite> {
    let x = node.input(0).filter(|&x| b.fact(x).is(DType::F32))?;
    let (axes, nought): (Vec<_>, _) = ((0..b.rank(x)?).collect(), float(b, 0));
    let [least, greatest] = [(Op::ReduceMin, Op::Min), (Op::ReduceMax, Op::Max)].map(|(reduction, op)| {
        b.op(op, [if axes.is_empty() { x } else { b.reduce(reduction, x, &axes, false) }, nought])
    });
    let step = b.op(Op::Div, [b.op(Op::Sub, [greatest, least]), float(b, 255)]);
    let scale = b.op(Op::Where, [b.op(Op::Less, [least, greatest]), step, float(b, 1)]);
    let steps = |value| b.op(Op::Round, [quotient(b, value, scale, lowering)]);
    let zero = saturated(b, steps(b.op(Op::Neg, [least])), DType::U8)?;
    let levels = saturated(b, b.op(Op::Add, [steps(x), zero]), DType::U8)?;
    let integers = |levels| lowering.integers(b, StandIn { levels, signed: None }, DType::U8);
    Some(Rewrite::Values(vec![integers(levels), scale, integers(zero)]))
}

/// What a QuantizeLinear gives, as FLOAT32.
pub fn rounded(b: &Context, node: &Node, lowering: &Lowering) -> Option<ValueId> {
    let (x, scale) = (node.input(0)?, node.input(1)?);
    let precision = DType::from_code(node.int("precision")?).unwrap_or(DType::F32);
    if !precision.is_float() || !b.dtype(scale)?.is_float() {
        return None;
    }
    let layout = Layout::of(b, node, x)?;
    let (x, scale) = (layout.data(b, b.cast(x, precision)), layout.parameter(b, b.cast(scale, precision)));
    let steps = b.op(Op::Round, [b.cast(quotient(b, x, scale, lowering), DType::F32)]);
    let level = match node.input(2).filter(|&zero| uniform_zero(b, Some(zero)) != Some(0)) {
        Some(zero) => b.op(Op::Add, [steps, layout.parameter(b, lowering.levels(b, zero).less(b, 0.0))]),
        None => steps,
    };
    saturated(b, layout.result(b, level), b.dtype(node.output(0)?)?)
}

/// Quantizes `x` with the scales of `like` and no zero point, if the target can.
pub fn to_int8(b: &Context, like: &Node, x: ValueId, lowering: &Lowering) -> Option<ValueId> {
    let scale = like.input(1)?;
    let scales = b.tensor(scale)?;
    let zeros = Tensor::new(DType::I8, scales.shape().into(), vec![0; scales.len()].into())?;
    let node = with_operands(like, &[x, scale, b.derive_constant(scale, "zero_point", zeros)]);
    add_if_allowed(b, Node { op: Op::QuantizeLinear, ..node }, lowering.target)
}

/// `x / scale`, right to the last bit wherever that can decide an 8-bit level.
///
/// The nearest whole number has at most 12 bits, and so has each half of the scale. Their products are
/// exact, and what they leave of `x` is small enough for an approximate division.
fn quotient(b: &Context, x: ValueId, scale: ValueId, lowering: &Lowering) -> ValueId {
    const HALF_THE_BITS: f64 = 4096.0;
    let estimate = b.op(Op::Div, [x, scale]);
    let is_exact = b.fact(scale).span.exact() == Some(1.0);
    if is_exact || !lowering.target.has_fault(Fault::ApproximateDivision) || !b.fact(x).is(DType::F32) {
        return estimate;
    }
    let shifted = b.op(Op::Mul, [scale, float(b, HALF_THE_BITS)]);
    let high = b.op(Op::Sub, [b.op(Op::Add, [shifted, scale]), shifted]);
    let low = b.op(Op::Sub, [scale, high]);
    let bounded =
        b.op(Op::Min, [b.op(Op::Max, [estimate, float(b, -HALF_THE_BITS)]), float(b, HALF_THE_BITS)]);
    let whole = b.op(Op::Round, [bounded]);
    let less = |rest, half| b.op(Op::Sub, [rest, b.op(Op::Mul, [whole, half])]);
    b.op(Op::Add, [whole, b.op(Op::Div, [less(less(x, high), low), scale])])
}

fn saturated(b: &Context, level: ValueId, dtype: DType) -> Option<ValueId> {
    let (least, greatest) = level_limits(dtype)?;
    Some(b.op(Op::Clip, [level, float(b, least), float(b, greatest)]))
}

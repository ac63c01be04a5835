//! Convolutions and matrix products of 8-bit integers, whose sums tract's own kernels may get wrong.

use super::numeric::broadcast;
use super::quantized::{level_limits, pack};
use super::{Call, Expected, tract};
use crate::graph::{DType, Node, Op, Tensor};

/// The most that the sum of magnitudes may be, for FLOAT32 to add whole numbers without rounding.
const MAX_EXACT: usize = 1 << 24;

pub const OPERATORS: [Op; 4] = [Op::ConvInteger, Op::MatMulInteger, Op::QLinearConv, Op::QLinearMatMul];

pub fn run(call: &Call) -> Option<Tensor> {
    let Expected { dtype, shape } = call.results.first()?;
    let shape = shape.as_deref()?;
    if matches!(call.node.op, Op::ConvInteger | Op::MatMulInteger) {
        return pack(*dtype, shape, &sums(call, [0, 2], [1, 3], shape)?);
    }
    let (rows, channels) = if convolves(call) { (0, shape.len().checked_sub(2)?) } else { (1, 0) };
    let operand = |index, after| spread(call.operand(index), after, shape);
    let (x_scales, weight_scales, biases) = (operand(1, rows)?, operand(4, channels)?, operand(8, channels)?);
    let (scale, zero) = (call.operand(6)?.floats()?.next()? as f32, call.operand(7)?.ints()?.next()? as f32);
    let (least, greatest) = level_limits(*dtype)?;
    let level = |(index, sum): (usize, i32)| {
        let factor = x_scales[index] as f32 * weight_scales[index] as f32 / scale;
        let steps = ((f64::from(sum) + biases[index]) as f32 * factor).round_ties_even();
        ((steps + zero) as i32).clamp(least, greatest)
    };
    let levels: Vec<_> = sums(call, [0, 2], [3, 5], shape)?.into_iter().enumerate().map(level).collect();
    pack(*dtype, shape, &levels)
}

/// Multiplies by as many bits of the data at a time as keep the float operator exact. Each factor is given
/// by its place among the operands, and that of its zero point.
fn sums(call: &Call, data: [usize; 2], weights: [usize; 2], shape: &[usize]) -> Option<Vec<i32>> {
    let (x, weight_shape) = (call.operand(data[0])?, call.operand(weights[0])?.shape());
    let (op, terms, after) = match convolves(call) {
        true => (Op::Conv, weight_shape.get(1..)?.iter().product(), weight_shape.len() - 1),
        false => (Op::MatMul, *x.shape().last()?, 0),
    };
    let bits = (MAX_EXACT / 255).checked_div(terms)?.checked_ilog2().filter(|&bits| bits > 0)?.min(8);
    let weights = Tensor::from_floats(DType::F32, weight_shape.into(), centred(call, weights, after)?);
    let (levels, node) = (centred(call, data, 1)?, Node { op, ..call.node.clone() });
    let mut sums = vec![0i32; Tensor::count(shape)?];
    for shift in (0..8).step_by(bits as usize) {
        let digit = |level: &f64| f64::from((level.abs() as u32 >> shift) % (1 << bits)).copysign(*level);
        let digits = Tensor::from_floats(DType::F32, x.shape().into(), levels.iter().map(digit));
        let results = vec![Expected { dtype: DType::F32, shape: None }];
        let part = tract::run(
            &Call { node: &node, operands: vec![Some(&digits), Some(&weights)], results },
            |_| true,
        )?;
        for (sum, part) in sums.iter_mut().zip(part.first().filter(|part| part.shape() == shape)?.floats()?) {
            *sum = sum.wrapping_add((part as i32) << shift);
        }
    }
    Some(sums)
}

fn centred(call: &Call, [levels, zero]: [usize; 2], after: usize) -> Option<Vec<f64>> {
    let levels = call.operand(levels).filter(|levels| levels.dtype().bits() == 8)?;
    let zeros = spread(call.operand(zero), after, levels.shape())?;
    Some(levels.ints()?.zip(zeros).map(|(level, zero)| level as f64 - zero).collect())
}

/// An operand's value for each element of a shape, or 0 without it. `after` axes follow that of a vector.
fn spread(operand: Option<&Tensor>, after: usize, shape: &[usize]) -> Option<Vec<f64>> {
    let Some(operand) = operand else { return Some(vec![0.0; Tensor::count(shape)?]) };
    let operand = match *operand.shape() {
        [size] => operand.reshaped([vec![size], vec![1; after]].concat())?,
        _ => operand.clone(),
    };
    broadcast(&operand, super::cast(&operand, DType::F64).floats()?, shape)
}

fn convolves(call: &Call) -> bool {
    matches!(call.node.op, Op::ConvInteger | Op::QLinearConv)
}

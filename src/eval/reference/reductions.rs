//! Operators that combine the elements along some axes.

use ndarray::{ArrayD, Axis};

use super::arrays::{Element, around, from_reals, row_major};
use super::norms;
use crate::eval::{Call, lanes};
use crate::graph::{Op, Tensor};
use crate::operators::axis_index;

/// Reduces the elements along `axes` to one, in row-major order of the other axes.
pub fn over_axes<T: Clone, R>(values: ArrayD<T>, axes: &[usize], reduction: impl Fn(&[T]) -> R) -> Vec<R> {
    let mut order: Vec<_> = (0..values.ndim()).collect();
    order.sort_by_key(|axis| axes.contains(axis));
    let size_of = |is_reduced: bool| {
        order
            .iter()
            .filter(|axis| axes.contains(axis) == is_reduced)
            .map(|&axis| values.shape()[axis])
            .product()
    };
    let (count, length): (usize, usize) = (size_of(false), size_of(true));
    let values = row_major(values.permuted_axes(order));
    (0..count).map(|lane| reduction(&values[lane * length..][..length])).collect()
}

pub fn reduce(call: &Call) -> Option<Tensor> {
    let (x, shape, op) = (call.operand(0)?, call.shape()?, call.node.op);
    let (given, rank) = (call.list(1).unwrap_or_default(), x.shape().len());
    let axes: Vec<_> = match given.is_empty() && !call.node.flag("noop_with_empty_axes") {
        true => (0..rank).collect(),
        false => given.into_iter().map(|axis| axis_index(axis, rank)).collect::<Option<_>>()?,
    };
    if let Some(((least, greatest), values)) = x.dtype().limits().zip(i128::array(x)) {
        let exactly = |start: i128, add: fn(i128, i128) -> i128| {
            let results = over_axes(values.to_owned(), &axes, |lane| lane.iter().copied().fold(start, add));
            Some(Tensor::from_ints(x.dtype(), shape.into(), results))
        };
        match op {
            Op::ReduceL1 => return exactly(0, |sum, x| sum + x.abs()),
            Op::ReduceMax => return exactly(least, i128::max),
            Op::ReduceMin => return exactly(greatest, i128::min),
            Op::ReduceProd => return exactly(1, i128::wrapping_mul),
            Op::ReduceSum => return exactly(0, |sum, x| sum + x),
            Op::ReduceSumSquare => return exactly(0, |sum, x| sum.wrapping_add(x.wrapping_mul(x))),
            _ => {}
        }
    }
    let reduction = lanes::reduction(op)?;
    let with_nan = |lane: &[f64]| if lane.iter().any(|x| x.is_nan()) { f64::NAN } else { reduction(lane) };
    Some(from_reals(shape, over_axes(call.reals(0)?, &axes, with_nan)))
}

pub fn global_pool(call: &Call) -> Option<Tensor> {
    let x = call.reals(0)?;
    let axes: Vec<_> = (2..x.ndim()).collect();
    let results = match call.node.op {
        Op::GlobalAveragePool => over_axes(x, &axes, lanes::reduction(Op::ReduceMean)?),
        Op::GlobalMaxPool => over_axes(x, &axes, lanes::reduction(Op::ReduceMax)?),
        _ => {
            let power = call.node.int("p")? as f64;
            over_axes(x, &axes, |lane| norms::lp_norm(lane, power))
        }
    };
    Some(from_reals(call.shape()?, results))
}

pub fn running(call: &Call) -> Option<Tensor> {
    let is_integer = call.operand(0)?.dtype().is_integer();
    match call.node.op {
        Op::CumSum if is_integer => running_with(call, 0, i128::wrapping_add),
        Op::CumProd if is_integer => running_with(call, 1, i128::wrapping_mul),
        Op::CumSum => running_with(call, 0.0, |a: f64, b| a + b),
        Op::CumProd => running_with(call, 1.0, |a: f64, b| a * b),
        _ => running_with(call, f64::NEG_INFINITY, |a: f64, b| {
            if a.is_nan() || b.is_nan() { f64::NAN } else { lanes::log_sum_exp(&[a, b]) }
        }),
    }
}

fn running_with<T: Element>(call: &Call, start: T, add: impl Fn(T, T) -> T) -> Option<Tensor> {
    let mut values = T::array(call.operand(0)?)?.into_owned();
    let axis = call.list(1).map_or(call.axis(), |axes| axis_index(*axes.first()?, values.ndim()))?;
    let (is_reversed, is_exclusive) = (call.node.flag("reverse"), call.node.flag("exclusive"));
    for mut lane in values.lanes_mut(Axis(axis)) {
        if is_reversed {
            lane.invert_axis(Axis(0));
        }
        lane.iter_mut().fold(start, |before, value| {
            let after = add(before, *value);
            *value = if is_exclusive { before } else { after };
            after
        });
    }
    Some(T::tensor(values))
}

/// The loss, and the logarithms of the probabilities.
pub fn loss(call: &Call) -> Option<Vec<Tensor>> {
    let mut scores = call.reals(0).filter(|scores| scores.ndim() >= 2)?;
    if call.node.op == Op::SoftmaxCrossEntropyLoss {
        scores = norms::map_lanes(scores, 1, norms::log_softmax);
    }
    let ([_, classes, area], weights) = (around(scores.shape(), 1), call.reals(2).map(row_major));
    let (flat, mut losses, mut total_weight) = (row_major(scores.clone()), vec![], 0.0);
    for (index, label) in call.list(1)?.into_iter().enumerate() {
        if Some(label) == call.node.int("ignore_index") {
            losses.push(0.0);
            continue;
        }
        let class = axis_index(label, classes)?;
        let weight = weights.as_ref().map_or(1.0, |weights| weights[class]);
        losses.push(-weight * flat[(index / area * classes + class) * area + index % area]);
        total_weight += weight;
    }
    let loss = match call.node.string("reduction")? {
        "none" => from_reals(call.operand(1)?.shape(), losses),
        "sum" => from_reals(&[], [losses.iter().sum()]),
        _ => from_reals(&[], [losses.iter().sum::<f64>() / total_weight]),
    };
    Some(vec![loss, f64::tensor(scores)])
}

//! Softmax and the normalizations.

use ndarray::{ArrayD, Axis, Slice};
use rayon::prelude::*;

use super::arrays::{Element, around, broadcast_with, from_reals, from_singles, row_major, runs_of, singles};
use super::exponentials::decay;
use super::reductions::over_axes;
use super::vectors::vectorized;
use crate::eval::{Call, lanes};
use crate::graph::buffers::copy_of;
use crate::graph::{DType, Op, Tensor};
use crate::operators::axes_or_all;

/// Changes each lane along an axis in place.
pub fn map_lanes<T: Element>(
    mut values: ArrayD<T>,
    axis: usize,
    change: impl Fn(&mut [T]) + Sync,
) -> ArrayD<T> {
    let [_, length, after] = around(values.shape(), axis);
    if let Some(rows) = values.as_slice_mut().filter(|_| after == 1) {
        runs_of(rows, length).for_each(&change);
        return values;
    }
    for mut lane in values.lanes_mut(Axis(axis)) {
        let mut copy = lane.to_vec();
        change(&mut copy);
        lane.iter_mut().zip(copy).for_each(|(value, changed)| *value = changed);
    }
    values
}

pub fn along_axis(call: &Call) -> Option<Tensor> {
    let (x, axis) = (call.operand(0)?, call.axis()?);
    if call.node.op == Op::Softmax && x.dtype() == DType::F32 {
        let values = ArrayD::from_shape_vec(x.shape(), copy_of(&singles(x))).ok()?;
        return Some(f32::tensor(map_lanes(values, axis, softmax_of_singles)));
    }
    let change = |lane: &mut [f64]| match call.node.op {
        Op::LogSoftmax => log_softmax(lane),
        Op::Softmax => {
            log_softmax(lane);
            lane.iter_mut().for_each(|x| *x = libm::exp(*x));
        }
        Op::Hardmax => {
            let first = (0..lane.len()).rev().max_by(|&a, &b| lane[a].total_cmp(&lane[b]));
            lane.iter_mut().enumerate().for_each(|(index, x)| *x = (Some(index) == first).into());
        }
        _ => {
            let norm = lp_norm(lane, call.node.int("p").unwrap_or(2) as f64);
            lane.iter_mut().for_each(|x| *x = if norm == 0.0 { 0.0 } else { *x / norm });
        }
    };
    Some(f64::tensor(map_lanes(call.reals(0)?, axis, change)))
}

fn softmax_of_singles(lane: &mut [f32]) {
    vectorized(
        #[inline(always)]
        || {
            let peak = lane.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            for x in lane.iter_mut() {
                *x = decay(*x - peak);
            }
            let total = sum_of(lane, |x| x) as f32;
            for x in lane.iter_mut() {
                *x /= total;
            }
        },
    );
}

/// In several sums side by side, since each addition has to wait for the one before.
#[inline(always)]
fn sum_of<T: Copy + Into<f64>>(lane: &[T], term: impl Fn(f64) -> f64) -> f64 {
    let (mut sums, (blocks, rest)) = ([0.0; 8], lane.as_chunks::<8>());
    for block in blocks {
        for (sum, &x) in sums.iter_mut().zip(block) {
            *sum += term(x.into());
        }
    }
    sums.into_iter().chain(rest.iter().map(|&x| term(x.into()))).sum()
}

pub fn log_softmax(lane: &mut [f64]) {
    // Without the peak, the sum would vanish beside huge values.
    let peak = lane.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    lane.iter_mut().for_each(|x| *x -= peak);
    let total = lanes::log_sum_exp(lane);
    lane.iter_mut().for_each(|x| *x -= total);
}

pub fn lp_norm(lane: &[f64], power: f64) -> f64 {
    lane.iter().map(|x| x.abs().powf(power)).sum::<f64>().powf(power.recip())
}

fn mean_and_variance<T: Copy + Into<f64>>(lane: &[T]) -> (f64, f64) {
    let count = lane.len() as f64;
    let mean = sum_of(lane, |x| x) / count;
    (mean, sum_of(lane, |x| (x - mean) * (x - mean)) / count)
}

/// The mean and the variance along some axes, which stay with a size of 1.
fn moments(x: &ArrayD<f64>, axes: &[usize]) -> Option<[ArrayD<f64>; 2]> {
    let (means, variances) = over_axes(x.clone(), axes, mean_and_variance).into_iter().unzip();
    let shape: Vec<_> =
        (0..x.ndim()).map(|axis| if axes.contains(&axis) { 1 } else { x.shape()[axis] }).collect();
    Some([ArrayD::from_shape_vec(&shape[..], means).ok()?, ArrayD::from_shape_vec(shape, variances).ok()?])
}

/// Centres and scales each channel, and then applies operands 1 and 2. The statistics repeat over the batch
/// if they are fewer than its channels.
fn per_channel(call: &Call, means: &[f64], variances: &[f64]) -> Option<Tensor> {
    let (x, epsilon) = (call.operand(0)?, call.real_attribute("epsilon")?);
    let (scales, biases) = (row_major(call.reals(1)?), row_major(call.reals(2)?));
    let area = if x.shape().len() < 2 { x.len() } else { around(x.shape(), 1)[2] }.max(1);
    let function = |channel: usize| {
        let [mean, variance, scale, bias] =
            [means, variances, &scales, &biases].map(|all| all[channel % all.len()]);
        let factor = scale / (variance + epsilon).sqrt();
        move |x: f64| (x - mean) * factor + bias
    };
    if x.dtype() == DType::F64 {
        return Some(from_reals(
            x.shape(),
            x.floats()?.enumerate().map(|(index, x)| function(index / area)(x)),
        ));
    }
    let mut values = copy_of(&singles(x));
    runs_of(&mut values, area).enumerate().for_each(|(channel, values)| {
        let function = function(channel);
        values.iter_mut().for_each(|x| *x = function((*x).into()) as f32);
    });
    Some(from_singles(x.shape(), values))
}

pub fn batch(call: &Call) -> Option<Vec<Tensor>> {
    let (means, variances) = (row_major(call.reals(3)?), row_major(call.reals(4)?));
    if !call.node.flag("training_mode") {
        return Some(vec![per_channel(call, &means, &variances)?]);
    }
    let (x, momentum) = (call.reals(0)?, call.real_attribute("momentum").unwrap_or(0.9));
    let axes: Vec<_> = (0..x.ndim()).filter(|&axis| axis != 1).collect();
    let [own_means, own_variances] = moments(&x, &axes)?.map(row_major);
    let updated = |old: &[f64], new: &[f64]| {
        from_reals(
            &[old.len()],
            old.iter().zip(new).map(|(old, new)| old * momentum + new * (1.0 - momentum)),
        )
    };
    Some(vec![
        per_channel(call, &own_means, &own_variances)?,
        updated(&means, &own_means),
        updated(&variances, &own_variances),
    ])
}

pub fn instance(call: &Call) -> Option<Tensor> {
    let x = call.reals(0)?;
    let [means, variances] = moments(&x, &(2..x.ndim()).collect::<Vec<_>>())?.map(row_major);
    per_channel(call, &means, &variances)
}

/// The result, the mean, and the reciprocal of the deviation.
pub fn layer(call: &Call) -> Option<Vec<Tensor>> {
    if let Some(result) = layer_of_rows(call) {
        return Some(vec![result]);
    }
    let (x, epsilon) = (call.reals(0)?, call.real_attribute("epsilon")?);
    let [mean, variance] = moments(&x, &(call.axis()?..x.ndim()).collect::<Vec<_>>())?;
    let factor = variance.mapv_into(|variance| (variance + epsilon).sqrt().recip());
    let scaled = (x - &mean) * &factor * &call.reals(1)?;
    let result = match call.reals(2) {
        Some(bias) => scaled + &bias,
        None => scaled,
    };
    Some([result, mean, factor].map(f64::tensor).into())
}

/// The form that transformers have, in one pass.
fn layer_of_rows(call: &Call) -> Option<Tensor> {
    let (x, epsilon) = (call.operand(0)?, call.real_attribute("epsilon")?);
    let row = &x.shape()[call.axis()?..];
    let parameter = |index| Some(row_major(call.reals(index).filter(|values| values.shape() == row)?));
    if x.dtype() != DType::F32 || call.node.outputs.len() > 1 {
        return None;
    }
    let (scales, biases, mut values) = (parameter(1)?, parameter(2)?, copy_of(&singles(x)));
    runs_of(&mut values, scales.len()).for_each(|row| {
        let (mean, variance) = mean_and_variance(row);
        let factor = (variance + epsilon).sqrt().recip();
        for ((x, scale), bias) in row.iter_mut().zip(&scales).zip(&biases) {
            *x = ((f64::from(*x) - mean) * factor * scale + bias) as f32;
        }
    });
    Some(from_singles(x.shape(), values))
}

pub fn mean_variance(call: &Call) -> Option<Tensor> {
    let (x, epsilon) = (call.reals(0)?, call.real_attribute("epsilon")?);
    let [mean, variance] = moments(&x, &axes_or_all(call.node.ints("axes").or(Some(&[0, 2, 3])), x.ndim())?)?;
    Some(f64::tensor((x - &mean) / &variance.mapv_into(|variance| variance.sqrt() + epsilon)))
}

pub fn local_response(call: &Call) -> Option<Tensor> {
    let (x, size) = (call.reals(0)?, call.size_attribute("size")?);
    let [alpha, beta, bias] = ["alpha", "beta", "bias"].map(|name| call.real_attribute(name));
    let (alpha, beta, bias, channels) = (alpha? / size as f64, beta?, bias?, *x.shape().get(1)?);
    let (squares, mut sums) = (&x * &x, ArrayD::zeros(x.shape()));
    for (channel, mut sum) in sums.axis_iter_mut(Axis(1)).enumerate() {
        let near = channel.saturating_sub((size - 1) / 2)..(channel + size / 2 + 1).min(channels);
        sum.assign(&squares.slice_axis(Axis(1), Slice::from(near)).sum_axis(Axis(1)));
    }
    broadcast_with(x.view(), sums.view(), x.shape(), |x, sum| x / (bias + alpha * sum).powf(beta))
        .map(f64::tensor)
}

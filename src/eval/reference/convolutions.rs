//! Convolutions as matrix products, and the layers of 8-bit integers.

use ndarray::{Array2, ArrayD, ArrayView2, ArrayViewD, ArrayViewMut2, Axis};
use rayon::prelude::*;

use super::arrays::{Element, Unfolded, broadcast_with, from_reals, reals, row_major, runs_of, zeroed};
use super::panels::MAX_WORK_OF_ONE_CORE;
use super::products::{add_product, stacked_product};
use super::windows::{Offsets, Span, Window};
use crate::eval::Call;
use crate::eval::quantized::level_limits;
use crate::graph::{DType, Node, Op, Tensor};

/// The stops of a window that one core takes at a time.
const STOPS_AT_ONCE: usize = 256;
/// Each core unfolds the image for itself, which fewer filters would not repay.
const LEAST_FILTERS: usize = 96;

pub fn convolution(call: &Call) -> Option<Tensor> {
    fn of<T: Element>(call: &Call) -> Option<Tensor> {
        let (x, weights) = (T::array(call.operand(0)?)?, T::array(call.operand(1)?)?);
        with_bias(convolve(call.node, x.view(), weights.view())?, call.operand(2)).map(T::tensor)
    }
    if call.operand(0)?.dtype() == DType::F32 { of::<f32>(call) } else { of::<f64>(call) }
}

pub fn with_bias<T: Element>(mut result: ArrayD<T>, bias: Option<&Tensor>) -> Option<ArrayD<T>> {
    let Some(bias) = bias else { return Some(result) };
    let (bias, area) = (row_major(T::array(bias)?.into_owned()), result.shape()[2..].iter().product());
    runs_of(result.as_slice_mut()?, area).enumerate().for_each(|(channel, values)| {
        let bias = bias[channel % bias.len()];
        values.iter_mut().for_each(|value| *value = *value + bias);
    });
    Some(result)
}

fn convolve<T: Element>(node: &Node, x: ArrayViewD<T>, weights: ArrayViewD<T>) -> Option<ArrayD<T>> {
    let (([batch, _], sizes), ([filters, depth], kernel)) =
        (x.shape().split_first_chunk()?, weights.shape().split_first_chunk()?);
    let (window, groups) = (Window::of(node, sizes, kernel)?, usize::try_from(node.int("group")?).ok()?);
    let mut result = zeroed(window.result_shape(*batch, *filters));
    if result.is_empty() || x.is_empty() {
        return Some(result);
    }
    let (rows, terms) = (filters / groups, depth * window.taps());
    let (images, weights) = (x.as_slice()?.par_chunks(depth * window.pixels()), weights.as_slice()?);
    let work = runs_of(result.as_slice_mut()?, rows * window.stops()).zip(images).enumerate();
    work.try_for_each(|(index, (sums, image))| {
        let weights = &weights[index % groups * rows * terms..][..rows * terms];
        if rows == 1 && *depth == 1 {
            window.gather(image, sums, |tap, sum, pixel| *sum = *sum + weights[tap] * pixel);
            return Some(());
        }
        let weights = ArrayView2::from_shape((rows, terms), weights).ok()?;
        let sums = ArrayViewMut2::from_shape((rows, window.stops()), sums).ok()?;
        convolve_group(&window, image, weights, sums, T::add_product_with_unfolded)
    })?;
    Some(result)
}

pub fn convolve_group<T: Copy + Default + Sync, Sum: Send>(
    window: &Window,
    image: &[T],
    weights: ArrayView2<T>,
    mut sums: ArrayViewMut2<Sum>,
    add_product: fn(ArrayView2<T>, Unfolded<T>, ArrayViewMut2<Sum>),
) -> Option<()> {
    let (padded, Offsets { taps, stops }) = window.unfold(image)?;
    let filters = (MAX_WORK_OF_ONE_CORE / taps.len() / stops.len().min(STOPS_AT_ONCE)).max(LEAST_FILTERS);
    let bands: Vec<_> =
        sums.axis_chunks_iter_mut(Axis(0), filters).zip(weights.axis_chunks_iter(Axis(0), filters)).collect();
    bands.into_par_iter().for_each(|(mut sums, weights)| {
        let parts: Vec<_> =
            sums.axis_chunks_iter_mut(Axis(1), STOPS_AT_ONCE).zip(stops.chunks(STOPS_AT_ONCE)).collect();
        parts.into_par_iter().for_each(|(sums, columns)| {
            add_product(weights, Unfolded { values: &padded, rows: &taps, columns }, sums);
        });
    });
    Some(())
}

pub fn transposed(call: &Call) -> Option<Tensor> {
    if call.operand(0)?.dtype() == DType::F32 {
        transposed_in::<f32>(call)
    } else {
        transposed_in::<f64>(call)
    }
}

fn transposed_in<T: Element>(call: &Call) -> Option<Tensor> {
    let (x, weights) = (T::array(call.operand(0)?)?, T::array(call.operand(1)?)?);
    let (([batch, channels], sizes), ([_, filters], kernel)) =
        (x.shape().split_first_chunk()?, weights.shape().split_first_chunk()?);
    let spans = (0..sizes.len()).map(|axis| transposed_span(call.node, sizes, kernel, axis));
    let (window, groups) = (Window::new(spans.collect::<Option<_>>()?)?, call.size_attribute("group")?);
    let shape: Vec<_> =
        [*batch, filters * groups].into_iter().chain(window.spans.iter().map(|span| span.size)).collect();
    let (mut result, depth) = (ArrayD::zeros(shape), channels / groups);
    if !result.is_empty() && !x.is_empty() {
        let (rows, stops) = (filters * window.taps(), window.stops());
        let groups =
            x.as_slice()?.chunks(depth * stops).zip(weights.as_slice()?.chunks(depth * rows).cycle());
        for ((x, weights), images) in groups.zip(result.as_slice_mut()?.chunks_mut(filters * window.pixels()))
        {
            let (weights, mut columns) =
                (ArrayView2::from_shape((depth, rows), weights).ok()?, Array2::zeros((rows, stops)));
            add_product(weights.t(), ArrayView2::from_shape((depth, stops), x).ok()?, columns.view_mut());
            add_columns(&window, columns.as_slice()?, images);
        }
    }
    with_bias(result, call.operand(2)).map(T::tensor)
}

/// The window of the convolution that leads from the result back to the operand.
fn transposed_span(node: &Node, sizes: &[usize], kernel: &[usize], axis: usize) -> Option<Span> {
    let mut span = Span { stops: sizes[axis], ..Span::of(node, sizes, kernel, axis) };
    let extra = node.ints("output_padding").and_then(|pads| pads.get(axis).copied()).unwrap_or(0);
    let unpadded = (span.stops as i64 - 1) * span.stride as i64 + span.reach() as i64 + extra;
    let is_same = node.string("auto_pad")?.starts_with("SAME");
    let given =
        node.ints("output_shape").and_then(|shape| shape.iter().nth_back(sizes.len() - 1 - axis).copied());
    let wanted = given.or(is_same.then_some((span.stops * span.stride) as i64));
    wanted.inspect(|size| span.share_padding((unpadded - size).max(0), node));
    span.size = wanted.unwrap_or(unpadded - span.before - span.after).try_into().ok()?;
    Some(span)
}

/// Adds each channel's rows of stops, one for each tap, into its image.
fn add_columns<T: Element>(window: &Window, columns: &[T], images: &mut [T]) {
    let stops = window.stops();
    for (rows, image) in columns.chunks(window.taps() * stops).zip(images.chunks_mut(window.pixels())) {
        window.for_each(|tap, stop, pixel| image[pixel] = image[pixel] + rows[tap * stops + stop]);
    }
}

pub fn columns_to_image(call: &Call) -> Option<Tensor> {
    let (window, shape) = (Window::of(call.node, &call.sizes(1)?, &call.sizes(2)?)?, call.shape()?);
    let mut images = vec![0.0; Tensor::count(shape)?];
    add_columns(&window, &row_major(call.reals(0)?), &mut images);
    Some(from_reals(shape, images))
}

/// ConvInteger, MatMulInteger and their QLinear forms. FLOAT64 holds their sums exactly.
pub fn of_levels(call: &Call) -> Option<Tensor> {
    let convolves = matches!(call.node.op, Op::ConvInteger | Op::QLinearConv);
    let is_scaled = matches!(call.node.op, Op::QLinearConv | Op::QLinearMatMul);
    let [weights, x_zero, weight_zero] = if is_scaled { [3, 2, 5] } else { [1, 2, 3] };
    let (x, weights) = (call.reals(0)?, call.reals(weights)?);
    let after_filters = if convolves { weights.ndim() - 1 } else { 0 };
    let x = combined(x, call.operand(x_zero), 1, |level, zero| level - zero)?;
    let weights = combined(weights, call.operand(weight_zero), after_filters, |level, zero| level - zero)?;
    let sums = match convolves {
        true => with_bias(convolve(call.node, x.view(), weights.view())?, call.operand(8))?,
        false => stacked_product(x.view(), weights.view())?,
    };
    if !is_scaled {
        return Some(f64::tensor(sums));
    }
    // Runtimes round the factor and its product to FLOAT32, which decides ties.
    let (scale, zero) = (call.number(6)? as f32, call.number(7)?);
    let (least, greatest) = level_limits(call.results[0].dtype)?;
    let factors = combined(ArrayD::zeros(sums.shape()), call.operand(1), 1, |_, scale| scale)?;
    let factors = combined(factors, call.operand(4), after_filters.saturating_sub(1), |a, b| {
        (a as f32 * b as f32 / scale).into()
    })?;
    let level = |sum: f64, factor: f64| {
        (f64::from((sum as f32 * factor as f32).round_ties_even()) + zero)
            .clamp(least.into(), greatest.into())
    };
    broadcast_with(sums.view(), factors.view(), sums.shape(), level).map(f64::tensor)
}

/// Applies a scale or a zero point, if there is one. `after` axes follow the one that a vector is for.
fn combined(
    values: ArrayD<f64>,
    parameter: Option<&Tensor>,
    after: usize,
    function: impl Fn(f64, f64) -> f64 + Sync,
) -> Option<ArrayD<f64>> {
    let parameter = match parameter.map(|tensor| (tensor, tensor.shape())) {
        None => return Some(values),
        Some((tensor, [1])) => tensor.reshaped(vec![])?,
        Some((tensor, &[size])) => tensor.reshaped([vec![size], vec![1; after]].concat())?,
        Some((tensor, _)) => tensor.clone(),
    };
    broadcast_with(values.view(), reals(&parameter)?.view(), values.shape(), function)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_convolution_that_is_shared_among_cores_has_every_part() {
        let (filters, channels, stops) = (130, 5500, 260);
        let node = Node::bare(Op::Conv);
        let x = ArrayD::from_shape_fn(vec![1, channels, stops], |at| f64::from(at[1] == at[2]));
        let weights = ArrayD::from_shape_fn(vec![filters, channels, 1], |at| (at[0] * 1000 + at[1]) as f64);
        let right = ArrayD::from_shape_fn(vec![1, filters, stops], |at| (at[1] * 1000 + at[2]) as f64);
        assert_eq!(convolve(&node, x.view(), weights.view()), Some(right));
    }
}

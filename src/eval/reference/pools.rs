//! Pools with a window.

use rayon::prelude::*;

use super::arrays::{Element, from_reals, from_singles, row_major, runs_of, select, singles};
use super::windows::{Span, Window};
use crate::eval::Call;
use crate::graph::{DType, Op, Tensor};

/// The window, and the shape of the result.
fn window(call: &Call) -> Option<(Window, Vec<usize>)> {
    let (&[batch, channels], sizes) = call.operand(0)?.shape().split_first_chunk()?;
    let window = Window::of(call.node, sizes, &kernel(call)?)?;
    let shape = window.result_shape(batch, channels);
    Some((window, shape))
}

fn kernel(call: &Call) -> Option<Vec<usize>> {
    Some(call.node.ints("kernel_shape")?.iter().map(|&size| size as usize).collect())
}

/// Folds the pixels under each stop of the window, in every channel.
fn pooled<T: Element>(
    window: &Window,
    images: &[T],
    count: usize,
    start: T,
    add: impl Fn(T, T) -> T + Sync,
) -> Vec<T> {
    let mut results = vec![start; count];
    runs_of(&mut results, window.stops()).zip(images.par_chunks(window.pixels().max(1))).for_each(
        |(results, image)| {
            window.gather(image, results, |_, result, pixel| *result = add(*result, pixel));
        },
    );
    results
}

pub fn sum_pool(call: &Call) -> Option<Tensor> {
    let ((window, shape), images) = (window(call)?, row_major(call.reals(0)?));
    let count = Tensor::count(&shape)?;
    if call.node.op == Op::LpPool {
        let power = call.node.int("p")? as f64;
        let sums = pooled(&window, &images, count, 0.0, |sum, pixel| sum + pixel.abs().powf(power));
        return Some(from_reals(&shape, sums.into_iter().map(|sum| sum.powf(power.recip()))));
    }
    // What `ceil_mode` adds to the padding never counts, but for dilated windows the standard and runtimes differ.
    let overhangs = |span: &Span| {
        span.dilation > 1
            && span.position(span.stops.max(1) - 1, span.kernel - 1) >= span.size as i64 + span.after
    };
    if call.node.flag("count_include_pad") && window.spans.iter().any(overhangs) {
        return None;
    }
    let padded = |span: &Span| Span {
        size: (span.size as i64 + span.before + span.after) as usize,
        before: 0,
        ..*span
    };
    let spans = window
        .spans
        .iter()
        .map(|span| if call.node.flag("count_include_pad") { padded(span) } else { *span });
    let mut counts = vec![0.0; window.stops()];
    Window::new(spans.collect())?.for_each(|_, stop, _| counts[stop] += 1.0);
    let sums = pooled(&window, &images, count, 0.0, |sum, pixel| sum + pixel);
    Some(from_reals(&shape, sums.into_iter().zip(counts.iter().cycle()).map(|(sum, count)| sum / count)))
}

pub fn max_pool(call: &Call) -> Option<Vec<Tensor>> {
    let ((window, shape), x) = (window(call)?, call.operand(0)?);
    let count = Tensor::count(&shape)?;
    if x.dtype() == DType::F32 && call.node.output(1).is_none() {
        return Some(vec![from_singles(
            &shape,
            pooled(&window, &singles(x), count, f32::NEG_INFINITY, f32::max),
        )]);
    }
    let (images, mut places) = (row_major(call.reals(0)?), vec![None; count]);
    for (channel, places) in places.chunks_mut(window.stops().max(1)).enumerate() {
        window.for_each(|_, stop, pixel| {
            let place = channel * window.pixels() + pixel;
            if places[stop].is_none_or(|best: usize| images[place] > images[best]) {
                places[stop] = Some(place);
            }
        });
    }
    let index = |place: &Option<usize>| match (*place, call.node.flag("storage_order")) {
        (None, _) => -1,
        (Some(place), false) => place as i128,
        (Some(place), true) => column_major(place, &window) as i128,
    };
    let indices = Tensor::from_ints(DType::I64, shape.clone(), places.iter().map(index));
    Some(vec![select(x, &shape, places, None)?, indices])
}

/// Only the axes of the image change their order.
fn column_major(place: usize, window: &Window) -> usize {
    let (mut pixel, mut flipped) = (place % window.pixels(), 0);
    for span in window.spans.iter().rev() {
        (pixel, flipped) = (pixel / span.size, flipped * span.size + pixel % span.size);
    }
    place - place % window.pixels() + flipped
}

pub fn unpool(call: &Call) -> Option<Tensor> {
    let (x, shape, kernel) = (call.operand(0)?, call.shape()?, kernel(call)?);
    let mut implied = x.shape().to_vec();
    for axis in 0..kernel.len() {
        let span = Span::of(call.node, &x.shape()[2..], &kernel, axis);
        implied[axis + 2] =
            (((span.size - 1) * span.stride + span.kernel) as i64 - span.before - span.after) as usize;
    }
    // For another size, the standard reads the indices otherwise than ONNX Runtime and PyTorch do.
    if implied != shape {
        return None;
    }
    let mut sources = vec![None; Tensor::count(shape)?];
    for (source, place) in call.sizes(1)?.into_iter().enumerate() {
        *sources.get_mut(place)? = Some(source);
    }
    select(x, shape, sources, None)
}

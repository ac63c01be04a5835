//! Operators that read an image between its pixels, at places that are data.

use ndarray::{Array2, ArrayD, ArrayView2, ArrayViewMut2, Dimension};

use super::arrays::{Element, from_reals, row_major};
use super::convolutions::with_bias;
use super::products::add_product;
use super::windows::Window;
use crate::eval::Call;
use crate::graph::Tensor;

/// Pixels with their weights, along one axis or in a whole image.
type Taps = Vec<(usize, f64)>;

/// Keys' cubic convolution kernel.
pub fn cubic_weight(distance: f64, a: f64) -> f64 {
    match distance.abs() {
        x if x <= 1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
        x if x < 2.0 => ((x - 5.0) * x + 8.0) * x * a - 4.0 * a,
        _ => 0.0,
    }
}

/// The two neighbours of a position, without those outside the axis.
fn linear_taps(position: f64, size: usize) -> Taps {
    let (low, fraction) = (position.floor(), position - position.floor());
    inside([(low, 1.0 - fraction), (low + 1.0, fraction)], size)
}

fn inside(taps: impl IntoIterator<Item = (f64, f64)>, size: usize) -> Taps {
    taps.into_iter()
        .filter(|(at, _)| (0.0..size as f64).contains(at))
        .map(|(at, weight)| (at as usize, weight))
        .collect()
}

/// All combinations of each axis's taps.
fn in_image(sizes: &[usize], along: impl Fn(usize) -> Taps) -> Taps {
    sizes.iter().enumerate().fold(vec![(0, 1.0)], |taps, (axis, size)| {
        let own = along(axis);
        taps.iter()
            .flat_map(|&(pixel, weight)| own.iter().map(move |(at, own)| (pixel * size + at, weight * own)))
            .collect()
    })
}

fn read(image: &[f64], taps: &Taps) -> f64 {
    taps.iter().map(|&(pixel, weight)| image[pixel] * weight).sum()
}

pub fn grid_sample(call: &Call) -> Option<Tensor> {
    let (&[batch, channels], sizes) = call.operand(0)?.shape().split_first_chunk()?;
    let (images, grid, shape) = (row_major(call.reals(0)?), row_major(call.reals(1)?), call.shape()?);
    let (pixels, points): (usize, usize) = (sizes.iter().product(), shape[2..].iter().product());
    let (mode, padding) = (call.node.string("mode")?, call.node.string("padding_mode")?);
    let mut result = vec![0.0; batch * channels * points];
    for (index, point) in grid.chunks(sizes.len()).enumerate() {
        // A grid has x first, and the image has it last.
        let along = |axis: usize| {
            grid_taps(
                point[sizes.len() - 1 - axis],
                sizes[axis],
                mode,
                padding,
                call.node.flag("align_corners"),
            )
        };
        let taps = in_image(sizes, along);
        for channel in (0..channels).map(|channel| index / points * channels + channel) {
            result[channel * points + index % points] = read(&images[channel * pixels..], &taps);
        }
    }
    Some(from_reals(shape, result))
}

fn grid_taps(coordinate: f64, size: usize, mode: &str, padding: &str, aligns_corners: bool) -> Taps {
    let last = size as f64 - 1.0;
    let (start, length) = if aligns_corners { (0.0, last) } else { (-0.5, last + 1.0) };
    let padded = |at: f64| match padding {
        "border" => at.clamp(0.0, last),
        "reflection" if length == 0.0 => 0.0,
        "reflection" => {
            (start + length - ((at - start).rem_euclid(2.0 * length) - length).abs()).clamp(0.0, last)
        }
        _ => at,
    };
    let position = start + (coordinate + 1.0) / 2.0 * length;
    match mode {
        // In FLOAT32, as every runtime has it, since that decides ties.
        "nearest" => inside([((padded(position) as f32).round_ties_even().into(), 1.0)], size),
        "cubic" => {
            let near = [-1.0, 0.0, 1.0, 2.0].map(|step| position.floor() + step);
            inside(near.map(|at| (padded(at), cubic_weight(at - position, -0.75))), size)
        }
        _ => linear_taps(padded(position), size),
    }
}

pub fn affine_grid(call: &Call) -> Option<Tensor> {
    let (theta, sizes) = (call.reals(0)?, call.sizes(1)?.split_off(2));
    let coordinate = |at: usize, size: usize| match call.node.flag("align_corners") {
        true => (2 * at) as f64 / (size - 1).max(1) as f64 - 1.0,
        false => (2 * at + 1) as f64 / size as f64 - 1.0,
    };
    let rank = sizes.len();
    Some(f64::tensor(ArrayD::from_shape_fn(call.shape()?, |at| {
        let term = |column: usize| {
            theta[[at[0], at[rank + 1], column]] * coordinate(at[rank - column], sizes[rank - 1 - column])
        };
        (0..rank).map(term).sum::<f64>() + theta[[at[0], at[rank + 1], rank]]
    })))
}

pub fn roi_align(call: &Call) -> Option<Tensor> {
    let (&[_, channels], sizes) = call.operand(0)?.shape().split_first_chunk()?;
    let (images, shape, pixels) = (row_major(call.reals(0)?), call.shape()?, sizes.iter().product::<usize>());
    let (is_max, mut result) = (call.node.string("mode")? == "max", vec![]);
    for (region, image) in row_major(call.reals(1)?).chunks(4).zip(call.sizes(2)?) {
        let rows = bin_samples(call, [region[1], region[3]], shape[2], sizes[0])?;
        let columns = bin_samples(call, [region[0], region[2]], shape[3], sizes[1])?;
        let bin = |row: &[Taps], column: &[Taps]| {
            let samples = row.iter().flat_map(|y| column.iter().map(move |x| [y, x]));
            let taps: Taps =
                samples.flat_map(|sample| in_image(sizes, |axis| sample[axis].clone())).collect();
            (taps, (row.len() * column.len()).max(1) as f64)
        };
        let bins: Vec<_> =
            rows.iter().flat_map(|row| columns.iter().map(|column| bin(row, column))).collect();
        for channel in 0..channels {
            let image = images.get((image * channels + channel) * pixels..)?.get(..pixels)?;
            result.extend(bins.iter().map(|(taps, count)| match is_max {
                // The standard takes the greatest of the weighted neighbours, and not of their sums.
                true => {
                    taps.iter().map(|&(pixel, weight)| image[pixel] * weight).reduce(f64::max).unwrap_or(0.0)
                }
                false => read(image, taps) / count,
            }));
        }
    }
    Some(from_reals(shape, result))
}

/// For each bin along one axis of a region, the taps of each of its samples.
fn bin_samples(call: &Call, ends: [f64; 2], bins: usize, size: usize) -> Option<Vec<Vec<Taps>>> {
    let is_centred = call.node.string("coordinate_transformation_mode")? == "half_pixel";
    let scale = call.node.float("spatial_scale")?;
    // In FLOAT32, as every runtime has it, since the number of samples is rounded up from it.
    let [start, end] = ends.map(|at| at as f32 * scale - if is_centred { 0.5 } else { 0.0 });
    let width = if is_centred { end - start } else { (end - start).max(1.0) } / bins as f32;
    let count =
        call.size_attribute("sampling_ratio").filter(|&ratio| ratio > 0).unwrap_or(width.ceil() as usize);
    let sample = |bin: usize, step: usize| {
        let at = f64::from(start) + (bin as f64 + (step as f64 + 0.5) / count as f64) * f64::from(width);
        let is_near = (-1.0..=size as f64).contains(&at);
        if is_near { linear_taps(at.clamp(0.0, size as f64 - 1.0), size) } else { vec![(0, 0.0)] }
    };
    Some((0..bins).map(|bin| (0..count).map(|step| sample(bin, step)).collect()).collect())
}

pub fn deformed_convolution(call: &Call) -> Option<Tensor> {
    let ((&[batch, channels], sizes), (&[filters, depth], kernel)) =
        (call.operand(0)?.shape().split_first_chunk()?, call.operand(1)?.shape().split_first_chunk()?);
    let window = Window::of(call.node, sizes, kernel)?;
    let (pixels, taps, stops) = (window.pixels(), window.taps(), window.stops());
    let [images, weights, offsets, mask] = [0, 1, 2, 4].map(|index| call.reals(index).map(row_major));
    let (images, weights, offsets, offset_groups) =
        (images?, weights?, offsets?, call.size_attribute("offset_group")?);
    let (mut result, rows) =
        (ArrayD::zeros(window.result_shape(batch, filters)), filters / call.size_attribute("group")?);
    let stop_shape = result.shape()[2..].to_vec();

    for (image, sums) in result.as_slice_mut()?.chunks_mut(filters * stops).enumerate() {
        let mut columns = Array2::zeros((channels * taps, stops));
        let places = ndarray::indices([&[offset_groups], kernel, &stop_shape].concat());
        for (index, at) in places.into_iter().enumerate() {
            let (tap_at, stop_at) = at.slice()[1..].split_at(sizes.len());
            let (row, stop) = (image * offset_groups * taps + index / stops, index % stops);
            let neighbours = in_image(sizes, |axis| {
                let offset = offsets[(row * sizes.len() + axis) * stops + stop];
                linear_taps(
                    window.spans[axis].position(stop_at[axis], tap_at[axis]) as f64 + offset,
                    sizes[axis],
                )
            });
            let factor = mask.as_ref().map_or(1.0, |mask| mask[row * stops + stop]);
            for channel in at[0] * channels / offset_groups..(at[0] + 1) * channels / offset_groups {
                let value = read(&images[(image * channels + channel) * pixels..], &neighbours);
                columns[[channel * taps + index / stops % taps, stop]] = factor * value;
            }
        }
        let groups =
            weights.chunks(rows * depth * taps).zip(columns.axis_chunks_iter(ndarray::Axis(0), depth * taps));
        for ((weights, columns), sums) in groups.zip(sums.chunks_mut(rows * stops)) {
            let weights = ArrayView2::from_shape((rows, depth * taps), weights).ok()?;
            add_product(weights, columns, ArrayViewMut2::from_shape((rows, stops), sums).ok()?);
        }
    }
    with_bias(result, call.operand(3)).map(f64::tensor)
}

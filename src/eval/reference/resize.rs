//! Resize, one axis after the other.

use ndarray::{ArrayD, Axis};

use super::arrays::{Element, row_major, select_along};
use super::sampling::cubic_weight;
use crate::eval::Call;
use crate::graph::{DType, Tensor};
use crate::operators::axes_or_all;

/// How one axis changes.
struct Scaling {
    axis: usize,
    from: usize,
    to: usize,
    /// The scale, as a fraction. One that comes from sizes is exact that way, which decides ties.
    numerator: f64,
    denominator: f64,
    /// The part of the axis that `tf_crop_and_resize` takes, from 0 to 1.
    region: [f64; 2],
}

pub fn resize(call: &Call) -> Option<Tensor> {
    let (mut result, mut outside) = (call.operand(0)?.clone(), vec![]);
    let transform = call.node.string("coordinate_transformation_mode")?;
    for scaling in scalings(call)? {
        let sources: Vec<_> =
            (0..scaling.to).map(|at| scaling.source(transform, at as f64)).collect::<Option<_>>()?;
        if scaling.from == scaling.to && sources.iter().enumerate().all(|(at, &source)| source == at as f64) {
            continue;
        }
        if transform == "tf_crop_and_resize" {
            let is_outside = |at: &usize| !(0.0..=(scaling.from - 1) as f64).contains(&sources[*at]);
            outside.extend((0..scaling.to).filter(is_outside).map(|at| (scaling.axis, at)));
        }
        result = match call.node.string("mode")? {
            "nearest" => {
                let steps: Vec<_> =
                    sources.iter().map(|&source| nearest(call, source, scaling.from)).collect();
                select_along(&result, scaling.axis, &steps, None)?
            }
            _ => interpolate(call, &result, &scaling, &sources)?,
        };
    }
    if outside.is_empty() {
        return Some(result);
    }
    let (mut values, filler) =
        (f64::array(&result)?.into_owned(), call.real_attribute("extrapolation_value")?);
    outside.into_iter().for_each(|(axis, at)| values.index_axis_mut(Axis(axis), at).fill(filler));
    Some(f64::tensor(values))
}

fn scalings(call: &Call) -> Option<Vec<Scaling>> {
    let shape = call.operand(0)?.shape();
    let axes = axes_or_all(call.node.ints("axes"), shape.len())?;
    let given = |index| call.reals(index).map(row_major).filter(|values| !values.is_empty());
    let (region, sizes) = (given(1), given(3));
    let mut fractions: Vec<_> = match &sizes {
        Some(sizes) => sizes.iter().zip(&axes).map(|(&size, &axis)| (size, shape[axis] as f64)).collect(),
        None => given(2)?.into_iter().map(|scale| (scale, 1.0)).collect(),
    };
    let by_value = |a: &(f64, f64), b: &(f64, f64)| (a.0 / a.1).total_cmp(&(b.0 / b.1));
    let shared = match call.node.string("keep_aspect_ratio_policy").filter(|_| sizes.is_some()) {
        Some("not_larger") => fractions.iter().copied().min_by(by_value),
        Some("not_smaller") => fractions.iter().copied().max_by(by_value),
        _ => None,
    };
    shared.inspect(|&fraction| fractions.fill(fraction));
    let scaling = |(index, (&axis, (numerator, denominator))): (usize, (&usize, (f64, f64)))| {
        let exact = shape[axis] as f64 * numerator / denominator;
        let to = if sizes.is_some() { exact.round() } else { DType::F32.round(exact) } as usize;
        let region = region.as_ref().map_or([0.0, 1.0], |region| [region[index], region[index + axes.len()]]);
        Scaling { axis, from: shape[axis], to, numerator, denominator, region }
    };
    Some(axes.iter().zip(fractions).enumerate().map(scaling).collect())
}

impl Scaling {
    /// Where an element of the result lies in the operand.
    fn source(&self, transform: &str, at: f64) -> Option<f64> {
        let (last, steps) = (self.from as f64 - 1.0, self.to as f64 - 1.0);
        let unscaled = |x: f64| x * self.denominator / self.numerator;
        let [start, end] = self.region;
        Some(match transform {
            "asymmetric" => unscaled(at),
            "align_corners" | "pytorch_half_pixel" if self.to == 1 => 0.0,
            "half_pixel" | "pytorch_half_pixel" => unscaled(at + 0.5) - 0.5,
            "half_pixel_symmetric" => {
                (self.from as f64 - unscaled(self.to as f64)) / 2.0 + unscaled(at + 0.5) - 0.5
            }
            "tf_half_pixel_for_nn" => unscaled(at + 0.5),
            // Where the scale leaves a fraction of an element, the standard counts it and runtimes do not.
            "align_corners" if (unscaled(self.to as f64) - self.from as f64).abs() < 1e-3 => {
                at * last / steps
            }
            "tf_crop_and_resize" if self.to == 1 => (start + end) / 2.0 * last,
            "tf_crop_and_resize" => start * last + at * (end - start) * last / steps,
            _ => return None,
        })
    }
}

fn nearest(call: &Call, source: f64, size: usize) -> Option<usize> {
    let rounded = match call.node.string("nearest_mode")? {
        "floor" => source.floor(),
        "ceil" => source.ceil(),
        "round_prefer_ceil" => (source + 0.5).floor(),
        _ => (source - 0.5).ceil(),
    };
    Some((rounded as usize).min(size.checked_sub(1)?))
}

fn interpolate(call: &Call, x: &Tensor, scaling: &Scaling, sources: &[f64]) -> Option<Tensor> {
    let (is_cubic, coefficient) =
        (call.node.string("mode")? == "cubic", call.real_attribute("cubic_coeff_a")?);
    let stretch =
        if call.node.flag("antialias") { (scaling.denominator / scaling.numerator).max(1.0) } else { 1.0 };
    let (reach, last) = (if is_cubic { 2.0 } else { 1.0 } * stretch, scaling.from as i64 - 1);
    let weight =
        |distance: f64| if is_cubic { cubic_weight(distance, coefficient) } else { 1.0 - distance.abs() };

    let (x, axis) = (f64::array(x)?, Axis(scaling.axis));
    let mut shape = x.shape().to_vec();
    shape[axis.0] = scaling.to;
    let mut result = ArrayD::zeros(shape);
    for (mut slice, &source) in result.axis_iter_mut(axis).zip(sources) {
        let near = (source - reach).floor() as i64 + 1..(source + reach).ceil() as i64;
        let near = near.filter(|at| !call.node.flag("exclude_outside") || (0..=last).contains(at));
        let taps: Vec<_> =
            near.map(|at| (at.clamp(0, last) as usize, weight((at as f64 - source) / stretch))).collect();
        let total: f64 = taps.iter().map(|(_, weight)| weight).sum();
        taps.into_iter().for_each(|(at, weight)| slice.scaled_add(weight / total, &x.index_axis(axis, at)));
    }
    Some(f64::tensor(result))
}

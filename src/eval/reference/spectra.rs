//! Fourier transforms by their definition, with their windows and the mel scale.

use std::f64::consts::TAU;

use super::arrays::{around, from_reals, row_major};
use crate::eval::Call;
use crate::graph::{Op, Tensor};
use crate::operators::axis_index;

/// The real part and the imaginary one.
type Complex = [f64; 2];

/// The roots of unity for one length and direction.
struct Roots(Vec<Complex>);

impl Roots {
    fn new(length: usize, is_inverse: bool) -> Self {
        let turn = if is_inverse { TAU } else { -TAU } / length as f64;
        Self(
            (0..length)
                .map(|step| step as f64 * turn)
                .map(|angle| [libm::cos(angle), libm::sin(angle)])
                .collect(),
        )
    }

    /// A signal that is too short ends in zeros, and one that is too long is cut.
    fn bin(&self, signal: &[Complex], bin: usize) -> Complex {
        let (length, mut sum, mut step) = (self.0.len(), [0.0; 2], 0);
        for [re, im] in signal.iter().take(length) {
            let [cos, sin] = self.0[step];
            sum = [sum[0] + re * cos - im * sin, sum[1] + re * sin + im * cos];
            step += bin;
            step -= if step >= length { length } else { 0 };
        }
        sum
    }
}

/// The first operand's elements, and its shape without the axis of their parts.
fn signal<'a>(call: &'a Call) -> Option<(Vec<Complex>, &'a [usize])> {
    let (&parts, shape) = call.operand(0)?.shape().split_last()?;
    let values = row_major(call.reals(0)?);
    Some((
        values.chunks(parts).map(|parts| [parts[0], parts.get(1).copied().unwrap_or(0.0)]).collect(),
        shape,
    ))
}

pub fn transform(call: &Call) -> Option<Tensor> {
    let (values, shape) = signal(call)?;
    let axis = axis_index(call.number(2).unwrap_or(-2.0) as i64, shape.len() + 1)?;
    let ([outer, size, inner], is_inverse) = (around(shape, axis), call.node.flag("inverse"));
    let gives_reals = is_inverse && call.node.flag("onesided");
    let length =
        call.number(1).map_or(if gives_reals { 2 * (size - 1) } else { size }, |length| length as usize);
    let bins = if call.node.flag("onesided") && !is_inverse { length / 2 + 1 } else { length };
    let (roots, parts) = (Roots::new(length, is_inverse), if gives_reals { 1 } else { 2 });
    let factor = if is_inverse { 1.0 / length as f64 } else { 1.0 };

    let mut result = vec![0.0; outer * bins * inner * parts];
    for (before, after) in (0..outer * inner).map(|lane| (lane / inner, lane % inner)) {
        let mut lane: Vec<_> = (0..size).map(|step| values[(before * size + step) * inner + after]).collect();
        if gives_reals {
            // Each bin but the first and the middle one also stands for its mirror image.
            lane.truncate(length / 2 + 1);
            lane.iter_mut().take(length.div_ceil(2)).skip(1).flatten().for_each(|part| *part *= 2.0);
        }
        for bin in 0..bins {
            let value = roots.bin(&lane, bin).map(|part| part * factor);
            result[((before * bins + bin) * inner + after) * parts..][..parts]
                .copy_from_slice(&value[..parts]);
        }
    }
    Some(from_reals(&[&shape[..axis], &[bins], &shape[axis + 1..], &[parts]].concat(), result))
}

pub fn short_time(call: &Call) -> Option<Tensor> {
    let (values, shape) = match call.operand(0)?.shape() {
        shape @ [_, _] => (call.reals(0)?.iter().map(|&re| [re, 0.0]).collect(), shape),
        _ => signal(call)?,
    };
    let (&[batch, size], hop) = (shape.try_into().ok()?, call.number(1)? as usize);
    let window = call.reals(2).map(row_major).or_else(|| Some(vec![1.0; call.number(3)? as usize]))?;
    let (roots, frames) =
        (Roots::new(window.len(), false), size.checked_sub(window.len())?.checked_div(hop)? + 1);
    let bins = if call.node.flag("onesided") { window.len() / 2 + 1 } else { window.len() };
    let mut result = vec![];
    for start in (0..batch * frames).map(|frame| frame / frames * size + frame % frames * hop) {
        let frame: Vec<_> = values[start..]
            .iter()
            .zip(&window)
            .map(|(value, weight)| value.map(|part| part * weight))
            .collect();
        result.extend((0..bins).flat_map(|bin| roots.bin(&frame, bin)));
    }
    Some(from_reals(&[batch, frames, bins, 2], result))
}

pub fn window(call: &Call) -> Option<Tensor> {
    let size = call.number(0)? as usize;
    let period = size as f64 - if call.node.flag("periodic") { 0.0 } else { 1.0 };
    let [constant, first, second] = match call.node.op {
        Op::BlackmanWindow => [0.42, 0.5, 0.08],
        Op::HammingWindow => [call.real_attribute("alpha")?, call.real_attribute("beta")?, 0.0],
        _ => [0.5, 0.5, 0.0],
    };
    let angles = (0..size).map(|step| TAU * step as f64 / period);
    Some(from_reals(
        &[size],
        angles.map(|angle| constant - first * libm::cos(angle) + second * libm::cos(2.0 * angle)),
    ))
}

pub fn mel_weights(call: &Call) -> Option<Tensor> {
    let (bands, length, rate) = (call.number(0)? as usize, call.number(1)?, call.number(2)?);
    let [low, high] =
        [call.number(3)?, call.number(4)?].map(|hertz| 2595.0 * libm::log10(1.0 + hertz / 700.0));
    let bin_of_edge = |edge: usize| {
        let mel = low + edge as f64 * (high - low) / (bands + 2) as f64;
        ((length + 1.0) * 700.0 * (libm::pow(10.0, mel / 2595.0) - 1.0) / rate).floor()
    };
    let weight = |bin: f64, band: usize| match [band, band + 1, band + 2].map(bin_of_edge) {
        [_, peak, _] if bin == peak => 1.0,
        [left, peak, _] if (left..peak).contains(&bin) => (bin - left) / (peak - left),
        [_, peak, right] if (peak..right).contains(&bin) => (right - bin) / (right - peak),
        _ => 0.0,
    };
    let bins = length as usize / 2 + 1;
    Some(from_reals(
        &[bins, bands],
        (0..bins * bands).map(|place| weight((place / bands) as f64, place % bands)),
    ))
}

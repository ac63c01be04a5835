//! Fourier transforms as products with cosines and sines.
//!
//! The matrices are computed in the graph, so a length may vary. Folding makes constants of small ones.

mod factored;
mod filters;

use std::f64::consts::TAU;

pub use filters::{mel_weights, window};

use super::Math;
use crate::graph::{Node, Op, ValueId};
use crate::operators::axis_index;

/// The most elements in each matrix. It allows 8,192 real points, and keeps the product of two places in INT32.
const MAX_MATRIX: i128 = 40 << 20;

/// Cuts the signal into frames, and leaves the rest to a DFT.
pub fn short_time(m: &Math, node: &Node) -> Option<ValueId> {
    let (given, step, window) = (node.input(0)?, m.scalar(node.input(1)?)?, node.input(2));
    // PyTorch's exporters leave out the last axis of a real signal.
    let signal = match m.rank(given)? {
        2 => m.trailing(given, 1),
        3 => given,
        _ => return None,
    };
    let samples = m.extent(signal, 1);
    let length = match node.input(3) {
        Some(length) => m.scalar(length)?,
        None => window.map_or(samples, |window| m.extent(window, 0)),
    };
    let count = m.add(m.div(m.sub(samples, length), step), 1);
    let starts = m.trailing(m.mul(m.places(count), m.as_index(step)), 1);
    let mut frames = m.gather(m.as_float(signal), 1, m.add(starts, m.places(length)));
    if let Some(window) = window {
        frames = m.mul(frames, m.trailing(m.as_float(window), 1));
    }
    let spectra = m.op_with(Op::DFT, [frames], [("onesided", node.int("onesided")?.into())]);
    Some(m.cast(spectra, m.float_type(given)?))
}

pub fn transform(m: &Math, node: &Node) -> Option<ValueId> {
    let x = node.input(0)?;
    let (dtype, last) = (m.float_type(x)?, m.rank(x)? - 2);
    let axis = node.input(2).map_or(Some(-2), |axis| m.known(axis))?;
    let axis = Some(axis_index(axis, (last + 2) as usize)? as i64).filter(|&axis| axis <= last)?;
    let Some(lengths) = Lengths::of(m, node, m.extent(x, axis)) else {
        return factored::in_two_steps(m, node, axis);
    };
    let (is_inverse, gives_reals) = (node.flag("inverse"), node.flag("inverse") && node.flag("onesided"));

    let angles = lengths.angles(m, if is_inverse { TAU } else { -TAU });
    let [cosines, sines] = [Op::Cos, Op::Sin].map(|wave| m.op(wave, [angles]));
    let read = m.between(m.as_float(x), axis, m.int(0), lengths.read);
    let part = |index| {
        let part = m.move_axis(m.pick(read, -1, index), axis, last)?;
        Some(if gives_reals { m.mul(part, lengths.multiplicities(m)) } else { part })
    };
    let times = |part, waves| m.op(Op::MatMul, [part, waves]);
    let real = part(0)?;
    let mut parts = match m.known_size(x, -1)? {
        1 => vec![times(real, cosines), times(real, sines)],
        2 => {
            let imaginary = part(1)?;
            vec![
                m.sub(times(real, cosines), times(imaginary, sines)),
                m.add(times(real, sines), times(imaginary, cosines)),
            ]
        }
        _ => return None,
    };
    parts.truncate(if gives_reals { 1 } else { 2 });
    let sums = m.move_axis(m.concat(parts.into_iter().map(|part| m.trailing(part, 1)), -1), last, axis)?;
    Some(m.cast(if is_inverse { m.div(sums, m.as_float(lengths.period)) } else { sums }, dtype))
}

/// INT64 scalars.
struct Lengths {
    period: ValueId,
    /// The operand is cut off after this. If it is shorter than the period, the rest counts as zeros.
    read: ValueId,
    written: ValueId,
}

impl Lengths {
    /// `None` if the matrices could be too large.
    fn of(m: &Math, node: &Node, size: ValueId) -> Option<Self> {
        let is_onesided = node.flag("onesided");
        let reads_one_side = is_onesided && node.flag("inverse");
        let period = match node.input(1) {
            Some(length) => m.scalar(length)?,
            None if reads_one_side => m.mul(m.sub(size, 1), 2),
            None => size,
        };
        let one_side = m.add(m.div(period, 2), 1);
        let read = m.min(size, if reads_one_side { one_side } else { period });
        let written = if is_onesided && !reads_one_side { one_side } else { period };
        let most = m.dim(read)?.mul(&m.dim(written)?).range().hi.value;
        (1..=MAX_MATRIX).contains(&most).then_some(Self { period, read, written })
    }

    /// Whole turns are taken off while the phases are still integers, so that no precision is lost.
    fn angles(&self, m: &Math, turn: f64) -> ValueId {
        let products = m.mul(m.trailing(m.places(self.read), 1), m.places(self.written));
        let phases = m.as_float(m.apply(Op::Mod, products, m.as_index(self.period)));
        m.mul(m.div(phases, m.as_float(self.period)), turn)
    }

    /// How often each frequency of a one-sided spectrum counts: twice, unless it is its own mirror image.
    fn multiplicities(&self, m: &Math) -> ValueId {
        let from_mirror = m.apply(Op::Mod, m.mul(m.places(self.read), 2), m.as_index(self.period));
        m.as_float(m.add(m.min(from_mirror, 1), 1))
    }
}

//! Decides whether one output agrees with its reference, differs from it, or allows no conclusion.

use super::lineage::Lineage;
use crate::eval::{Distance, channels, distance_as_sets};
use crate::graph::Tensor;

/// A channel may be this many times further off than the whole.
const CHANNEL_SLACK: f64 = 10.0;
/// A difference that is this many times the measured noise is not noise.
const BEYOND_NOISE: f64 = 4.0;
/// Clear evidence is this many times the tolerance, and at least `LEAST_CLEAR`.
const BEYOND_TOLERANCE: f64 = 5.0;
const LEAST_CLEAR: f64 = 0.02;

/// What the arithmetic of one precision may do to a result.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The relative error of floats.
    pub floats: f64,
    /// The share of integers that differ.
    pub integers: f64,
    /// An error that kernels make whatever the size of the result, as in the tails of a Sigmoid.
    pub absolute: f64,
    /// By how much to disturb each value, to measure the noise. It is a few roundings.
    pub amplitude: f64,
}

impl Limits {
    pub const FP32: Self = Self { floats: 5e-4, integers: 0.0, absolute: 1e-6, amplitude: 4e-6 };
    /// It rounds the operands of products to the digits of FP16.
    pub const TF32: Self = Self { floats: 1e-2, amplitude: 2e-3, ..Self::FP32 };
    pub const FP16: Self = Self { floats: 2e-2, integers: 0.02, absolute: 1e-3, amplitude: 2e-3 };
    pub const BF16: Self = Self { floats: 1e-1, integers: 0.1, absolute: 1e-2, amplitude: 1.6e-2 };
    /// Between two runs of one quantized graph, in which rounding moves some values to the next level.
    pub const REQUANTIZED: Self = Self { floats: 5e-2, integers: 0.1, ..Self::FP16 };
    /// Against the float model, on a single input.
    pub const QUANTIZED: Self = Self { floats: 0.3, integers: 0.2, absolute: 1e-2, amplitude: 1.6e-2 };
}

pub enum Finding {
    Agrees,
    /// With the reason.
    Inconclusive(&'static str),
    Differs,
}

pub struct Trial<'a> {
    pub actual: &'a Tensor,
    pub reference: &'a Tensor,
    pub tolerance: f64,
    pub limits: Limits,
    pub lineage: Lineage,
    /// Whether all beyond the tolerance differs, and not only what is clear.
    pub is_strict: bool,
}

impl Trial<'_> {
    /// `noise` gives the same output from disturbed runs, and is only called if something is off.
    /// `None` if the reference is all NaN.
    pub fn judge(&self, noise: impl FnOnce() -> Vec<Option<Tensor>>) -> Option<(Distance, Finding)> {
        let distance = Distance::between(self.actual, self.reference)?;
        if distance.size() > self.tolerance {
            let noise = noise();
            return Some(
                self.as_sets(&noise).unwrap_or_else(|| (distance.clone(), self.weigh(&distance, &noise))),
            );
        }
        let mismatch = self.channel_that_is_off(noise);
        let finding = if mismatch.is_some() { Finding::Differs } else { Finding::Agrees };
        Some((Distance { mismatch, ..distance }, finding))
    }

    /// The furthest that a disturbed run lands from the reference.
    fn spread(&self, noise: &[Option<Tensor>], measure: fn(&Tensor, &Tensor) -> Option<Distance>) -> f64 {
        let size = |output: &Option<Tensor>| Some(measure(output.as_ref()?, self.reference)?.size());
        noise.iter().map(|output| size(output).unwrap_or(f64::INFINITY)).fold(0.0, f64::max)
    }

    /// `None` unless ties leave the order open, and explain the difference.
    fn as_sets(&self, noise: &[Option<Tensor>]) -> Option<(Distance, Finding)> {
        let has_ties = self.lineage.has_open_order || self.spread(noise, Distance::between) > self.tolerance;
        if !self.lineage.is_ranked || !has_ties {
            return None;
        }
        let distance = distance_as_sets(self.actual, self.reference)?;
        if distance.size() <= self.tolerance {
            return Some((distance, Finding::Agrees));
        }
        let is_explained = distance.size() <= BEYOND_NOISE * self.spread(noise, distance_as_sets);
        is_explained.then_some((distance, Finding::Inconclusive("tied scores decide which rows it has")))
    }

    fn weigh(&self, distance: &Distance, noise: &[Option<Tensor>]) -> Finding {
        if self.is_strict {
            return Finding::Differs;
        }
        let least_clear = if self.lineage.has_floats { LEAST_CLEAR } else { 0.0 };
        let excuses = [
            (self.lineage.has_open_order, "it depends on the order of elements that may be equal"),
            (
                self.reference.floats().is_some_and(|mut values| values.any(f64::is_nan)),
                "the model itself gives NaN there",
            ),
            (
                distance.size() <= BEYOND_NOISE * self.spread(noise, Distance::between),
                "rounding alone moves it about as far",
            ),
            (
                distance.size() < least_clear.max(BEYOND_TOLERANCE * self.tolerance),
                "that is too little to be sure of a fault",
            ),
        ];
        excuses
            .into_iter()
            .find(|(holds, _)| *holds)
            .map_or(Finding::Differs, |(_, why)| Finding::Inconclusive(why))
    }

    fn channel_that_is_off(&self, noise: impl FnOnce() -> Vec<Option<Tensor>>) -> Option<String> {
        let limit = (CHANNEL_SLACK * self.tolerance).max(if self.is_strict { 0.0 } else { LEAST_CLEAR });
        let mut suspects: Vec<_> = channels(self.actual, self.reference).into_iter().enumerate().collect();
        suspects.retain(|(_, channel)| channel.error > (limit * channel.scale).max(self.limits.absolute));
        if suspects.is_empty() || self.lineage.has_open_order {
            return None;
        }
        // A channel that is nothing but noise, such as a difference of equal things, moves as much by itself.
        for output in noise() {
            let moved = channels(&output?, self.reference);
            suspects.retain(|(index, channel)| {
                moved.get(*index).is_some_and(|own| channel.error > BEYOND_NOISE * own.error)
            });
        }
        suspects.first().map(|(_, channel)| channel.to_string())
    }
}

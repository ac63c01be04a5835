//! The magnitudes that one tensor has taken, and the threshold that each method draws from them.

use std::hint::select_unpredictable;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

/// The range is a power of two, so at least half of these are in use.
const BINS: usize = 4096;
/// What is left out takes turns in these. In a single one, each count would wait for the one before.
const SPARE_BINS: usize = 64;
const LEVELS: usize = 128;
const PERCENTILE: f64 = 0.9999;
/// How many thresholds the searching methods try.
const CANDIDATES: usize = 128;

/// How the range of an activation is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Calibration {
    /// The greatest magnitude.
    Max,
    /// The magnitude that 99.99% are below.
    Percentile,
    /// The least loss of information, as in TensorRT's own calibrator.
    Entropy,
    /// The least squared error.
    Mse,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Histogram {
    greatest: f32,
    /// Of equal parts of the range. Zeros are left out, since every scale keeps them.
    counts: Vec<u64>,
    /// By each method, once it is asked for.
    #[serde(skip)]
    thresholds: [OnceLock<f32>; 4],
}

impl Histogram {
    /// Each of the sample stands for `stride` elements, whose `greatest` magnitude is exact. Infinities and NaN are left out.
    pub fn of(sample: impl Iterator<Item = f32>, stride: usize, greatest: f32) -> Self {
        let per_unit = BINS as f64 / Self { greatest, ..Self::default() }.range();
        let mut counts = [0u32; BINS + SPARE_BINS];
        for (index, value) in sample.enumerate() {
            // Not a branch, which the zeros of a Relu would send either way at random.
            let is_counted = value.is_finite() & (value != 0.0);
            let bin = ((f64::from(value.abs()) * per_unit) as u32 as usize).min(BINS - 1);
            counts[select_unpredictable(is_counted, bin, BINS + index % SPARE_BINS)] += 1;
        }
        let counts = counts[..BINS].iter().map(|&count| u64::from(count) * stride as u64).collect();
        Self { greatest, counts, ..Self::default() }
    }

    /// Exact, so the order of merging does not matter.
    pub fn merge(&mut self, mut other: Self) {
        if other.greatest > self.greatest || self.counts.is_empty() {
            std::mem::swap(self, &mut other);
        }
        let factor = (self.range() / other.range()) as usize;
        for (own, parts) in self.counts.iter_mut().zip(other.counts.chunks(factor.max(1))) {
            *own += parts.iter().sum::<u64>();
        }
        self.thresholds = Default::default();
    }

    fn range(&self) -> f64 {
        f64::from(self.greatest.max(f32::MIN_POSITIVE)).log2().ceil().exp2()
    }

    pub fn threshold(&self, method: Calibration) -> f32 {
        *self.thresholds[method as usize].get_or_init(|| self.find_threshold(method))
    }

    fn find_threshold(&self, method: Calibration) -> f32 {
        let used = self.counts.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1);
        let counts: Vec<_> = self.counts[..used].iter().map(|&count| count as f64).collect();
        let least_by = |loss: fn(&[f64], usize) -> f64| {
            let cuts = (LEVELS..used).step_by(used / CANDIDATES + 1).chain([used]);
            cuts.map(|cut| (loss(&counts, cut), cut))
                .min_by(|a, b| a.0.total_cmp(&b.0))
                .map_or(used, |(_, cut)| cut)
        };
        let cut = match method {
            _ if used < LEVELS => return self.greatest,
            Calibration::Max => return self.greatest,
            Calibration::Percentile => {
                let mut left = PERCENTILE * counts.iter().sum::<f64>();
                1 + counts
                    .iter()
                    .take_while(|&&count| {
                        left -= count;
                        left > 0.0
                    })
                    .count()
            }
            Calibration::Entropy => least_by(divergence),
            Calibration::Mse => least_by(squared_error),
        };
        self.greatest.min((cut as f64 * self.range() / BINS as f64) as f32)
    }
}

/// Rounding errors are uniform in a step, and what is beyond the cut is clipped.
fn squared_error(counts: &[f64], cut: usize) -> f64 {
    let step = cut as f64 / (LEVELS - 1) as f64;
    let clipped =
        counts[cut..].iter().enumerate().map(|(beyond, count)| count * (beyond as f64 + 0.5).powi(2));
    counts[..cut].iter().sum::<f64>() * step * step / 12.0 + clipped.sum::<f64>()
}

/// Kullback and Leibler's, from the clipped distribution to its 128 levels.
fn divergence(counts: &[f64], cut: usize) -> f64 {
    let (kept, tail) = (&counts[..cut], counts[cut..].iter().sum::<f64>());
    let inside = kept.iter().sum::<f64>();
    let of_level = |level: usize| {
        let bins = level * cut / LEVELS..(level + 1) * cut / LEVELS;
        let filled = kept[bins.clone()].iter().filter(|&&count| count > 0.0).count().max(1);
        let spread = (kept[bins.clone()].iter().sum::<f64>() / filled as f64 / inside.max(1.0)).max(1e-12);
        let shares = bins.map(|bin| (kept[bin] + if bin + 1 == cut { tail } else { 0.0 }) / (inside + tail));
        shares.filter(|&share| share > 0.0).map(|share| share * (share / spread).ln()).sum::<f64>()
    };
    (0..LEVELS).map(of_level).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: &[f32]) -> Histogram {
        Histogram::of(values.iter().copied(), 1, crate::eval::greatest_magnitude(values))
    }

    /// Magnitudes of an exponential distribution, whose 99.99th percentile is 9.2.
    fn exponential(count: usize) -> Vec<f32> {
        (0..count).map(|index| -((index as f32 + 0.5) / count as f32).ln()).collect()
    }

    #[test]
    fn only_max_follows_an_outlier() {
        let mut histogram = of(&exponential(60_000));
        (0..99).for_each(|_| histogram.merge(of(&exponential(60_000))));
        histogram.merge(of(&[-60.0, f32::INFINITY, f32::NAN]));
        assert_eq!(histogram.threshold(Calibration::Max), 60.0);
        assert!((9.1..9.4).contains(&histogram.threshold(Calibration::Percentile)));
        for method in [Calibration::Mse, Calibration::Entropy] {
            assert!((6.0..16.0).contains(&histogram.threshold(method)), "{}", histogram.threshold(method));
        }
    }

    #[test]
    fn merging_gives_the_histogram_of_all() {
        let (small, large) = (exponential(100), [300.0, 0.0, 7.0]);
        let mut merged = Histogram::default();
        [&small[..], &[0.0], &large].into_iter().for_each(|part| merged.merge(of(part)));
        assert_eq!(merged.counts, of(&[&small[..], &large].concat()).counts);
    }
}

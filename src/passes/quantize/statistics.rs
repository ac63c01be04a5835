//! What quantizing needs to know of each activation.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::histogram::Histogram;
use crate::eval::{finite_magnitude, greatest_magnitude, singles, vectorized};
use crate::graph::Tensor;
use crate::operators::axis_index;

/// A longer first axis is more likely one of tokens.
const MAX_BATCH: usize = 32;
/// A sum in so many parts has the same bits with vectors of any width.
const LANES: usize = 8;

/// By the tensors' names, which outlast a trip through the cache.
#[derive(Default, Serialize, Deserialize)]
pub struct Statistics {
    pub seen: BTreeMap<String, Seen>,
    /// For the tensors whose channels can be evened out.
    pub smoothed: BTreeMap<String, Smoothed>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Seen {
    pub magnitudes: Histogram,
    /// For a tensor with an axis of channels, the greatest magnitude and the sum of each.
    pub peaks: Vec<f32>,
    sums: Vec<f64>,
    /// How many elements each of those sums has.
    count: u64,
}

/// A tensor with each channel divided by a factor.
#[derive(Default, Serialize, Deserialize)]
pub struct Smoothed {
    pub factors: Vec<f32>,
    pub seen: Seen,
}

/// How one tensor is looked at.
#[derive(Clone, Copy)]
pub struct Probe {
    /// That of its channels.
    pub axis: Option<i64>,
    /// How many elements are counted for each sample of a batch.
    pub counted: usize,
}

impl Probe {
    pub fn see(self, tensor: &Tensor) -> Seen {
        let values = singles(tensor);
        let Some((channels, run)) = self.channels_and_run(tensor) else {
            let magnitudes = self.histogram(tensor, greatest_magnitude(&values), |at| values[at]);
            return Seen { magnitudes, ..Seen::default() };
        };
        let (peaks, sums) = peaks_and_sums(&values, channels, run);
        let magnitudes = self.histogram(tensor, greatest_magnitude(&peaks), |at| values[at]);
        let sums = sums.into_iter().map(f64::from).collect();
        Seen { magnitudes, peaks, sums, count: (values.len() / channels) as u64 }
    }

    /// What [`Self::see`] would give if each channel were divided by its factor. `plain` is what it gave.
    pub fn see_divided(self, tensor: &Tensor, plain: &Seen, factors: &[f32]) -> Option<Seen> {
        let (channels, run) =
            self.channels_and_run(tensor).filter(|&(channels, _)| channels == factors.len())?;
        let peaks: Vec<_> = plain.peaks.iter().zip(factors).map(|(peak, factor)| peak / factor).collect();
        let sums = plain.sums.iter().zip(factors).map(|(sum, &factor)| sum / f64::from(factor)).collect();
        let values = singles(tensor);
        let magnitudes = self
            .histogram(tensor, greatest_magnitude(&peaks), |at| values[at] / factors[at / run % channels]);
        Some(Seen { magnitudes, peaks, sums, count: plain.count })
    }

    /// A transformer's outliers sit in a few channels of a few tokens, so no place may be left out for good.
    fn histogram(self, tensor: &Tensor, greatest: f32, element: impl Fn(usize) -> f32) -> Histogram {
        let (length, batch) =
            (tensor.len(), tensor.shape().first().map_or(1, |&size| size.clamp(1, MAX_BATCH)));
        // A stride that shared a factor with an axis would keep to some of its places.
        let shares_a_factor = |stride: usize| {
            (2..=stride).any(|factor| stride.is_multiple_of(factor) && length.is_multiple_of(factor))
        };
        let least = (length / (batch * self.counted)).max(1);
        let stride = (least..).find(|&stride| !shares_a_factor(stride)).unwrap_or(1);
        // As good as random from one sample to the next, and yet the same in every conversion.
        let start = greatest.to_bits() as usize % stride;
        Histogram::of((start..length).step_by(stride).map(element), stride, greatest)
    }

    fn channels_and_run(self, tensor: &Tensor) -> Option<(usize, usize)> {
        let shape = tensor.shape();
        let axis = axis_index(self.axis?, shape.len()).filter(|_| tensor.len() > 0)?;
        Some((shape[axis], shape[axis + 1..].iter().product()))
    }
}

/// For each channel, which has a `run` of neighbouring elements at a time.
pub fn peaks_and_sums(values: &[f32], channels: usize, run: usize) -> (Vec<f32>, Vec<f32>) {
    let (mut peaks, mut sums) = (vec![0.0; channels], vec![0.0; channels]);
    vectorized(
        #[inline(always)]
        || {
            if run == 1 {
                return values.chunks(channels).for_each(
                    #[inline(always)]
                    |row| add_row(&mut peaks, &mut sums, row),
                );
            }
            for (values, channel) in values.chunks(run).zip((0..channels).cycle()) {
                let ((rows, rest), mut lanes) = (values.as_chunks::<LANES>(), ([0.0; LANES], [0.0; LANES]));
                for row in rows {
                    add_row(&mut lanes.0, &mut lanes.1, row);
                }
                add_row(&mut lanes.0, &mut lanes.1, rest);
                peaks[channel] = lanes.0.into_iter().fold(peaks[channel], f32::max);
                sums[channel] += lanes.1.iter().sum::<f32>();
            }
        },
    );
    (peaks, sums)
}

/// Leaves out infinities and NaN.
#[inline(always)]
fn add_row(peaks: &mut [f32], sums: &mut [f32], row: &[f32]) {
    for ((peak, sum), &value) in peaks.iter_mut().zip(sums).zip(row) {
        *peak = f32::from_bits(peak.to_bits().max(finite_magnitude(value).to_bits()));
        *sum += finite_magnitude(value).copysign(value);
    }
}

impl Seen {
    pub fn merge(&mut self, other: Self) {
        self.magnitudes.merge(other.magnitudes);
        if self.count == 0 {
            (self.peaks, self.sums, self.count) = (other.peaks, other.sums, other.count);
            return;
        }
        self.peaks.iter_mut().zip(other.peaks).for_each(|(own, other)| *own = own.max(other));
        self.sums.iter_mut().zip(other.sums).for_each(|(own, other)| *own += other);
        self.count += other.count;
    }

    pub fn means(&self) -> Vec<f64> {
        self.sums.iter().map(|sum| sum / self.count as f64).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::eval::from_singles;
    use crate::passes::Calibration;

    #[test]
    fn a_batch_is_counted_as_closely_as_its_samples_would_be() {
        let mut values = vec![1.0; 32 * 4096];
        values[1..30].fill(8.0);
        let seen = Probe { axis: None, counted: 4096 }.see(&from_singles(&[32, 4096], values));
        assert_eq!(seen.magnitudes.threshold(Calibration::Percentile), 8.0);
    }

    #[test]
    fn an_outlier_in_a_fixed_place_is_counted_over_the_samples() {
        for place in 0..6 {
            let mut all = Seen::default();
            for sample in 0..64u8 {
                let mut values = vec![1.0; 6 * 768];
                values[place] = 8.0 + f32::from(sample) / 7.0;
                all.merge(Probe { axis: None, counted: 1536 }.see(&from_singles(&[1, 6, 768], values)));
            }
            assert!(all.magnitudes.threshold(Calibration::Percentile) >= 8.0, "at {place}");
        }
    }

    #[test]
    fn each_channel_has_its_peak_and_its_mean_before_and_after_a_division() {
        for shape in [&[6, 2][..], &[3, 2, 19]] {
            let run: usize = shape[2..].iter().product();
            let values = (0..shape.iter().product()).map(|at: usize| [-8.0, 1.0][at / run % 2]).collect();
            let (tensor, probe) = (from_singles(shape, values), Probe { axis: Some(1), counted: 4096 });
            let plain = probe.see(&tensor);
            assert_eq!((&plain.peaks[..], plain.means()), (&[8.0, 1.0][..], vec![-8.0, 1.0]));
            let divided = probe.see_divided(&tensor, &plain, &[4.0, 0.25]).unwrap();
            assert_eq!((&divided.peaks[..], divided.means()), (&[2.0, 4.0][..], vec![-2.0, 4.0]));
            assert_eq!(divided.magnitudes.threshold(Calibration::Percentile), 4.0);
        }
    }
}

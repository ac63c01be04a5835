//! A layer's weight in 8 bits, and the bias that makes up for its rounding.

use super::Format;
use crate::eval::{cast, from_singles, singles};
use crate::graph::{DType, Tensor};

pub struct Weight {
    pub levels: Tensor,
    /// One for each slice along `axis`, or one for all.
    pub scales: Vec<f32>,
    pub axis: Option<usize>,
    /// What the levels stand for.
    pub rounded: Tensor,
}

impl Weight {
    pub fn of(weight: &Tensor, axis: Option<usize>, format: Format) -> Self {
        let (values, shape) = (singles(weight), weight.shape());
        let (count, run) =
            axis.map_or((1, values.len()), |axis| (shape[axis], shape[axis + 1..].iter().product()));
        let runs = || values.chunks(run).zip((0..count).cycle());
        let mut peaks = vec![0f32; count];
        runs().for_each(|(run, slice)| {
            peaks[slice] = run.iter().fold(peaks[slice], |peak, value| peak.max(value.abs()))
        });
        let scales: Vec<_> = peaks.into_iter().map(|peak| format.scale_for(peak)).collect();

        let (scale_of, mut scaled) = (&scales, Vec::with_capacity(values.len()));
        runs().for_each(|(run, slice)| scaled.extend(run.iter().map(|value| value / scale_of[slice])));
        let (levels, mut rounded) = match format {
            Format::Int8 => {
                scaled.iter_mut().for_each(|value| *value = value.round_ties_even());
                let bytes: Vec<_> = scaled.iter().map(|&level| level as i8 as u8).collect();
                (Tensor::new(DType::I8, shape.into(), bytes.into()).expect("a byte for each element"), scaled)
            }
            Format::Fp8 => {
                let levels = cast(&from_singles(shape, scaled), format.dtype());
                let rounded = singles(&levels).into_owned();
                (levels, rounded)
            }
        };
        for (run, slice) in rounded.chunks_mut(run).zip((0..count).cycle()) {
            run.iter_mut().for_each(|level| *level *= scales[slice]);
        }
        Self { levels, scales, axis, rounded: from_singles(shape, rounded) }
    }

    /// How far rounding moves each output channel on average, for inputs whose channels have these means.
    /// `None` if the means are not this weight's.
    pub fn mean_errors(&self, original: &Tensor, axis: usize, means: &[f64]) -> Option<Vec<f64>> {
        let shape = original.shape();
        let (outputs, inputs, taps) = (shape[axis], shape[1 - axis], shape[2..].iter().product());
        let groups =
            Some(means.len() / inputs).filter(|&groups| groups * inputs == means.len() && groups > 0)?;
        let (exact, rounded, mut errors) = (singles(original), singles(&self.rounded), vec![0.0; outputs]);
        for (pair, (exact, rounded)) in exact.chunks(taps).zip(rounded.chunks(taps)).enumerate() {
            let place = [pair / shape[1], pair % shape[1]];
            let (output, input) = (place[axis], place[1 - axis]);
            let error: f32 = rounded.iter().zip(exact).map(|(rounded, exact)| rounded - exact).sum();
            errors[output] += f64::from(error) * means[output * groups / outputs * inputs + input];
        }
        Some(errors)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_channel_has_its_own_scale_and_an_empty_one_a_positive_one() {
        let weight = from_singles(&[2, 3], vec![127.0, 0.0, -63.5, 0.4, 0.0, 1.0]);
        let columns = Weight::of(&weight, Some(1), Format::Int8);
        assert_eq!(columns.levels.ints().unwrap().collect::<Vec<_>>(), [127, 0, -127, 0, 0, 2]);
        assert!(columns.scales[0] == 1.0 && columns.scales[1] > 0.0 && columns.scales[2] == 0.5);
        let errors = columns.mean_errors(&weight, 1, &[5.0, 10.0]).unwrap();
        assert!((errors[0] + 4.0).abs() < 1e-6 && errors[1..] == [0.0; 2], "{errors:?}");
    }
}

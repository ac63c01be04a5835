//! A layer's weight in 8 bits, and the bias that makes up for its rounding.

use super::Format;
use super::statistics::peaks_and_sums;
use crate::eval::{cast, from_singles, mapped, rounded, singles};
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
        let (peaks, _) = peaks_and_sums(&values, count, run);
        let scales: Vec<_> = peaks.into_iter().map(|peak| format.scale_for(peak)).collect();

        let mut scaled = values.into_owned();
        with_scales(&mut scaled, &scales, run, |value, scale| value / scale);
        let levels = match format {
            Format::Int8 => {
                scaled.iter_mut().for_each(|value| *value = rounded(*value));
                let bytes = mapped(&scaled, |level| (level as i8).cast_unsigned());
                Tensor::new(DType::I8, shape.into(), bytes.into()).expect("a byte for each element")
            }
            Format::Fp8 => {
                let levels = cast(&from_singles(shape, scaled), format.dtype());
                scaled = singles(&levels).into_owned();
                levels
            }
        };
        with_scales(&mut scaled, &scales, run, |level, scale| level * scale);
        Self { levels, scales, axis, rounded: from_singles(shape, scaled) }
    }

    /// How far rounding moves each output channel on average, for inputs whose channels have these means.
    /// `None` if the means are not this weight's.
    pub fn mean_errors(&self, original: &Tensor, axis: usize, means: &[f64]) -> Option<Vec<f64>> {
        let shape = original.shape();
        let (outputs, inputs, taps) = (shape[axis], shape[1 - axis], shape[2..].iter().product::<usize>());
        let groups =
            Some(means.len() / inputs).filter(|&groups| groups * inputs == means.len() && groups > 0)?;
        let (exact, rounded, mut errors) = (singles(original), singles(&self.rounded), vec![0.0; outputs]);
        let rows = exact.chunks(shape[1] * taps).zip(rounded.chunks(shape[1] * taps));
        for (row, (exact, rounded)) in rows.enumerate() {
            // Only a matrix has its outputs on the second axis.
            if axis == 1 {
                for ((error, exact), rounded) in errors.iter_mut().zip(exact).zip(rounded) {
                    *error += f64::from(rounded - exact) * means[row];
                }
                continue;
            }
            let kernels = exact.chunks(taps).zip(rounded.chunks(taps));
            for ((exact, rounded), mean) in kernels.zip(&means[row * groups / outputs * inputs..]) {
                let error: f32 = rounded.iter().zip(exact).map(|(rounded, exact)| rounded - exact).sum();
                errors[row] += f64::from(error) * mean;
            }
        }
        Some(errors)
    }
}

/// Each scale is for a `run` of neighbours. Either loop compiles to vector instructions.
fn with_scales(values: &mut [f32], scales: &[f32], run: usize, function: impl Fn(f32, f32) -> f32) {
    if run == 1 {
        for row in values.chunks_mut(scales.len()) {
            row.iter_mut().zip(scales).for_each(|(value, &scale)| *value = function(*value, scale));
        }
        return;
    }
    for (values, &scale) in values.chunks_mut(run).zip(scales.iter().cycle()) {
        values.iter_mut().for_each(|value| *value = function(*value, scale));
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

//! Layers in 16-bit integers, which take two thirds of the time. They serve runs that only prepare for 8 bits.
//!
//! Both vectors of a dot product are scaled to a length of at most 2^15. Then every element fits 16 bits, and by
//! Cauchy and Schwarz every sum fits 32. Of a vector with a thousand elements, rounding changes 3e-4.
//! All here gives `None` for a vector whose length is not finite.

use ndarray::{Array2, ArrayView2, ArrayViewMut2};
use rayon::prelude::*;

use super::arrays::runs_of;
use super::convolutions::convolve_group;
use super::panels::{Panels, add_product_with_unfolded};
use super::tiles::Pair;
use super::vectors::{greatest_magnitude, vectorized};
use super::windows::Window;

/// A little below 2^15, since a length is itself rounded.
const LENGTH: f32 = 32_000.0;
/// The squares of a shorter vector may have been flushed to zero.
const LEAST_LENGTH: f32 = 1e-15;

/// The right matrix of a product.
pub struct RoughMatrix {
    panels: Panels<Pair>,
    /// What one level of each column stands for.
    steps: Vec<f32>,
}

/// The weight of a convolution. A pair is one tap of two channels.
pub struct RoughFilters {
    pairs: Array2<Pair>,
    steps: Vec<f32>,
}

impl RoughMatrix {
    pub fn of(matrix: ArrayView2<f32>) -> Option<Self> {
        let Some(values) = matrix.to_slice() else {
            let (pairs, steps) = paired_along_rows(matrix.t(), 1)?;
            return Some(Self { panels: Panels::of(pairs.t())?, steps });
        };
        let (depth, columns) = matrix.dim();
        let steps: Vec<_> = squares_of_columns(values, columns)?.into_iter().map(step_for).collect();
        let mut pairs = Array2::default((depth.div_ceil(2), columns));
        pair_up_rows(
            values,
            &steps.iter().map(|step| step.recip()).collect::<Vec<_>>(),
            pairs.as_slice_mut()?,
        );
        Some(Self { panels: Panels::of(pairs.view())?, steps })
    }

    pub fn bytes(&self) -> usize {
        self.panels.bytes()
    }

    pub fn after(&self, left: ArrayView2<f32>) -> Option<Array2<f32>> {
        let (pairs, row_steps) = paired_along_rows(left, 1)?;
        let mut product = self.panels.after(pairs.view())?;
        runs_of(product.as_slice_mut()?, self.steps.len()).zip(row_steps).for_each(|(row, row_step)| {
            row.iter_mut().zip(&self.steps).for_each(|(sum, step)| *sum *= row_step * step);
        });
        Some(product)
    }
}

impl RoughFilters {
    pub fn of(weight: &[f32], filters: usize, taps: usize) -> Option<Self> {
        let rows = ArrayView2::from_shape((filters, weight.len() / filters), weight).ok()?;
        paired_along_rows(rows, taps).map(|(pairs, steps)| Self { pairs, steps })
    }

    pub fn bytes(&self) -> usize {
        self.pairs.len() * size_of::<Pair>()
    }

    /// Turns `sums` from zeros into the convolution of one image.
    pub fn convolve(&self, window: &Window, image: &[f32], sums: &mut [f32]) -> Option<()> {
        // No window is longer than one with the longest pixel under each tap.
        let longest = greatest_magnitude(&squares_of_columns(image, window.pixels())?);
        let image_step = Some(step_for(longest * window.taps() as f32)).filter(|step| step.is_finite())?;
        let mut pairs = vec![Pair::default(); (image.len() / window.pixels()).div_ceil(2) * window.pixels()];
        pair_up_rows(image, &vec![image_step.recip(); window.pixels()], &mut pairs);

        let matrix = ArrayViewMut2::from_shape((self.steps.len(), window.stops()), &mut *sums).ok()?;
        convolve_group(window, &pairs, self.pairs.view(), matrix, add_product_with_unfolded)?;
        runs_of(sums, window.stops()).zip(&self.steps).for_each(|(sums, step)| {
            sums.iter_mut().for_each(|sum| *sum *= image_step * step);
        });
        Some(())
    }
}

/// Each row has a step of its own. The halves of a pair lie `distance` apart in it.
fn paired_along_rows(matrix: ArrayView2<f32>, distance: usize) -> Option<(Array2<Pair>, Vec<f32>)> {
    let (matrix, depth) = (matrix.as_standard_layout(), Some(matrix.ncols()).filter(|&depth| depth > 0)?);
    let width = (depth / distance).div_ceil(2) * distance;
    let mut pairs = Array2::default((matrix.nrows(), width));
    let of_row = |(pairs, row): (&mut [Pair], &[f32])| {
        let step = Some(step_for(ndarray::aview1(row).dot(&ndarray::aview1(row))))
            .filter(|step| step.is_finite())?;
        if distance > 1 {
            pair_up_rows(row, &vec![step.recip(); distance], pairs);
            return Some(step);
        }
        let (levels, factor) = (pairs.as_flattened_mut(), step.recip());
        vectorized(
            #[inline(always)]
            || levels.iter_mut().zip(row).for_each(|(place, value)| *place = level(value * factor)),
        );
        Some(step)
    };
    let rows = runs_of(pairs.as_slice_mut()?, width).zip(matrix.as_slice()?.par_chunks(depth));
    let steps = rows.map(of_row).collect::<Option<_>>()?;
    Some((pairs, steps))
}

/// Pairs each row with the next, or an odd last one with zeros. There is a factor for each column.
fn pair_up_rows(values: &[f32], factors: &[f32], pairs: &mut [Pair]) {
    let zeros = vec![0.0; factors.len()];
    vectorized(
        #[inline(always)]
        || {
            for (pairs, rows) in pairs.chunks_mut(factors.len()).zip(values.chunks(2 * factors.len())) {
                let (firsts, seconds) = rows.split_at(factors.len());
                let seconds = if seconds.is_empty() { &zeros } else { seconds };
                for (((pair, first), second), factor) in
                    pairs.iter_mut().zip(firsts).zip(seconds).zip(factors)
                {
                    *pair = [level(first * factor), level(second * factor)];
                }
            }
        },
    );
}

fn squares_of_columns(values: &[f32], columns: usize) -> Option<Vec<f32>> {
    let mut squares = vec![0.0; columns];
    vectorized(
        #[inline(always)]
        || {
            for row in values.chunks(columns) {
                squares.iter_mut().zip(row).for_each(|(sum, value)| *sum += value * value);
            }
        },
    );
    squares.iter().all(|sum: &f32| sum.is_finite()).then_some(squares)
}

/// For a vector with this sum of squares. A NaN stays one.
fn step_for(squares: f32) -> f32 {
    (squares.sqrt() + LEAST_LENGTH) / LENGTH
}

/// The nearest integer, which this sum leaves in the low bits. A cast would saturate, element by element.
#[inline(always)]
fn level(value: f32) -> i16 {
    (value + (3 << 22) as f32).to_bits() as i16
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn waves(count: usize) -> Vec<f32> {
        (0..count).map(|index| ((index * index % 1009) as f32).sin()).collect()
    }

    pub fn error(actual: &[f32], right: &[f32]) -> f32 {
        assert_eq!(actual.len(), right.len());
        let difference: Vec<_> = actual.iter().zip(right).map(|(actual, right)| actual - right).collect();
        greatest_magnitude(&difference) / greatest_magnitude(right)
    }

    #[test]
    fn a_product_is_close_in_each_row_whatever_its_size() {
        let mut left = Array2::from_shape_vec((3, 77), waves(3 * 77)).unwrap();
        left.row_mut(1).mapv_inplace(|value| value * 1e9);
        left.row_mut(2).mapv_inplace(|value| value * 1e-9);
        let upright = Array2::from_shape_vec((77, 21), waves(77 * 21)).unwrap();
        let transposed = Array2::from_shape_vec((21, 77), waves(77 * 21)).unwrap();
        for right in [upright.view(), transposed.t()] {
            let rough = RoughMatrix::of(right).unwrap().after(left.view()).unwrap();
            for (rough, exact) in rough.outer_iter().zip(left.dot(&right).outer_iter()) {
                assert!(error(&rough.to_vec(), &exact.to_vec()) < 5e-4);
            }
        }
    }

    #[test]
    fn the_greatest_sum_and_the_greatest_element_fit() {
        let (even, mut single) = (Array2::from_elem((1, 100_000), -3.0), Array2::zeros((1, 100_000)));
        single[[0, 5]] = 3.0;
        for (vector, right) in [(even, 9e5), (single, 9.0)] {
            let product = RoughMatrix::of(vector.t()).unwrap().after(vector.view()).unwrap();
            assert!(error(&[product[[0, 0]]], &[right]) < 1e-2, "{product}");
        }
    }

    #[test]
    fn what_is_not_finite_is_left_to_floats() {
        let matrix = RoughMatrix::of(Array2::ones((2, 2)).view()).unwrap();
        for value in [f32::NAN, f32::INFINITY, 1e30] {
            assert!(matrix.after(ndarray::array![[1.0, value]].view()).is_none());
            assert!(RoughMatrix::of(ndarray::array![[1.0, value], [1.0, 1.0]].view()).is_none());
        }
    }
}

//! Products of matrices, where a run spends most of its time.
//!
//! The right matrix is read in panels of a few columns. A general library would cut them anew for each product,
//! but a plan cuts its weights once for all samples. Each sum runs through its terms in order, so the
//! width of the vectors and the number of cores change no bit.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};
use rayon::prelude::*;

use super::arrays::{Unfolded, zeroed};
use super::tiles::{ROWS, Term};
use super::vectors::vectorized;
use crate::graph::buffers::zeros;

/// A copy of this fixed length is a few instructions, where one of any length is a call.
const BLOCK: usize = 8;
/// So many rows of the left matrix stay in a core's cache while the panels pass.
const MAX_ROWS_OF_ONE_CORE: usize = 256;
/// A product of more multiplications is shared among the cores.
pub const MAX_WORK_OF_ONE_CORE: usize = 1 << 27;

/// A matrix as one panel after another. The last is filled up with zeros.
pub struct Panels<T> {
    values: Vec<T>,
    depth: usize,
    columns: usize,
}

impl<T: Term> Panels<T> {
    /// `None` for an empty matrix.
    pub fn of(matrix: ArrayView2<T>) -> Option<Self> {
        let ((depth, columns), width) = (Some(matrix.dim()).filter(|_| !matrix.is_empty())?, T::width());
        let mut values = zeros(depth * columns.next_multiple_of(width));
        let parts: Vec<_> = matrix.axis_chunks_iter(Axis(1), width).collect();
        values.par_chunks_mut(depth * width).zip(parts).for_each(|(panel, part)| fill(panel, part, width));
        Some(Self { values, depth, columns })
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.values[..])
    }

    /// `left` times this matrix, unless their sizes do not fit.
    pub fn after(&self, left: ArrayView2<T>) -> Option<Array2<f32>> {
        let mut product = (left.ncols() == self.depth).then(|| zeroed((left.nrows(), self.columns)))?;
        share_among_cores(left.as_standard_layout().view(), &self.values, product.view_mut());
        Some(product)
    }
}

fn share_among_cores<T: Term>(left: ArrayView2<T>, panels: &[T], mut sum: ArrayViewMut2<f32>) {
    let (rows, panel_length) = (left.nrows(), left.ncols() * T::width());
    if rows > MAX_ROWS_OF_ONE_CORE {
        let middle = (rows / 2).next_multiple_of(ROWS);
        let (left, sum) = (left.split_at(Axis(0), middle), sum.split_at(Axis(0), middle));
        rayon::join(|| share_among_cores(left.0, panels, sum.0), || share_among_cores(left.1, panels, sum.1));
    } else if rows * panels.len() > MAX_WORK_OF_ONE_CORE && panels.len() > panel_length {
        let middle = panels.len() / panel_length / 2;
        let (panels, sum) =
            (panels.split_at(middle * panel_length), sum.split_at(Axis(1), middle * T::width()));
        rayon::join(|| share_among_cores(left, panels.0, sum.0), || share_among_cores(left, panels.1, sum.1));
    } else {
        for (panel, sum) in panels.chunks(panel_length).zip(sum.axis_chunks_iter_mut(Axis(1), T::width())) {
            T::add_product(left, panel, sum);
        }
    }
}

/// Adds `left` times `right` to `sum`, on one core.
pub fn add_product(left: ArrayView2<f32>, right: ArrayView2<f32>, sum: ArrayViewMut2<f32>) {
    assert_eq!(right.dim(), (left.ncols(), sum.ncols()));
    panel_by_panel(left, sum, |panel, columns| fill(panel, right.slice(s![.., columns]), f32::width()));
}

/// The same for a right matrix that is only put together a panel at a time.
pub fn add_product_with_unfolded<T: Term>(left: ArrayView2<T>, right: Unfolded<T>, sum: ArrayViewMut2<f32>) {
    assert_eq!((right.rows.len(), right.columns.len()), (left.ncols(), sum.ncols()));
    // Strides of 1 and 2 are the common ones. With any other, each column is a block of its own.
    let stride = if matches!(right.columns, [first, second, ..] if first + 2 == *second) { 2 } else { 1 };
    panel_by_panel(left, sum, |panel, columns| {
        let runs = right.columns[columns].chunk_by(|a, b| a + stride == *b);
        let (mut blocks, mut place) = (vec![], 0);
        for offsets in runs.flat_map(|run| run.chunks(BLOCK)) {
            blocks.push((place, offsets[0]));
            place += offsets.len();
        }
        vectorized(
            #[inline(always)]
            || match stride {
                1 => copy_blocks::<T, 1>(panel, right, &blocks),
                _ => copy_blocks::<T, 2>(panel, right, &blocks),
            },
        );
    });
}

/// Each block is a place in a row of the panel, and a column's offset. What it copies too much, the next overwrites.
#[inline(always)]
fn copy_blocks<T: Term, const STRIDE: usize>(panel: &mut [T], right: Unfolded<T>, blocks: &[(usize, usize)]) {
    for (start, row) in (0..).step_by(T::width()).zip(right.rows) {
        for (place, offset) in blocks {
            let (start, from) = (start + place, row + offset);
            let places = &mut panel[start..start + BLOCK];
            let Some(values) = right.values.get(from..from + BLOCK * STRIDE) else {
                copy_the_rest(places, &right.values[from..], STRIDE);
                continue;
            };
            let mut block = [T::default(); BLOCK];
            (0..BLOCK).for_each(|at| block[at] = values[at * STRIDE]);
            places.copy_from_slice(&block);
        }
    }
}

/// Apart, or the compiler would merge it with the copy of a whole block.
#[cold]
#[inline(never)]
fn copy_the_rest<T: Term>(places: &mut [T], values: &[T], stride: usize) {
    places.iter_mut().zip(values.iter().step_by(stride)).for_each(|(place, value)| *place = *value);
}

/// `fill` gets the columns that it is to put in the panel, which has a block to spare.
fn panel_by_panel<T: Term>(
    left: ArrayView2<T>,
    mut sum: ArrayViewMut2<f32>,
    fill: impl Fn(&mut [T], Range<usize>),
) {
    assert_eq!(left.nrows(), sum.nrows());
    if left.is_empty() || sum.is_empty() {
        return;
    }
    let (left, width) = (left.as_standard_layout(), T::width());
    let panel = &mut vec![T::default(); left.ncols() * width + BLOCK];
    for (sum, first) in sum.axis_chunks_iter_mut(Axis(1), width).zip((0..).step_by(width)) {
        fill(panel, first..first + sum.ncols());
        T::add_product(left.view(), &panel[..left.ncols() * width], sum);
    }
}

fn fill<T: Term>(panel: &mut [T], part: ArrayView2<T>, width: usize) {
    for (places, row) in panel.chunks_exact_mut(width).zip(part.outer_iter()) {
        match row.to_slice() {
            Some(row) => places[..row.len()].copy_from_slice(row),
            None => places.iter_mut().zip(row).for_each(|(place, value)| *place = *value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Small whole numbers, whose sums are exact in any order.
    fn matrix(rows: usize, columns: usize) -> Array2<f32> {
        Array2::from_shape_fn((rows, columns), |(row, column)| ((row * 7 + column * column) % 11) as f32)
    }

    #[test]
    fn a_product_follows_the_strides_of_its_views() {
        for (rows, depth, columns) in [(1, 1, 1), (1, 40, 9), (9, 40, 1), (33, 0, 5), (0, 3, 5), (41, 70, 53)]
        {
            let (left, right, mut sum) =
                (matrix(depth, rows), matrix(depth, 2 * columns), matrix(rows, columns + 6));
            let (left, right, mut expected) = (left.t(), right.slice(s![.., ..;2]), sum.clone());
            expected.slice_mut(s![.., 3..3 + columns]).scaled_add(1.0, &left.dot(&right));
            add_product(left, right, sum.slice_mut(s![.., 3..3 + columns]));
            assert_eq!(sum, expected);
        }
    }

    #[test]
    fn an_unfolded_matrix_has_each_element_at_its_offsets() {
        let (values, rows): (Vec<_>, _) = ((0..100u8).map(f32::from).collect(), [0, 1, 9, 3]);
        let columns: Vec<_> = (0..21).chain((30..50).step_by(2)).chain([5, 4]).chain(85..91).collect();
        for columns in [columns, (0..40).step_by(2).chain([7, 8]).chain((76..91).step_by(2)).collect()] {
            let right = Array2::from_shape_fn((4, columns.len()), |(row, column)| {
                values[rows[row] + columns[column]]
            });
            let (left, mut sum) = (matrix(7, 4), Array2::zeros((7, columns.len())));
            let unfolded = Unfolded { values: &values, rows: &rows, columns: &columns };
            add_product_with_unfolded(left.view(), unfolded, sum.view_mut());
            assert_eq!(sum, left.dot(&right));
        }
    }

    #[test]
    fn weights_in_panels_give_the_same_however_the_work_is_shared() {
        for (rows, depth, columns) in [(0, 3, 5), (2, 5, 72), (301, 1000, 1001)] {
            let (left, right) = (matrix(rows, depth), matrix(depth, columns));
            assert_eq!(Panels::of(right.view()).unwrap().after(left.view()), Some(left.dot(&right)));
        }
    }
}

//! Products of FLOAT32 matrices, where a run spends most of its time.
//!
//! The right matrix is read in panels of a few columns. A general library would cut them anew for each product,
//! but a plan cuts its weights once for all samples. Each sum runs through its terms in order, so the
//! width of the vectors and the number of cores change no bit.

use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};
use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use super::arrays::Unfolded;

/// The sums of a tile of so many rows and vectors fill the 16 registers of AVX2, beside their operands.
const ROWS: usize = 6;
const VECTORS: usize = 2;
/// A copy of this fixed length is a few instructions, where one of any length is a call.
const BLOCK: usize = 8;
/// So many rows of the left matrix stay in a core's cache while the panels pass.
const MAX_ROWS_OF_ONE_CORE: usize = 256;
/// A product of more multiplications is shared among the cores.
pub const MAX_WORK_OF_ONE_CORE: usize = 1 << 27;

/// A matrix as one panel after another. The last is filled up with zeros.
pub struct Panels {
    values: Vec<f32>,
    depth: usize,
    columns: usize,
}

/// Adds the product of `left` and a panel to `sum`, which may lack the panel's last columns.
struct PanelProduct<'a, 'b> {
    left: ArrayView2<'a, f32>,
    panel: &'a [f32],
    sum: ArrayViewMut2<'b, f32>,
}

impl Panels {
    /// `None` for an empty matrix.
    pub fn of(matrix: ArrayView2<f32>) -> Option<Self> {
        let ((depth, columns), width) = (Some(matrix.dim()).filter(|_| !matrix.is_empty())?, width());
        let mut values = vec![0.0; depth * columns.next_multiple_of(width)];
        let parts: Vec<_> = matrix.axis_chunks_iter(Axis(1), width).collect();
        values.par_chunks_mut(depth * width).zip(parts).for_each(|(panel, part)| fill(panel, part, width));
        Some(Self { values, depth, columns })
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.values[..])
    }

    /// `left` times this matrix, unless their sizes do not fit.
    pub fn after(&self, left: ArrayView2<f32>) -> Option<Array2<f32>> {
        let mut product =
            (left.ncols() == self.depth).then(|| Array2::zeros((left.nrows(), self.columns)))?;
        share_among_cores(left.as_standard_layout().view(), &self.values, product.view_mut());
        Some(product)
    }
}

fn share_among_cores(left: ArrayView2<f32>, panels: &[f32], mut sum: ArrayViewMut2<f32>) {
    let (rows, panel_length) = (left.nrows(), left.ncols() * width());
    if rows > MAX_ROWS_OF_ONE_CORE {
        let middle = (rows / 2).next_multiple_of(ROWS);
        let (left, sum) = (left.split_at(Axis(0), middle), sum.split_at(Axis(0), middle));
        rayon::join(|| share_among_cores(left.0, panels, sum.0), || share_among_cores(left.1, panels, sum.1));
    } else if rows * panels.len() > MAX_WORK_OF_ONE_CORE && panels.len() > panel_length {
        let middle = panels.len() / panel_length / 2;
        let (panels, sum) = (panels.split_at(middle * panel_length), sum.split_at(Axis(1), middle * width()));
        rayon::join(|| share_among_cores(left, panels.0, sum.0), || share_among_cores(left, panels.1, sum.1));
    } else {
        for (panel, sum) in panels.chunks(panel_length).zip(sum.axis_chunks_iter_mut(Axis(1), width())) {
            PanelProduct { left: left.view(), panel, sum }.compute();
        }
    }
}

/// Adds `left` times `right` to `sum`, on one core.
pub fn add_product(left: ArrayView2<f32>, right: ArrayView2<f32>, sum: ArrayViewMut2<f32>) {
    assert_eq!(right.dim(), (left.ncols(), sum.ncols()));
    panel_by_panel(left, sum, |panel, columns| fill(panel, right.slice(s![.., columns]), width()));
}

/// The same for a right matrix that is only put together a panel at a time.
pub fn add_product_with_unfolded(left: ArrayView2<f32>, right: Unfolded<f32>, sum: ArrayViewMut2<f32>) {
    assert_eq!((right.rows.len(), right.columns.len()), (left.ncols(), sum.ncols()));
    let width = width();
    panel_by_panel(left, sum, |panel, columns| {
        let neighbours =
            right.columns[columns].chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(BLOCK));
        let (mut blocks, mut place) = (vec![], 0);
        for offsets in neighbours {
            blocks.push((place, offsets[0]));
            place += offsets.len();
        }
        // What a block copies too much is overwritten by the next.
        for (start, row) in (0..).step_by(width).zip(right.rows) {
            for (place, offset) in &blocks {
                let (places, values) = (&mut panel[start + place..][..BLOCK], &right.values[row + offset..]);
                match values.first_chunk::<BLOCK>() {
                    Some(block) => places.copy_from_slice(block),
                    None => copy_the_rest(places, values),
                }
            }
        }
    });
}

/// Apart, or the compiler would merge it with the copy of a whole block.
#[cold]
#[inline(never)]
fn copy_the_rest(places: &mut [f32], values: &[f32]) {
    places[..values.len()].copy_from_slice(values);
}

/// `fill` gets the columns that it is to put in the panel, which has a block to spare.
fn panel_by_panel(
    left: ArrayView2<f32>,
    mut sum: ArrayViewMut2<f32>,
    fill: impl Fn(&mut [f32], Range<usize>),
) {
    assert_eq!(left.nrows(), sum.nrows());
    if left.is_empty() || sum.is_empty() {
        return;
    }
    let (left, width) = (left.as_standard_layout(), width());
    let panel = &mut vec![0.0; left.ncols() * width + BLOCK];
    for (sum, first) in sum.axis_chunks_iter_mut(Axis(1), width).zip((0..).step_by(width)) {
        fill(panel, first..first + sum.ncols());
        PanelProduct { left: left.view(), panel: &panel[..left.ncols() * width], sum }.compute();
    }
}

fn fill(panel: &mut [f32], part: ArrayView2<f32>, width: usize) {
    for (places, row) in panel.chunks_exact_mut(width).zip(part.outer_iter()) {
        match row.to_slice() {
            Some(row) => places[..row.len()].copy_from_slice(row),
            None => places.iter_mut().zip(row).for_each(|(place, value)| *place = *value),
        }
    }
}

/// The columns of a panel.
fn width() -> usize {
    struct Lanes;
    impl WithSimd for Lanes {
        type Output = usize;

        fn with_simd<S: Simd>(self, _: S) -> usize {
            S::F32_LANES
        }
    }
    VECTORS * Arch::new().dispatch(Lanes)
}

impl PanelProduct<'_, '_> {
    fn compute(mut self) {
        // Without optimization the tiles are far slower, so a debug build leaves them to the unit tests.
        if cfg!(all(debug_assertions, not(test))) {
            let panel =
                ArrayView2::from_shape((self.left.ncols(), width()), self.panel).expect("a whole panel");
            return general_mat_mul(
                1.0,
                &self.left,
                &panel.slice(s![.., ..self.sum.ncols()]),
                1.0,
                &mut self.sum,
            );
        }
        Arch::new().dispatch(self);
    }
}

impl WithSimd for PanelProduct<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let (depth, left) = (self.left.ncols(), self.left.to_slice().expect("the rows follow each other"));
        let panel = S::as_simd_f32s(self.panel).0.as_chunks().0;
        for (rows, sum) in left.chunks(ROWS * depth).zip(self.sum.axis_chunks_iter_mut(Axis(0), ROWS)) {
            match sum.nrows() {
                1 => add_tile::<S, 1>(simd, rows, panel, sum),
                2..=4 => add_tile::<S, 4>(simd, rows, panel, sum),
                _ => add_tile::<S, ROWS>(simd, rows, panel, sum),
            }
        }
    }
}

/// If there are fewer than `HEIGHT` rows, the last stands in for the others.
#[inline(always)]
#[expect(
    clippy::needless_range_loop,
    reason = "the sums only stay in registers if the compiler sees plain loops"
)]
fn add_tile<S: Simd, const HEIGHT: usize>(
    simd: S,
    rows: &[f32],
    panel: &[[S::f32s; VECTORS]],
    mut sum: ArrayViewMut2<f32>,
) {
    let (depth, mut left) = (panel.len(), [rows; HEIGHT]);
    for row in 0..HEIGHT {
        left[row] = &rows[row.min(sum.nrows() - 1) * depth..][..depth];
    }
    let mut tile = [[simd.splat_f32s(0.0); VECTORS]; HEIGHT];
    for term in 0..depth {
        for row in 0..HEIGHT {
            let factor = simd.splat_f32s(left[row][term]);
            for vector in 0..VECTORS {
                tile[row][vector] = simd.mul_add_e_f32s(factor, panel[term][vector], tile[row][vector]);
            }
        }
    }
    for row in 0..HEIGHT {
        let Some(sums) = (row < sum.nrows()).then(|| sum.row_mut(row)) else { break };
        let (sums, vectors) = (sums.into_slice().expect("a row is in one piece"), tile[row]);
        match S::as_mut_simd_f32s(sums).0 {
            [first, second] => {
                (*first, *second) = (simd.add_f32s(*first, vectors[0]), simd.add_f32s(*second, vectors[1]))
            }
            _ => sums
                .iter_mut()
                .zip(bytemuck::cast_slice::<_, f32>(&vectors))
                .for_each(|(sum, more)| *sum += more),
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
        let right =
            Array2::from_shape_fn((4, columns.len()), |(row, column)| values[rows[row] + columns[column]]);
        let (left, mut sum) = (matrix(7, 4), Array2::zeros((7, columns.len())));
        let unfolded = Unfolded { values: &values, rows: &rows, columns: &columns };
        add_product_with_unfolded(left.view(), unfolded, sum.view_mut());
        assert_eq!(sum, left.dot(&right));
    }

    #[test]
    fn weights_in_panels_give_the_same_however_the_work_is_shared() {
        for (rows, depth, columns) in [(0, 3, 5), (2, 5, 72), (301, 1000, 1001)] {
            let (left, right) = (matrix(rows, depth), matrix(depth, columns));
            assert_eq!(Panels::of(right.view()).unwrap().after(left.view()), Some(left.dot(&right)));
        }
    }
}

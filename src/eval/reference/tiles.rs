//! The innermost loops of a product: a few rows times one panel, with the sums in registers.

#![expect(
    clippy::needless_range_loop,
    reason = "the sums only stay in registers if the compiler sees plain loops"
)]

use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};
use pulp::{Arch, Simd, WithSimd};

/// The sums of a tile of so many rows and vectors fill the 16 registers of AVX2, beside their operands.
pub const ROWS: usize = 6;
/// Likewise for the 32 registers of AVX-512.
const TALL_ROWS: usize = 2 * ROWS;
const VECTORS: usize = 2;
const PAIRS_OF_A_VECTOR: usize = 8;

/// What a sum is made of.
pub trait Term: Copy + Default + Send + Sync {
    /// The columns of a panel.
    fn width() -> usize;

    /// Adds the product of `left` and a panel to `sum`, which may lack the panel's last columns.
    fn add_product(left: ArrayView2<Self>, panel: &[Self], sum: ArrayViewMut2<f32>);
}

/// Two neighbouring terms, which one instruction multiplies and adds. Their sums must fit 32 bits.
pub type Pair = [i16; 2];

struct PanelProduct<'a, 'b, T> {
    left: ArrayView2<'a, T>,
    panel: &'a [T],
    sum: ArrayViewMut2<'b, f32>,
}

impl Term for f32 {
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

    fn add_product(left: ArrayView2<f32>, panel: &[f32], mut sum: ArrayViewMut2<f32>) {
        // Without optimization the tiles are far slower, so a debug build leaves them to the unit tests.
        if cfg!(all(debug_assertions, not(test))) {
            let panel = ArrayView2::from_shape((left.ncols(), Self::width()), panel).expect("a whole panel");
            return general_mat_mul(1.0, &left, &panel.slice(s![.., ..sum.ncols()]), 1.0, &mut sum);
        }
        Arch::new().dispatch(PanelProduct { left: left.view(), panel, sum });
    }
}

impl WithSimd for PanelProduct<'_, '_, f32> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let (depth, left) = (self.left.ncols(), self.left.to_slice().expect("the rows follow each other"));
        let panel = S::as_simd_f32s(self.panel).0.as_chunks().0;
        let height = if S::F32_LANES >= 16 { TALL_ROWS } else { ROWS };
        for (rows, sum) in left.chunks(height * depth).zip(self.sum.axis_chunks_iter_mut(Axis(0), height)) {
            match sum.nrows() {
                1 => add_tile::<S, 1>(simd, rows, panel, sum),
                2..=4 => add_tile::<S, 4>(simd, rows, panel, sum),
                5..=ROWS => add_tile::<S, ROWS>(simd, rows, panel, sum),
                _ => add_tile::<S, TALL_ROWS>(simd, rows, panel, sum),
            }
        }
    }
}

#[inline(always)]
fn add_tile<S: Simd, const HEIGHT: usize>(
    simd: S,
    rows: &[f32],
    panel: &[[S::f32s; VECTORS]],
    sum: ArrayViewMut2<f32>,
) {
    let left: [_; HEIGHT] = each_row(rows, panel.len(), sum.nrows());
    let mut tile = [[simd.splat_f32s(0.0); VECTORS]; HEIGHT];
    for term in 0..panel.len() {
        for row in 0..HEIGHT {
            let factor = simd.splat_f32s(left[row][term]);
            for vector in 0..VECTORS {
                tile[row][vector] = simd.mul_add_e_f32s(factor, panel[term][vector], tile[row][vector]);
            }
        }
    }
    add_to(simd, tile, sum);
}

/// If there are fewer than `HEIGHT` rows, the last stands in for the others.
#[inline(always)]
fn each_row<T, const HEIGHT: usize>(rows: &[T], depth: usize, count: usize) -> [&[T]; HEIGHT] {
    let mut each = [rows; HEIGHT];
    for row in 0..HEIGHT {
        each[row] = &rows[row.min(count - 1) * depth..][..depth];
    }
    each
}

#[inline(always)]
fn add_to<S: Simd, const HEIGHT: usize>(
    simd: S,
    tile: [[S::f32s; VECTORS]; HEIGHT],
    mut sum: ArrayViewMut2<f32>,
) {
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

impl Term for Pair {
    fn width() -> usize {
        VECTORS * PAIRS_OF_A_VECTOR
    }

    fn add_product(left: ArrayView2<Pair>, panel: &[Pair], sum: ArrayViewMut2<f32>) {
        let product = PanelProduct { left: left.view(), panel, sum };
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = pulp::x86::V3::try_new() {
            return Simd::vectorize(simd, avx2::Product(simd, product));
        }
        product.add_anywhere();
    }
}

impl PanelProduct<'_, '_, Pair> {
    /// Integers add up exactly, so this gives the same bits as AVX2 does.
    fn add_anywhere(mut self) {
        let panel = self.panel.as_chunks::<{ VECTORS * PAIRS_OF_A_VECTOR }>().0;
        for (row, sums) in self.left.outer_iter().zip(self.sum.outer_iter_mut()) {
            let mut totals = [0; VECTORS * PAIRS_OF_A_VECTOR];
            for (factors, terms) in row.iter().zip(panel) {
                let [first, second] = factors.map(i32::from);
                for (total, term) in totals.iter_mut().zip(terms) {
                    *total += first * i32::from(term[0]) + second * i32::from(term[1]);
                }
            }
            sums.into_iter().zip(totals).for_each(|(sum, total)| *sum += total as f32);
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use bytemuck::cast;
    use pulp::x86::V3;

    use super::*;

    pub struct Product<'a, 'b>(pub V3, pub PanelProduct<'a, 'b, Pair>);

    impl WithSimd for Product<'_, '_> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, _: S) {
            let Self(simd, PanelProduct { left, panel, mut sum }) = self;
            let (depth, left) = (left.ncols(), left.to_slice().expect("the rows follow each other"));
            let panel = panel.as_chunks().0.as_chunks().0;
            for (rows, sum) in left.chunks(ROWS * depth).zip(sum.axis_chunks_iter_mut(Axis(0), ROWS)) {
                match sum.dim() {
                    (1, _) => add_tile::<1, VECTORS>(simd, rows, panel, sum),
                    (_, ..=PAIRS_OF_A_VECTOR) => add_tile::<ROWS, 1>(simd, rows, panel, sum),
                    (2..=4, _) => add_tile::<4, VECTORS>(simd, rows, panel, sum),
                    _ => add_tile::<ROWS, VECTORS>(simd, rows, panel, sum),
                }
            }
        }
    }

    #[inline(always)]
    fn add_tile<const HEIGHT: usize, const USED: usize>(
        simd: V3,
        rows: &[Pair],
        panel: &[[[Pair; PAIRS_OF_A_VECTOR]; VECTORS]],
        sum: ArrayViewMut2<f32>,
    ) {
        let left: [_; HEIGHT] = each_row(rows, panel.len(), sum.nrows());
        let mut tile = [[simd.splat_i32x8(0); USED]; HEIGHT];
        for term in 0..panel.len() {
            for row in 0..HEIGHT {
                let factors = cast(simd.splat_i32x8(cast(left[row][term])));
                for vector in 0..USED {
                    let products =
                        simd.multiply_wrapping_add_adjacent_i16x16(factors, cast(panel[term][vector]));
                    tile[row][vector] = simd.wrapping_add_i32x8(tile[row][vector], products);
                }
            }
        }
        let mut singles = [[simd.splat_f32s(0.0); VECTORS]; HEIGHT];
        for row in 0..HEIGHT {
            for vector in 0..USED {
                singles[row][vector] = cast(simd.convert_i32x8_to_f32x8(tile[row][vector]));
            }
        }
        add_to(simd, singles, sum);
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;

    #[test]
    fn pairs_give_the_exact_sums_with_any_instructions() {
        let level = |seed: usize| (seed * seed % 1999) as i16 - 999;
        let pairs = |size| Array2::from_shape_fn(size, |(a, b)| [level(7 * a + b), level(a + 11 * b)]);
        for (rows, columns) in [(1, 16), (4, 8), (7, 9), (13, 16), (2, 1)] {
            let (left, panel) = (pairs((rows, 21)), pairs((21, Pair::width())));
            let half = |matrix: &Array2<Pair>, at: usize| matrix.mapv(|pair| i32::from(pair[at]));
            let right = half(&left, 0).dot(&half(&panel, 0)) + half(&left, 1).dot(&half(&panel, 1));
            let right = right.slice(s![.., ..columns]).mapv(|sum| sum as f32);
            let (mut here, mut anywhere) = (Array2::zeros(right.dim()), Array2::zeros(right.dim()));
            let panel = panel.as_slice().unwrap();
            Pair::add_product(left.view(), panel, here.view_mut());
            PanelProduct { left: left.view(), panel, sum: anywhere.view_mut() }.add_anywhere();
            assert_eq!((&here, &anywhere), (&right, &right));
        }
    }
}

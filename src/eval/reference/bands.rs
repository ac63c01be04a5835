//! Winograd's F(4, 3) down the rows of a rough convolution, which halves its products.
//!
//! A band of four rows of the result depends on six rows of the image. Six mixtures of those, each convolved
//! with a mixture of the kernel's three rows, give the four by sums alone.

use super::arrays::singles;
use super::rough::RoughFilters;
use super::vectors::vectorized;
use super::windows::{Span, Window};
use crate::graph::{Node, Tensor};

const BAND: usize = 4;
const MIXTURES: usize = 6;
/// Larger weights meet few pixels, and reading twice as many would take the time that is saved.
const MAX_WEIGHTS: usize = 1 << 20;

// Polynomials are multiplied by their values at 0, 1, -1, 2, -2 and infinity.
const OF_IMAGE: [[f32; MIXTURES]; MIXTURES] = [
    [4.0, 0.0, -5.0, 0.0, 1.0, 0.0],
    [0.0, -4.0, -4.0, 1.0, 1.0, 0.0],
    [0.0, 4.0, -4.0, -1.0, 1.0, 0.0],
    [0.0, -2.0, -1.0, 2.0, 1.0, 0.0],
    [0.0, 2.0, -1.0, -2.0, 1.0, 0.0],
    [0.0, 4.0, 0.0, -5.0, 0.0, 1.0],
];
const OF_KERNEL: [[f32; 3]; MIXTURES] = [
    [1.0 / 4.0, 0.0, 0.0],
    [-1.0 / 6.0, -1.0 / 6.0, -1.0 / 6.0],
    [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0],
    [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0],
    [1.0 / 24.0, -1.0 / 12.0, 1.0 / 6.0],
    [0.0, 0.0, 1.0],
];
const OF_RESULT: [[f32; MIXTURES]; BAND] = [
    [1.0, 1.0, 1.0, 1.0, 1.0, 0.0],
    [0.0, 1.0, -1.0, 2.0, -2.0, 0.0],
    [0.0, 1.0, 1.0, 4.0, 4.0, 0.0],
    [0.0, 1.0, -1.0, 8.0, -8.0, 1.0],
];

/// For each mixture, filters of one row.
pub struct BandFilters(Vec<RoughFilters>);

impl BandFilters {
    /// `None` for a convolution that does not suit.
    pub fn of(node: &Node, weight: &Tensor) -> Option<Self> {
        let &[filters, _, 3, width] = weight.shape() else { return None };
        let span = Span::of(node, &[0, 0], &[3, width], 0);
        if span.stride != 1 || span.dilation != 1 || weight.len() > MAX_WEIGHTS {
            return None;
        }
        let values = singles(weight);
        let rows = [0, 1, 2].map(|row| every_nth_row(&values, (3, width), row, 1, 1));
        OF_KERNEL
            .iter()
            .map(|factors| RoughFilters::of(&mixed(&rows, factors), filters, width))
            .collect::<Option<_>>()
            .map(Self)
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(RoughFilters::bytes).sum()
    }

    /// Sets `sums` to the convolution of one image.
    pub fn convolve(&self, window: &Window, image: &[f32], sums: &mut [f32]) -> Option<()> {
        let [down, across] = window.spans[..] else { return None };
        let bands = down.stops.div_ceil(BAND);
        let rows: [_; MIXTURES] = std::array::from_fn(|row| {
            every_nth_row(image, (down.size, across.size), row as i64 - down.before, BAND, bands)
        });
        let one_row = Span { size: bands, stops: bands, kernel: 1, before: 0, after: 0, ..down };
        let (of_mixtures, filters) = (Window::new(vec![one_row, across])?, sums.len() / window.stops());
        let mut products: [_; MIXTURES] = std::array::from_fn(|_| vec![0.0; filters * of_mixtures.stops()]);
        for ((product, factors), filters) in products.iter_mut().zip(&OF_IMAGE).zip(&self.0) {
            filters.convolve(&of_mixtures, &mixed(&rows, factors), product)?;
        }
        for (row, factors) in OF_RESULT.iter().enumerate() {
            let result = mixed(&products, factors);
            for (sums, result) in sums.chunks_mut(window.stops()).zip(result.chunks(of_mixtures.stops())) {
                let places = sums.chunks_mut(across.stops).skip(row).step_by(BAND);
                places.zip(result.chunks(across.stops)).for_each(|(places, row)| places.copy_from_slice(row));
            }
        }
        Some(())
    }
}

/// `count` rows of each plane, `step` apart. Those outside it are zeros.
fn every_nth_row(
    planes: &[f32],
    (height, width): (usize, usize),
    first: i64,
    step: usize,
    count: usize,
) -> Vec<f32> {
    let mut rows = Vec::with_capacity(planes.len() / height * count);
    for plane in planes.chunks(height * width) {
        for row in (first..).step_by(step).take(count) {
            match usize::try_from(row).ok().filter(|&row| row < height) {
                Some(row) => rows.extend_from_slice(&plane[row * width..][..width]),
                None => rows.resize(rows.len() + width, 0.0),
            }
        }
    }
    rows
}

/// The sum of the parts, each times its factor.
fn mixed(parts: &[Vec<f32>], factors: &[f32]) -> Vec<f32> {
    let mut sums = vec![0.0; parts[0].len()];
    for (part, &factor) in parts.iter().zip(factors).filter(|(_, factor)| **factor != 0.0) {
        let pairs = sums.iter_mut().zip(part);
        vectorized(
            #[inline(always)]
            move || {
                for (sum, value) in pairs {
                    *sum += factor * value;
                }
            },
        );
    }
    sums
}

//! The error of each channel on its own scale. One large channel can dominate the norm of a whole tensor, as
//! a detector's coordinates do beside its scores.

use std::fmt;

use rayon::prelude::*;

use crate::graph::Tensor;
use crate::graph::buffers::GRAIN;

/// The norm of fewer elements may be small by chance.
const MIN_ELEMENTS: usize = 16;

/// One slice along one axis.
#[derive(Clone, Copy)]
pub struct Channel {
    axis: usize,
    index: usize,
    /// The root mean square of the difference.
    pub error: f64,
    /// That of the reference.
    pub scale: f64,
}

/// Along every axis, in an order that only depends on the shape. Empty unless both are floats of one shape.
pub fn channels(actual: &Tensor, reference: &Tensor) -> Vec<Channel> {
    let shape = reference.shape();
    if actual.shape() != shape || actual.floats().is_none() || reference.floats().is_none() {
        return vec![];
    }
    let (count, mut channels) = (reference.len(), vec![]);
    for (axis, &size) in
        shape.iter().enumerate().filter(|&(_, &size)| size > 1 && count / size >= MIN_ELEMENTS)
    {
        let sums = squares_along(axis, actual, reference);
        channels.extend(sums.into_iter().enumerate().map(|(index, sums)| {
            let [error, scale] = sums.map(|sum| (sum / (count / size) as f64).sqrt());
            Channel { axis, index, error, scale }
        }));
    }
    channels
}

/// For each channel, the sums of the squares of the differences and of the reference.
fn squares_along(axis: usize, actual: &Tensor, reference: &Tensor) -> Vec<[f64; 2]> {
    let (size, stride) = (reference.shape()[axis], reference.shape()[axis + 1..].iter().product::<usize>());
    // Each block has sums for all channels, which must stay small beside it.
    let length = GRAIN.max(MIN_ELEMENTS * size);
    let of_block = |(block, (actual, reference)): (usize, (Tensor, Tensor))| {
        let (start, mut sums) = (block * length, vec![[0.0; 2]; size]);
        let (mut index, mut left) = (start / stride % size, stride - start % stride);
        for (a, b) in actual.floats()?.zip(reference.floats()?) {
            if b.is_finite() {
                sums[index] = [sums[index][0] + (a - b) * (a - b), sums[index][1] + b * b];
            }
            left -= 1;
            if left == 0 {
                (index, left) = (if index + 1 == size { 0 } else { index + 1 }, stride);
            }
        }
        Some(sums)
    };
    let blocks: Vec<_> =
        actual.blocks(length).zip(reference.blocks(length)).enumerate().filter_map(of_block).collect();
    let total = |index: usize| [0, 1].map(|which| blocks.iter().map(|sums| sums[index][which]).sum());
    (0..size).map(total).collect()
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { axis, index, error, scale } = self;
        write!(
            f,
            "index {index} of axis {axis} is off by {error:.1e}, where its values are about {scale:.1e}"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::eval::{Distance, from_singles};

    #[test]
    fn one_wrong_element_of_a_large_tensor_is_found_in_its_own_channels() {
        let (shape, place) = ([7, 101, 303], [5, 17, 200]);
        let mut values = vec![2.0; shape.iter().product()];
        let reference = from_singles(&shape, values.clone());
        values[(place[0] * shape[1] + place[1]) * shape[2] + place[2]] = 5.0;
        let actual = from_singles(&shape, values);

        let all = channels(&actual, &reference);
        let off: Vec<_> = all.iter().filter(|one| one.error > 0.0).map(|one| one.index).collect();
        assert_eq!(off, place);
        assert!(all.iter().all(|one| one.scale == 2.0));
        let error = (9.0 / (4.0 * reference.len() as f64)).sqrt();
        assert_eq!(Distance::between(&actual, &reference).unwrap().relative_error, Some(error));
    }
}

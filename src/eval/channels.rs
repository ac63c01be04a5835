//! The error of each channel on its own scale. One large channel can dominate the norm of a whole tensor, as
//! a detector's coordinates do beside its scores.

use std::fmt;

use crate::graph::Tensor;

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
    let Some((actual, reference)) =
        actual.floats().filter(|_| actual.shape() == shape).zip(reference.floats())
    else {
        return vec![];
    };
    let (count, mut channels) = (reference.len(), vec![]);
    for (axis, &size) in
        shape.iter().enumerate().filter(|&(_, &size)| size > 1 && count / size >= MIN_ELEMENTS)
    {
        let (stride, mut sums) = (shape[axis + 1..].iter().product(), vec![[0.0; 2]; size]);
        let indices = (0..size).flat_map(|index| std::iter::repeat_n(index, stride)).cycle();
        for ((a, b), index) in
            actual.clone().zip(reference.clone()).zip(indices).filter(|((_, b), _)| b.is_finite())
        {
            sums[index] = [sums[index][0] + (a - b) * (a - b), sums[index][1] + b * b];
        }
        channels.extend(sums.into_iter().enumerate().map(|(index, sums)| {
            let [error, scale] = sums.map(|sum| (sum / (count / size) as f64).sqrt());
            Channel { axis, index, error, scale }
        }));
    }
    channels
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

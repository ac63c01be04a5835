//! The ways in which one weight is derived from another. Each can give any part of its result by itself, with
//! the same bits on every machine.

use serde::{Deserialize, Serialize};

use super::{DType, Tensor};

/// The side of a square that is turned over within the nearest cache.
const TILE: usize = 32;
/// So many bytes stay in a core's cache.
const GRAIN: usize = 1 << 19;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Transform {
    /// Of a matrix.
    Transpose,
    /// Multiplies each slice of FLOAT32 along the first axis by a FLOAT64. They are bits, since JSON would round them.
    Scale(Vec<u64>),
    /// Between types of floats.
    Convert(DType),
}

impl Transform {
    /// The type and shape of the result. `None` if this does not fit the source.
    pub(super) fn result_for(&self, source: &Tensor) -> Option<(DType, Vec<usize>)> {
        let (dtype, shape) = (source.dtype(), source.shape());
        let converts = |dtype| matches!(dtype, DType::F16 | DType::BF16 | DType::F32 | DType::F64);
        match (self, shape) {
            _ if source.len() == 0 => None,
            (Self::Transpose, &[rows, columns]) if matches!(dtype.bits(), 8 | 16 | 32 | 64) => {
                Some((dtype, vec![columns, rows]))
            }
            (Self::Scale(factors), &[slices, ..]) if dtype == DType::F32 && slices == factors.len() => {
                Some((dtype, shape.into()))
            }
            (&Self::Convert(to), _) if converts(dtype) && converts(to) => Some((to, shape.into())),
            _ => None,
        }
    }

    /// How many bytes of the result are best computed at once.
    pub(super) fn grain(&self, source: &Tensor) -> usize {
        match self {
            Self::Transpose => GRAIN.next_multiple_of(TILE * source.shape()[0] * width_of(source.dtype())),
            Self::Scale(_) | Self::Convert(_) => GRAIN,
        }
    }

    /// Computes the result's bytes from `start` on, on one core.
    pub(super) fn fill(&self, source: &Tensor, start: usize, part: &mut [u8]) {
        match self {
            Self::Transpose => match width_of(source.dtype()) {
                1 => transpose::<1>(source, start, part),
                2 => transpose::<2>(source, start, part),
                4 => transpose::<4>(source, start, part),
                _ => transpose::<8>(source, start, part),
            },
            Self::Scale(factors) => scale(source, factors, start, part),
            &Self::Convert(to) => {
                let elements = start / width_of(to)..(start + part.len()) / width_of(to);
                part.copy_from_slice(source.elements(elements).converted(to).data());
            }
        }
    }
}

fn width_of(dtype: DType) -> usize {
    dtype.bits() / 8
}

fn scale(source: &Tensor, factors: &[u64], mut start: usize, mut part: &mut [u8]) {
    let slice_length = source.byte_length() / factors.len();
    source.contents().copy_part(start, part);
    while !part.is_empty() {
        let (run, rest) = part.split_at_mut(part.len().min(slice_length - start % slice_length));
        let factor = f64::from_bits(factors[start / slice_length]);
        for value in run.as_chunks_mut().0 {
            *value = ((f64::from(f32::from_le_bytes(*value)) * factor) as f32).to_le_bytes();
        }
        (start, part) = (start + run.len(), rest);
    }
}

fn transpose<const N: usize>(source: &Tensor, start: usize, part: &mut [u8]) {
    // The source's rows are the result's columns.
    let (columns, width, height) = (source.data().as_chunks::<N>().0, source.shape()[0], source.shape()[1]);
    let (start, part) = (start / N, part.as_chunks_mut::<N>().0);
    if !start.is_multiple_of(width) || !part.len().is_multiple_of(width) {
        for (element, place) in part.iter_mut().zip(start..) {
            *element = columns[place % width * height + place / width];
        }
        return;
    }
    let mut tile = [[[0; N]; TILE]; TILE];
    for (rows, top) in part.chunks_mut(TILE * width).zip((start / width..).step_by(TILE)) {
        let count = rows.len() / width;
        for (columns, left) in columns.chunks(TILE * height).zip((0..).step_by(TILE)) {
            for (copy, column) in tile.iter_mut().zip(columns.chunks(height)) {
                // A copy of a fixed length is a few instructions.
                match column[top..].first_chunk() {
                    Some(whole) => *copy = *whole,
                    None => copy[..count].copy_from_slice(&column[top..][..count]),
                }
            }
            for (row, at) in rows.chunks_mut(width).zip(0..TILE) {
                row[left..].iter_mut().zip(&tile).for_each(|(element, column)| *element = column[at]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_derived_tensor_is_the_same_whole_streamed_and_element_by_element() {
        for [rows, columns] in [[301, 700], [40_000, 3], [2, 70_001], [1, 1]] {
            let value = |row: usize, column: usize| ((row * 31 + column * 7) % 1000) as f64;
            let factor = |column: usize| 0.1 + column as f64 / 7e4;
            let values = (0..rows * columns).map(|place| value(place / columns, place % columns));
            let source = Tensor::from_floats(DType::F32, vec![rows, columns], values);
            let factors = (0..columns).map(|column| factor(column).to_bits()).collect();
            let mut expected = (0..rows * columns).map(|place| (place % rows, place / rows));
            let turned = expected.clone().map(|(row, column)| value(row, column));
            let turned = Tensor::from_floats(DType::F32, vec![columns, rows], turned);
            let scaled = expected.by_ref().map(|(row, column)| value(row, column) * factor(column));
            let scaled = Tensor::from_floats(DType::F32, vec![columns, rows], scaled);

            let first = source.derive(Transform::Transpose).unwrap();
            let second = first.derive(Transform::Scale(factors)).unwrap();
            let third = second.derive(Transform::Convert(DType::F16)).unwrap();
            for (derived, right) in [(third, scaled.converted(DType::F16)), (second, scaled), (first, turned)]
            {
                assert!(derived.contents().stream().flatten().eq(right.data().iter().copied()));
                for place in (0..right.len()).step_by(997) {
                    assert_eq!(derived.elements(place..place + 1), right.elements(place..place + 1));
                }
                assert!(derived == right);
            }
        }
    }
}

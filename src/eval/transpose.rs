//! Copies a view with permuted axes into row-major order.

use ndarray::{ArrayViewD, Axis};
use rayon::prelude::*;

use crate::graph::buffers::{GRAIN, zeros};
use crate::operators::flat;

/// The side of a square that is turned over within the nearest cache.
const TILE: usize = 32;

/// The bytes of a permuted view in row-major order. Weights and activations are large, so all cores take parts.
pub fn transposed<const N: usize>(view: ArrayViewD<[u8; N]>) -> Vec<u8> {
    if let Some(columns) = view.t().to_slice().filter(|_| view.ndim() == 2 && view.len() > GRAIN) {
        return from_columns(columns, view.shape()[0]);
    }
    let Some(axis) = view.shape().iter().position(|&size| size > 1).filter(|_| view.len() > GRAIN) else {
        return flat(view).into_flattened();
    };
    let (step, mut bytes) = (view.len() / view.shape()[axis], zeros(view.len() * N));
    let steps = GRAIN.div_ceil(step);
    let parts: Vec<_> = view.axis_chunks_iter(Axis(axis), steps).collect();
    bytes
        .par_chunks_mut(steps * step * N)
        .zip(parts)
        .for_each(|(to, part)| to.copy_from_slice(flat(part).as_flattened()));
    bytes
}

/// The commonest case: a matrix that lies in memory column by column.
fn from_columns<const N: usize>(columns: &[[u8; N]], height: usize) -> Vec<u8> {
    let width = columns.len() / height;
    let mut bytes = zeros(columns.len() * N);
    let bands = bytes.as_chunks_mut().0.par_chunks_mut(TILE * width).enumerate();
    bands.with_min_len(GRAIN.div_ceil(TILE * width)).for_each(|(band, rows)| {
        let (top, count) = (band * TILE, rows.len() / width);
        let mut tile = [[[0; N]; TILE]; TILE];
        for (index, columns) in columns.chunks(TILE * height).enumerate() {
            let (left, filled) = (index * TILE, columns.len() / height);
            for (copy, column) in tile.iter_mut().zip(columns.chunks(height)) {
                match column[top..].first_chunk() {
                    Some(whole) => *copy = *whole,
                    None => copy[..count].copy_from_slice(&column[top..]),
                }
            }
            for (row, at) in rows.chunks_mut(width).zip(0..TILE) {
                row[left..left + filled].iter_mut().zip(&tile).for_each(|(to, column)| *to = column[at]);
            }
        }
    });
    bytes
}

#[cfg(test)]
mod tests {
    use ndarray::ArrayD;

    use super::*;

    #[test]
    fn a_transposition_in_parts_has_every_element_in_its_place() {
        for (shape, order) in [
            (vec![301, 1, 700], vec![1, 2, 0]),
            (vec![301, 700], vec![1, 0]),
            (vec![40_000, 2], vec![1, 0]),
            (vec![3, 30_000], vec![1, 0]),
        ] {
            let elements =
                (0..shape.iter().product()).map(|index: usize| (index as u32).to_le_bytes()).collect();
            let values = ArrayD::from_shape_vec(shape, elements).unwrap();
            let view = values.view().permuted_axes(order);
            assert!(transposed(view.view()) == view.iter().flatten().copied().collect::<Vec<_>>());
        }
    }
}

//! Copies a view with permuted axes into row-major order.

use ndarray::{ArrayViewD, Axis};
use rayon::prelude::*;

use crate::graph::buffers::{GRAIN, zeros};
use crate::operators::flat;

/// The bytes of a permuted view in row-major order. Weights and activations are large, so all cores take parts.
pub fn transposed<const N: usize>(view: ArrayViewD<[u8; N]>) -> Vec<u8> {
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

#[cfg(test)]
mod tests {
    use ndarray::ArrayD;

    use super::*;

    #[test]
    fn a_transposition_in_parts_has_every_element_in_its_place() {
        let values =
            ArrayD::from_shape_fn(vec![301, 1, 700], |at| ((at[0] * 700 + at[2]) as u32).to_le_bytes());
        let view = values.view().permuted_axes(vec![1, 2, 0]);
        assert_eq!(transposed(view.view()), view.iter().flatten().copied().collect::<Vec<_>>());
    }
}

//! Computes weights from other weights, in a way that the cache can repeat in place of storing them.

use ndarray::ArrayViewD;
use rayon::prelude::*;

use super::transpose::transposed;
use super::vectorized;
use crate::graph::buffers::{GRAIN, zeros};
use crate::graph::{DType, Derivation, Step, Tensor, Transform};

/// A longer chain would take more time than reading its result.
const MAX_STEPS: usize = 4;

/// `None` if the transform does not fit the tensor's type or shape.
pub fn derive(source: &Tensor, transform: Transform) -> Option<Tensor> {
    let result = match &transform {
        Transform::Transpose(order) => with_axes_in(order, source)?,
        Transform::Scale(factors) => scaled(source, factors)?,
        Transform::Convert(dtype) => source.converted(*dtype),
    };
    let (root, mut steps) = match source.derivation() {
        Some(earlier) => (earlier.root.clone(), earlier.steps.clone()),
        None => (source.clone(), vec![]),
    };
    if steps.len() == MAX_STEPS {
        return Some(result);
    }
    steps.push(Step { dtype: source.dtype(), shape: source.shape().into(), transform });
    Some(result.with_derivation(Derivation { root, steps }))
}

fn with_axes_in(order: &[usize], source: &Tensor) -> Option<Tensor> {
    fn of_width<const N: usize>(order: &[usize], source: &Tensor) -> Option<Vec<u8>> {
        let view = ArrayViewD::from_shape(source.shape(), source.data().as_chunks::<N>().0).ok()?;
        Some(transposed(view.permuted_axes(order)))
    }
    let rank = source.shape().len();
    if order.len() != rank || !(0..rank).all(|axis| order.contains(&axis)) {
        return None;
    }
    let data = match source.dtype().bits() {
        8 => of_width::<1>(order, source),
        16 => of_width::<2>(order, source),
        32 => of_width::<4>(order, source),
        64 => of_width::<8>(order, source),
        _ => None,
    };
    Tensor::new(source.dtype(), order.iter().map(|&axis| source.shape()[axis]).collect(), data?.into())
}

fn scaled(source: &Tensor, factors: &[u64]) -> Option<Tensor> {
    if source.dtype() != DType::F32 || source.len() == 0 || source.shape().first() != Some(&factors.len()) {
        return None;
    }
    let (mut data, length) = (zeros(source.data().len()), source.data().len() / factors.len());
    let slices = data.par_chunks_mut(length).zip(source.data().par_chunks(length)).zip(factors);
    slices.with_min_len(GRAIN.div_ceil(length)).for_each(|((results, values), &factor)| {
        vectorized(
            #[inline(always)]
            move || {
                for (result, value) in results.as_chunks_mut().0.iter_mut().zip(values.as_chunks().0) {
                    let product = f64::from(f32::from_le_bytes(*value)) * f64::from_bits(factor);
                    *result = (product as f32).to_le_bytes();
                }
            },
        );
    });
    Tensor::new(DType::F32, source.shape().into(), data.into())
}

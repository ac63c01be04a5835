//! Loops with the widest vector instructions that this CPU has. A portable build only assumes the narrowest.

use rayon::prelude::*;

use super::arrays::{Element, runs_of};
use crate::graph::buffers::{GRAIN, zeros};

/// Compiles `work` once for each set of instructions, as far as it is inlined. That changes no bit of its result.
#[inline(always)]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
}

pub fn mapped<A: Copy + Sync, B: Copy + Default + Send>(
    values: &[A],
    function: impl Fn(A) -> B + Copy + Sync,
) -> Vec<B> {
    let mut results = zeros(values.len());
    results.par_chunks_mut(GRAIN).zip(values.par_chunks(GRAIN)).for_each(|(results, values)| {
        vectorized(
            #[inline(always)]
            // A copy, or what it has captured would be read again after each byte that is written.
            move || {
                for (result, &value) in results.iter_mut().zip(values) {
                    *result = function(value);
                }
            },
        );
    });
    results
}

/// Pairs each of `values` with one of `repeated`, which starts over when it ends. Its length divides theirs.
pub fn zipped<T: Element>(values: &[T], repeated: &[T], function: impl Fn(T, T) -> T + Sync) -> Vec<T> {
    let mut results = zeros(values.len());
    let rows = runs_of(&mut results, repeated.len()).zip(values.par_chunks(repeated.len()));
    rows.for_each(|(results, values)| {
        let parts =
            results.par_chunks_mut(GRAIN).zip(values.par_chunks(GRAIN)).zip(repeated.par_chunks(GRAIN));
        parts.for_each(|((results, values), others)| {
            vectorized(
                #[inline(always)]
                || {
                    for ((result, &value), &other) in results.iter_mut().zip(values).zip(others) {
                        *result = function(value, other);
                    }
                },
            );
        });
    });
    results
}

/// Leaves out infinities and NaN.
pub fn greatest_magnitude(values: &[f32]) -> f32 {
    f32::from_bits(vectorized(
        #[inline(always)]
        || values.iter().fold(0, |greatest, &value| greatest.max(finite_magnitude(value).to_bits())),
    ))
}

/// 0 for an infinity or a NaN.
#[inline(always)]
pub fn finite_magnitude(value: f32) -> f32 {
    if value.abs() < f32::INFINITY { value.abs() } else { 0.0 }
}

//! Large buffers that all cores prepare. With many, clearing or copying on one takes longer than the arithmetic.

use bytemuck::Pod;
use bytes::Bytes;
use rayon::prelude::*;

/// Fewer elements than this are not worth handing to another core.
pub const GRAIN: usize = 1 << 16;

pub fn zeros<T: Copy + Default + Send>(length: usize) -> Vec<T> {
    const BLOCK: usize = 1 << 8;
    if length <= GRAIN {
        return vec![T::default(); length];
    }
    let blocks = (0..length.div_ceil(BLOCK)).into_par_iter().with_min_len(GRAIN / BLOCK);
    let mut values = blocks.map(|_| [T::default(); BLOCK]).collect::<Vec<_>>().into_flattened();
    values.truncate(length);
    values
}

pub fn copy_of<T: Copy + Default + Send + Sync>(values: &[T]) -> Vec<T> {
    let mut copy = zeros(values.len());
    copy.par_chunks_mut(GRAIN).zip(values.par_chunks(GRAIN)).for_each(|(to, from)| to.copy_from_slice(from));
    copy
}

/// Without a copy, so they stay aligned.
pub fn into_bytes<T: Pod + Send>(values: Vec<T>) -> Bytes {
    struct Owner<T>(Vec<T>);
    impl<T: Pod> AsRef<[u8]> for Owner<T> {
        fn as_ref(&self) -> &[u8] {
            bytemuck::cast_slice(&self.0)
        }
    }
    Bytes::from_owner(Owner(values))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_length_is_kept() {
        for length in [0, 5, GRAIN + 1, 3 * GRAIN] {
            let values: Vec<_> = (0..length).collect();
            assert_eq!((zeros::<usize>(length), copy_of(&values)), (vec![0; length], values));
        }
    }
}

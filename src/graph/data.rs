//! The bytes of a tensor, which may be left to compute until they are read.
//!
//! Most weights that kiln makes are transposed, scaled or rounded ones of the model. Such a weight is cached as
//! its derivation, and streamed into an output without ever being whole in memory.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use rayon::prelude::*;

use super::buffers::zeros;
use super::{Tensor, Transform};

#[derive(Clone, Debug)]
pub enum Data {
    Ready(Bytes),
    Derived(Arc<Derivation>),
}

#[derive(Debug)]
pub struct Derivation {
    pub source: Tensor,
    pub transform: Transform,
    /// In bytes.
    length: usize,
    whole: OnceLock<Bytes>,
}

impl Data {
    /// The transform must fit the source.
    pub(super) fn derived(source: Tensor, transform: Transform, length: usize) -> Self {
        Self::Derived(Derivation { source, transform, length, whole: OnceLock::new() }.into())
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Ready(bytes) => bytes.len(),
            Self::Derived(derivation) => derivation.length,
        }
    }

    pub fn derivation(&self) -> Option<&Derivation> {
        if let Self::Derived(derivation) = self { Some(derivation) } else { None }
    }

    /// Computed on all cores, and kept.
    pub fn whole(&self) -> &Bytes {
        match self {
            Self::Ready(bytes) => bytes,
            Self::Derived(derivation) => derivation.whole(),
        }
    }

    /// The same in pieces, none of which is kept.
    pub fn stream(&self) -> impl Iterator<Item = Bytes> {
        let step = self.pending().map_or(self.len().max(1), Derivation::grain);
        (0..self.len()).step_by(step).map(move |start| self.part(start, step.min(self.len() - start)))
    }

    /// These many bytes from `start` on, which must be whole elements.
    pub fn part(&self, start: usize, length: usize) -> Bytes {
        let Some(derivation) = self.pending() else { return self.whole().slice(start..start + length) };
        let mut part = vec![0; length];
        derivation.transform.fill(&derivation.source, start, &mut part);
        part.into()
    }

    /// Likewise, into a buffer.
    pub fn copy_part(&self, start: usize, part: &mut [u8]) {
        match self.pending() {
            Some(derivation) => derivation.transform.fill(&derivation.source, start, part),
            None => part.copy_from_slice(&self.whole()[start..][..part.len()]),
        }
    }

    fn pending(&self) -> Option<&Derivation> {
        self.derivation().filter(|derivation| derivation.whole.get().is_none())
    }
}

impl Derivation {
    fn grain(&self) -> usize {
        self.transform.grain(&self.source)
    }

    fn whole(&self) -> &Bytes {
        if let Some(bytes) = self.whole.get() {
            return bytes;
        }
        // Outside the lock, since a thread that waits for its helpers takes other work, which may come here too.
        let (mut bytes, grain) = (zeros(self.length), self.grain());
        let parts = bytes.par_chunks_mut(grain).enumerate();
        parts.for_each(|(index, part)| self.transform.fill(&self.source, index * grain, part));
        if let Data::Ready(source) = self.source.contents() {
            crate::mapped::evict(source);
        }
        self.whole.get_or_init(|| bytes.into())
    }
}

impl From<Bytes> for Data {
    fn from(bytes: Bytes) -> Self {
        Self::Ready(bytes)
    }
}

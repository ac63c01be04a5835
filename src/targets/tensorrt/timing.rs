//! Timing caches: what the builder has measured of each tactic, so that it need not do so again.

use bytes::Bytes;

use super::ffi::{self, Config, Severity};

/// The cache that one build reads and adds to.
pub struct Timings {
    config: Config,
    cache: ffi::TimingCache,
}

impl Timings {
    pub(super) fn new(config: Config) -> Option<Self> {
        Some(Self { cache: config.timing_cache(&[])?, config })
    }

    pub(super) fn attach(&self) -> bool {
        self.config.use_timing_cache(self.cache)
    }

    /// False if the bytes are damaged, or come from another GPU or release.
    pub fn absorb(&self, bytes: &[u8]) -> bool {
        let is_absorbed = self.config.timing_cache(bytes).is_some_and(|other| self.cache.combine(other));
        ffi::take_log(Severity::Error);
        is_absorbed
    }

    pub fn to_bytes(&self) -> Option<Bytes> {
        self.cache.serialize()
    }
}

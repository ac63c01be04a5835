//! Sets new weights in an engine that was built to take them.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::Toolchain;
use super::ffi::{self, Severity};
use crate::graph::Tensor;
use crate::worker::Channel;

impl Toolchain {
    /// `weights` has them all by name, and `changed` names those that differ from the engine's.
    /// An error says why a full build is needed.
    pub fn refit(
        &self,
        engine: &[u8],
        weights: &BTreeMap<String, Tensor>,
        changed: &[&str],
    ) -> Result<Bytes, String> {
        Channel::phase("refitting the engine");
        let failed = |what: &str| {
            [what.to_owned()]
                .into_iter()
                .chain(ffi::take_log(Severity::Error).pop())
                .collect::<Vec<_>>()
                .join(": ")
        };
        let runtime = self.runtime().map_err(|error| error.message)?;
        let mut refitter = self
            .library
            .refitter(&runtime, engine)
            .ok_or_else(|| failed("the earlier engine takes no weights"))?;
        let listed: BTreeSet<_> = refitter.listed().into_iter().collect();
        if let Some(name) = changed.iter().find(|name| !listed.contains(**name)) {
            return Err(format!("the engine does not list `{name}` among its weights"));
        }
        for (name, tensor) in weights.iter().filter(|(name, _)| listed.contains(*name)) {
            refitter
                .set(name, tensor)
                .then_some(())
                .ok_or_else(|| failed(&format!("the engine rejects `{name}`")))?;
        }
        if let Some(name) = refitter.missing().first() {
            return Err(format!("the engine also needs `{name}`, which its parser has made"));
        }
        refitter.finish().ok_or_else(|| failed("refitting failed"))
    }
}

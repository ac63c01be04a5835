//! Sets new weights in an engine that was built to take them. Each error says why a full build is needed.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::Toolchain;
use super::ffi::{self, Severity};
use crate::graph::Tensor;
use crate::worker::Channel;

/// An engine on the GPU that waits for its weights.
pub struct Refittable(ffi::Refitter);

impl Toolchain {
    pub fn open_for_refit(&self, engine: &[u8]) -> Result<Refittable, String> {
        Channel::phase("loading the earlier engine");
        let runtime = self.runtime().map_err(|error| error.message)?;
        let refitter = self.library.refitter(&runtime, engine);
        refitter.map(Refittable).ok_or_else(|| failed("the earlier engine takes no weights"))
    }
}

impl Refittable {
    /// `weights` has them all by name, and `changed` names those that differ from the engine's.
    pub fn refit(self, weights: &BTreeMap<String, Tensor>, changed: &[String]) -> Result<Bytes, String> {
        Channel::phase("refitting the engine");
        let Self(mut refitter) = self;
        let listed: BTreeSet<_> = refitter.listed().into_iter().collect();
        if let Some(name) = changed.iter().find(|name| !listed.contains(*name)) {
            return Err(format!("the engine does not list `{name}` among its weights"));
        }
        for (name, tensor) in weights.iter().filter(|(name, _)| listed.contains(*name)) {
            if !refitter.set(name, tensor) {
                return Err(failed(&format!("the engine rejects `{name}`")));
            }
        }
        if let Some(name) = refitter.missing().first() {
            return Err(format!("the engine also needs `{name}`, which its parser has made"));
        }
        refitter.finish().ok_or_else(|| failed("refitting failed"))
    }
}

fn failed(what: &str) -> String {
    match ffi::take_log(Severity::Error).pop() {
        Some(cause) => format!("{what}: {cause}"),
        None => what.into(),
    }
}

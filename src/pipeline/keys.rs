//! The key of every cache entry: the identity of the code, the content of the input, and only those
//! options that the step reads. No key holds a path, a time or a timeout.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Tolerances;
use crate::passes::{Abilities, Halving, Narrowing, Precision};
use crate::profile::{Envelope, Profiles, Shapes};
use crate::store::Digest;
use crate::targets::tensorrt::{BuilderOptions, Gpu, HardwareCompatibility, Identity, Rounding};

/// Identifies the graph stages. See `build.rs`.
pub const SOURCES: &str = env!("KILN_SOURCE_HASH");
/// Identifies the code that drives the builder, so that engines survive an upgrade of kiln.
/// Raise it when the same key would give another engine, or a record that cannot be read.
const ENGINE_VERSION: u32 = 1;

#[derive(Clone, Serialize)]
pub enum Key<'a> {
    Import {
        /// The digests of the pieces of the model's files.
        pieces: &'a [Digest],
        /// For TorchScript, whose inputs have no types or shapes of their own.
        shapes: Option<&'a Shapes>,
    },
    Profiles {
        graph: Digest,
        shapes: &'a Shapes,
        must_be_complete: bool,
    },
    Legalize {
        graph: Digest,
        envelope: &'a Envelope,
        options: &'a Narrowing,
    },
    Fold {
        graph: Digest,
        envelope: &'a Envelope,
    },
    Lower {
        graph: Digest,
        envelope: &'a Envelope,
        target: &'a Abilities,
        /// For a lower precision: its options, the profiles to make up inputs for, and the data.
        halving: Option<(&'a Halving, &'a Profiles, Option<Digest>)>,
    },
    Onnx {
        graph: Digest,
        metadata: Digest,
    },
    Engine {
        graph: Digest,
        toolchain: &'a Identity,
        profiles: &'a Profiles,
        options: &'a BuilderOptions,
        plugins: &'a [Digest],
    },
    Tidl {
        /// The digest of each file that the compiler is given.
        bundle: &'a BTreeMap<String, Digest>,
        /// `None` for the bundle itself.
        tools: Option<Digest>,
    },
    Verify {
        graphs: &'a [Digest],
        engine: Option<(Digest, &'a Gpu, Rounding)>,
        profiles: &'a Profiles,
        data: Option<Digest>,
        tolerances: &'a Tolerances,
        precision: Precision,
    },
    /// Holds the longest timeout that the build of an engine has not fitted.
    Overrun {
        engine: Digest,
    },
    Timings {
        toolchain: &'a Identity,
        hardware: Option<HardwareCompatibility>,
    },
}

impl Key<'_> {
    pub fn digest(&self) -> Digest {
        self.digest_for(SOURCES, ENGINE_VERSION)
    }

    fn digest_for(&self, sources: &str, engine_version: u32) -> Digest {
        match self {
            Self::Engine { .. } | Self::Tidl { .. } | Self::Overrun { .. } | Self::Timings { .. } => {
                Digest::of_value(&(engine_version, self))
            }
            _ => Digest::of_value(&(sources, self)),
        }
    }
}

#[cfg(test)]
mod tests;

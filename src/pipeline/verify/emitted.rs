//! What `emit` made, as far as it can be run.

use crate::store::Digest;
use crate::targets::tensorrt::{Release, Toolchain};

pub enum Emitted<'a> {
    /// The prepared graph itself.
    Graph,
    Engine {
        toolchain: &'a Toolchain,
        blob: Digest,
    },
    /// An engine that another machine has built.
    Foreign(Release),
    /// Something that does not run here, and why.
    NotRunnable(String),
}

//! What `emit` made, as far as it can be run.

use std::time::Duration;

use crate::diagnostic::{Code, Error, ErrorKind, Result};
use crate::pipeline::backend::Platform;
use crate::pipeline::job::Job;
use crate::store::Digest;
use crate::targets::tensorrt::{Gpu, Toolchain};

pub enum Emitted<'a> {
    /// The prepared graph itself.
    Graph,
    Engine(Engine<'a>),
    /// Something that does not run here, and why.
    NotRunnable(String),
}

#[derive(Clone, Copy)]
pub struct Engine<'a> {
    pub platform: &'a Platform,
    pub blob: Digest,
    /// Next to nothing for one from the cache.
    pub build_time: Duration,
}

impl<'a> Engine<'a> {
    /// What runs it here, or else why nothing does.
    pub fn runner(&self, job: &Job) -> Result<(&'a Toolchain, Gpu), String> {
        let not_run = |why: &str| format!("the engine was not run: {why}");
        let toolchain = self.platform.toolchain.as_ref().ok_or_else(|| not_run("it is another machine's"))?;
        let gpu = toolchain.gpu_to_run_on().map_err(|unfit| not_run(&unfit.message))?;
        match toolchain.builds_for(&gpu, &job.builder) {
            true => Ok((toolchain, gpu)),
            false => Err(not_run(&format!("it is for other GPUs than {gpu}"))),
        }
    }
}

/// An engine was just built for this machine and these inputs, so its failure is the builder's. That is not
/// so if the GPU is short of memory, which other programs may be holding.
pub fn blame_the_builder(error: Error) -> Error {
    let text = error.message.to_lowercase().replace(' ', "");
    let is_the_engine_s =
        matches!(error.code, Code::EngineFailed | Code::DataMismatch | Code::DriverUnavailable);
    if text.contains("outofmemory") {
        return Error::toolchain(Code::OutOfMemory, error.message);
    }
    if !is_the_engine_s {
        return error;
    }
    Error::new(ErrorKind::Builder, error.message)
        .with_code(Code::EngineFailed)
        .hint("`kiln reduce` with the same options finds the part that fails; another TensorRT may avoid it")
}

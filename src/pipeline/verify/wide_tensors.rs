//! Engines that are verified unasked. Without strong typing, TensorRT gives all the floats at the border
//! of a fused region one type, whatever is pinned, and only it knows where those borders lie.

use super::Emitted;
use crate::diagnostic::{Error, Warning, name_list};
use crate::passes::Kept;
use crate::pipeline::Job;

/// An engine that may round tensors to FP16 which do not fit it.
#[derive(Clone, Copy)]
pub struct Risk<'a> {
    tensors: &'a [String],
    pub can_be_checked: bool,
}

impl<'a> Risk<'a> {
    pub fn of(job: &Job, kept: &'a Kept, emitted: &Emitted) -> Option<Self> {
        let (release, runs_here) = match emitted {
            Emitted::Engine { toolchain, .. } => (toolchain.release, true),
            Emitted::Foreign(release) => (*release, false),
            Emitted::Graph | Emitted::Inert(_) => return None,
        };
        let risk = Self { tensors: &kept.wide_tensors, can_be_checked: runs_here && kept.is_comparable };
        (!risk.tensors.is_empty() && !release.is_strongly_typed(&job.builder)).then_some(risk)
    }

    pub fn warning(self) -> Warning {
        Warning::new(self.cause()).hint("check the engine with --verify, or use --precision fp32")
    }

    pub fn explain(self, difference: Error) -> Error {
        difference.details([self.cause()]).hint("use --precision fp32, or rescale those tensors in the model")
    }

    fn cause(self) -> String {
        format!(
            "without strong typing, TensorRT may round tensors to FP16 that do not fit it: {}",
            name_list(self.tensors)
        )
    }
}

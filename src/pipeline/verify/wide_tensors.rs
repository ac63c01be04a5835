//! Without strong typing, TensorRT gives all the floats at the border of a fused region one type, whatever is
//! pinned, and only it knows where those borders lie. Only running the engine can clear it.

use super::emitted::Engine;
use crate::diagnostic::{Code, Error, Warning, name_list};
use crate::pipeline::graphs::Prepared;
use crate::pipeline::job::{Job, Stage};

/// An engine that may round tensors to FP16 which do not fit it.
#[derive(Clone, Copy)]
pub struct Risk<'a> {
    /// Empty if the model came with both types, and none of its tensors is known not to fit.
    tensors: &'a [String],
}

impl<'a> Risk<'a> {
    pub fn of(job: &Job, graphs: &'a [(Stage, Prepared)], engine: Engine) -> Option<Self> {
        let (came_mixed, tensors) =
            (graphs[0].1.mixture.computes_in_fp32, &graphs[graphs.len() - 1].1.kept.wide_tensors);
        let is_at_risk =
            (came_mixed || !tensors.is_empty()) && !engine.platform.release.is_strongly_typed(&job.builder);
        is_at_risk.then_some(Self { tensors })
    }

    pub fn warning(self) -> Warning {
        Warning::new(Code::Fp16OverflowRisk, self.cause())
            .hint("check the engine with --verify, or build it all in FP32")
    }

    pub fn explain(self, difference: Error) -> Error {
        difference.details([self.cause()]).hint("build it all in FP32, or rescale those tensors in the model")
    }

    fn cause(self) -> String {
        let tensors = match self.tensors {
            [] => "the FP32 tensors of a model that also has FP16".into(),
            names => format!("tensors to FP16 that do not fit it: {}", name_list(names)),
        };
        format!("without strong typing, TensorRT may round {tensors}")
    }
}

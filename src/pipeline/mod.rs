//! A conversion from end to end.
//!
//! The calling process only supervises (`supervise`). The stages run in a worker (`stages`), where
//! reading a file, waiting for a lock and a vendor's builder can all be killed at a deadline.

mod backend;
mod checks;
mod deliver;
mod depfile;
mod engine;
mod explain;
mod export;
mod graphs;
mod inference;
mod inspect;
mod job;
mod keys;
mod manifest;
mod reduce;
mod report;
mod run;
mod samples;
mod source;
mod stages;
mod supervise;
mod tidl;
mod timings;
mod triton;
mod verify;

pub use inference::{Inference, InferenceReport};
pub use inspect::{Inspection, ModelSummary};
pub use job::{Job, Stage, Target, Timeouts};
pub use reduce::{Reduced, Reduction};
pub use report::{Artifact, Offload, Port, Progress, Report, StageReport};
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) use source::Source;
pub use supervise::{Kiln, serve_as_worker};
pub use triton::TritonModel;
pub use verify::{Comparison, Tolerances, Verification};

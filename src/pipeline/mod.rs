//! A conversion from end to end.
//!
//! The calling process only supervises (`supervise`). The stages run in a worker (`convert`), where
//! reading a file, waiting for a lock and a vendor's builder can all be killed at a deadline.
//!
//! Imports point one way, which a test checks. So a file names the file that defines an item, and
//! not the re-exports below.

mod backend;
mod build_log;
mod checks;
mod convert;
mod corrections;
mod cut;
mod deliver;
mod depfile;
mod edit;
mod engine;
mod explain;
mod export;
mod graphs;
mod import;
mod inference;
mod inspect;
mod io_formats;
mod job;
mod keys;
mod manifest;
mod page;
mod preview;
mod recipes;
mod reduce;
mod refit;
mod report;
mod run;
mod samples;
mod seeded_run;
mod source;
mod stages;
mod stored_engine;
mod supervise;
#[cfg(test)]
mod tests;
mod tidl;
mod timings;
mod triton;
mod verify;

pub use inference::{Inference, InferenceReport};
pub use inspect::{Inspection, ModelSummary};
pub use job::{Job, QuantizationOptions, Stage, Target, Timeouts, Tolerances, TritonModel};
pub use preview::Preview;
pub use reduce::{Reduced, Reduction};

pub use report::{
    Artifact, Comparison, Offload, Port, Progress, Refit, Report, StageReport, TensorError, Verification,
};
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) use source::Source;
pub use supervise::{Kiln, serve_as_worker};

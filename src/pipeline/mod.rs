//! A conversion from end to end.
//!
//! The calling process only supervises (`supervise`). The stages run in a worker (`stages`), where
//! reading a file, waiting for a lock and a vendor's builder can all be killed at a deadline.

mod deliver;
mod engine;
mod export;
mod graphs;
mod inference;
mod inspect;
mod job;
mod keys;
mod manifest;
mod report;
mod run;
mod source;
mod stages;
mod supervise;
mod timings;

pub use inference::{Inference, InferenceReport};
pub use inspect::{Inspection, ModelSummary};
pub use job::{Job, Stage, Target, Timeouts};
pub use report::{Artifact, Port, Progress, Report, StageReport};
pub use supervise::{Kiln, serve_as_worker};

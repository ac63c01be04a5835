//! Turns ONNX and PyTorch models into TensorRT engines or TI TIDL artifacts, in cached stages:
//! import, legalize INT64 to INT32 with range checks, fold constants, lower, emit, verify.
//!
//! Every stage runs in a worker process under a deadline. The worker is the calling program itself,
//! which is why `main` starts with [`serve_as_worker`].
//!
//! ```standalone_crate
//! use modelkiln::{Job, Kiln, ProfileSpec};
//!
//! fn main() -> Result<(), modelkiln::Error> {
//!     modelkiln::serve_as_worker();
//!
//!     // For an engine, name the output `classifier.engine` and leave out `prepare_for`.
//!     let mut job = Job::new("pipelines/classifier.onnx", "target/demo/classifier.onnx");
//!     job.prepare_for = Some("tensorrt-8.5".into());
//!     job.cache = Some("target/demo/cache".into());
//!     let mut profile = ProfileSpec::default();
//!     profile.add_dim("batch=1:4:8")?;
//!     profile.add_dim("words=4:16:64")?;
//!     job.shapes.profiles.push(profile);
//!     job.shapes.add_range("tokens=0..99")?;
//!
//!     let report = Kiln::new()?.convert(&job, |progress| eprintln!("{progress:?}"));
//!     report.error.map_or(Ok(()), Err)?;
//!     assert_eq!(report.inputs[0].dtype, "int32");
//!     Ok(())
//! }
//! ```

#![deny(unsafe_code)]
#![warn(missing_docs)]

mod allowance;
mod analysis;
mod data;
mod diagnostic;
mod eval;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod graph;
mod mapped;
mod onnx;
mod operators;
mod opsets;
mod passes;
mod pipeline;
mod profile;
mod rewrite;
mod store;
mod targets;
#[doc(hidden)]
pub mod testing;
mod text_format;
mod torch;
mod worker;

pub use data::{ChannelOrder, Layout, Preprocessing, SampleData};
pub use diagnostic::{Code, Error, ErrorKind, Warning};
pub use eval::Distance;
pub use graph::Extent;
pub use passes::{
    Calibration, Edits, Int64, Int64Survey, Int64Tensor, KeptNode, Precision, Quantization, QuantizedLayer,
};
pub use pipeline::{
    Artifact, Comparison, Inference, InferenceReport, Inspection, Job, Kiln, ModelSummary, Offload, Port,
    Preview, Progress, QuantizationOptions, Reduced, Reduction, Refit, Report, Stage, StageReport, Target,
    TensorError, Timeouts, Tolerances, TritonModel, Verification, serve_as_worker,
};
pub use profile::{Point, ProfileSpec, Shapes};
pub use store::{Cache, CacheUsage, RemoteCache};
pub use targets::tensorrt::{
    BuilderOptions, Checkup, Driver, Gpu, HardwareCompatibility, Installation, Installed, LayerTime,
    ProfilingVerbosity, Setup,
};
pub use targets::tidl::{Compilation, Fallback, OffloadCounts, Partition, TidlOptions, TidlTask};

#[doc(hidden)]
pub use testing::text_to_onnx;

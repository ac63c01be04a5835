//! TI's TIDL, for the C7x accelerator of the TDA4 and AM6xA chips.
//!
//! TI's compiler can only be called from Python, so kiln writes a `bundle` with a script in it, and
//! runs that with the `tools`. Without them, `partition` predicts what they would offload.

mod bundle;
mod chips;
mod compile;
mod labels;
mod limits;
mod options;
mod params;
mod partition;
mod task;
#[cfg(test)]
mod tests;
mod tools;

pub use bundle::{Bundle, DATASET, Files, name_nodes};
pub use compile::{Compilation, OffloadCounts};
pub use options::{TidlOptions, TidlTask};
pub use partition::{Fallback, Partition};
pub use task::Task;
pub use tools::Tools;

use crate::graph::DType;
use crate::graph::dtype_set::CLASSIC;
use crate::passes::{Contract, Fault, Precision, Runtime};

/// ONNX Runtime takes on Arm whatever the accelerator lacks, so this allows all of the newest opset that
/// loads in the tools from 9.1 on. `limits` has what the accelerator itself takes.
pub fn contract() -> Contract {
    Contract {
        name: "TIDL".into(),
        precisions: &[Precision::Fp32, Precision::Int8],
        newest_opset: 17,
        dtypes: CLASSIC.without(DType::I64 | DType::F64),
        faults: [Fault::OpenSlice].into(),
        runtime: Runtime::CpuFallback,
        ..Contract::onnx()
    }
}

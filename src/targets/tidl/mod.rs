//! TI's TIDL, for the C7x accelerator of the TDA4 and AM6xA chips.
//!
//! TI's compiler can only be called from Python, so kiln writes a `bundle` with a script in it, and
//! runs that with the `tools`. Without them, `partition` predicts what they would offload.

mod bundle;
mod chips;
mod compile;
mod limits;
mod options;
mod params;
mod partition;
#[cfg(test)]
mod tests;
mod tools;

pub use bundle::{Bundle, Files};
pub use compile::{Compilation, OffloadCounts};
pub use options::{TidlOptions, TidlTask};
pub use partition::{Fallback, Partition};
pub use tools::Tools;

use crate::graph::Op;
use crate::passes::{Abilities, Precision};

/// What opset 17 lacks. Kiln lowers those that it has a formula for.
const MISSING: &str = "
    AffineGrid Attention BitCast BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CausalConvWithState CenterCropPad
    Col2Im CumProd DeformConv DequantizePacked Expm1 GeGLU Gelu GroupNormalization GroupedMatMul ImageDecoder
    LinearAttention Log1p LogCumSumExp Mish Pack RMSNormalization RegexFullMatch RotaryEmbedding StringConcat
    StringSplit SwiGLU Swish TensorScatter Unpack";

/// ONNX Runtime takes on Arm whatever the accelerator lacks. Opset 17 loads in the tools from 9.1 on.
pub fn abilities() -> Abilities {
    Abilities {
        name: "TIDL".into(),
        has_int64: false,
        has_float64: false,
        has_open_slices: false,
        has_opsets_above_17: false,
        is_fixed_function: true,
        precisions: &[Precision::Fp32],
        missing_operators: MISSING.split_whitespace().filter_map(Op::standard).collect(),
        ..Abilities::onnx()
    }
}

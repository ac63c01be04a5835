//! Single nodes through tract, for the operators and forms that it is known to get right.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use tract_onnx::prelude::{self as tract, Framework, InferenceModelExt, IntoRunnable};

use super::Call;

use crate::graph::{DType, Op, Tensor};
use crate::onnx;

static FRAMEWORK: LazyLock<tract_onnx::Onnx> = LazyLock::new(tract_onnx::onnx);

/// These only compare or move elements, so tract is exact for any type.
const EXACT: &[Op] = &[Op::DepthToSpace, Op::EyeLike, Op::IsInf, Op::IsNaN, Op::Trilu];
/// tract is right in every form of these, on finite FLOAT32.
#[rustfmt::skip]
const RIGHT_IN_FLOAT32: &[Op] = &[
    Op::Clip, Op::CumSum, Op::Einsum, Op::Gemm, Op::GlobalAveragePool, Op::GlobalMaxPool, Op::Hardmax,
    Op::InstanceNormalization, Op::LayerNormalization, Op::LeakyRelu, Op::LpNormalization, Op::MatMul, Op::Mean,
    Op::PRelu, Op::Range, Op::Shrink, Op::ThresholdedRelu, Op::TopK,
];

/// Whether tract agrees with ONNX Runtime on this form of this operator.
fn is_trusted(call: &Call) -> bool {
    let (node, Some(input)) = (call.node, call.operand(0)) else { return false };
    if call.operands.iter().flatten().any(|tensor| tensor.len() == 0) {
        return false;
    }
    let is_finite = |tensor: &&Tensor| tensor.floats().is_none_or(|mut floats| floats.all(f64::is_finite));
    match node.op {
        op if EXACT.contains(&op) => true,
        Op::SpaceToDepth => node.string("mode") == Some("DCR"),
        Op::Pad => call.operand(3).is_none() && node.string("mode") == Some("constant") && !crops(call),
        Op::ScatterElements => node.string("reduction") == Some("none"),
        Op::ArgMax | Op::ArgMin => is_finite(&input),
        // Between nodes of 16 bits, runtimes keep more precision than a folded constant would have.
        _ if input.dtype() != DType::F32 || !call.operands.iter().flatten().all(is_finite) => false,
        Op::BatchNormalization => node.outputs.len() == 1,
        Op::GridSample => node.string("mode") != Some("cubic"),
        Op::Resize => resizes_plainly(call),
        Op::AveragePool | Op::Conv | Op::MaxPool => node.outputs.len() == 1 && !node.flag("ceil_mode"),
        op => RIGHT_IN_FLOAT32.contains(&op),
    }
}

fn crops(pad: &Call) -> bool {
    pad.operand(1).and_then(Tensor::ints).into_iter().flatten().any(|size| size < 0)
}

/// Runtimes differ where a scale leaves a fraction of an element, and on axes that shrink to one.
fn resizes_plainly(call: &Call) -> bool {
    let coordinates = call.node.string("coordinate_transformation_mode").unwrap_or_default();
    let mut scales = call.operand(2).and_then(Tensor::floats).into_iter().flatten();
    let shrinks_to_one = |(&from, &to): (&usize, &usize)| from > 1 && to == 1;
    let shapes = call.operand(0).map(Tensor::shape).zip(call.results[0].shape.as_ref());
    shapes.is_some_and(|(from, to)| !from.iter().zip(to).any(shrinks_to_one))
        && matches!(coordinates, "asymmetric" | "half_pixel" | "pytorch_half_pixel")
        && !call.node.flag("antialias")
        && scales.all(|scale| scale.fract() == 0.0)
}

pub fn evaluate(call: &Call) -> Option<Vec<Tensor>> {
    if !is_trusted(call) {
        return None;
    }
    let encoded = onnx::encode(&call.alone(), &mut |_| None).ok()?.concat();
    // Not optimized: tract would then turn a division into a product, and round differently.
    let run =
        || FRAMEWORK.model_for_read(&mut &*encoded)?.into_typed()?.into_runnable()?.run(Default::default());
    let results = catch_unwind(AssertUnwindSafe(run)).ok()?.ok()?;
    results.iter().zip(&call.results).map(|(result, expected)| import(result, expected.dtype)).collect()
}

fn import(tensor: &tract::Tensor, dtype: DType) -> Option<Tensor> {
    let expected = match dtype {
        DType::Bool => tract::DatumType::Bool,
        DType::U8 => tract::DatumType::U8,
        DType::I8 => tract::DatumType::I8,
        DType::I32 => tract::DatumType::I32,
        DType::I64 => tract::DatumType::I64,
        DType::F16 => tract::DatumType::F16,
        DType::F32 => tract::DatumType::F32,
        DType::F64 => tract::DatumType::F64,
        _ => return None,
    };
    let data = (tensor.datum_type() == expected).then(|| tensor.as_bytes().to_vec())?;
    Tensor::new(dtype, tensor.shape().into(), data.into())
}

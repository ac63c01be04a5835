//! Single nodes through tract, for the operators and forms that it is known to get right.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use tract_onnx::prelude::{self as tract, Framework, InferenceModelExt, IntoRunnable};

use super::Call;
use crate::graph::{DType, Tensor};
use crate::onnx;

/// Whether tract agrees with ONNX Runtime on this form of this operator.
#[rustfmt::skip]
fn is_trusted(call: &Call) -> bool {
    let (node, Some(input)) = (call.node, call.operand(0)) else { return false };
    let lacks = |names: &[&str]| !names.iter().any(|name| node.attributes.contains_key(*name));
    let is_finite = |tensor: &Tensor| tensor.floats().is_none_or(|mut floats| floats.all(f64::is_finite));
    let has_elements = call.operands.iter().flatten().all(|tensor| tensor.len() > 0);
    has_elements && match node.kind() {
        // These only compare or move elements, so they are exact for any type.
        "DepthToSpace" | "EyeLike" | "IsInf" | "IsNaN" | "Trilu" => true,
        "SpaceToDepth" => lacks(&["mode"]),
        "Pad" => call.operand(3).is_none() && node.string("mode").is_none_or(|mode| mode == "constant") && !crops(call),
        "Scatter" | "ScatterElements" => lacks(&["reduction"]),
        "ArgMax" | "ArgMin" => is_finite(input),
        "Exp" => input.dtype() == DType::F32,
        // Between nodes of 16 bits, runtimes keep more precision than a folded constant would have.
        _ if input.dtype() != DType::F32 || !call.operands.iter().flatten().all(|tensor| is_finite(tensor)) => false,
        "Acos" | "Acosh" | "Asin" | "Asinh" | "Atan" | "Atanh" | "Clip" | "Cos" | "Cosh" | "CumSum"
        | "Einsum" | "Elu" | "Erf" | "Gelu" | "Gemm" | "GlobalAveragePool" | "GlobalMaxPool" | "HardSigmoid" | "HardSwish" | "InstanceNormalization" | "LayerNormalization" | "LeakyRelu" | "Log" | "LpNormalization" | "MatMul" | "Mean" | "PRelu" | "Pow" | "Range" | "Selu" | "Shrink" | "Sigmoid" | "Sin" | "Sinh"
        | "Softsign" | "Tan" | "Tanh" | "ThresholdedRelu" | "TopK" => true,
        "BatchNormalization" => node.outputs.len() == 1,
        "Celu" => lacks(&["alpha"]),
        "Hardmax" => call.opset >= 13,
        "GridSample" => node.string("mode").is_none_or(|mode| !mode.ends_with("cubic")),
        "Resize" => resizes_plainly(call),
        "AveragePool" | "Conv" | "MaxPool" => node.outputs.len() == 1 && !node.flag("ceil_mode"),
        _ => false,
    }
}

fn crops(pad: &Call) -> bool {
    let by_attribute = pad.node.ints("pads").into_iter().flatten().map(|&size| size.into());
    pad.operand(1).and_then(Tensor::ints).into_iter().flatten().chain(by_attribute).any(|size| size < 0)
}

/// Runtimes differ where a scale leaves a fraction of an element, and on axes that shrink to one.
fn resizes_plainly(call: &Call) -> bool {
    let coordinates = call.node.string("coordinate_transformation_mode").unwrap_or("half_pixel");
    let mut scales = call.operand(2).and_then(Tensor::floats).into_iter().flatten();
    let shrinks_to_one = |(&from, &to): (&usize, &usize)| from > 1 && to == 1;
    let shapes = call.operand(0).map(Tensor::shape).zip(call.results[0].shape.as_ref());
    call.opset >= 11
        && shapes.is_some_and(|(from, to)| !from.iter().zip(to).any(shrinks_to_one))
        && matches!(coordinates, "asymmetric" | "half_pixel" | "pytorch_half_pixel")
        && !call.node.flag("antialias")
        && scales.all(|scale| scale.fract() == 0.0)
}

pub fn evaluate(call: &Call) -> Option<Vec<Tensor>> {
    static FRAMEWORK: LazyLock<tract_onnx::Onnx> = LazyLock::new(tract_onnx::onnx);
    if !is_trusted(call) {
        return None;
    }
    let encoded = onnx::encode(&call.alone(), &mut |_| None).concat();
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

//! Single nodes through tract, for the operators and forms that it is known to get right.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use tract_onnx::prelude::{self as tract, Framework, InferenceModelExt, IntoRunnable};

use super::{Call, Expected};
use crate::analysis::SMALL;
use crate::graph::{DType, Extent, Op, Tensor, Type};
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

/// For running a model, where speed matters and the last bit does not. Only the forms that tract is
/// known to get wrong are left out.
pub fn run(call: &Call, is_variable: impl Fn(usize) -> bool) -> Option<Vec<Tensor>> {
    let node = call.node;
    let is_wrong = match node.op {
        Op::Attention | Op::BitShift | Op::LogSoftmax => true,
        Op::Pad => crops(call),
        Op::Celu => node.attributes.contains_key("alpha"),
        Op::GridSample => !is_trusted(call),
        Op::Resize => {
            node.flag("antialias")
                || node.attributes.contains_key("axes")
                || node.input(1).is_some()
                    && node.string("coordinate_transformation_mode") == Some("tf_crop_and_resize")
        }
        _ => false,
    };
    // On constants alone, tract would compute with its slow reference code while it loads the model.
    let (mut model, mut inputs) = ((!is_wrong).then(|| call.alone())?, tract::TVec::new());
    for (index, id) in model.graph.nodes[0].inputs.clone().into_iter().enumerate() {
        let is_data =
            |tensor: &&Tensor| tensor.dtype() == DType::F32 && tensor.len() > SMALL && is_variable(index);
        let Some((id, tensor)) = id.zip(call.operand(index).filter(is_data)) else { continue };
        let floats: Vec<_> = tensor.decoded(f32::from_le_bytes).collect();
        inputs.push(tract::Tensor::from_shape(tensor.shape(), &floats).ok()?.into());
        let extents = tensor.shape().iter().map(|&size| Extent::Fixed(size as u64));
        (model.values[id].constant, model.values[id].declared) =
            (None, Some(Type::tensor(DType::F32, extents)));
        model.graph.inputs.push(id);
    }
    let encoded = onnx::encode(&model, &mut |_| None).ok()?.concat();
    let run = || FRAMEWORK.model_for_read(&mut &*encoded)?.into_optimized()?.into_runnable()?.run(inputs);
    let results = catch_unwind(AssertUnwindSafe(run)).ok()?.ok()?;
    // tract has a type of its own for the INT64 that may be a size.
    let result = |(result, expected): (&tract::TValue, &Expected)| match expected.dtype {
        DType::I64 => import(result.cast_to::<i64>().ok()?.as_ref(), DType::I64),
        dtype => import(result, dtype),
    };
    results.iter().zip(&call.results).map(result).collect()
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

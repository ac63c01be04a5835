//! Single nodes through tract, for the operators and forms that it is known to get right.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use tract_onnx::prelude::{self as tract, Framework, InferenceModelExt, IntoRunnable};

use super::Call;
use crate::graph::{DType, Graph, Model, Node, Output, Tensor};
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
        "Pad" => call.operand(3).is_none() && node.string("mode").is_none_or(|mode| mode == "constant"),
        "Scatter" | "ScatterElements" => lacks(&["reduction"]),
        "ArgMax" | "ArgMin" => is_finite(input),
        _ if input.dtype() != DType::F32 || !call.operands.iter().flatten().all(|tensor| is_finite(tensor)) => false,
        "Acos" | "Acosh" | "Asin" | "Asinh" | "Atan" | "Atanh" | "Celu" | "Clip" | "Cos" | "Cosh" | "CumSum"
        | "Einsum" | "Elu" | "Erf" | "Exp" | "Gelu" | "Gemm" | "GlobalAveragePool" | "GlobalMaxPool"
        | "HardSigmoid" | "HardSwish" | "InstanceNormalization" | "LayerNormalization" | "LeakyRelu" | "Log"
        | "MatMul" | "Mean" | "PRelu" | "Pow" | "Range" | "Selu" | "Shrink" | "Sigmoid" | "Sin" | "Sinh"
        | "Softsign" | "Tan" | "Tanh" | "ThresholdedRelu" | "TopK" => true,
        "BatchNormalization" => node.outputs.len() == 1,
        "Hardmax" | "Softmax" => call.opset >= 13,
        "ReduceL1" | "ReduceL2" | "ReduceMax" | "ReduceMean" | "ReduceMin" | "ReduceProd" | "ReduceSum"
        | "ReduceSumSquare" => !node.flag("noop_with_empty_axes"),
        "AveragePool" | "Conv" | "MaxPool" => node.outputs.len() == 1 && !node.flag("ceil_mode"),
        _ => false,
    }
}

pub fn evaluate(call: &Call) -> Option<Vec<Tensor>> {
    static FRAMEWORK: LazyLock<tract_onnx::Onnx> = LazyLock::new(tract_onnx::onnx);
    if !is_trusted(call) {
        return None;
    }
    let encoded = onnx::encode(&alone(call), &mut |_| None).concat();
    // Not optimized: tract would then turn a division into a product, and round differently.
    let run =
        || FRAMEWORK.model_for_read(&mut &*encoded)?.into_typed()?.into_runnable()?.run(Default::default());
    let results = catch_unwind(AssertUnwindSafe(run)).ok()?.ok()?;
    results.iter().zip(&call.results).map(|(result, expected)| import(result, expected.dtype)).collect()
}

/// A model of nothing but the call.
fn alone(call: &Call) -> Model {
    let mut model = Model { ir_version: 8, opsets: [(String::new(), call.opset)].into(), ..Model::default() };
    let constant =
        |tensor: &Option<&Tensor>| tensor.map(|tensor| model.values.add_constant("operand", tensor.clone()));
    let inputs = call.operands.iter().map(constant).collect();
    let output =
        |index| Output { name: format!("result{index}"), value: model.values.add("result"), declared: None };
    let outputs: Vec<_> = (0..call.results.len()).map(output).collect();
    let node = Node {
        inputs,
        outputs: outputs.iter().map(|output| Some(output.value)).collect(),
        ..call.node.clone()
    };
    Model { graph: Graph { nodes: vec![node], outputs, ..Graph::default() }, ..model }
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

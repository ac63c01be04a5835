//! Lets Quantize and Dequantize take and give FLOAT16. A Cast beside one would keep it from fusing with its layer.

use rustc_hash::FxHashMap;

use crate::analysis::Analysis;
use crate::graph::{DType, Model, Node, Op, Tensor, ValueId};
use crate::profile::Envelope;

/// The first with scales of 16 bits.
pub const OPSET: i64 = 19;

/// Leaves dead nodes.
pub fn absorb_casts(model: &mut Model, envelope: &Envelope) {
    let analysis = Analysis::of(model, envelope);
    let producers: FxHashMap<_, _> =
        model.graph.producers().into_iter().map(|(id, node)| (id, node.clone())).collect();
    let is_half = |id: &ValueId| analysis.fact(*id).is(DType::F16);
    for node in &mut model.graph.nodes {
        let Some(before) = node.input(0).and_then(|id| producers.get(&id)) else { continue };
        let merged = match (before.op, node.op) {
            (Op::Cast, Op::QuantizeLinear) if before.input(0).is_some_and(|x| is_half(&x)) => {
                node.clone().with_input(0, before.input(0))
            }
            (Op::DequantizeLinear, Op::Cast) if node.results().all(|id| is_half(&id)) => {
                Node { outputs: node.outputs.clone(), ..before.clone().without("output_dtype") }
            }
            _ => continue,
        };
        if let Some(scale) = merged.input(1)
            && let Some(halved) = model.values.constant(scale).and_then(halved)
        {
            *node = merged.with_input(1, model.values.derive_constant(scale, "fp16", halved));
        }
    }
}

/// `None` if a scale would move by more than a normal FLOAT16's rounding.
fn halved(scales: &Tensor) -> Option<Tensor> {
    let survives = |scale: f64| (DType::F16.round(scale) - scale).abs() <= scale.abs() / 2048.0;
    scales.floats()?.all(survives).then(|| scales.converted(DType::F16))
}

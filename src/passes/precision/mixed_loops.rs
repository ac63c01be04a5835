//! Finds the loops that carry FLOAT32 in a model that also has 16-bit floats.

use crate::analysis::Analysis;
use crate::graph::{DType, Model, Node, ValueId};
use crate::operators::states;
use crate::profile::Envelope;

/// The labels of the Loops and Scans with a FLOAT32 state, and of the recurrent layers whose last
/// FLOAT32 state is used.
pub fn mixed_loops(model: &Model) -> Vec<String> {
    let uses = model.graph.use_counts();
    let carried = |node: &Node| -> Vec<ValueId> {
        match node.kind() {
            "GRU" | "LSTM" | "RNN" => {
                node.outputs.iter().skip(1).flatten().copied().filter(|id| uses.contains_key(id)).collect()
            }
            _ => states(node).iter().map(|state| state.current).collect(),
        }
    };
    let mut loops = model.graph.all_nodes();
    loops.retain(|node| !carried(node).is_empty());
    if loops.is_empty() {
        return vec![];
    }
    let envelope = Envelope::default();
    let analysis = Analysis::of(model, &envelope);
    let is_half = |id| [DType::F16, DType::BF16].iter().any(|&dtype| analysis.fact(id).is(dtype));
    let has_halves = model.graph.definitions().into_iter().any(is_half);
    loops.retain(|node| has_halves && carried(node).iter().any(|&id| analysis.fact(id).is(DType::F32)));
    loops.iter().map(|node| node.label(&model.values).into()).collect()
}

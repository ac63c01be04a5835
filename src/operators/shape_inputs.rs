//! Inputs whose values, and not only their sizes, decide a shape. TensorRT calls them shape tensors.

use rustc_hash::FxHashSet;

use super::{Operand, signature};
use crate::graph::{Model, ValueId};

/// The values from which some tensor's shape is computed.
pub fn shape_inputs(model: &Model) -> FxHashSet<ValueId> {
    let mut deciding = FxHashSet::default();
    for node in model.graph.all_nodes().into_iter().rev() {
        let Some(signature) = signature(node) else { continue };
        // The first two read no values. The results of the others are only known once the engine runs.
        let passes_values = !matches!(
            node.kind(),
            "Shape" | "Size" | "ArgMax" | "ArgMin" | "NonMaxSuppression" | "NonZero" | "TopK" | "Unique"
        );
        let feeds_a_shape = passes_values && node.results().any(|id| deciding.contains(&id));
        for (index, input) in node.inputs.iter().enumerate() {
            if feeds_a_shape || node.kind() == "Range" || signature.operand(index) == Operand::Size {
                deciding.extend(*input);
            }
        }
    }
    model.graph.inputs.iter().copied().filter(|id| deciding.contains(id)).collect()
}

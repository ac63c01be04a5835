//! Inputs whose values, and not only their sizes, decide a shape. TensorRT calls them shape tensors.

use rustc_hash::FxHashSet;

use crate::graph::{Kind, Model, Op, Operand, ValueId};

/// The values from which some tensor's shape is computed.
pub fn shape_inputs(model: &Model) -> FxHashSet<ValueId> {
    let mut deciding = FxHashSet::default();
    for node in model.graph.all_nodes().into_iter().rev() {
        let Some(signature) = node.op.signature() else { continue };
        // Indices are only known once the engine runs.
        let passes_values = !node.op.is(Kind::ReadsShapeOnly) && !node.op.is(Kind::FindsIndices);
        let feeds_a_shape = passes_values && node.results().any(|id| deciding.contains(&id));
        for (index, input) in node.inputs.iter().enumerate() {
            if feeds_a_shape || node.op == Op::Range || signature.operand(index) == Operand::Size {
                deciding.extend(*input);
            }
        }
    }
    model.graph.inputs.iter().copied().filter(|id| deciding.contains(id)).collect()
}

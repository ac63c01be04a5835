//! What to say of the operators of ONNX Runtime that no rule has expanded. TensorRT has no plugin for any
//! of them, and its parser goes by the name alone, so it would take some for the standard's.

use super::{is_contrib, rules, table};
use crate::graph::Node;

/// The domain of the layouts that ONNX Runtime's highest level of optimization picks for one CPU.
const BLOCKED_LAYOUTS: &str = "com.microsoft.nchwc";

/// In words that follow the operator's name. `None` for an operator that is not ONNX Runtime's.
pub fn objection(node: &Node) -> Option<String> {
    if !is_contrib(node.op) {
        return None;
    }
    let has_rule = || rules().iter().any(|rule| rule.ops().contains(&node.op));
    let objection = table::row_of(node.op).and_then(|row| row.objection(node));
    let declined = || has_rule().then(|| "in this form, or on tensors of unknown shape".into());
    Some(objection.or_else(declined).unwrap_or_default())
}

pub fn hint(node: &Node) -> Option<&'static str> {
    if node.op.domain() == BLOCKED_LAYOUTS {
        return Some(
            "convert the original model, or one that ONNX Runtime saved at ORT_ENABLE_EXTENDED or below",
        );
    }
    is_contrib(node.op).then_some(
        "convert the model from before ONNX Runtime optimized it, or load plugins for them with --plugin",
    )
}

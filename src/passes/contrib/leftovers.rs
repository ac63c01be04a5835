//! Refuses the operators of ONNX Runtime that no rule has expanded. TensorRT has no plugin for any of them,
//! and its parser goes by the name alone, so it would take some for the standard's operator of that name.

use std::collections::BTreeMap;

use super::{is_contrib, rules, table};
use crate::diagnostic::{Code, Error, Result, name_list};
use crate::graph::{Model, Node, Op};
use crate::passes::{Contract, Runtime};

/// The domain of the layouts that ONNX Runtime's highest level of optimization picks for one CPU.
const BLOCKED_LAYOUTS: &str = "com.microsoft.nchwc";

/// The other runtimes are ONNX Runtime itself, or have plugins that may stand in for any operator.
pub fn refuse_leftovers(model: &Model, target: &Contract) -> Result<()> {
    let leftovers: Vec<_> = model.graph.all_nodes().into_iter().filter(|node| is_contrib(node.op)).collect();
    if leftovers.is_empty() || target.runtime != (Runtime::Plugins { are_loaded: false }) {
        return Ok(());
    }
    let expandable: Vec<_> = rules().iter().flat_map(|rule| rule.ops().to_vec()).collect();
    let mut nodes_by_obstacle = BTreeMap::<_, Vec<_>>::new();
    for node in &leftovers {
        nodes_by_obstacle.entry(obstacle(node, &expandable)).or_default().push(node.label(&model.values));
    }
    let hint = match leftovers.iter().any(|node| node.op.domain() == BLOCKED_LAYOUTS) {
        true => "convert the original model, or one that ONNX Runtime saved at ORT_ENABLE_EXTENDED or below",
        false => {
            "convert the model from before ONNX Runtime optimized it, or load plugins for them with --plugin"
        }
    };
    let message = format!("the model has operators of ONNX Runtime that {} does not support", target.name);
    Err(Error::refused(Code::UnsupportedOperators, message)
        .details(
            nodes_by_obstacle.iter().map(|(obstacle, nodes)| format!("{obstacle}: {}", name_list(nodes))),
        )
        .hint(hint))
}

fn obstacle(node: &Node, expandable: &[Op]) -> String {
    let op = node.op;
    match table::row_of(op).and_then(|row| row.objection(node)) {
        Some(objection) => format!("{op} {objection}"),
        None if expandable.contains(&op) => format!("{op} in this form, or on tensors of unknown shape"),
        None => op.to_string(),
    }
}

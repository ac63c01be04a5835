//! What the standard demands of a node by itself, as far as the passes rely on it.

use super::signature;
use crate::diagnostic::{Code, Error, Result};
use crate::graph::{Model, Node};

/// No runtime has a larger window, and products of two such numbers cannot overflow.
pub const MOST_WINDOW: i64 = i32::MAX as i64;

pub fn require_well_formed(model: &Model) -> Result<()> {
    let known = model.graph.all_nodes().into_iter().filter(|node| signature(node).is_some());
    match known.into_iter().find_map(|node| Some((node, fault(node)?))) {
        Some((node, fault)) => {
            Err(Error::refused(Code::MalformedModel, format!("{} {fault}", node.describe(&model.values))))
        }
        None => Ok(()),
    }
}

fn fault(node: &Node) -> Option<String> {
    let most = most_results(node.kind());
    if node.outputs.iter().skip(most).any(Option::is_some) {
        return Some(format!("has {} outputs, but the operator gives {most}", node.outputs.len()));
    }
    let limits = [("kernel_shape", 1), ("strides", 1), ("dilations", 1), ("pads", -MOST_WINDOW)];
    limits.into_iter().find_map(|(name, least)| {
        let size = node.ints(name)?.iter().find(|&&size| !(least..=MOST_WINDOW).contains(&size))?;
        Some(format!("cannot have {size} in its `{name}`"))
    })
}

fn most_results(operator: &str) -> usize {
    match operator {
        "Dropout" | "GRU" | "MaxPool" | "RNN" | "SoftmaxCrossEntropyLoss" | "TopK" => 2,
        "DynamicQuantizeLinear" | "LSTM" | "LayerNormalization" => 3,
        "Attention" | "Unique" => 4,
        "BatchNormalization" => 5,
        "Split" => usize::MAX,
        _ => 1,
    }
}

//! What the standard demands of a node by itself, as far as the passes rely on it.

use crate::diagnostic::{Code, Error, Result};
use crate::graph::{Kind, Model, Node, Op};

/// No runtime has a larger window, and products of two such numbers cannot overflow.
pub const MOST_WINDOW: i64 = i32::MAX as i64;

pub fn require_well_formed(model: &Model) -> Result<()> {
    let known = model.graph.all_nodes().into_iter().filter(|node| node.op.signature().is_some());
    match known.into_iter().find_map(|node| Some((node, fault(node)?))) {
        Some((node, fault)) => {
            Err(Error::refused(Code::MalformedModel, format!("{} {fault}", node.describe(&model.values))))
        }
        None => Ok(()),
    }
}

fn fault(node: &Node) -> Option<String> {
    // Before opset 14, BatchNormalization had two more.
    let most = node.op.signature()?.results.len() + if node.op == Op::BatchNormalization { 2 } else { 0 };
    if !node.op.is(Kind::ManyResults) && node.outputs.iter().skip(most).any(Option::is_some) {
        return Some(format!("has {} outputs, but the operator gives {most}", node.outputs.len()));
    }
    let limits = [("kernel_shape", 1), ("strides", 1), ("dilations", 1), ("pads", -MOST_WINDOW)];
    limits.into_iter().find_map(|(name, least)| {
        let size = node.ints(name)?.iter().find(|&&size| !(least..=MOST_WINDOW).contains(&size))?;
        Some(format!("cannot have {size} in its `{name}`"))
    })
}

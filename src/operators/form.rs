//! What the standard demands of a node by itself, as far as the passes rely on it.

use std::mem::discriminant;

use crate::diagnostic::{Code, Error, Result};
use crate::graph::{Kind, Model, Node, Omitted, Op};

/// No runtime has a larger window, and products of two such numbers cannot overflow.
pub const MAX_WINDOW: i64 = i32::MAX as i64;

pub fn require_well_formed(model: &Model) -> Result<()> {
    match model.graph.all_nodes().into_iter().find_map(|node| Some((node, fault(node)?))) {
        Some((node, fault)) => {
            Err(Error::refused(Code::MalformedModel, format!("{} {fault}", node.describe(&model.values))))
        }
        None => Ok(()),
    }
}

fn fault(node: &Node) -> Option<String> {
    if node.op == Op::Scan && node.graph("body")?.inputs.len() != node.inputs.len() {
        return Some("has more operands than its body has inputs".into());
    }
    let max = node.op.signature()?.results.len();
    if !node.op.is(Kind::ManyResults) && node.outputs.iter().skip(max).any(Option::is_some) {
        return Some(format!("has {} outputs, but the operator gives {max}", node.outputs.len()));
    }
    // Reading it as absent would quietly give the operator its default.
    for (name, value) in &node.attributes {
        let default = node.op.row().attribute(name).and_then(|attribute| attribute.omitted.as_ref());
        if matches!(default, Some(Omitted::Value(default)) if discriminant(default) != discriminant(value)) {
            return Some(format!("has an attribute `{name}` of the wrong type"));
        }
    }
    let limits = [("kernel_shape", 1), ("strides", 1), ("dilations", 1), ("pads", -MAX_WINDOW)];
    limits.into_iter().find_map(|(name, least)| {
        let size = node.ints(name)?.iter().find(|&&size| !(least..=MAX_WINDOW).contains(&size))?;
        Some(format!("cannot have {size} in its `{name}`"))
    })
}

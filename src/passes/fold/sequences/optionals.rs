//! Optionals of which it is known whether they hold anything.

use crate::graph::{DType, Node, Op, ValueId};
use crate::rewrite::{Context, Rewrite};

pub fn element(b: &Context, node: &Node) -> Option<Rewrite> {
    Some(content(b, node)??.into())
}

pub fn has_element(b: &Context, node: &Node) -> Option<Rewrite> {
    let is_present = content(b, node)?.is_some();
    Some(b.number(DType::Bool, f64::from(is_present)).into())
}

/// What a node's operand holds. The inner `None` if it is empty.
fn content(b: &Context, node: &Node) -> Option<Option<ValueId>> {
    let Some(operand) = node.input(0) else { return Some(None) };
    if let Some(wrapper) = b.made_by(operand, Op::Optional) {
        return Some(wrapper.input(0));
    }
    // These operators also take a plain tensor.
    let fact = b.fact(operand);
    (fact.dtype.is_some() && !fact.is_container && fact.shape.is_some()).then_some(Some(operand))
}

//! Scans in the forms that TensorRT takes.

use crate::graph::{Attribute, DType, Node, Op, Output, Type};
use crate::operators::{axis_index, states};
use crate::rewrite::{Context, Rewrite};

/// The parser resolves a negative axis as if every tensor had the greatest rank.
pub fn positive_axes(b: &Context, node: &Node) -> Option<Rewrite> {
    let count = states(node).len();
    let mut scan = node.clone();
    for (name, tensors) in [("scan_input_axes", &node.inputs), ("scan_output_axes", &node.outputs)] {
        let Some(axes) = node.ints(name) else { continue };
        let resolve =
            |(&axis, id): (&i64, &Option<_>)| Some(axis_index(axis, b.rank((*id)?)? as usize)? as i64);
        let axes = axes.iter().zip(tensors.get(count..)?).map(resolve).collect::<Option<_>>()?;
        scan = scan.with(name, Attribute::Ints(axes));
    }
    (scan.attributes != node.attributes).then(|| scan.into())
}

/// The parser names a Scan's layers after its first state, and throws if it has none.
pub fn give_a_state(b: &Context, node: &Node) -> Option<Rewrite> {
    if !states(node).is_empty() {
        return None;
    }
    let [current, next, last] = ["state", "next", "last"].map(|role| b.value(role));
    let declared = Type::tensor(DType::F32, []);
    b.declare(current, declared.clone());
    let mut scan = node.clone();
    scan.inputs.insert(0, Some(b.number(DType::F32, 0.0)));
    scan.outputs.insert(0, Some(last));
    let body = scan.graph_mut("body")?;
    body.inputs.insert(0, current);
    body.nodes.push(Node::new(Op::Neg, [current], next));
    body.outputs.insert(0, Output { name: "next".into(), value: next, declared: Some(declared) });
    Some(scan.into())
}

/// Scans over the places in a constant, and gathers its rows in the body.
pub fn gather_from_constant(b: &Context, node: &Node) -> Option<Rewrite> {
    let count = states(node).len();
    let is_weights = |&index: &usize| {
        node.input(index).and_then(|id| b.tensor(id)).is_some_and(|tensor| tensor.dtype().is_float())
    };
    let index = (count..node.inputs.len()).find(is_weights)?;
    let mut axes = node.ints("scan_input_axes").map_or(vec![0; node.inputs.len() - count], Vec::from);
    let (weights, axis) = (node.input(index)?, std::mem::take(axes.get_mut(index - count)?));

    let place = b.value("place");
    b.declare(place, Type::tensor(DType::I32, []));
    let places = b.count_to(b.size(weights, axis), DType::I32);
    let mut scan = node.clone().with_input(index, places).with("scan_input_axes", axes.into());
    let body = scan.graph_mut("body")?;
    let row = std::mem::replace(&mut body.inputs[index], place);
    body.nodes.insert(0, Node::new(Op::Gather, [weights, place], row).with("axis", axis.into()));
    Some(scan.into())
}

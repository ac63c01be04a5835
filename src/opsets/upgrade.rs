//! From the form that a file's opset gives each node to the newest.

use super::redefined;
use crate::diagnostic::Result;
use crate::graph::{Attribute, Change, DType, Encoding, Graph, Model, Node, Op, Tensor, Values};
use crate::operators::require_well_formed;

/// Refuses a model with a node that no opset allows.
pub fn upgrade(model: &mut Model) -> Result<()> {
    let opset = model.opset();
    upgrade_graph(&mut model.graph, &mut model.values, opset);
    require_well_formed(model)?;
    redefined::upgrade_with_facts(model)
}

fn upgrade_graph(graph: &mut Graph, values: &mut Values, opset: i64) {
    for node in &mut graph.nodes {
        node.subgraphs_mut().for_each(|subgraph| upgrade_graph(subgraph, values, opset));
        let opset = resolve_name(node, opset);
        redefined::upgrade(node, opset);
        for (since, change) in &node.op.row().history {
            // Some exporters keep an old spelling in a later opset. Those that cannot be mistaken are
            // taken at any.
            match change {
                Change::FormerDefault(name, value) if opset < *since => {
                    node.attributes.entry((*name).into()).or_insert_with(|| value.clone());
                }
                Change::FormerValue(name, old, new) if node.string(name) == Some(old) => {
                    node.attributes.insert((*name).into(), (*new).into());
                }
                Change::BecameOperand(name, index, encoding) => {
                    to_operand(node, name, *index, *encoding, values)
                }
                _ => {}
            }
        }
    }
}

/// Gives the opset whose form the node has.
fn resolve_name(node: &mut Node, opset: i64) -> i64 {
    let row = node.op.row();
    // The name was still free when the file was written, and may be that of a plugin.
    if row.since > opset && row.signature.is_none() && node.subgraphs().next().is_none() {
        node.op = Op::custom("", node.op.name());
    }
    if !matches!(node.op, Op::Custom(custom) if custom.domain.is_empty()) {
        return opset;
    }
    for op in Op::all() {
        for (since, change) in &op.row().history {
            if matches!(change, Change::FormerName(name) if *name == node.op.name()) {
                node.op = op;
                return opset.min(since - 1);
            }
        }
    }
    opset
}

fn to_operand(node: &mut Node, name: &str, index: usize, encoding: Encoding, values: &mut Values) {
    let floats =
        |shape, floats: &[f32]| Tensor::from_floats(DType::F32, shape, floats.iter().map(|&x| x.into()));
    let tensor = match (encoding, node.attributes.get(name)) {
        (Encoding::Int, Some(Attribute::Int(int))) => Tensor::scalar(DType::I64, (*int).into()),
        (Encoding::Count, Some(Attribute::Int(int))) => Tensor::vector(&[*int]),
        (Encoding::Ints, Some(Attribute::Ints(ints))) => Tensor::vector(ints),
        // An element gets the data's type once that is known.
        (Encoding::Float | Encoding::Element, Some(Attribute::Float(float))) => floats(vec![], &[*float]),
        (Encoding::Floats, Some(Attribute::Floats(list))) => floats(vec![list.len()], list),
        _ => return,
    };
    node.attributes.remove(name);
    if node.input(index).is_none() {
        let operand = values.add_constant(format!("{}/{name}", node.label(values)), tensor);
        node.set_input(index, operand);
    }
}

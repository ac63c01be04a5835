//! Passes carriers into and out of the subgraphs of an If, a Loop or a Scan.

use super::carriers::{carried, carrier, cast_back, must_be_carried, with_carried_operands};
use super::signed::repeated;
use crate::graph::{DType, Graph, Node, ValueId};
use crate::passes::Contract;
use crate::rewrite::{Context, Rewrite};

pub fn control_flow(b: &Context, node: &Node, target: &Contract) -> Option<Rewrite> {
    // A subgraph takes INT8, which may be quantized.
    let is_lacking = |id: &ValueId| must_be_carried(b, *id, target) && !b.fact(*id).is(DType::I8);
    let is_read_inside = |id: &ValueId| node.subgraphs().any(|graph| graph.use_counts().contains_key(id));
    if let Some(input) = b.visible_inputs().filter(is_lacking).find(is_read_inside) {
        return cast_outside(b, node, input, target);
    }
    let inner = node.subgraphs().flat_map(border);
    let values: Vec<_> = node.operands().chain(node.results()).chain(inner).filter(is_lacking).collect();
    if values.is_empty() {
        return None;
    }
    let carrier = carrier(b, values.iter().copied(), target)?;
    let mut wide = with_carried_operands(b, node, &values, carrier, target);
    wide.subgraphs_mut().try_for_each(|graph| widen_border(b, graph, &values, carrier))?;
    cast_back(b, node, &values, repeated(b, wide))
}

/// An input of UINT8 must meet its Cast before it enters a subgraph.
fn cast_outside(b: &Context, node: &Node, input: ValueId, target: &Contract) -> Option<Rewrite> {
    let copy = b.cast(carried(b, input, carrier(b, [input], target)?, target), b.dtype(input)?);
    let mut node = node.clone();
    node.subgraphs_mut().for_each(|graph| graph.replace_uses(&|id| if id == input { copy } else { id }));
    Some(node.into())
}

fn border(graph: &Graph) -> impl Iterator<Item = ValueId> {
    graph.inputs.iter().copied().chain(graph.outputs.iter().map(|output| output.value))
}

fn widen_border(b: &Context, graph: &mut Graph, values: &[ValueId], carrier: DType) -> Option<()> {
    for input in graph.inputs.iter_mut().filter(|id| values.contains(id)) {
        let (wide, declared) = (b.value("carried"), b.values()[*input].declared.clone());
        if let Some(mut declared) = declared {
            declared.set_dtype(carrier);
            b.declare(wide, declared);
        }
        graph.nodes.insert(0, Node::cast(wide, b.dtype(*input)?, *input));
        *input = wide;
    }
    for output in graph.outputs.iter_mut().filter(|output| values.contains(&output.value)) {
        let wide = b.value("carried");
        graph.nodes.push(Node::cast(output.value, carrier, wide));
        output.declared.iter_mut().for_each(|declared| declared.set_dtype(carrier));
        output.value = wide;
    }
    Some(())
}

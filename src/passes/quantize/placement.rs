//! Which operands go through Quantize and Dequantize, so that a target fuses them into its kernels.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::layers::Layer;
use crate::graph::{Kind, Model, Node, Op, ValueId};

/// Each as a node of the main graph and the number of its operand.
pub type Operands = BTreeSet<(usize, usize)>;

/// TensorRT moves a Quantize up to the layer before it, so only inputs are marked.
pub fn for_tensorrt(model: &Model, layers: &[&Layer]) -> Operands {
    let (nodes, uses) = (&model.graph.nodes, model.graph.use_counts());
    let mut operands: Operands = layers.iter().flat_map(|layer| layer.activations()).collect();
    let convolutions =
        layers.iter().map(|layer| &nodes[layer.node]).filter(|node| node.op.is(Kind::Convolves));
    let convolved: FxHashSet<_> = convolutions.filter_map(|node| node.output(0)).collect();
    // What such a kernel can write in 8 bits, and how many nodes lead to each value.
    let (mut fused, mut depths) = (convolved.clone(), FxHashMap::<ValueId, usize>::default());
    for (index, node) in nodes.iter().enumerate() {
        let depth = |id| depths.get(&id).copied().unwrap_or(0);
        let is_fused = match (node.op, &node.operands().collect::<Vec<_>>()[..]) {
            // A residual: the convolution on the longer branch adds the other, which it reads in 8 bits.
            (Op::Add, &[a, b]) if [a, b].iter().all(|&id| model.values.constant(id).is_none()) => {
                let own = [a, b]
                    .into_iter()
                    .filter(|id| convolved.contains(id) && uses[id] == 1)
                    .max_by_key(|&id| depth(id));
                operands.extend(own.map(|own| (index, usize::from(own == a))));
                own.is_some()
            }
            (Op::Relu | Op::Clip, [x, ..]) => fused.contains(x),
            (Op::AveragePool | Op::GlobalAveragePool, [x]) if fused.contains(x) => {
                !operands.insert((index, 0))
            }
            _ => false,
        };
        fused.extend(node.results().filter(|_| is_fused));
        let deepest = node.operands().map(depth).max().unwrap_or(0);
        depths.extend(node.results().map(|id| (id, deepest + 1)));
    }
    operands
}

/// TIDL wants every tensor between its layers marked, but not inside a layer with its activation.
pub fn for_tidl(model: &Model) -> Operands {
    let (nodes, producers, uses) = (&model.graph.nodes, model.graph.producers(), model.graph.use_counts());
    let is_inside_a_layer = |node: &Node, id| {
        let takes_activation =
            |producer: &&Node| producer.op.is(Kind::Layer) || producer.op.is(Kind::Broadcasts);
        matches!(node.op, Op::Relu | Op::Clip)
            && uses[&id] == 1
            && producers.get(&id).is_some_and(takes_activation)
    };
    let of_node = |(index, node): (usize, &Node)| {
        let is_marked = |&operand: &usize| {
            node.input(operand).is_some_and(|id| match model.values.constant(id) {
                Some(_) => matches!(node.op, Op::Add | Op::Sub | Op::Mul),
                None => !is_inside_a_layer(node, id) && !node.op.is(Kind::ReadsShapeOnly),
            })
        };
        (0..node.inputs.len()).filter(is_marked).map(|operand| (index, operand)).collect::<Vec<_>>()
    };
    nodes.iter().enumerate().flat_map(of_node).collect()
}

/// Gives one threshold to the tensors around a node that only moves them, or each would be quantized twice.
pub fn share_scales(model: &Model, thresholds: &mut FxHashMap<ValueId, f32>) {
    let is_moving = |node: &&Node| {
        node.op.is(Kind::Reshapes) || matches!(node.op, Op::Concat | Op::MaxPool | Op::Transpose)
    };
    let moving: Vec<_> = model.graph.nodes.iter().filter(is_moving).collect();
    for node in moving.iter().chain(moving.iter().rev()) {
        let Some(result) = node.output(0).filter(|id| thresholds.contains_key(id)) else { continue };
        let members: Vec<_> =
            node.operands().filter(|id| thresholds.contains_key(id)).chain([result]).collect();
        let greatest = members.iter().map(|id| thresholds[id]).fold(0.0, f32::max);
        thresholds.extend(members.into_iter().map(|id| (id, greatest)));
    }
}

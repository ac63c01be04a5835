//! Nodes that could be halved, but stay in FLOAT32 because of what a plan does to their neighbours.

use rustc_hash::FxHashSet;

use super::choose::Plan;
use super::marks::is_layer;
use crate::analysis::{Analysis, SMALL};
use crate::graph::{Kind, Model, Node, ValueId};

/// Light nodes that are halved among FLOAT32 ones, where the Casts would cost more than 16 bits save.
pub fn lone(model: &Model, analysis: &Analysis, plan: &Plan) -> FxHashSet<ValueId> {
    let (producers, consumers) = (model.graph.producers(), model.graph.consumers());
    let is_halved = |node: &Node| node.results().any(|id| plan.halved.contains(&id));
    let is_weight = |id| model.values.constant(id).is_some_and(|tensor| tensor.len() > SMALL);
    let is_lone = |node: &&Node| {
        let before = node.operands().filter_map(|id| producers.get(&id));
        let after = node.results().filter_map(|id| consumers.get(&id)).flatten();
        let mut neighbours = before.chain(after).peekable();
        neighbours.peek().is_some() && !neighbours.any(|neighbour| is_halved(neighbour))
    };
    let is_light = |node: &&Node| !is_layer(node, analysis) && !node.operands().any(is_weight);
    let halved = model.graph.all_nodes().into_iter().filter(|node| is_halved(node));
    halved.filter(is_light).filter(is_lone).flat_map(Node::results).collect()
}

/// The halved nodes before a FLOAT32 recurrent layer, back to the last that computes. TensorRT-RTX 1.7
/// cannot build such a layer if nothing but data movement lies between it and a Cast.
pub fn feeding_recurrence(model: &Model, plan: &Plan) -> FxHashSet<ValueId> {
    let is_halved = |node: &Node| node.results().any(|id| plan.halved.contains(&id));
    let (producers, mut seen) = (model.graph.producers(), FxHashSet::default());
    let layers = model.graph.all_nodes().into_iter().filter(|node| node.op.is(Kind::Recurrent));
    let mut pending: Vec<_> =
        layers.filter(|node| !is_halved(node)).filter_map(|node| node.input(0)).collect();
    while let Some(id) = pending.pop() {
        let Some(node) = producers.get(&id).filter(|_| seen.insert(id)) else { continue };
        pending.extend(node.operands().filter(|_| node.op.is(Kind::MovesData)));
    }
    seen.into_iter().filter(|id| is_halved(producers[id])).collect()
}

//! Carries out a plan. A value has one Cast to the other type at most, wherever it is needed.

use rustc_hash::{FxHashMap, FxHashSet};

use super::choose::{Plan, shares_the_type, takes_any_type};
use crate::analysis::Analysis;
use crate::graph::{DType, Graph, Model, Node, Tensor, ValueId, Values};

/// Scores added to this stay finite, and are lost in its rounding as they were in the huge value's.
const MASKED: f64 = -49152.0;

struct Retyper<'a> {
    values: &'a mut Values,
    analysis: &'a Analysis<'a>,
    half: DType,
    plan: &'a Plan,
    halved: FxHashSet<ValueId>,
    /// The operand of each Cast to FLOAT32, from which 16 bits are one Cast away too.
    sources: FxHashMap<ValueId, ValueId>,
}

/// Values in their other type, and whether they were saturated for it. Valid in one graph.
type Twins = FxHashMap<(ValueId, bool), ValueId>;

pub fn apply(model: &mut Model, analysis: &Analysis, half: DType, plan: &Plan) {
    let (halved, sources) = Default::default();
    Retyper { values: &mut model.values, analysis, half, plan, halved, sources }
        .graph(&mut model.graph, Twins::default());
}

impl Retyper<'_> {
    fn graph(&mut self, graph: &mut Graph, mut twins: Twins) {
        for mut node in std::mem::take(&mut graph.nodes) {
            let first = node.results().next();
            let is_halved = first.is_some_and(|id| self.plan.halved.contains(&id));
            let mask = first.and_then(|id| self.plan.masks.get(&id).copied());
            for index in (0..node.inputs.len()).filter(|_| !takes_any_type(&node)).collect::<Vec<_>>() {
                let Some(id) = node.input(index).filter(|&id| self.analysis.fact(id).is(DType::F32)) else {
                    continue;
                };
                if (is_halved && shares_the_type(&node, index)) != self.halved.contains(&id) {
                    node.inputs[index] =
                        Some(self.twin(id, mask == Some(index), &mut twins, &mut graph.nodes));
                }
            }
            node.subgraphs_mut().for_each(|subgraph| self.graph(subgraph, twins.clone()));
            // A layer norm's statistics are FLOAT32 whatever its input is.
            let typed = if node.kind() == "LayerNormalization" { &node.outputs[..1] } else { &node.outputs };
            for &id in
                typed.iter().flatten().filter(|&&id| is_halved && self.analysis.fact(id).is(DType::F32))
            {
                self.halved.insert(id);
                self.values[id].declared = None;
            }
            self.sources.extend(first.zip(node.input(0)).filter(|_| node.kind() == "Cast"));
            graph.nodes.push(node);
        }
        for output in &mut graph.outputs {
            if self.halved.contains(&output.value) {
                output.value = self.twin(output.value, false, &mut twins, &mut graph.nodes);
            }
        }
    }

    fn twin(&mut self, id: ValueId, is_mask: bool, twins: &mut Twins, nodes: &mut Vec<Node>) -> ValueId {
        if let Some(&twin) = twins.get(&(id, is_mask)) {
            return twin;
        }
        let to = if self.halved.contains(&id) { DType::F32 } else { self.half };
        let twin = match self.values.constant(id).cloned() {
            Some(tensor) if is_mask => {
                let saturated = tensor.floats().into_iter().flatten().map(|value| value.max(MASKED));
                self.values.derive_constant(
                    id,
                    to.name(),
                    Tensor::from_floats(to, tensor.shape().into(), saturated),
                )
            }
            Some(tensor) => self.values.derive_constant(id, to.name(), tensor.converted(to)),
            None if is_mask => {
                let floor = self.values.derive_constant(
                    id,
                    "floor",
                    Tensor::from_floats(DType::F32, vec![], [MASKED]),
                );
                let saturated = self.values.derive(id, "saturated");
                nodes.push(Node::new("Max", [id, floor], saturated));
                self.cast(saturated, to, nodes)
            }
            None => match self.sources.get(&id).copied() {
                Some(source) if self.analysis.fact(source).is(to) => source,
                source => self.cast(source.unwrap_or(id), to, nodes),
            },
        };
        twins.insert((id, is_mask), twin);
        twin
    }

    fn cast(&mut self, id: ValueId, to: DType, nodes: &mut Vec<Node>) -> ValueId {
        let result = self.values.derive(id, to.name());
        nodes.push(Node::cast(id, to, result));
        result
    }
}

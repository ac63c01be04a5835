//! Carries out a plan. A value has one Cast to the other type at most, wherever it is needed.

use rustc_hash::{FxHashMap, FxHashSet};

use super::choose::{Masking, Plan, shares_the_type, takes_any_type};
use super::masks::HalvedMask;
use crate::analysis::Analysis;
use crate::graph::{DType, Graph, Model, Node, Op, Transform, ValueId, Values};
use crate::operators::{State, states};

struct Retyper<'a> {
    values: &'a mut Values,
    analysis: &'a Analysis,
    half: DType,
    plan: &'a Plan,
    halved: FxHashSet<ValueId>,
    /// The operand of each Cast to FLOAT32, from which 16 bits are one Cast away too.
    sources: FxHashMap<ValueId, ValueId>,
}

/// Values in their other type. Valid in one graph.
#[derive(Clone, Default)]
struct Twins {
    plain: FxHashMap<ValueId, ValueId>,
    masks: FxHashMap<ValueId, HalvedMask>,
}

pub fn apply(model: &mut Model, analysis: &Analysis, half: DType, plan: &Plan) {
    let (halved, sources) = Default::default();
    Retyper { values: &mut model.values, analysis, half, plan, halved, sources }.graph(
        &mut model.graph,
        Twins::default(),
        &[],
    );
}

impl Retyper<'_> {
    /// `carried` has the states to halve, if this is the body of a loop.
    fn graph(&mut self, graph: &mut Graph, mut twins: Twins, carried: &[State]) {
        for mut node in std::mem::take(&mut graph.nodes) {
            let first = node.results().next();
            let is_halved = first.is_some_and(|id| self.plan.halved.contains(&id));
            let states = self.halve_states(&node);
            match first.and_then(|id| self.plan.masks.get(&id)) {
                Some(&places) => self.halve_mask(&mut node, places, &mut twins, &mut graph.nodes),
                None => {
                    let takes_half = |node: &Node, index| {
                        is_halved && shares_the_type(node, index)
                            || states.iter().any(|state| state.initial == index)
                    };
                    self.retype_operands(&mut node, takes_half, &mut twins, &mut graph.nodes);
                }
            }
            node.subgraphs_mut().for_each(|subgraph| self.graph(subgraph, twins.clone(), &states));
            // A layer norm's statistics are FLOAT32 whatever its input is.
            let typed = if node.op == Op::LayerNormalization { &node.outputs[..1] } else { &node.outputs };
            for &id in
                typed.iter().flatten().filter(|&&id| is_halved && self.analysis.fact(id).is(DType::F32))
            {
                self.halved.insert(id);
                self.values[id].declared = None;
            }
            self.sources.extend(first.zip(node.input(0)).filter(|_| node.op == Op::Cast));
            graph.nodes.push(node);
        }
        for (index, output) in graph.outputs.iter_mut().enumerate() {
            let is_carried = carried.iter().any(|state| state.next == index);
            if is_carried != self.halved.contains(&output.value) {
                output.value = self.twin(output.value, &mut twins, &mut graph.nodes);
            }
            output
                .declared
                .iter_mut()
                .filter(|_| is_carried)
                .for_each(|declared| declared.set_dtype(self.half));
        }
    }

    fn halve_states(&mut self, node: &Node) -> Vec<State> {
        let mut states = states(node);
        states.retain(|state| self.plan.states.contains(&state.current));
        for id in states.iter().flat_map(|state| state.last.into_iter().chain([state.current])) {
            self.halved.insert(id);
            self.values[id].declared.iter_mut().for_each(|declared| declared.set_dtype(self.half));
        }
        states
    }

    fn retype_operands(
        &mut self,
        node: &mut Node,
        takes_half: impl Fn(&Node, usize) -> bool,
        twins: &mut Twins,
        nodes: &mut Vec<Node>,
    ) {
        if takes_any_type(node) {
            return;
        }
        for index in 0..node.inputs.len() {
            let Some(id) = node.input(index).filter(|&id| self.analysis.fact(id).is(DType::F32)) else {
                continue;
            };
            if takes_half(node, index) != self.halved.contains(&id) {
                node.inputs[index] = Some(self.twin(id, twins, nodes));
            }
        }
    }

    /// The scores are halved already.
    fn halve_mask(&mut self, node: &mut Node, at: Masking, twins: &mut Twins, nodes: &mut Vec<Node>) {
        let [mask, scores] = [at.mask, at.scores].map(|index| node.input(index).expect("the plan saw it"));
        let halved = twins
            .masks
            .entry(mask)
            .or_insert_with(|| HalvedMask::of(mask, self.values, self.analysis, nodes));
        node.inputs[at.mask] = Some(halved.bias);
        node.inputs[at.scores] = Some(halved.remains_of(scores, self.values, nodes));
    }

    fn twin(&mut self, id: ValueId, twins: &mut Twins, nodes: &mut Vec<Node>) -> ValueId {
        if let Some(&twin) = twins.plain.get(&id) {
            return twin;
        }
        let to = if self.halved.contains(&id) { DType::F32 } else { self.half };
        let twin = match self.values.constant(id).cloned() {
            Some(tensor) => {
                let converted = tensor.derive(Transform::Convert(to)).unwrap_or_else(|| tensor.converted(to));
                self.values.derive_constant(id, to.name(), converted)
            }
            None => match self.sources.get(&id).copied() {
                Some(source) if self.analysis.fact(source).is(to) => source,
                source => self.cast(source.unwrap_or(id), to, nodes),
            },
        };
        twins.plain.insert(id, twin);
        twin
    }

    fn cast(&mut self, id: ValueId, to: DType, nodes: &mut Vec<Node>) -> ValueId {
        let result = self.values.derive(id, to.name());
        nodes.push(Node::cast(id, to, result));
        result
    }
}

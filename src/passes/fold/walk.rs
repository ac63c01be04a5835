//! One walk over a model in which analysis and rewriting feed each other: a folded constant may
//! settle a shape, and a settled shape may fold the next node.

use rustc_hash::FxHashMap;

use super::duplicates::{Available, Constants};
use super::evaluation::{Evaluator, Reach};
use super::interface;
use super::rules::{self, Context, Rewrite};
use crate::analysis::Analysis;
use crate::graph::{Graph, Model, Node, Op, Tensor, ValueId, Values};
use crate::profile::Envelope;

pub fn simplify(model: &mut Model, envelope: &Envelope, reach: Reach) {
    let mut constants = Constants::default();
    let merged: FxHashMap<_, _> =
        model.constants().into_iter().map(|(id, t)| (id, constants.intern(id, t))).collect();
    model.graph.replace_uses(&|id| merged.get(&id).copied().unwrap_or(id));
    let mut walk = Walk {
        envelope,
        opset: model.opset(),
        analysis: Analysis::of_inputs(model, envelope),
        evaluator: Evaluator::new(model, reach),
        uses: model.graph.use_counts(),
        values: &mut model.values,
        constants,
        available: Available::default(),
        replacements: FxHashMap::default(),
        producers: FxHashMap::default(),
    };
    walk.graph(&mut model.graph);
    let analysis = walk.analysis;
    interface::declare_shapes(model, &analysis);
}

struct Walk<'a, 'e> {
    envelope: &'e Envelope,
    opset: i64,
    values: &'a mut Values,
    analysis: Analysis<'e>,
    evaluator: Evaluator,
    /// Never too low. It may be too high, since nodes that die are only removed afterwards.
    uses: FxHashMap<ValueId, usize>,
    constants: Constants,
    available: Available,
    replacements: FxHashMap<ValueId, ValueId>,
    producers: FxHashMap<ValueId, Node>,
}

impl Walk<'_, '_> {
    fn graph(&mut self, graph: &mut Graph) {
        self.available.enter();
        for &id in &graph.inputs {
            self.available.same_elements(id, self.analysis.fact(id));
        }
        let mut pending: Vec<_> = graph.nodes.drain(..).rev().collect();
        while let Some(mut node) = pending.pop() {
            node.inputs.iter_mut().flatten().for_each(|id| *id = self.replacement(*id));
            node.operands().for_each(|id| self.analysis.learn(id, self.values));
            let Some(instead) = self.node(&mut node) else {
                self.keep(&node);
                graph.nodes.push(node);
                continue;
            };
            instead
                .iter()
                .for_each(|node| node.for_each_use(&mut |id| *self.uses.entry(id).or_default() += 1));
            node.for_each_use(&mut |id| {
                _ = self.uses.entry(id).and_modify(|uses| *uses = uses.saturating_sub(1))
            });
            pending.extend(instead.into_iter().rev());
        }
        for output in &mut graph.outputs {
            output.value = self.replacement(output.value);
            self.analysis.learn(output.value, self.values);
        }
        self.available.leave();
    }

    /// `None` if the node stays. Otherwise the nodes that take its place, which are visited next.
    fn node(&mut self, node: &mut Node) -> Option<Vec<Node>> {
        if node.subgraphs().next().is_some() {
            return self.control_flow(node);
        }
        self.analysis.infer(node, self.values);
        if let Some(results) = self.constant_results(node) {
            node.results().zip(results).for_each(|(id, tensor)| self.make_constant(id, tensor));
            return Some(vec![]);
        }
        // Replacing such a value would lose the `--range` that goes with its name.
        if node.results().any(|id| self.envelope.ranges.contains_key(&self.values[id].name)) {
            return None;
        }
        let Self { opset, values, analysis, producers, uses, .. } = self;
        let equals =
            match rules::rewrite(&mut Context { node, opset: *opset, values, analysis, producers, uses }) {
                Some(Rewrite::Nodes(nodes)) => return Some(nodes),
                Some(Rewrite::Value(value)) => vec![Some(value)],
                None => self.same_elements(node).or_else(|| self.available.same_operation(node))?,
            };
        node.outputs
            .iter()
            .zip(equals)
            .filter_map(|(old, new)| old.zip(new))
            .for_each(|(old, new)| self.replace(old, new));
        Some(vec![])
    }

    fn control_flow(&mut self, node: &mut Node) -> Option<Vec<Node>> {
        node.subgraphs_mut().for_each(|graph| graph.replace_uses(&|id| self.replacement(id)));
        if node.op == Op::If
            && let Some(branch) = self.analysis.taken_branch(node).and_then(|name| node.graph(name))
        {
            let results = branch.outputs.iter().zip(&node.outputs);
            let results = results
                .filter_map(|(output, result)| Some(Node::new(Op::Identity, [output.value], (*result)?)));
            return Some(branch.nodes.iter().cloned().chain(results).collect());
        }
        // First for what holds of the subgraphs' inputs, and then for the simplified subgraphs.
        self.analysis.infer(node, self.values);
        node.subgraphs_mut().for_each(|graph| self.graph(graph));
        self.analysis.infer(node, self.values);
        None
    }

    fn constant_results(&mut self, node: &Node) -> Option<Vec<Tensor>> {
        let by_analysis = node.results().map(|id| self.analysis.fact(id).constant()).collect::<Option<_>>();
        by_analysis.or_else(|| self.evaluator.evaluate(node, self.values, &self.analysis, &self.uses))
    }

    fn same_elements(&mut self, node: &Node) -> Option<Vec<Option<ValueId>>> {
        let [Some(id)] = node.outputs[..] else { return None };
        Some(vec![Some(self.available.same_elements(id, self.analysis.fact(id))?)])
    }

    fn make_constant(&mut self, id: ValueId, tensor: Tensor) {
        let first = self.constants.intern(id, &tensor);
        (self.values[id].constant, self.values[id].declared) = (Some(tensor), None);
        self.analysis.forget(id);
        if first != id {
            self.replace(id, first);
        }
    }

    fn keep(&mut self, node: &Node) {
        if node.op.signature().is_none() {
            return;
        }
        for id in node.results() {
            // What can be inferred need not be declared, and so cannot go stale.
            if self.analysis.fact(id).dtype.is_some() {
                self.values[id].declared = None;
            }
        }
        self.producers.extend(node.output(0).map(|id| (id, node.clone())));
    }

    fn replace(&mut self, old: ValueId, new: ValueId) {
        self.replacements.insert(old, new);
        let moved = self.uses.get(&old).copied().unwrap_or(0);
        *self.uses.entry(new).or_default() += moved;
    }

    fn replacement(&self, id: ValueId) -> ValueId {
        self.replacements.get(&id).copied().unwrap_or(id)
    }
}

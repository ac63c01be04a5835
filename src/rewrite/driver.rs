//! The walk.

use rustc_hash::FxHashMap;

use super::{Context, Rewrite, RewriteLog, Rule};
use crate::analysis::{Analysis, Builder};
use crate::diagnostic::{Error, Result};
use crate::graph::{ByValue, Graph, Model, Node, Op, ValueId};
use crate::profile::Envelope;

/// More rewrites than this of one node and its replacements mean that some rules go in circles.
const MAX_STEPS: usize = 1 << 16;
/// The limit grows by this for each node of the model, since an inlined branch may bring most of them.
const STEPS_PER_NODE: usize = 64;

/// Gives the facts of the rewritten model.
pub fn rewrite(
    model: &mut Model,
    envelope: &Envelope,
    rules: Vec<Rule>,
    log: &mut RewriteLog,
) -> Result<Analysis> {
    let mut rules_by_op = FxHashMap::<_, Vec<_>>::default();
    for (index, rule) in rules.iter().enumerate() {
        rule.ops.iter().for_each(|&op| rules_by_op.entry(op).or_default().push(index));
    }
    let max_steps = MAX_STEPS + STEPS_PER_NODE * model.graph.all_nodes().len();
    let analysis = Analysis::of_inputs(model, envelope);
    let context = Context::new(Builder::new(&mut model.values, analysis), &model.graph);
    let replacements = ByValue::default();
    let mut driver = Driver { context, envelope, rules, rules_by_op, replacements, max_steps, log };
    driver.graph(&mut model.graph)?;
    Ok(driver.context.builder.into_analysis())
}

struct Driver<'a, 'r> {
    context: Context<'a>,
    envelope: &'a Envelope,
    rules: Vec<Rule<'r>>,
    rules_by_op: FxHashMap<Op, Vec<usize>>,
    replacements: ByValue<Option<ValueId>>,
    max_steps: usize,
    log: &'a mut RewriteLog,
}

impl Driver<'_, '_> {
    fn graph(&mut self, graph: &mut Graph) -> Result<()> {
        self.context.open_graph(&graph.inputs);
        for node in std::mem::take(&mut graph.nodes) {
            self.settle(node)?;
        }
        for output in &mut graph.outputs {
            output.value = self.replacement(output.value);
            self.context.learn(output.value);
        }
        graph.nodes = self.context.close_graph();
        Ok(())
    }

    /// Rewrites a node, and what takes its place, until no rule applies.
    fn settle(&mut self, node: Node) -> Result<()> {
        let origin = node.op;
        let (mut next, mut pending, mut steps) = (Some(node), vec![], 0);
        while let Some(mut node) = next.take().or_else(|| pending.pop()) {
            node.inputs.iter_mut().flatten().for_each(|id| *id = self.replacement(*id));
            node.subgraphs_mut().for_each(|graph| graph.replace_uses(&|id| self.replacement(id)));
            self.context.infer(&node);
            let Some((rule, rewrite)) = self.first_rewrite(&node) else {
                for id in node.results().filter(|_| steps > 0) {
                    self.log.origins.entry(id).or_insert(origin);
                }
                self.keep(node)?;
                continue;
            };
            let describe = || node.describe(&self.context.values());
            steps += 1;
            if steps > self.max_steps {
                return Err(Error::internal(format!(
                    "the rule {rule} does not come to an end on {}",
                    describe()
                )));
            }
            self.log.record(rule, describe);
            pending.extend(self.replace(&node, rewrite).into_iter().rev());
        }
        Ok(())
    }

    fn first_rewrite(&mut self, node: &Node) -> Option<(&'static str, Rewrite)> {
        let holds_a_range = node.op == Op::Identity && node.results().any(|id| self.has_range(id));
        if self.log.is_stopped() || holds_a_range {
            return None;
        }
        let candidates = self.rules_by_op.get(&node.op)?;
        self.context.enter(node.label(&self.context.values()));
        for &index in candidates {
            let rule = &mut self.rules[index];
            match (rule.apply)(&self.context, node) {
                Some(rewrite) => return Some((rule.name, rewrite)),
                None => drop(self.context.take_nodes()),
            }
        }
        None
    }

    fn keep(&mut self, mut node: Node) -> Result<()> {
        if node.subgraphs().next().is_some() {
            node.subgraphs_mut().try_for_each(|graph| self.graph(graph))?;
            // More may be known of the rewritten subgraphs.
            self.context.infer(&node);
        }
        self.context.keep(node);
        Ok(())
    }

    /// Gives the nodes that take the place of `old`.
    fn replace(&mut self, old: &Node, rewrite: Rewrite) -> Vec<Node> {
        let mut nodes = self.context.take_nodes();
        match rewrite {
            Rewrite::Node(node) => nodes.push(node),
            Rewrite::Values(values) => {
                for (result, value) in old.outputs.iter().zip(values) {
                    let Some(result) = *result else { continue };
                    nodes.extend(self.replace_value(result, value));
                }
            }
        }
        let uses = &mut self.context.uses;
        nodes.iter().for_each(|node| node.for_each_use(&mut |id| uses[id] += 1));
        old.for_each_use(&mut |id| uses[id] = uses[id].saturating_sub(1));
        nodes
    }

    /// A `--range` goes by the name of a value, so such a value stays, as the result of an Identity.
    fn replace_value(&mut self, old: ValueId, new: ValueId) -> Option<Node> {
        if old == new {
            return None;
        }
        if self.has_range(old) && self.context.tensor(old).is_none() {
            return Some(Node::new(Op::Identity, [new], old));
        }
        self.replacements[old] = Some(new);
        self.context.uses[new] += self.context.use_count(old);
        None
    }

    fn has_range(&self, id: ValueId) -> bool {
        self.envelope.ranges.contains_key(&self.context.values()[id].name)
    }

    fn replacement(&self, mut id: ValueId) -> ValueId {
        while let Some(next) = self.replacements[id] {
            id = next;
        }
        id
    }
}

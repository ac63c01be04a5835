//! Rewrites what a target lacks into what it has, and refuses what it would get wrong.

mod accelerator;
mod booleans;
mod branches;
mod dynamic_reshapes;
mod loops;
mod misread;
mod obstacles;
mod opset17;
mod pools;

#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub use branches::spell_out_branches;

use super::fold::{clean_up, remove_dead};
use super::legalize::Verdicts;
use super::{Abilities, formulas, verify_after};
use crate::analysis::{Analysis, Builder};
use crate::diagnostic::{Code, Error, Result};
use crate::graph::{Graph, Model, Node, Op, ValueId};
use crate::operators::layer_norm_members;
use crate::profile::Envelope;
use crate::rewrite::RewriteLog;

/// Gives `None` if it does not apply. It must not apply again to what it has written.
type Rule = fn(&Builder, &Node, &Abilities) -> Option<Lowered>;

const RULES: &[Rule] = &[
    expand_missing_operator,
    loops::drop_idle_condition,
    loops::condition_as_constant,
    loops::carry_iteration_number,
    misread::partial_shape,
    misread::trilu,
    booleans::move_as_integers,
    misread::reduction_over_no_axes,
    misread::slice_without_axes,
    misread::scatter_without_reduction,
    misread::conv_without_kernel_shape,
    pools::pad_for_ceil_mode,
    opset17::respell,
];

/// What takes a node's place, after the nodes that the rule has added.
enum Lowered {
    /// A value for each of its results. Only unused ones may be left off the end.
    Values(Vec<ValueId>),
    Node(Node),
}

impl From<ValueId> for Lowered {
    fn from(value: ValueId) -> Self {
        Self::Values(vec![value])
    }
}

pub fn lower(model: &mut Model, envelope: &Envelope, target: &Abilities, log: &mut RewriteLog) -> Result<()> {
    remove_dead(model);
    let analysis = Analysis::of(model, envelope);
    if target.is_fixed_function {
        accelerator::require_static_inputs(model, &analysis, target)?;
    }
    let overflowed = Verdicts::of(model, &analysis).overflowing().next().is_some();
    let builder = Builder::new(&mut model.values, analysis);
    let rules: Vec<_> = RULES.iter().map(|rule| |node: &Node| rule(&builder, node, target)).collect();
    let mut changed = apply_rules(&mut model.graph, &builder, &rules);
    if !target.mixes_dynamic_axes {
        let at_risk = dynamic_reshapes::at_risk(&model.graph, &builder);
        let rule = |node: &Node| {
            at_risk.contains(&node.output(0)?).then(|| dynamic_reshapes::as_gather(&builder, node))?
        };
        changed |= apply_rules(&mut model.graph, &builder, &[rule]);
    }
    if target.is_fixed_function {
        // The accelerator has a layer norm of its own, which it only knows by its usual spelling.
        let spared = layer_norm_members(&model.graph, &builder.values());
        let rule = |node: &Node| {
            let mut rules =
                accelerator::RULES.iter().filter(|_| !node.results().any(|id| spared.contains(&id)));
            rules.find_map(|rule| {
                builder.take_nodes();
                rule(&builder, node, target)
            })
        };
        changed |= apply_rules(&mut model.graph, &builder, &[rule]);
    }
    obstacles::refuse_any(&model.graph, &builder, target)?;
    if opset17::is_needed(builder.opset, target) {
        opset17::declare(model);
    }
    verify_after("lowering", model);
    clean_up(model, envelope, log)?;
    if target.is_fixed_function {
        accelerator::declare_every_shape(model, &Analysis::of(model, envelope));
    }
    if !changed || target.has_int64 || overflowed {
        return Ok(());
    }
    match Verdicts::of(model, &Analysis::of(model, envelope)).overflowing().next() {
        Some(id) => Err(Error::refused(
            Code::Int64Overflow,
            format!(
                "`{}`, which lowering for {} brings in, does not fit INT32",
                model.values[id].name, target.name
            ),
        )),
        None => Ok(()),
    }
}

/// Spells out the operators that only have a formula here, so that the model can run on the CPU.
pub fn with_plain_operators(model: &Model) -> Cow<'_, Model> {
    const COMPOSITE: [Op; 7] = [
        Op::Attention,
        Op::GeGLU,
        Op::GroupNormalization,
        Op::RMSNormalization,
        Op::RotaryEmbedding,
        Op::SwiGLU,
        Op::Swish,
    ];
    if !model.graph.all_nodes().iter().any(|node| COMPOSITE.contains(&node.op)) {
        return Cow::Borrowed(model);
    }
    let (mut plain, envelope) = (model.clone(), Envelope::default());
    let builder = Builder::new(&mut plain.values, Analysis::of(model, &envelope));
    let target = Abilities { missing_operators: COMPOSITE.into(), ..Abilities::onnx() };
    apply_rules(
        &mut plain.graph,
        &builder,
        &[|node: &Node| expand_missing_operator(&builder, node, &target)],
    );
    Cow::Owned(plain)
}

/// What a rule writes is lowered in its turn, so a rule need only take one step.
fn apply_rules(graph: &mut Graph, builder: &Builder, rules: &[impl Fn(&Node) -> Option<Lowered>]) -> bool {
    let (mut pending, mut changed): (Vec<_>, _) = (graph.nodes.drain(..).rev().collect(), false);
    while let Some(mut node) = pending.pop() {
        builder.enter(node.label(&builder.values()));
        let attempt = |rule: &dyn Fn(&Node) -> Option<Lowered>| {
            let (lowered, added) = (rule(&node), builder.take_nodes());
            Some((lowered?, added))
        };
        let Some((lowered, mut instead)) = rules.iter().find_map(|rule| attempt(rule)) else {
            node.subgraphs_mut().for_each(|subgraph| changed |= apply_rules(subgraph, builder, rules));
            graph.nodes.push(node);
            continue;
        };
        match lowered {
            Lowered::Node(node) => {
                builder.push(node);
                instead.extend(builder.take_nodes());
            }
            Lowered::Values(values) => {
                let results = values.into_iter().zip(&node.outputs);
                instead
                    .extend(results.filter_map(|(value, id)| Some(Node::new(Op::Identity, [value], (*id)?))));
            }
        }
        pending.extend(instead.into_iter().rev());
        changed = true;
    }
    changed
}

fn expand_missing_operator(builder: &Builder, node: &Node, target: &Abilities) -> Option<Lowered> {
    target.lacks(node.op).then(|| formulas::expand(builder, node))?.map(Lowered::Values)
}

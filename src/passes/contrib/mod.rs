//! ONNX Runtime's own operators, in terms of standard ones. Where its schemas leave something open, its
//! kernels for the CPU decide.

mod activations;
mod attention;
mod layers;
mod leftovers;
mod norms;
mod operands;
mod quantized;
mod rotary;
mod row;
mod table;
mod twins;

use std::borrow::Cow;

pub use leftovers::{hint, objection};

use super::{remove_dead, verify_after};
use crate::diagnostic::Result;
use crate::graph::{Graph, Model, Node, Op, Values};
use crate::profile::Envelope;
use crate::rewrite::{RewriteLog, Rule, rewrite};

/// This comes before legalize, which can prove nothing behind an operator that it does not know.
pub fn expand_contrib_operators(model: &mut Model, envelope: &Envelope, log: &mut RewriteLog) -> Result<()> {
    if has_any(model) {
        rewrite(model, envelope, rules(), log)?;
        remove_dead(model);
        verify_after("expanding ONNX Runtime's operators", model);
    }
    let nodes = model.graph.all_nodes();
    let is_used = |domain: &str| nodes.iter().any(|node| node.op.domain() == domain);
    model.opsets.retain(|domain, _| !is_contrib_domain(domain) || is_used(domain));
    Ok(())
}

/// A copy that kiln can run on the CPU. It keeps each result of such an operator, so that it can be observed.
pub fn without_contrib_operators(model: &Model) -> Result<Cow<'_, Model>> {
    if !has_any(model) {
        return Ok(Cow::Borrowed(model));
    }
    let mut standard = model.clone();
    pass_results_through_identities(&mut standard.graph, &mut standard.values);
    expand_contrib_operators(&mut standard, &Envelope::default(), &mut RewriteLog::default())?;
    Ok(Cow::Owned(standard))
}

pub fn rules() -> Vec<Rule<'static>> {
    table::ROWS.iter().map(row::Row::rule).chain(quantized::rules()).collect()
}

fn has_any(model: &Model) -> bool {
    model.graph.all_nodes().iter().any(|node| is_contrib(node.op))
}

/// A few of them are in ONNX's own domain.
fn is_contrib(op: Op) -> bool {
    matches!(op, Op::Custom(_)) && (is_contrib_domain(op.domain()) || table::row_of(op).is_some())
}

fn is_contrib_domain(domain: &str) -> bool {
    domain == "com.microsoft" || domain.starts_with("com.microsoft.") || domain.starts_with("com.ms.")
}

/// The results that nothing uses are left alone, since a rule may decline a node that must give them.
fn pass_results_through_identities(graph: &mut Graph, values: &mut Values) {
    let uses = graph.use_counts();
    for mut node in std::mem::take(&mut graph.nodes) {
        node.subgraphs_mut().for_each(|subgraph| pass_results_through_identities(subgraph, values));
        let is_expanded = is_contrib(node.op);
        let mut identities = vec![];
        for result in node.outputs.iter_mut().flatten().filter(|id| is_expanded && uses.contains_key(id)) {
            let inner = values.derive(*result, "expanded");
            identities.push(Node::new(Op::Identity, [inner], std::mem::replace(result, inner)));
        }
        graph.nodes.push(node);
        graph.nodes.extend(identities);
    }
}

#[test]
fn each_rule_has_a_text_test() {
    super::testing::assert_each_has_a_text_test(rules());
}

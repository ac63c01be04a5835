//! Rewrites what a target lacks into what it has. Each rule is a file of its own.

mod loop_counter;

use super::fold::clean_up;
use super::legalize::Verdicts;
use super::{Abilities, verify_after};
use crate::analysis::Analysis;
use crate::diagnostic::{Error, Result};
use crate::graph::{Graph, Model, Node, Values};
use crate::profile::Envelope;

/// Rewrites one node in place, and tells whether it did.
type Rule = fn(&mut Node, &mut Values, &Abilities) -> bool;

const RULES: &[Rule] = &[loop_counter::carry_iteration_number];

pub fn lower(model: &mut Model, envelope: &Envelope, target: &Abilities) -> Result<()> {
    let before = model.clone();
    let changed = apply_rules(&mut model.graph, &mut model.values, target);
    verify_after("lowering", model);
    clean_up(model, envelope);
    let overflowing =
        |model| Verdicts::of(model, &Analysis::of(model, envelope)).overflowing().collect::<Vec<_>>();
    if changed && !target.has_int64 {
        let known = overflowing(&before);
        if let Some(id) = overflowing(model).into_iter().find(|id| !known.contains(id)) {
            return Err(Error::internal(format!(
                "lowering brought in `{}`, which does not fit INT32",
                model.values[id].name
            )));
        }
    }
    Ok(())
}

fn apply_rules(graph: &mut Graph, values: &mut Values, target: &Abilities) -> bool {
    let mut changed = false;
    for node in &mut graph.nodes {
        node.subgraphs_mut().for_each(|subgraph| changed |= apply_rules(subgraph, values, target));
        RULES.iter().for_each(|rule| changed |= rule(node, values, target));
    }
    changed
}

//! ONNX Runtime's own operators, in terms of standard ones.

mod quantized;

use super::remove_dead;
use crate::diagnostic::Result;
use crate::graph::{Model, Op};
use crate::profile::Envelope;
use crate::rewrite::{RewriteLog, Rule, rewrite};

/// This comes before legalize, which can prove nothing behind an operator that it does not know.
pub fn expand_contrib_operators(model: &mut Model, envelope: &Envelope, log: &mut RewriteLog) -> Result<()> {
    if model.graph.all_nodes().iter().any(|node| matches!(node.op, Op::Custom(_))) {
        rewrite(model, envelope, rules(), log)?;
        remove_dead(model);
    }
    Ok(())
}

fn rules() -> Vec<Rule<'static>> {
    quantized::rules()
}

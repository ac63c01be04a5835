//! Computes ahead of time what does not depend on the inputs, and removes what is not needed.

mod batch_norm;
mod dead;
mod declarations;
mod duplicates;
mod evaluation;
mod idle;
mod neighbours;
pub(super) mod sequences;

pub use dead::remove_dead;

use super::verify_after;
use crate::analysis::Analysis;
use crate::diagnostic::Result;
use crate::graph::{Kind, Model, Op};
use crate::profile::Envelope;
use crate::rewrite::{RewriteLog, Rule, rewrite};
use duplicates::{Constants, SameElements, SameOperations};
use evaluation::{Evaluator, Reach};

pub fn fold(model: &mut Model, envelope: &Envelope, log: &mut RewriteLog) -> Result<()> {
    clean_up(model, envelope, log)?;
    // In a walk of its own, since only now are the dead uses of each Conv gone.
    if model.graph.all_nodes().iter().any(|node| node.op == Op::BatchNormalization) {
        let rule = Rule::new("batch-norm-into-conv", [Op::BatchNormalization], batch_norm::into_conv);
        rewrite(model, envelope, vec![rule], log)?;
        remove_dead(model);
    }
    verify_after("fusing BatchNormalization", model);
    Ok(())
}

/// Folds constants and shape arithmetic, and drops dead and duplicate nodes. Gives the facts of the rest.
pub fn clean_up(model: &mut Model, envelope: &Envelope, log: &mut RewriteLog) -> Result<Analysis> {
    simplify(model, envelope, Reach::Everything, log)
}

/// Like [`clean_up`], but leaves floats alone unless integers or FLOAT64 are involved.
pub fn settle_integers(model: &mut Model, envelope: &Envelope, log: &mut RewriteLog) -> Result<Analysis> {
    let reach = Reach::integers(model);
    simplify(model, envelope, reach, log)
}

fn simplify(model: &mut Model, envelope: &Envelope, reach: Reach, log: &mut RewriteLog) -> Result<Analysis> {
    remove_dead(model);
    let constants = Constants::merge(model);
    let rules = rules(Evaluator::new(model, reach, constants));
    let analysis = rewrite(model, envelope, rules, log)?;
    remove_dead(model);
    declarations::update(model, &analysis);
    verify_after("simplifying", model);
    Ok(analysis)
}

/// Each gives bit for bit the same result on every target, and leaves fewer or simpler nodes.
fn rules(mut evaluator: Evaluator) -> Vec<Rule<'static>> {
    use Op::*;
    let (mut elements, mut operations) = (SameElements::default(), SameOperations::default());
    let known = || Op::all().filter(|op| op.signature().is_some());
    // Builders fuse a Quantize or Dequantize into its one consumer, so those are repeated on purpose.
    let mergeable = Op::all().filter(|op| op.is_pure() && !op.is(Kind::Quantizes));
    let mut rules = vec![
        Rule::new("constant", known(), move |b, node| evaluator.fold(b, node)),
        Rule::new("known-branch", [If], idle::known_branch),
        Rule::new("single-operand", [Concat, Identity, Max, Mean, Min, Sum], idle::single_operand),
        Rule::new("idle-cast", [Cast], idle::cast),
        Rule::new("idle-pad", [Pad], idle::pad),
        Rule::new("idle-transpose", [Transpose], idle::transpose),
        Rule::new("idle-dropout", [Dropout], idle::dropout),
        Rule::new("idle-slice", [Slice], idle::slice),
        Rule::new("same-shape", Op::of_kind(Kind::Reshapes).chain([Expand, Split, Tile]), idle::same_shape),
        Rule::new("neutral-operand", [Add, And, Div, Mul, Or, Pow, Sub, Where], idle::neutral_operand),
        Rule::new("idle-limit", [Max, Min], idle::limit),
        Rule::new("idle-clip-bound", [Clip], idle::clip_bound),
        Rule::new("cast-like-as-cast", [CastLike], neighbours::cast_like),
        Rule::new("cast-of-cast", [Cast], neighbours::cast_of_cast),
        Rule::new("transpose-of-transpose", [Transpose], neighbours::transpose_of_transpose),
        Rule::new("reshape-to-constant", [Reshape], neighbours::reshape_to_constant),
        Rule::new("reshape-of-reshape", [Reshape], neighbours::reshape_of_reshape),
    ];
    rules.extend(sequences::rules());
    rules.extend([
        Rule::new("same-elements", known(), move |b, node| elements.find(b, node)),
        Rule::new("same-operation", mergeable, move |b, node| operations.find(b, node)),
    ]);
    rules
}

#[test]
fn each_rule_has_a_text_test() {
    let evaluator = Evaluator::new(&Model::default(), Reach::Everything, Constants::default());
    super::testing::assert_each_has_a_text_test(rules(evaluator));
}

//! Rewrites a model until a target's contract allows every node, and refuses what is left.

mod accelerator;
mod arithmetic;
mod attention;
mod booleans;
mod branches;
mod defaults;
mod dynamic_reshapes;
mod flat_branches;
mod halves;
mod indexing;
mod infinities;
mod integers;
mod large_integers;
mod later_forms;
mod loops;
mod obstacles;
mod quantized;
mod recurrent;
mod reductions;
mod refused;
mod rules;
mod running_sums;
mod sampling;
mod scans;
mod suppression;
mod triangles;
mod windows;
mod workarounds;

use super::fold::{clean_up, remove_dead};
use super::legalize::Verdicts;
use super::{Contract, Fault, Precision, Runtime, expand_contrib_operators, verify_after};
use crate::analysis::Analysis;
use crate::diagnostic::{Code, Error, Result, Warning};
use crate::graph::{DType, DTypeSet, Model, Op};
use crate::operators::possible_dtypes;
use crate::opsets::set_opset;
use crate::profile::Envelope;
use crate::rewrite::{RewriteLog, rewrite};

/// Types that some operators only take in later opsets.
const AFTER_OPSET_19: DTypeSet = DTypeSet::of(&[DType::BF16, DType::F4E2M1, DType::F8E8M0, DType::I4]);

/// `precision` is the one that the model is given afterwards.
pub fn lower(
    model: &mut Model,
    envelope: &Envelope,
    target: &Contract,
    precision: Precision,
    log: &mut RewriteLog,
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    remove_dead(model);
    // They are still there if legalize was skipped, or if only folding has revealed their operands' shapes.
    if target.runtime != Runtime::Any {
        expand_contrib_operators(model, envelope, log)?;
    }
    let is_accelerator = target.runtime == Runtime::CpuFallback;
    if is_accelerator {
        accelerator::require_static_inputs(model, envelope, target)?;
    }
    let (oldest_opset, newest_opset) = opsets_read_rightly(model, target, precision);
    let target = &Contract { newest_opset, ..target.clone() };
    let must_fit_int32 =
        !target.has_int64() && first_overflow(model, &Analysis::of(model, envelope)).is_none();

    let mut analysis = rewrite(model, envelope, rules::for_target(target, precision), log)?;
    if target.has_fault(Fault::MixedDynamicAxes) {
        remove_dead(model);
        let rule = dynamic_reshapes::rule(&model.graph, &analysis);
        rewrite(model, envelope, vec![rule], log)?;
    }
    if is_accelerator {
        remove_dead(model);
        let rules = accelerator::rules(model);
        rewrite(model, envelope, rules, log)?;
    }
    verify_after("lowering", model);
    analysis = clean_up(model, envelope, log)?;

    // Whoever stops the rules early wants to see the graph as it then is.
    if !log.is_stopped() {
        obstacles::refuse_any(model, &analysis, target)?;
        set_opset(model, model.opset().clamp(oldest_opset, newest_opset));
    }
    if let Some(name) = first_overflow(model, &analysis).filter(|_| must_fit_int32) {
        return Err(Error::refused(
            Code::Int64Overflow,
            format!("`{name}`, which lowering for {} brings in, does not fit INT32", target.name),
        ));
    }
    if is_accelerator {
        accelerator::declare_every_shape(model, &analysis);
    }
    warnings.extend(obstacles::plugins_needed(model, target));
    warnings.extend(suppression::too_many_boxes(model, &analysis, target));
    warnings.extend(quantized::warning(log));
    Ok(())
}

/// What can only be done once the precision is settled, and nothing is folded any more.
pub fn finish_lowering(
    model: &mut Model,
    envelope: &Envelope,
    target: &Contract,
    log: &mut RewriteLog,
) -> Result<()> {
    let has_halves = possible_dtypes(model).contains(DType::F16);
    for rule in workarounds::last(target, has_halves) {
        if model.graph.all_nodes().iter().any(|node| rule.ops().contains(&node.op)) {
            rewrite(model, envelope, vec![rule], log)?;
            remove_dead(model);
        }
    }
    branches::spell_out_branches(model, target);
    Ok(())
}

/// The first and the last opset in which the target reads this model's nodes as the standard does.
fn opsets_read_rightly(model: &Model, target: &Contract, precision: Precision) -> (i64, i64) {
    let nodes = model.graph.all_nodes();
    let has = |op, name, value| nodes.iter().any(|node| node.op == op && node.string(name) == Some(value));
    let must_state_rounding =
        target.has_fault(Fault::ResizeRounding) && has(Op::Resize, "nearest_mode", "ceil");
    // Where the model cannot go down to opset 19, a rule spells the sampling out instead.
    let may_say_bicubic = || precision != Precision::Bf16 && !possible_dtypes(model).overlaps(AFTER_OPSET_19);
    let must_say_bicubic =
        target.has_fault(Fault::GridSampleModes) && has(Op::GridSample, "mode", "cubic") && may_say_bicubic();
    (
        if must_state_rounding { 11 } else { 0 },
        target.newest_opset.min(if must_say_bicubic { 19 } else { i64::MAX }),
    )
}

fn first_overflow<'a>(model: &'a Model, analysis: &Analysis) -> Option<&'a str> {
    let id = Verdicts::of(model, analysis).overflowing().next()?;
    Some(&model.values[id].name)
}

/// The operators that have a rule of their own for a target. Those for types and ranks take dozens.
#[cfg(test)]
pub fn rewritten_operators(target: &Contract) -> Vec<Op> {
    let rules = rules::for_target(target, Precision::Fp32).into_iter().chain(super::fold::sequences::rules());
    rules
        .filter(|rule| rule.ops().len() <= super::formulas::OPERATORS.len())
        .flat_map(|rule| rule.ops().to_vec())
        // The rules for their users leave these without any.
        .chain([Op::Optional, Op::SequenceConstruct, Op::SequenceEmpty])
        .collect()
}

#[test]
fn the_manual_names_each_rule() {
    let page = std::fs::read_to_string("docs/lowering.md").unwrap();
    for target in [super::testing::with_int64(), super::testing::without_int64()] {
        for rule in
            rules::for_target(&target, Precision::Fp32).into_iter().chain(workarounds::last(&target, true))
        {
            assert!(page.contains(&format!("`{}`", rule.name())), "{}", rule.name());
        }
    }
}

#[test]
fn each_rule_has_a_text_test() {
    use super::testing::{assert_each_has_a_text_test, with_int64, without_int64};
    for target in [with_int64(), without_int64()] {
        assert_each_has_a_text_test(rules::for_target(&target, Precision::Fp32));
        assert_each_has_a_text_test(workarounds::last(&target, true));
    }
    assert_each_has_a_text_test(accelerator::rules(&Model::default()));
}

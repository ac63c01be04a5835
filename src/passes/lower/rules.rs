//! Which rules a contract calls for.

use super::refused::where_refused;
use super::workarounds::workaround;
use super::{
    arithmetic, defaults, halves, indexing, integers, later_forms, loops, quantized, recurrent, reductions,
    sampling,
};
use crate::graph::Kind;
use crate::graph::Op::{self, *};
use crate::passes::loops::Inliner;
use crate::passes::{Contract, Precision, formulas};
use crate::rewrite::Rule;

pub fn for_target(target: &Contract, precision: Precision) -> Vec<Rule<'_>> {
    let workarounds = target.faults.iter().filter_map(|&fault| workaround(fault, target, precision));
    // Quantized weights are also integers, and would lose their small type to the rules for those.
    let families = [quantized::rules, integers::rules, indexing::rules, sampling::rules];
    let families = families.into_iter().flat_map(|rules| rules(target));
    let as_a_last_resort = Rule::new("in-float32", Op::all(), |b, node| halves::in_float32(b, node, target));
    workarounds.chain(for_forms_not_allowed(target)).chain(families).chain([as_a_last_resort]).collect()
}

/// Each rule is only given the operators, or the nodes, for which the contract lacks something.
fn for_forms_not_allowed(target: &Contract) -> Vec<Rule<'_>> {
    let without = |name: &'static str| {
        Op::all().filter(move |&op| op.row().attribute(name).is_some() && !target.reads_attribute(op, name))
    };
    let only = |op: Op, name| without(name).filter(move |&other| other == op);
    let has_unread_attributes = |&op: &Op| {
        target.has_operator(op)
            && op.row().attributes.iter().any(|attribute| !target.reads_attribute(op, attribute.name))
    };
    let mut inliner = Inliner::default();
    let for_refused_nodes = [
        Rule::new("growth-as-stack", [Loop], loops::stack_appended_parts),
        Rule::new("unroll-loop", [Loop], move |b, node| inliner.unroll(b, node)),
        Rule::new("floored-remainder", [Mod], arithmetic::floored_remainder),
        Rule::new("dropout-of-nothing", [Dropout], defaults::dropout_of_nothing),
        Rule::new("time-first", Op::of_kind(Kind::Recurrent), recurrent::time_first),
        Rule::new("forget-gate", [LSTM], recurrent::separate_forget_gate),
        Rule::new("split-directions", Op::of_kind(Kind::Recurrent), recurrent::split_directions),
        Rule::new("unused-results", [LayerNormalization, MaxPool], defaults::unused_results),
        Rule::new(
            "vector-as-matrix",
            [ArgMax, ArgMin, Hardmax, LogSoftmax, Softmax],
            reductions::vector_as_matrix,
        ),
        Rule::new("formula", formulas::OPERATORS, formulas::rewrite),
    ];
    let mut rules = vec![
        Rule::new("omit-default", Op::all().filter(has_unread_attributes), |_, node| {
            defaults::omit_unread(node, target)
        }),
        Rule::new("partial-shape", only(Shape, "start"), later_forms::partial_shape),
        Rule::new("reduction-over-no-axes", without("noop_with_empty_axes"), reductions::over_no_axes),
        Rule::new("split-sizes", without("num_outputs"), later_forms::split_sizes),
        Rule::new("resize-all-axes", only(Resize, "axes"), later_forms::resize_all_axes),
        Rule::new("pad-all-axes", (!target.reads_operand(Pad, 3)).then_some(Pad), later_forms::pad_all_axes),
        Rule::new("zero-point", only(QuantizeLinear, "output_dtype"), later_forms::zero_point),
        Rule::new("dequantized-type", only(DequantizeLinear, "output_dtype"), later_forms::dequantized_type),
        Rule::new("wide-indices", [GatherND, ScatterND], |b, node| {
            later_forms::wide_indices(b, node, target)
        }),
    ];
    rules.extend(where_refused(target, for_refused_nodes));
    rules
}

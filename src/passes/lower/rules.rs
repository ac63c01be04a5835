//! Which rules a contract calls for.

use super::refused::where_refused;
use super::{
    arithmetic, booleans, defaults, halves, indexing, infinities, integers, later_forms, loops, quantized,
    recurrent, reductions, sampling, scans, suppression, triangles, windows,
};
use crate::graph::Op::{self, *};
use crate::graph::{Kind, Node};
use crate::passes::loops::Inliner;
use crate::passes::{Contract, Fault, Precision, formulas};
use crate::rewrite::{Context, Rewrite, Rule};

pub fn for_target(target: &Contract, precision: Precision) -> Vec<Rule<'_>> {
    let workarounds = target.faults.iter().filter_map(|&fault| workaround(fault, target, precision));
    // Quantized weights are also integers, and would lose their small type to the rules for those.
    let families = [quantized::rules, integers::rules, indexing::rules, sampling::rules];
    let families = families.into_iter().flat_map(|rules| rules(target));
    let as_a_last_resort = Rule::new("in-float32", Op::all(), |b, node| halves::in_float32(b, node, target));
    workarounds.chain(for_forms_not_allowed(target)).chain(families).chain([as_a_last_resort]).collect()
}

/// `None` for a fault that another pass works around, or that `obstacles` refuses.
fn workaround(fault: Fault, target: &Contract, precision: Precision) -> Option<Rule<'_>> {
    // The precision is applied after lowering.
    let ends_in_halves = move |b: &Context, node: &Node| {
        precision != Precision::Fp32 || node.input(0).is_some_and(|x| halves::is_half(b, x))
    };
    let reductions = Op::of_kind(Kind::Reduces);
    Some(match fault {
        Fault::TrailingBlank => Rule::new(
            "trailing-blank",
            Op::all().filter(|op| op.signature().is_some()),
            defaults::trailing_blanks,
        ),
        Fault::IdleLoopCondition => Rule::new("idle-loop-condition", [Loop], loops::drop_idle_condition),
        Fault::MissingLoopCondition => {
            Rule::new("loop-condition-as-constant", [Loop], loops::condition_as_constant)
        }
        Fault::IterationNumber => Rule::new("iteration-number-as-counter", [Loop], |b, node| {
            loops::carry_iteration_number(b, node, target)
        }),
        Fault::TriluByProduct => {
            Rule::new("trilu-as-where", [Trilu], |b, node| triangles::as_where(b, node, target))
        }
        Fault::BooleanMoves => {
            let movers = Op::of_kind(Kind::MovesData).filter(|&op| op != Identity);
            Rule::new("booleans-as-integers", movers, booleans::as_integers)
        }
        Fault::ReductionOverNoAxes => {
            Rule::new("reduction-over-no-axes", reductions, reductions::over_no_axes)
        }
        Fault::NaiveLogSumExp => Rule::new("log-sum-exp", [ReduceLogSumExp], reductions::log_sum_exp),
        Fault::SliceWithoutAxes => Rule::new("slice-axes", [Slice], defaults::slice_axes),
        Fault::SqueezeWithoutAxes => Rule::new("squeeze-axes", [Squeeze], defaults::squeeze_axes),
        Fault::KernelFromWeights => {
            Rule::new("kernel-shape", Op::of_kind(Kind::Convolves), defaults::kernel_shape)
        }
        Fault::TransposedPadding => {
            Rule::new("transposed-padding", [ConvTranspose], windows::transposed_padding)
        }
        Fault::WindowInPadding => {
            Rule::new("ceil-mode-as-padding", [AveragePool, LpPool, MaxPool], windows::pad_for_ceil_mode)
        }
        Fault::SignedLpPool => {
            Rule::new("lp-pool-of-magnitudes", [GlobalLpPool], windows::lp_pool_of_magnitudes)
        }
        Fault::CrossedClip => Rule::new("crossed-clip", [Clip], defaults::crossed_clip),
        Fault::UnequalInfinities => Rule::new("equal-to-infinity", [Equal], infinities::equal_as_order),
        Fault::OtherDefaults => {
            Rule::new("state-default", [DequantizeLinear, QuantizeLinear, RoiAlign], defaults::state_default)
        }
        Fault::MissingZeroPoint => Rule::new("zero-point", [DequantizeLinear], defaults::zero_point),
        Fault::GridSampleModes => Rule::new("grid-sample-mode", [GridSample], defaults::omit_linear_mode),
        Fault::NoFloat32Attention => {
            Rule::new("formula", [Attention], formula).only_where(move |b, node| !ends_in_halves(b, node))
        }
        Fault::Float32States => {
            Rule::new("initial-states", Op::of_kind(Kind::Recurrent), recurrent::state_initial_zeros)
                .only_where(ends_in_halves)
        }
        Fault::Float32Factors => {
            Rule::new("gemm-factors", [Gemm], halves::gemm_without_factors).only_where(ends_in_halves)
        }
        Fault::NegativeScanAxes => Rule::new("scan-axes", [Scan], scans::positive_axes),
        Fault::StatelessScan => Rule::new("scan-state", [Scan], scans::give_a_state),
        Fault::ScanOverWeights => Rule::new("scan-weights", [Scan], scans::gather_from_constant),
        Fault::MovingSlice => Rule::new("moving-slice", [Slice], loops::moving_slice_as_gather),
        Fault::VectorTimesStack => Rule::new("vector-times-stack", [MatMul], arithmetic::vector_times_stack),
        Fault::SuppressionInBranch => Rule::new("nms-out-of-branch", [If], suppression::out_of_branch),
        Fault::PositiveScoresOnly => {
            Rule::new("nms-threshold", [NonMaxSuppression], suppression::state_threshold)
        }
        Fault::MixedClasses => {
            Rule::new("nms-by-class", [NonMaxSuppression], suppression::one_class_an_image)
        }
        Fault::InstanceNormPlugin => Rule::new("formula", [InstanceNormalization], formula),
        Fault::AlwaysSaturates
        | Fault::BranchOutputsByName
        | Fault::CastSplitsNorm
        | Fault::FullLengthStack
        | Fault::HammingCoefficients
        | Fault::MixedDynamicAxes
        | Fault::OpenSlice
        | Fault::ResizeRounding => return None,
    })
}

/// Each rule is only given the operators, or the nodes, for which the contract lacks something.
fn for_forms_not_allowed(target: &Contract) -> Vec<Rule<'_>> {
    let without = |name: &'static str| {
        Op::all().filter(move |&op| op.row().attribute(name).is_some() && !target.reads_attribute(op, name))
    };
    let only = |op: Op, name| without(name).filter(move |&other| other == op);
    let has_unread_attributes =
        |&op: &Op| op.row().attributes.iter().any(|attribute| !target.reads_attribute(op, attribute.name));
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
        Rule::new("formula", formulas::OPERATORS, formula),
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

pub fn formula(b: &Context, node: &Node) -> Option<Rewrite> {
    formulas::expand(b, node).map(Rewrite::Values)
}

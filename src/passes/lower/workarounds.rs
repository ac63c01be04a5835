//! The rule for each fault.

use super::{
    arithmetic, attention, booleans, defaults, flat_branches, halves, infinities, large_integers, loops,
    quantized, recurrent, reductions, running_sums, scans, suppression, triangles, windows,
};
use crate::graph::Op::{self, *};
use crate::graph::{Kind, Node};
use crate::passes::{Contract, Fault, Precision, formulas};
use crate::rewrite::{Context, Rule};

/// `None` for a fault that another pass works around, or that `obstacles` refuses.
pub fn workaround(fault: Fault, target: &Contract, precision: Precision) -> Option<Rule<'_>> {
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
        Fault::NoFloat32Attention => Rule::new("formula", [Attention], formulas::rewrite)
            .only_where(move |b, node| !ends_in_halves(b, node)),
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
        Fault::PartlySharedShape => Rule::new("flat-branch-result", [If], flat_branches::flatten_result),
        Fault::SuppressionInBranch => Rule::new("nms-out-of-branch", [If], suppression::out_of_branch),
        Fault::PositiveScoresOnly => {
            Rule::new("nms-threshold", [NonMaxSuppression], suppression::state_threshold)
        }
        Fault::MixedClasses => {
            Rule::new("nms-by-class", [NonMaxSuppression], suppression::one_class_an_image)
        }
        Fault::MergedVectorProducts => {
            Rule::new("stack-times-vector", [MatMul], arithmetic::stack_times_vector)
        }
        Fault::BroadcastAmongSizes => Rule::new("where-of-sizes", [Where], defaults::broadcast_sizes),
        Fault::MaskOfOneQuery => Rule::new("single-query", [MatMul], attention::repeat_single_query),
        Fault::WideAmongLevels => Rule::new("mask-without-repeats", [Add], attention::mask_without_repeats),
        Fault::InstanceNormPlugin => Rule::new("formula", [InstanceNormalization], formulas::rewrite),
        Fault::RefittedTranspose => Rule::new("gemm-weight-upright", [Gemm], arithmetic::upright_weight),
        Fault::AlwaysSaturates
        | Fault::BranchOutputsByName
        | Fault::CastSplitsNorm
        | Fault::FewCandidates
        | Fault::ApproximateDivision
        | Fault::RenamedLoopCondition
        | Fault::FlooredInFloats
        | Fault::FullLengthStack
        | Fault::HammingCoefficients
        | Fault::LongQuantizedAttention
        | Fault::MixedDynamicAxes
        | Fault::OpenSlice
        | Fault::ReducesInFloats
        | Fault::ResizeRounding
        | Fault::SharedWideConstant
        | Fault::StoredLevels
        | Fault::SumInLoop => return None,
    })
}

/// Those that run after all other rules, folding and the choice of precision.
pub fn last(target: &Contract, has_halves: bool) -> Vec<Rule<'static>> {
    let has_stayed_wide = |b: &Context, node: &Node| node.input(0).is_some_and(|x| !halves::is_half(b, x));
    let rules = [
        (
            Fault::NoFloat32Attention,
            Rule::new("formula", [Attention], formulas::rewrite).only_where(has_stayed_wide),
        ),
        (Fault::RenamedLoopCondition, Rule::new("shield-loop-condition", [Loop], loops::shield_condition)),
        (
            Fault::StoredLevels,
            Rule::new("weights-through-quantize", [DequantizeLinear], quantized::through_quantize),
        ),
        (
            Fault::SharedWideConstant,
            Rule::new("constant-of-full-rank", Op::of_kind(Kind::Broadcasts), halves::constant_of_full_rank)
                .only_where(move |_, _| has_halves),
        ),
        // Other rules rely on the ranges of these results, which the rewrites hide.
        (Fault::SumInLoop, Rule::new("sum-by-doubling", [CumSum], running_sums::by_doubling)),
        (Fault::FlooredInFloats, Rule::new("integer-remainder", [Mod], large_integers::remainder)),
        (Fault::ReducesInFloats, Rule::new("integer-sum", [ReduceSum], large_integers::sum)),
        (
            Fault::ReducesInFloats,
            Rule::new("integer-extreme", [ReduceMax, ReduceMin], large_integers::extreme),
        ),
    ];
    rules.into_iter().filter(|&(fault, _)| target.has_fault(fault)).map(|(_, rule)| rule).collect()
}

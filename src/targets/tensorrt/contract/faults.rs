//! The releases that have each fault.

use super::Evidence::{Measured, Read};
use super::Row;
use super::releases::{AFTER_8, ALL, RTX, TENSORRT, TENSORRT_8, between, until};
use crate::passes::Fault::{self, *};

pub const FAULTS: &[Row<Fault>] = &[
    Row(ALL, Measured, OpenSlice),
    Row(ALL, Measured, TrailingBlank),
    Row(ALL, Measured, IdleLoopCondition),
    Row(ALL, Read, MissingLoopCondition),
    Row(ALL, Measured, IterationNumber),
    Row(ALL, Read, FullLengthStack),
    Row(ALL, Measured, TriluByProduct),
    Row(TENSORRT_8, Measured, BooleanMoves),
    Row(ALL, Measured, ReductionOverNoAxes),
    Row(ALL, Read, NaiveLogSumExp),
    Row(ALL, Measured, SliceWithoutAxes),
    Row(ALL, Measured, SqueezeWithoutAxes),
    Row(ALL, Measured, KernelFromWeights),
    Row(ALL, Measured, TransposedPadding),
    Row(ALL, Measured, WindowInPadding),
    Row(ALL, Read, SignedLpPool),
    Row(ALL, Measured, CrossedClip),
    Row(TENSORRT_8, Measured, UnequalInfinities),
    Row(TENSORRT, Read, OtherDefaults),
    Row(TENSORRT_8, Measured, MissingZeroPoint),
    Row(until(11, 1).and_rtx_until(1, 5), Measured, GridSampleModes),
    Row(ALL, Read, ResizeRounding),
    Row(AFTER_8, Read, AlwaysSaturates),
    Row(AFTER_8, Measured, HammingCoefficients),
    Row(RTX, Measured, NoFloat32Attention),
    Row(AFTER_8, Measured, Float32States),
    Row(between((10, 0), (10, 16)).and_rtx_until(1, 5), Measured, Float32Factors),
    Row(ALL, Measured, NegativeScanAxes),
    Row(ALL, Measured, StatelessScan),
    Row(RTX, Measured, ScanOverWeights),
    Row(ALL, Measured, MovingSlice),
    Row(ALL, Measured, VectorTimesStack),
    Row(TENSORRT, Measured, SuppressionInBranch),
    Row(TENSORRT, Measured, PositiveScoresOnly),
    Row(TENSORRT, Measured, MixedClasses),
    Row(TENSORRT_8, Measured, InstanceNormPlugin),
    Row(TENSORRT_8, Measured, MixedDynamicAxes),
    Row(TENSORRT_8, Measured, BranchOutputsByName),
    Row(TENSORRT_8, Measured, CastSplitsNorm),
];

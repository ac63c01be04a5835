//! The types that a release has, and the limits outside of which an operator certainly fails or is wrong.

use super::vocabulary::*;
use crate::graph::DType::{F4E2M1, F8E4M3Fn, F8E8M0, F32, I4, I8};

pub const DTYPES: &[Row<DTypeSet>] = &[
    Row(ALL, Measured, DTypeSet::of(&[Bool, F16, F32, I8, I32, U8])),
    Row(AFTER_8, Measured, DTypeSet::of(&[BF16, F8E4M3Fn, I4, I64])),
    Row(from(10, 8).and_rtx(), Measured, DTypeSet::of(&[F4E2M1])),
    Row(from(10, 12).and_rtx(), Read, DTypeSet::of(&[F8E8M0])),
];

#[rustfmt::skip]
pub const LIMITS: &[OperatorRow] = &[
    // Operands and results
    Row(ALL, Measured, (&[BatchNormalization, LayerNormalization, MaxPool], Only(Results(1)))),
    Row(ALL, Measured, (REDUCTIONS, Only(Limit::Constant(1)))),
    Row(until(10, 2), Read, (&[Slice], Only(Limit::Constant(3)))),
    Row(until(10, 6), Read, (&[Squeeze, Unsqueeze], Only(Limit::Constant(1)))),
    Row(until(10, 7), Read, (&[CumSum], Only(Limit::Constant(1)))),

    // Types
    Row(ALL, Measured, (&[Mod], Only(Never(FLOORED_FLOATS)))),
    Row(ALL, Measured, (&[Range], Only(Types(NO_HALVES)))),
    // The factor of a Mean is stored as FP32, and read as 0.
    Row(AFTER_8, Measured, (&[Mean], Only(Types(NO_HALVES)))),
    Row(RTX, Measured, (&[Celu, MeanVarianceNormalization], Only(Types(NO_HALVES)))),
    Row(between((10, 0), (10, 10)), Read, (&[InstanceNormalization], Only(Types(all_but(&[BF16]))))),
    Row(between((10, 0), (10, 10)).and_rtx(), Measured, (
        &[GlobalLpPool, HardSwish, LpNormalization, LpPool, Mish, Shrink], Only(Types(all_but(&[BF16]))),
    )),

    // Ranks
    Row(ALL, Measured, (&[AveragePool, Conv, ConvTranspose, MaxPool], Only(Ranks(3, 5)))),
    Row(ALL, Measured, (&[DepthToSpace, SpaceToDepth, TensorScatter], Only(Ranks(4, 4)))),
    Row(ALL, Measured, (&[Gemm], Only(Ranks(2, 2)))),
    Row(ALL, Measured, (&[InstanceNormalization], Only(Ranks(3, MAX_RANK)))),
    Row(RTX, Measured, (&[ArgMax, ArgMin, Hardmax, Softmax], Only(Ranks(2, MAX_RANK)))),
    Row(TENSORRT_8, Measured, (&[ArgMax, ArgMin, LogSoftmax, Softmax], Only(Ranks(2, MAX_RANK)))),
];

const FLOORED_FLOATS: Form = Form {
    words: "of floats without fmod",
    matches: |node, analysis, _| {
        !node.flag("fmod") && node.operands().any(|id| analysis.fact(id).dtype.is_some_and(DType::is_float))
    },
};

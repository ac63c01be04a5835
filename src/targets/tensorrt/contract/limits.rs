//! The types that a release has, and the limits outside of which an operator certainly fails or is wrong.

use super::Evidence::{Measured, Read};
use super::Term::Only;
use super::operators::REDUCTIONS;
use super::releases::{AFTER_8, ALL, RTX, TENSORRT_8, between, from, until};
use super::{MAX_RANK, OperatorRow, Row};
use crate::graph::DType::{self, BF16, Bool, F4E2M1, F8E4M3Fn, F8E8M0, F16, F32, I4, I8, I32, I64, U8};
use crate::graph::DTypeSet;
use crate::graph::Op::*;
use crate::passes::Limit::{self, OperandTypes, Operands, Ranks, Results, Types, Within, Without};

pub const DTYPES: &[Row<DTypeSet>] = &[
    Row(ALL, Measured, DTypeSet::of(&[Bool, F16, F32, I8, I32, U8])),
    Row(AFTER_8, Measured, DTypeSet::of(&[BF16, F8E4M3Fn, I4, I64])),
    Row(from(10, 8).and_rtx(), Measured, DTypeSet::of(&[F4E2M1])),
    Row(from(10, 12).and_rtx(), Read, DTypeSet::of(&[F8E8M0])),
];

const NO_INTEGERS: DTypeSet = all_but(&[I32, I64]);
const NO_HALVES: DTypeSet = all_but(&[BF16, F16]);

const fn all_but(dtypes: &[DType]) -> DTypeSet {
    DTypeSet::ALL.without(DTypeSet::of(dtypes))
}

#[rustfmt::skip]
pub const LIMITS: &[OperatorRow] = &[
    // Operands and results
    Row(ALL, Measured, (&[Attention], Only(Operands(4)))),
    Row(ALL, Measured, (&[Attention], Only(Without("softmax_precision")))),
    Row(ALL, Measured, (&[Attention, BatchNormalization, LayerNormalization, MaxPool], Only(Results(1)))),
    Row(until(10, 3), Read, (&[Pad], Only(Operands(3)))),
    Row(until(10, 3), Read, (&[Pad], Only(Within(1, 0, i64::MAX)))),
    Row(ALL, Measured, (REDUCTIONS, Only(Limit::Constant(1)))),
    Row(until(10, 2), Read, (&[Slice], Only(Limit::Constant(3)))),
    Row(until(10, 6), Read, (&[Squeeze, Unsqueeze], Only(Limit::Constant(1)))),
    Row(until(10, 7), Read, (&[CumSum], Only(Limit::Constant(1)))),
    Row(until(8, 5), Read, (&[TopK], Only(Limit::Constant(1)))),
    Row(until(11, 1).and_rtx(), Measured, (&[TopK], Only(Within(1, 0, 3840)))),
    Row(ALL, Measured, (&[Dropout], Only(Within(2, 0, 0)))),
    Row(ALL, Measured, (&[STFT], Only(Limit::Constant(1)))),
    // A DLA takes other zero points from 10.11.
    Row(until(10, 10).and_rtx(), Measured, (&[DequantizeLinear, QuantizeLinear], Only(Within(2, 0, 0)))),

    // Types
    Row(ALL, Measured, (&[Erf, Gemm, MatMul, PRelu], Only(Types(NO_INTEGERS)))),
    Row(ALL, Measured, (&[ReduceL2, ReduceLogSum, ReduceLogSumExp], Only(Types(NO_INTEGERS)))),
    Row(RTX, Measured, (&[Einsum], Only(Types(NO_INTEGERS)))),
    Row(RTX, Measured, (&[Resize], Only(Types(all_but(&[I32]))))),
    Row(until(8, 5), Read, (&[ArgMax, ArgMin, TopK], Only(Types(NO_INTEGERS)))),
    Row(TENSORRT_8, Measured, (&[Relu, Sign], Only(Types(NO_INTEGERS)))),
    Row(AFTER_8, Measured, (&[Relu], Only(Types(all_but(&[I32]))))),
    Row(until(10, 11), Read, (&[Pow], Only(Types(NO_INTEGERS)))),
    Row(until(10, 7), Read, (&[Pow], Only(OperandTypes(1, NO_INTEGERS)))),
    Row(ALL, Measured, (REDUCTIONS, Only(Types(all_but(&[Bool]))))),
    Row(ALL, Measured, (&[DepthToSpace, GridSample, Resize, SpaceToDepth], Only(Types(all_but(&[Bool]))))),
    Row(ALL, Measured, (&[DequantizeLinear], Only(Types(all_but(&[I32]))))),
    Row(until(10, 10).and_rtx(), Measured, (&[DequantizeLinear], Only(Types(all_but(&[U8]))))),
    Row(ALL, Measured, (&[Range], Only(Types(NO_HALVES)))),
    // The factor of a Mean is stored as FP32, and read as 0.
    Row(AFTER_8, Measured, (&[Mean], Only(Types(NO_HALVES)))),
    Row(RTX, Measured, (&[Celu, MeanVarianceNormalization], Only(Types(NO_HALVES)))),
    Row(between((10, 5), (10, 15)).and_rtx_until(1, 5), Measured, (&[STFT], Only(Types(NO_HALVES)))),
    Row(between((10, 0), (10, 10)), Read, (&[InstanceNormalization], Only(Types(all_but(&[BF16]))))),
    Row(between((10, 0), (10, 10)).and_rtx(), Measured, (
        &[GlobalLpPool, HardSwish, LpNormalization, LpPool, Mish, Shrink], Only(Types(all_but(&[BF16]))),
    )),

    // Ranks
    Row(ALL, Measured, (&[AveragePool, Conv, ConvTranspose, MaxPool], Only(Ranks(3, 5)))),
    Row(ALL, Measured, (&[DeformConv], Only(Ranks(3, 4)))),
    Row(ALL, Measured, (&[DepthToSpace, SpaceToDepth, TensorScatter], Only(Ranks(4, 4)))),
    Row(ALL, Measured, (&[Gemm], Only(Ranks(2, 2)))),
    Row(ALL, Measured, (&[GridSample], Only(Ranks(4, 5)))),
    Row(until(11, 1).and_rtx_until(1, 5), Measured, (&[GridSample], Only(Ranks(4, 4)))),
    Row(ALL, Measured, (&[InstanceNormalization], Only(Ranks(3, MAX_RANK)))),
    Row(RTX, Measured, (&[ArgMax, ArgMin, Hardmax, Softmax], Only(Ranks(2, MAX_RANK)))),
    Row(TENSORRT_8, Measured, (&[ArgMax, ArgMin, LogSoftmax, Softmax], Only(Ranks(2, MAX_RANK)))),
];

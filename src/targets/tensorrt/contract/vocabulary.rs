//! The words in which the tables of rows are written.

pub(super) use super::Evidence::{Measured, Read};
pub(super) use super::Term::{Only, Reads, Values};
pub(super) use super::releases::{AFTER_8, ALL, RTX, TENSORRT, TENSORRT_8, between, from, until};
pub(super) use super::{MAX_RANK, OperatorRow, Row};
pub use crate::graph::DType::{self, BF16, Bool, F16, I32, I64, U8};
pub use crate::graph::DTypeSet;
pub use crate::graph::Op::{self, *};
pub use crate::passes::Form;
pub use crate::passes::Limit::{self, Never, OperandTypes, Operands, Ranks, Results, Types, Within, Without};

#[rustfmt::skip]
pub const REDUCTIONS: &[Op] = &[
    ReduceL1, ReduceL2, ReduceLogSum, ReduceLogSumExp, ReduceMax, ReduceMean, ReduceMin, ReduceProd, ReduceSum,
    ReduceSumSquare,
];

pub const NO_INTEGERS: DTypeSet = all_but(&[I32, I64]);
pub const NO_HALVES: DTypeSet = all_but(&[BF16, F16]);

pub const fn all_but(dtypes: &[DType]) -> DTypeSet {
    DTypeSet::ALL.without(DTypeSet::of(dtypes))
}

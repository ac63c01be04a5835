//! Operators that select or scatter elements, and Einsum.

use super::vocabulary::*;

#[rustfmt::skip]
pub const ROWS: &[OperatorRow] = &[
    Row(ALL, Measured, (&[Einsum], Reads("equation"))),
    Row(ALL, Measured, (&[EyeLike], Reads("dtype k"))),
    Row(ALL, Measured, (&[GatherND], Reads("batch_dims"))),
    Row(AFTER_8, Measured, (&[Hardmax], Reads("axis"))),
    Row(TENSORRT, Measured, (&[NonZero], Reads(""))),
    Row(ALL, Measured, (&[ScatterElements], Reads("axis"))),
    Row(from(10, 0), Read, (&[ScatterElements], Reads("reduction"))),
    Row(ALL, Measured, (&[ScatterND], Reads(""))),
    Row(from(10, 15).and_rtx(), Measured, (&[TensorScatter], Reads("axis"))),
    Row(ALL, Measured, (&[TopK], Reads("axis largest sorted"))),
    Row(until(8, 5), Read, (&[TopK], Only(Limit::Constant(1)))),
    Row(until(11, 1).and_rtx(), Measured, (&[TopK], Only(Within(1, 0, 3840)))),
    Row(RTX, Measured, (&[Einsum], Only(Types(NO_INTEGERS)))),
];

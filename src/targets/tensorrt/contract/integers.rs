//! Operators that a release lacks for integers or booleans.

use super::vocabulary::*;

#[rustfmt::skip]
pub const ROWS: &[OperatorRow] = &[
    Row(ALL, Measured, (&[Erf, Gemm, MatMul, PRelu], Only(Types(NO_INTEGERS)))),
    Row(ALL, Measured, (&[ReduceL2, ReduceLogSum, ReduceLogSumExp], Only(Types(NO_INTEGERS)))),
    Row(until(8, 5), Read, (&[ArgMax, ArgMin, TopK], Only(Types(NO_INTEGERS)))),
    Row(TENSORRT_8, Measured, (&[Relu, Sign], Only(Types(NO_INTEGERS)))),
    Row(AFTER_8, Measured, (&[Relu], Only(Types(all_but(&[I32]))))),
    Row(until(10, 11), Read, (&[Pow], Only(Types(NO_INTEGERS)))),
    Row(until(10, 7), Read, (&[Pow], Only(OperandTypes(1, NO_INTEGERS)))),
    Row(ALL, Measured, (REDUCTIONS, Only(Types(all_but(&[Bool]))))),
];

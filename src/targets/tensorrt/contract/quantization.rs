//! QuantizeLinear and DequantizeLinear.

use super::vocabulary::*;

#[rustfmt::skip]
pub const ROWS: &[OperatorRow] = &[
    Row(ALL, Measured, (&[DequantizeLinear, QuantizeLinear], Reads("axis"))),
    Row(AFTER_8, Measured, (&[DequantizeLinear, QuantizeLinear], Reads("block_size"))),
    Row(from(10, 10).and_rtx(), Measured, (&[DequantizeLinear], Reads("output_dtype"))),
    Row(ALL, Read, (&[QuantizeLinear], Reads("saturate"))),
    Row(AFTER_8, Measured, (&[QuantizeLinear], Reads("output_dtype precision"))),
    // A DLA takes other zero points from 10.11.
    Row(until(10, 10).and_rtx(), Measured, (&[DequantizeLinear, QuantizeLinear], Only(Within(2, 0, 0)))),
    Row(ALL, Measured, (&[DequantizeLinear], Only(Types(all_but(&[I32]))))),
    Row(until(10, 10).and_rtx(), Measured, (&[DequantizeLinear], Only(Types(all_but(&[U8]))))),
];

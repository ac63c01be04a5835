//! Operators that a release lacks for integers or booleans.

use super::vocabulary::*;
use crate::analysis::Analysis;
use crate::graph::DType::{F32, I8};
use crate::graph::{Node, ValueId, Values};

#[rustfmt::skip]
const ARITHMETIC: &[Op] = &[
    Abs, Add, ArgMax, ArgMin, Clip, Div, Einsum, Equal, Greater, GreaterOrEqual, Less, LessOrEqual, Max, Min,
    Mod, Mul, Neg, ReduceMax, ReduceMin, Relu, Shrink, Sign, Sub, TopK,
];
#[rustfmt::skip]
const MOVES: &[Op] = &[
    Concat, DepthToSpace, Expand, Flatten, Gather, GatherElements, GatherND, GridSample, MaxPool, NonZero, Pad,
    Reshape, Resize, ReverseSequence, ScatterElements, ScatterND, Slice, SpaceToDepth, Split, Squeeze, Tile,
    Transpose, Trilu, Unsqueeze, Where,
];

#[rustfmt::skip]
pub const ROWS: &[OperatorRow] = &[
    Row(ALL, Measured, (&[Erf, Gemm, MatMul, PRelu], Only(Types(NO_INTEGERS)))),
    Row(ALL, Measured, (&[ReduceL2, ReduceLogSum, ReduceLogSumExp, Resize], Only(Types(NO_INTEGERS)))),
    Row(until(8, 5), Read, (&[ArgMax, ArgMin, TopK], Only(Types(NO_INTEGERS)))),
    Row(TENSORRT_8, Read, (&[ArgMax, ArgMin, TopK], Only(Never(LARGE_INTEGERS)))),
    Row(TENSORRT_8, Measured, (&[Relu, Sign], Only(Types(NO_INTEGERS)))),
    Row(AFTER_8, Measured, (&[Relu], Only(Types(all_but(&[I32]))))),
    Row(until(10, 11), Read, (&[Pow], Only(Types(NO_INTEGERS)))),
    Row(until(10, 7), Read, (&[Pow], Only(OperandTypes(1, NO_INTEGERS)))),
    Row(from(10, 12).and_rtx(), Read, (&[Pow], Only(Never(ROUNDED_POWER)))),
    Row(between((10, 0), (10, 7)), Read, (&[Pow], Only(Never(TWO_FLOAT_TYPES)))),
    Row(ALL, Measured, (REDUCTIONS, Only(Types(all_but(&[Bool]))))),

    // UINT8 is only for inputs and outputs. INT8 stands for a quantized float, and a constant of it may only
    // feed a DequantizeLinear.
    Row(ALL, Measured, (ARITHMETIC, Only(Types(all_but(&[I8, U8]))))),
    Row(ALL, Measured, (MOVES, Only(Types(all_but(&[U8]))))),
    Row(AFTER_8, Measured, (MOVES, Only(Never(INT8_CONSTANT)))),
    Row(TENSORRT, Read, (&[Cast], Only(Never(BYTES_WITHOUT_FLOATS)))),
];

/// The parser ranks in FLOAT32. It warns of that itself, so integers of unknown size are left to it.
const LARGE_INTEGERS: Form = Form { words: "on integers beyond 16777216", matches: ranks_large_integers };
/// The parser computes operands of two types in FLOAT32. Other exponents have no better way.
const ROUNDED_POWER: Form =
    Form { words: "of integers by whole numbers of another type", matches: rounds_power };
const TWO_FLOAT_TYPES: Form =
    Form { words: "on 16-bit floats and floats of another type", matches: mixes_floats };
const INT8_CONSTANT: Form = Form { words: "on a constant of int8", matches: reads_int8_constant };
const BYTES_WITHOUT_FLOATS: Form = Form {
    words: "between 8-bit integers and anything but float16 or float32",
    matches: casts_bytes_directly,
};

fn ranks_large_integers(node: &Node, analysis: &Analysis, _: &Values) -> bool {
    let Some(fact) = node.input(0).map(|id| analysis.fact(id)) else { return false };
    let ends = [fact.range.lo, fact.range.hi];
    fact.is_integer() && ends.iter().any(|end| end.causes.is_empty() && end.value.unsigned_abs() > 1 << 24)
}

fn rounds_power(node: &Node, analysis: &Analysis, values: &Values) -> bool {
    let [Some(base), Some(exponent)] = dtypes([node.input(0), node.input(1)], analysis) else { return false };
    let floats = node.input(1).and_then(|id| values.constant(id)?.floats());
    let is_whole = floats.is_some_and(|mut floats| floats.all(|value| value.fract() == 0.0));
    base.is_integer() && base != exponent && (exponent.is_integer() || is_whole)
}

fn mixes_floats(node: &Node, analysis: &Analysis, _: &Values) -> bool {
    let [Some(base), Some(exponent)] = dtypes([node.input(0), node.input(1)], analysis) else { return false };
    base != exponent && base.is_float() && exponent.is_float() && base.bits().min(exponent.bits()) == 16
}

fn reads_int8_constant(node: &Node, _: &Analysis, values: &Values) -> bool {
    node.operands().filter_map(|id| values.constant(id)).any(|tensor| tensor.dtype() == I8)
}

fn casts_bytes_directly(node: &Node, analysis: &Analysis, _: &Values) -> bool {
    let [Some(from), Some(to)] = dtypes([node.input(0), node.output(0)], analysis) else { return false };
    let has = |dtypes: DTypeSet| dtypes.overlaps(from | to);
    has(I8 | U8) && !has(F16 | F32)
}

fn dtypes<const N: usize>(ids: [Option<ValueId>; N], analysis: &Analysis) -> [Option<DType>; N] {
    ids.map(|id| analysis.fact(id?).dtype)
}

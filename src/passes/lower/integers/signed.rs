//! Pieces of arithmetic in INT32 and INT64. Each writes no more than the operand's range calls for.

use crate::analysis::Range;
use crate::graph::Op::{self, *};
use crate::graph::{DType, Node, Tensor, ValueId};
use crate::passes::Contract;
use crate::rewrite::{Context, Rewrite};

/// FLOAT32 has every integer up to this.
pub const MAX_EXACT: i128 = 1 << 24;

/// The operand and its type, if that is INT32 or INT64.
pub fn operand(b: &Context, node: &Node, index: usize) -> Option<(ValueId, DType)> {
    let id = node.input(index)?;
    b.dtype(id).filter(|dtype| matches!(dtype, DType::I32 | DType::I64)).map(|dtype| (id, dtype))
}

/// Replaces a node by a formula whose steps may use every bit of the type that it is given.
pub fn by_formula(
    b: &Context,
    node: &Node,
    target: &Contract,
    formula: impl FnOnce(DType) -> Option<ValueId>,
) -> Option<Rewrite> {
    let ((x, dtype), range) = (operand(b, node, 0)?, b.fact(node.output(0)?).range);
    let overflows = range.hull(b.fact(x).range).outside(DType::I32).any(|bound| bound.causes.is_empty());
    let working = if target.has_int64() || overflows { dtype } else { DType::I32 };
    Some(b.cast(confined(b, formula(working)?, range), dtype).into())
}

/// Adds the node again, with results of its own.
pub fn repeated(b: &Context, node: Node) -> Vec<ValueId> {
    let results: Vec<_> = node.outputs.iter().map(|_| b.value(node.op.name())).collect();
    let outputs = node.outputs.iter().zip(&results).map(|(old, &new)| old.map(|_| new)).collect();
    b.push(Node { outputs, ..node });
    results
}

pub fn dtype_of(b: &Context, x: ValueId) -> DType {
    b.dtype(x).expect("an integer has a type")
}

pub fn width(b: &Context, x: ValueId) -> u32 {
    dtype_of(b, x).bits() as u32
}

/// The value of which only the sign bit is set.
pub fn least(b: &Context, x: ValueId) -> i128 {
    -1 << (width(b, x) - 1)
}

/// A scalar of the type of `x`.
pub fn like(b: &Context, x: ValueId, value: i128) -> ValueId {
    b.constant(Tensor::scalar(dtype_of(b, x), value))
}

/// A binary operator whose second operand is a number.
pub fn with(b: &Context, op: Op, x: ValueId, value: i128) -> ValueId {
    b.op(op, [x, like(b, x, value)])
}

/// 1 where the condition holds and 0 elsewhere, in the type of `x`.
pub fn flag(b: &Context, x: ValueId, condition: ValueId) -> ValueId {
    b.cast(condition, dtype_of(b, x))
}

/// How many bits a number that is not negative takes.
pub fn bit_length(value: i128) -> u32 {
    i128::BITS - value.leading_zeros()
}

pub fn is_exact_as_float(b: &Context, x: ValueId) -> bool {
    Range::new(-MAX_EXACT, MAX_EXACT).covers(b.fact(x).range)
}

/// The last bits of the two's complement, as a number that is not negative. They exclude the sign.
pub fn low_bits(b: &Context, x: ValueId, count: u32) -> ValueId {
    if Range::new(0, (1 << count) - 1).covers(b.fact(x).range) {
        return x;
    }
    if count < width(b, x) - 1 {
        return with(b, Mod, x, 1 << count);
    }
    // The type cannot hold this modulus.
    let sign = with(b, Mul, flag(b, x, with(b, Less, x, 0)), least(b, x));
    with(b, Max, b.op(Sub, [x, sign]), 0)
}

/// The last bits, of which the first is then the sign.
pub fn signed_low_bits(b: &Context, x: ValueId, count: u32) -> ValueId {
    let half = 1 << (count - 1);
    let has_room = dtype_of(b, x).holds(b.fact(x).range.hi.value + half);
    let x = if has_room { x } else { low_bits(b, x, count) };
    with(b, Sub, low_bits(b, with(b, Add, x, half), count), half)
}

/// What a Cast to a shorter integer type would keep, in the type of `x`.
pub fn wrapped(b: &Context, x: ValueId, shorter: DType) -> ValueId {
    match shorter.holds(-1) {
        _ if b.fact(x).range.fits(shorter) => x,
        true => signed_low_bits(b, x, shorter.bits() as u32),
        false => low_bits(b, x, shorter.bits() as u32),
    }
}

/// Divides by powers of two and rounds down, where Div rounds toward zero.
pub fn floor_div(b: &Context, x: ValueId, powers: ValueId) -> ValueId {
    if b.fact(x).range.lo.value >= 0 {
        return b.op(Div, [x, powers]);
    }
    b.op(Div, [b.op(Sub, [x, b.op(Mod, [x, powers])]), powers])
}

/// Changes no value that lies in the range. It tells analysis what a formula's steps have hidden.
pub fn confined(b: &Context, x: ValueId, range: Range) -> ValueId {
    let known = b.fact(x).range;
    let x = if known.lo.value < range.lo.value { with(b, Max, x, range.lo.value) } else { x };
    if known.hi.value > range.hi.value { with(b, Min, x, range.hi.value) } else { x }
}

/// For a formula that has not read an operand, since all its elements are one known number.
pub fn broadcast_with(b: &Context, x: ValueId, unread: ValueId) -> ValueId {
    if b.rank(unread) == Some(0) { x } else { b.op(Expand, [x, b.op(Shape, [unread])]) }
}

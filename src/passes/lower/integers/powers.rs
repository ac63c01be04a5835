//! Powers and roots of integers, which floats would round.

use super::signed::{self, bit_length, broadcast_with, by_formula, flag, like, repeated, width, with};
use crate::graph::Op::*;
use crate::graph::{DType, Node, Tensor, ValueId};
use crate::passes::Contract;
use crate::rewrite::{Context, Rewrite};

/// No integer but 0, 1 and -1 has a greater power.
const MAX_EXPONENT: f64 = 63.0;

pub fn power(b: &Context, node: &Node, target: &Contract) -> Option<Rewrite> {
    let (base, exponent) = (node.input(0)?, node.input(1)?);
    if b.dtype(base)?.is_float() {
        return of_floats(b, node);
    }
    signed::operand(b, node, 0)?;
    let fact = b.fact(exponent);
    let known =
        if fact.is_integer() { fact.range.exact().map(|value| value as f64) } else { fact.span.exact() };
    let power = match known {
        Some(0.0) => with(b, Add, with(b, Mul, base, 0), 1),
        Some(0.5) => square_root(b, base),
        Some(count @ 1.0..=MAX_EXPONENT) if count.fract() == 0.0 => {
            (1..count as u32).fold(base, |product, _| b.op(Mul, [product, base]))
        }
        _ => {
            let whole =
                signed::operand(b, node, 1).map(|(id, _)| id).or_else(|| whole_numbers(b, exponent))?;
            return by_formula(b, node, target, |dtype| Some(by_squaring(b, b.cast(base, dtype), whole)));
        }
    };
    Some(broadcast_with(b, power, exponent).into())
}

/// Gives both operands one type.
fn of_floats(b: &Context, node: &Node) -> Option<Rewrite> {
    let (base, exponent) = (node.input(0)?, node.input(1)?);
    let (dtype, other) = (b.dtype(base)?, b.dtype(exponent)?);
    if other.is_integer() {
        return Some(node.clone().with_input(1, b.cast(exponent, dtype)).into());
    }
    (other != dtype)
        .then(|| b.cast(b.op(Pow, [base, exponent].map(|id| b.cast(id, DType::F32))), dtype).into())
}

/// A float constant as INT32, if that loses nothing.
fn whole_numbers(b: &Context, id: ValueId) -> Option<ValueId> {
    let tensor = b.tensor(id)?;
    let whole =
        |value: f64| Some(value as i128).filter(|&whole| value.fract() == 0.0 && DType::I32.holds(whole));
    let values: Vec<_> = tensor.floats()?.map(whole).collect::<Option<_>>()?;
    Some(b.constant(Tensor::from_ints(DType::I32, tensor.shape().into(), values)))
}

fn by_squaring(b: &Context, base: ValueId, exponent: ValueId) -> ValueId {
    let (mut square, exponent) = with_small_exponent(b, base, exponent);
    let factor = |square, bit: u32| {
        let is_set = with(b, Equal, with(b, Mod, with(b, Div, exponent, 1 << bit), 2), 1);
        b.op(Where, [is_set, square, like(b, base, 1)])
    };
    let mut product = factor(square, 0);
    for bit in 1..bit_length(b.fact(exponent).range.hi.value) {
        square = b.op(Mul, [square, square]);
        product = b.op(Mul, [product, factor(square, bit)]);
    }
    product
}

/// The same power with an exponent from 0 to below the width. Outside those, only the powers of 1 and -1
/// neither overflow nor round to 0, and they go by the exponent's parity.
fn with_small_exponent(b: &Context, mut base: ValueId, mut exponent: ValueId) -> (ValueId, ValueId) {
    let (range, width) = (b.fact(exponent).range, i128::from(width(b, base)));
    let parity = with(b, Mod, exponent, 2);
    if range.lo.value < 0 {
        let is_negative = with(b, Less, exponent, 0);
        let unit = b.op(Mul, [base, flag(b, base, with(b, Equal, b.op(Abs, [base]), 1))]);
        base = b.op(Where, [is_negative, unit, base]);
        exponent = with(b, Max, b.op(Where, [is_negative, with(b, Add, parity, 2), exponent]), 0);
    }
    if range.hi.value >= width {
        exponent = b.op(Min, [exponent, with(b, Add, parity, width - 2)]);
    }
    (base, exponent)
}

/// ReduceL2, rounded down.
pub fn norm(b: &Context, node: &Node, target: &Contract) -> Option<Rewrite> {
    // The squares may overflow where their root does not.
    let (x, dtype) = signed::operand(b, node, 0)?;
    let fits = b.fact(node.output(0)?).range.lo.value >= 0;
    let wide = if fits || dtype == DType::I64 { dtype } else { target.has_int64().then_some(DType::I64)? };
    let squares = Node { op: ReduceSumSquare, ..node.clone() }.with_input(0, b.cast(x, wide));
    Some(b.cast(square_root(b, *repeated(b, squares).first()?), dtype).into())
}

/// Rounds down. One step of Newton's method brings the root in floats to at most 1 too much.
fn square_root(b: &Context, x: ValueId) -> ValueId {
    let guess = b.cast(b.op(Sqrt, [b.cast(with(b, Max, x, 1), DType::F32)]), signed::dtype_of(b, x));
    let guess = with(b, Max, guess, 1);
    let root = with(b, Max, with(b, Div, b.op(Add, [guess, b.op(Div, [x, guess])]), 2), 1);
    b.op(Sub, [root, flag(b, x, b.op(Greater, [root, b.op(Div, [x, root])]))])
}

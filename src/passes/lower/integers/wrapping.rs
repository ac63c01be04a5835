//! Sums and products that wrap around, with no step that overflows.
//!
//! A GPU's instructions do wrap. But builders compile their kernels from C, where a signed overflow is
//! taken never to happen, so that `x * 3 < 0` may become `x < 0`.

use super::signed::{dtype_of, floor_div, like, low_bits, signed_low_bits, width, with};
use crate::graph::Op::{self, *};
use crate::graph::ValueId;
use crate::operators::Binary;
use crate::rewrite::Context;

/// The product of two digits then leaves a third of the type for sums.
const DIGITS: usize = 3;

/// Add, Sub or Mul, digit by digit unless the ranges show that the result fits.
pub fn wrapping(b: &Context, op: Op, x: ValueId, y: ValueId) -> ValueId {
    let binary = match op {
        Add => Binary::Add,
        Sub => Binary::Sub,
        _ => Binary::Mul,
    };
    if b.fact(x).range.apply(binary, b.fact(y).range).fits(dtype_of(b, x)) {
        return b.op(op, [x, y]);
    }
    let bits = width(b, x).div_ceil(DIGITS as u32);
    let (x, y) = (digits(b, x, bits), digits(b, y, bits));
    let column = |place: usize| match op {
        Mul => {
            let products = (0..=place).map(|index| b.op(Mul, [x[index], y[place - index]]));
            products.reduce(|sum, product| b.op(Add, [sum, product])).expect("a product in each column")
        }
        _ => b.op(op, [x[place], y[place]]),
    };
    number(b, std::array::from_fn(column), bits)
}

/// From the lowest. The highest has the sign.
fn digits(b: &Context, x: ValueId, bits: u32) -> [ValueId; DIGITS] {
    let base = like(b, x, 1 << bits);
    let upper = floor_div(b, x, base);
    [low_bits(b, x, bits), low_bits(b, upper, bits), floor_div(b, upper, base)]
}

/// Carries from each column to the next, and drops what leaves the last.
fn number(b: &Context, [low, middle, high]: [ValueId; DIGITS], bits: u32) -> ValueId {
    let base = like(b, low, 1 << bits);
    let middle = b.op(Add, [middle, floor_div(b, low, base)]);
    let high = b.op(Add, [high, floor_div(b, middle, base)]);
    let append = |upper, digit| b.op(Add, [with(b, Mul, upper, 1 << bits), low_bits(b, digit, bits)]);
    append(append(signed_low_bits(b, high, width(b, low) - 2 * bits), middle), low)
}

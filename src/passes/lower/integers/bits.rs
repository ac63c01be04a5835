//! Bitwise operators and shifts, as arithmetic on the two's complement.

use super::signed::{
    self, bit_length, broadcast_with, by_formula, dtype_of, flag, floor_div, like, low_bits, width, with,
};
use super::wrapping::wrapping;
use crate::graph::Op::*;
use crate::graph::{DType, Node, Tensor, ValueId};
use crate::passes::Contract;
use crate::rewrite::{Context, Rewrite};

/// A mask with more runs of ones than this takes fewer nodes bit by bit.
const MAX_RUNS: usize = 4;
/// ONNX Runtime adds integers in FLOAT64, which would round a sum of all the bits of an INT64.
const BITS_PER_SUM: usize = 32;

pub fn bitwise(b: &Context, node: &Node, target: &Contract) -> Option<Rewrite> {
    if b.fact(node.input(0)?).is(DType::Bool) {
        let op = match node.op {
            BitwiseAnd => And,
            BitwiseOr => Or,
            BitwiseXor => Xor,
            _ => Not,
        };
        return Some(Node { op, ..node.clone() }.into());
    }
    by_formula(b, node, target, |dtype| {
        let x = b.cast(node.input(0)?, dtype);
        if node.op == BitwiseNot {
            return Some(b.op(Sub, [like(b, x, -1), x]));
        }
        let y = b.cast(signed::operand(b, node, 1)?.0, dtype);
        // Each sum is of numbers that share no bit, so none overflows.
        let both = and(b, x, y);
        Some(match node.op {
            BitwiseAnd => both,
            BitwiseOr => b.op(Add, [x, b.op(Sub, [y, both])]),
            _ => b.op(Add, [b.op(Sub, [x, both]), b.op(Sub, [y, both])]),
        })
    })
}

fn and(b: &Context, x: ValueId, y: ValueId) -> ValueId {
    let by_mask = |x, mask| Some(broadcast_with(b, masked(b, x, b.fact(mask).range.exact()?)?, mask));
    by_mask(x, y).or_else(|| by_mask(y, x)).unwrap_or_else(|| bit_by_bit(b, x, y))
}

/// A run of ones keeps the difference of two remainders.
fn masked(b: &Context, x: ValueId, mask: i128) -> Option<ValueId> {
    if mask < 0 {
        return Some(b.op(Sub, [x, masked(b, x, !mask)?]));
    }
    let edges: Vec<_> = (0..width(b, x)).filter(|bit| (mask ^ mask << 1) >> bit & 1 == 1).collect();
    if edges.len() > 2 * MAX_RUNS {
        return None;
    }
    let run = |ends: &[u32]| match ends[0] {
        0 => low_bits(b, x, ends[1]),
        start => b.op(Sub, [low_bits(b, x, ends[1]), low_bits(b, x, start)]),
    };
    let sum = edges.chunks_exact(2).map(run).reduce(|sum, run| b.op(Add, [sum, run]));
    Some(sum.unwrap_or_else(|| with(b, Mul, x, 0)))
}

fn bit_by_bit(b: &Context, x: ValueId, y: ValueId) -> ValueId {
    let ranges = [x, y].map(|id| b.fact(id).range);
    let least_natural = ranges.iter().filter(|range| range.lo.value >= 0).map(|range| range.hi.value).min();
    let both = ranges[0].hull(ranges[1]);
    let count = bit_length(least_natural.unwrap_or(both.hi.value.max(!both.lo.value))).max(1);
    let common = common_bits(b, low_bits(b, x, count), low_bits(b, y, count), count);
    if least_natural.is_some() {
        return common;
    }
    // All further bits are copies of the sign.
    let are_negative = flag(b, x, with(b, Less, b.op(Max, [x, y]), 0));
    b.op(Add, [common, with(b, Mul, are_negative, -1 << count)])
}

/// Spreads the bits of two numbers below 2^count along a new last axis.
fn common_bits(b: &Context, x: ValueId, y: ValueId, count: u32) -> ValueId {
    if count == 1 {
        return b.op(Mul, [x, y]);
    }
    let operands = [x, y].map(|id| b.unsqueeze(id, &[-1]));
    let sum = |powers: &[i128]| {
        let powers =
            b.constant(Tensor::from_ints(dtype_of(b, x), vec![powers.len()], powers.iter().copied()));
        let bits = operands.map(|id| with(b, Mod, b.op(Div, [id, powers]), 2));
        b.reduce(ReduceSum, b.op(Mul, [b.op(Mul, bits), powers]), &[-1], false)
    };
    let powers: Vec<_> = (0..count).map(|bit| 1 << bit).collect();
    powers.chunks(BITS_PER_SUM).map(sum).reduce(|low, high| b.op(Add, [low, high])).expect("several bits")
}

/// A shift by a negative number, or by the whole width, leaves nothing but the sign of a right shift.
pub fn shift(b: &Context, node: &Node, target: &Contract) -> Option<Rewrite> {
    by_formula(b, node, target, |dtype| {
        let (x, (places, _)) = (b.cast(node.input(0)?, dtype), signed::operand(b, node, 1)?);
        let width = i128::from(width(b, x));
        if node.string("direction")? == "LEFT" {
            let factors = by_places(b, places, dtype, |n| if (0..width).contains(&n) { 1 << n } else { 0 });
            return Some(wrapping(b, Mul, x, factors));
        }
        // The type cannot hold the divisor that leaves only the sign, so that takes a second step.
        let last = width - 2;
        let is_within = |n| (0..=last).contains(&n);
        let most = floor_div(b, x, by_places(b, places, dtype, |n| 1 << if is_within(n) { n } else { last }));
        let range = b.fact(places).range;
        Some(match is_within(range.lo.value) && is_within(range.hi.value) {
            true => most,
            false => floor_div(b, most, by_places(b, places, dtype, |n| if is_within(n) { 1 } else { 2 })),
        })
    })
}

/// Looks up a function of a shift's places that is the same for all negative ones, and for all from the width on.
fn by_places(b: &Context, places: ValueId, dtype: DType, entry: impl Fn(i128) -> i128) -> ValueId {
    let range = b.fact(places).range;
    let [first, last] = [range.lo, range.hi].map(|bound| bound.value.clamp(-1, dtype.bits() as i128));
    let entries: Vec<_> = (first..=last).map(entry).collect();
    let table = b.constant(Tensor::from_ints(dtype, vec![entries.len()], entries));
    b.op(Gather, [table, with(b, Sub, with(b, Min, with(b, Max, places, first), last), first)])
}

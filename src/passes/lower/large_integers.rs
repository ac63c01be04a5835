//! Operators on INT32 that a target computes in FLOAT32, in steps that are small enough to be exact there.

use crate::analysis::Dim;
use crate::graph::{DType, Node, Op, ValueId};
use crate::operators::axis_index;
use crate::rewrite::{Context, Rewrite};

/// FLOAT32 has every integer up to this.
const MAX_EXACT: i128 = 1 << 24;
/// Splits an INT32 into two parts that are both far below that.
const HALF_BASE: f64 = 65536.0;

/// The remainder of large integers with the divisor's sign, from the one with the dividend's.
pub fn remainder(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, divisor) = (node.input(0)?, node.input(1)?);
    let [dividends, divisors] = [x, divisor].map(|id| b.fact(id));
    let is_small = magnitude(b, x).max(magnitude(b, divisor)) <= MAX_EXACT;
    if node.flag("fmod") || !is_int32_data(b, x) || is_small {
        return None;
    }
    let rest = b.op_with(Op::Mod, [x, divisor], [("fmod", 1.into())]);
    let zero = b.number(DType::I32, 0.0);
    let is_negative = |id| b.op(Op::Less, [id, zero]);
    let has_other_sign = match (dividends.range.lo.value >= 0, divisors.range.lo.value > 0) {
        (true, true) => return Some(rest.into()),
        (false, true) => is_negative(rest),
        (_, false) => b.op(
            Op::Or,
            [
                b.op(Op::And, [is_negative(rest), b.op(Op::Greater, [divisor, zero])]),
                b.op(Op::And, [is_negative(divisor), b.op(Op::Greater, [rest, zero])]),
            ],
        ),
    };
    Some(b.op(Op::Add, [rest, b.op(Op::Where, [has_other_sign, divisor, zero])]).into())
}

/// Sums digit by digit, in a base so small that no sum of digits is rounded.
pub fn sum(b: &Context, node: &Node) -> Option<Rewrite> {
    let x = node.input(0).filter(|&x| is_int32_data(b, x))?;
    let (terms, mut greatest) = (count_terms(b, node)?.range().hi.value.max(2), magnitude(b, x));
    let base = Some(MAX_EXACT / terms).filter(|&base| 2 <= base && base < greatest)?;
    let divisor = b.number(DType::I32, base as f64);
    let (mut rest, mut digits) = (x, vec![]);
    while greatest > base {
        digits.push(b.op_with(Op::Mod, [rest, divisor], [("fmod", 1.into())]));
        (rest, greatest) = (b.op(Op::Div, [rest, divisor]), greatest / base);
    }
    // Otherwise this rule would meet its own sums again.
    if digits.iter().chain([&rest]).any(|&digit| magnitude(b, digit) > base) {
        return None;
    }
    let add_digit = |higher, &digit| b.op(Op::Add, [b.op(Op::Mul, [higher, divisor]), like(b, node, digit)]);
    Some(digits.iter().rev().fold(like(b, node, rest), add_digit).into())
}

/// The extreme of the upper halves, and then that of the lower halves among those that have it.
pub fn extreme(b: &Context, node: &Node) -> Option<Rewrite> {
    let x = node.input(0).filter(|&x| is_int32_data(b, x) && magnitude(b, x) > MAX_EXACT)?;
    // The minimum of nothing is the greatest integer, which cannot be put together from two such halves.
    if node.op == Op::ReduceMin && !count_terms(b, node)?.is_at_least(1) {
        return None;
    }
    let base = b.number(DType::I32, HALF_BASE);
    let (upper, lower) = (b.op(Op::Div, [x, base]), b.op_with(Op::Mod, [x, base], [("fmod", 1.into())]));
    if magnitude(b, upper).max(magnitude(b, lower)) > MAX_EXACT {
        return None;
    }
    let is_best = b.op(Op::Equal, [upper, like(b, &node.clone().with("keepdims", 1.into()), upper)]);
    let loser = b.number(DType::I32, if node.op == Op::ReduceMax { -HALF_BASE } else { HALF_BASE });
    let best_lower = like(b, node, b.op(Op::Where, [is_best, lower, loser]));
    Some(b.op(Op::Add, [b.op(Op::Mul, [like(b, node, upper), base]), best_lower]).into())
}

/// The same reduction of another tensor.
fn like(b: &Context, reduction: &Node, x: ValueId) -> ValueId {
    b.all_results(Node { name: String::new(), ..reduction.clone() }.with_input(0, x))[0]
}

fn count_terms(b: &Context, reduction: &Node) -> Option<Dim> {
    let shape = b.fact(reduction.input(0)?).shape.clone()?;
    let size = |axis| Some(shape[axis_index(axis, shape.len())?].clone());
    let sizes = match reduction.input(1) {
        Some(axes) => b.fact(axes).ints()?.into_iter().map(size).collect::<Option<_>>()?,
        None => shape,
    };
    Some(Dim::product(&sizes))
}

/// Sizes are computed on the CPU, and exactly.
fn is_int32_data(b: &Context, id: ValueId) -> bool {
    let fact = b.fact(id);
    fact.is(DType::I32) && !fact.dims().is_some_and(|dims| dims.iter().all(Dim::is_size))
}

fn magnitude(b: &Context, id: ValueId) -> i128 {
    let range = b.fact(id).range;
    range.hi.value.max(range.lo.value.saturating_neg())
}

//! Elementwise functions of real numbers. Where the textbook's formula would lose all digits, another is used.

use std::f64::consts::{LN_2, LN_10, PI};

use super::Arguments;
use super::arithmetic::namesake;
use crate::graph::{DType, Op, ValueId};
use crate::torch::machine::{Machine, Outcome, require};

operators! {
    "sqrt exp log reciprocal erf sin cos tan asin acos atan sinh cosh asinh acosh atanh" "self" =>
        |m, a| Ok(m.op(namesake(a.name), [a.this_as_float()?])),
    "rsqrt exp2 expm1 log2 log10 log1p erfc deg2rad rad2deg sinc" "self" => derived,
    "logit" "self eps=None" => logit,
    "atan2" "self other" => atan2,
    "hypot" "self other" => |m, a| a.promoted_to_float(["self", "other"]).map(|[x, y]| hypot(m, x, y)),
    "logaddexp" "self other" => log_add_exp,
    "xlogy" "self:any other" => x_log_y,
    "copysign" "self other" => copy_sign,
    "signbit" "self" => |m, a| a.this_as_float().map(|x| has_minus_sign(m, x)),
    "ldexp" "self other" => |m, a| a.promoted_to_float(["self", "other"]).map(|[x, power]| m.mul(x, m.op(Op::Pow, [m.like(x, 2.0), power]))),
}

fn derived(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let x = a.this_as_float()?;
    let of = |op, x| m.op(op, [x]);
    Ok(match a.name {
        "rsqrt" => of(Op::Reciprocal, of(Op::Sqrt, x)),
        "exp2" => m.op(Op::Pow, [m.like(x, 2.0), x]),
        "expm1" => expm1(m, x),
        "log2" => m.with(Op::Div, of(Op::Log, x), LN_2),
        "log10" => m.with(Op::Div, of(Op::Log, x), LN_10),
        "log1p" => log1p(m, x),
        "erfc" => erfc(m, x),
        "deg2rad" => m.with(Op::Mul, x, PI / 180.0),
        "rad2deg" => m.with(Op::Mul, x, 180.0 / PI),
        _ => {
            let angle = m.with(Op::Mul, x, PI);
            m.choose(m.with(Op::Equal, x, 0.0), m.like(x, 1.0), m.div(of(Op::Sin, angle), angle))
        }
    })
}

/// How many terms a series needs, given those for FLOAT32.
fn terms(m: &Machine, x: ValueId, count: u32) -> u32 {
    if m.dtype(x) == Some(DType::F64) { 2 * count } else { count }
}

/// `series` up to `limit`, and `formula` beyond. The series only sees what it converges for.
fn near_zero(
    m: &Machine,
    x: ValueId,
    limit: f64,
    series: impl Fn(ValueId) -> ValueId,
    formula: ValueId,
) -> ValueId {
    let small = m.op(Op::Clip, [x, m.like(x, -limit), m.like(x, limit)]);
    m.choose(m.with(Op::Less, m.op(Op::Abs, [x]), limit), series(small), formula)
}

fn expm1(m: &Machine, x: ValueId) -> ValueId {
    let taylor = |x| {
        let nest = |inner, power: u32| m.with(Op::Add, m.mul(m.with(Op::Div, x, power.into()), inner), 1.0);
        m.mul(x, (2..=terms(m, x, 6)).rev().fold(m.like(x, 1.0), nest))
    };
    near_zero(m, x, 0.25, taylor, m.with(Op::Sub, m.op(Op::Exp, [x]), 1.0))
}

/// Near zero, twice the atanh of `x / (2 + x)`.
fn log1p(m: &Machine, x: ValueId) -> ValueId {
    let series = |x| {
        let z = m.div(x, m.with(Op::Add, x, 2.0));
        let square = m.mul(z, z);
        let coefficient = |term: u32| m.like(x, 2.0 / f64::from(2 * term + 1));
        let last = terms(m, x, 3);
        m.mul(
            z,
            (0..last)
                .rev()
                .fold(coefficient(last), |inner, term| m.add(m.mul(inner, square), coefficient(term))),
        )
    };
    near_zero(m, x, 0.25, series, m.op(Op::Log, [m.with(Op::Add, x, 1.0)]))
}

/// In the tail, by the even part of Laplace's continued fraction.
fn erfc(m: &Machine, x: ValueId) -> ValueId {
    const TAIL: std::ops::Range<f64> = 1.5..30.0;
    let large = m.op(Op::Clip, [x, m.like(x, TAIL.start), m.like(x, TAIL.end)]);
    let (square, depth) = (m.mul(large, large), terms(m, x, 10));
    let base = |level: u32| m.with(Op::Add, square, 2.0 * f64::from(level) + 0.5);
    let nest = |inner, level: u32| {
        m.sub(base(level - 1), m.div(m.like(x, f64::from(level * (2 * level - 1)) / 2.0), inner))
    };
    let denominator = m.with(Op::Mul, (1..=depth).rev().fold(base(depth), nest), PI.sqrt());
    let tail = m.div(m.mul(large, m.op(Op::Exp, [m.op(Op::Neg, [square])])), denominator);
    m.choose(m.with(Op::Greater, x, TAIL.start), tail, m.sub(m.like(x, 1.0), m.op(Op::Erf, [x])))
}

/// Scaled by the longer side, since the squares may leave the range where the result does not.
fn hypot(m: &Machine, x: ValueId, y: ValueId) -> ValueId {
    let sides = [x, y].map(|side| m.op(Op::Abs, [side]));
    let (long, short) = (m.op(Op::Max, sides), m.op(Op::Min, sides));
    // Two zeros or two infinities have no quotient.
    let ratio = m.choose(m.op(Op::Equal, sides), m.like(x, 1.0), m.div(short, long));
    let length = m.mul(long, m.op(Op::Sqrt, [m.with(Op::Add, m.mul(ratio, ratio), 1.0)]));
    // An infinite side decides even beside a NaN.
    let is_infinite = m.op(Op::Or, sides.map(|side| m.with(Op::Equal, side, f64::INFINITY)));
    m.choose(is_infinite, m.like(x, f64::INFINITY), length)
}

fn logit(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let mut x = a.this_as_float()?;
    if a.has("eps") {
        require(a.float("eps")? <= 0.5, "an eps above 0.5")?;
        x = m.op(Op::Clip, [x, m.like(x, a.float("eps")?), m.like(x, 1.0 - a.float("eps")?)]);
    }
    Ok(m.op(Op::Log, [m.div(x, m.sub(m.like(x, 1.0), x))]))
}

fn atan2(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    a.promoted_to_float(["self", "other"]).map(|[y, x]| angle(m, y, x))
}

pub fn angle(m: &Machine, y: ValueId, x: ValueId) -> ValueId {
    let slope = m.choose(m.with(Op::Equal, y, 0.0), y, m.div(y, x));
    let half_turn = m.choose(has_minus_sign(m, y), m.like(x, -PI), m.like(x, PI));
    m.add(m.op(Op::Atan, [slope]), m.choose(has_minus_sign(m, x), half_turn, m.like(x, 0.0)))
}

fn log_add_exp(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [x, y] = a.promoted_to_float(["self", "other"])?;
    // The difference of two infinities is NaN.
    let gap = m.choose(m.op(Op::Equal, [x, y]), m.like(x, 0.0), m.op(Op::Abs, [m.sub(x, y)]));
    Ok(m.add(m.op(Op::Max, [x, y]), log1p(m, m.op(Op::Exp, [m.op(Op::Neg, [gap])]))))
}

fn x_log_y(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [x, y] = a.promoted_to_float(["self", "other"])?;
    let is_zero = m.op(Op::And, [m.with(Op::Equal, x, 0.0), m.op(Op::Not, [m.op(Op::IsNaN, [y])])]);
    Ok(m.choose(is_zero, m.like(x, 0.0), m.mul(x, m.op(Op::Log, [y]))))
}

/// Also for -0, whose reciprocal is negative.
fn has_minus_sign(m: &Machine, x: ValueId) -> ValueId {
    m.op(Op::Or, [x, m.op(Op::Reciprocal, [x])].map(|x| m.with(Op::Less, x, 0.0)))
}

fn copy_sign(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [x, sign] = a.promoted_to_float(["self", "other"])?;
    Ok(m.mul(m.op(Op::Abs, [x]), m.choose(has_minus_sign(m, sign), m.like(x, -1.0), m.like(x, 1.0))))
}

//! Elementwise arithmetic.

use std::f64::consts::{LN_2, LN_10, PI};

use super::Arguments;
use crate::graph::{DType, Op, ValueId};
use crate::torchscript::machine::{Machine, Outcome, unsupported};

operators! {
    "add sub" "self:any other alpha=1" => |m, a| scaled_sum(m, a, ["self", "other"]),
    "rsub" "self other alpha=1" => |m, a| scaled_sum(m, a, ["other", "self"]),
    "mul" "self:any other" => |m, a| a.promoted(["self", "other"]).map(|operands| unless_bool(m, Op::Mul, Op::And, operands)),
    "div true_divide" "self:any other * rounding_mode=None" => divide,
    "floor_divide" "self:any other" => |m, a| a.promoted(["self", "other"]).and_then(|[x, y]| floor_divide(m, x, y)),
    "remainder" "self:any other" => |m, a| a.promoted(["self", "other"]).and_then(|[x, y]| remainder(m, x, y)),
    "fmod" "self other" => |m, a| a.promoted(["self", "other"]).and_then(|[x, y]| truncated_remainder(m, x, y)),
    "pow" "self:any exponent" => power,
    "square" "self" => |m, a| a.this().map(|x| m.mul(x, x)),
    "minimum min" "self other:tensor" => |m, a| a.promoted(["self", "other"]).map(|operands| unless_bool(m, Op::Min, Op::And, operands)),
    "maximum max" "self other:tensor" => |m, a| a.promoted(["self", "other"]).map(|operands| unless_bool(m, Op::Max, Op::Or, operands)),
    "clamp clamp_min" "self min=None max=None" => clamp,
    "clamp_max" "self max" => clamp,
    "neg abs sign" "self" => |m, a| Ok(m.op(namesake(a.name), [a.this()?])),
    "floor ceil round trunc" "self" => rounded,
    "frac" "self" => |m, a| a.this().map(|x| m.sub(x, truncate(m, x))),
    "sqrt exp log reciprocal erf sin cos tan asin acos atan sinh cosh asinh acosh atanh" "self" =>
        |m, a| Ok(m.op(namesake(a.name), [a.this_as_float()?])),
    "rsqrt exp2 expm1 log2 log10 log1p erfc deg2rad rad2deg sinc" "self" => derived,
    "logit" "self eps=None" => logit,
    "atan2" "self other" => atan2,
    "hypot" "self other" => |m, a| a.promoted_to_float(["self", "other"]).map(|[x, y]| m.op(Op::Sqrt, [m.add(m.mul(x, x), m.mul(y, y))])),
    "logaddexp" "self other" => log_add_exp,
    "xlogy" "self:any other" => x_log_y,
    "addcmul addcdiv" "self tensor1 tensor2 * value=1" => add_combined,
    "lerp" "self end weight" => |m, a| a.promoted(["self", "end", "weight"]).map(|[x, end, weight]| m.add(x, m.mul(weight, m.sub(end, x)))),
    "nan_to_num" "self nan=None posinf=None neginf=None" => nan_to_num,
}

/// ONNX's operator for the many of PyTorch's that differ from it by a capital letter.
pub fn namesake(name: &str) -> Op {
    Op::standard(&(name[..1].to_uppercase() + &name[1..])).expect("each such row has a recorded case")
}

fn unless_bool(m: &Machine, op: Op, on_bool: Op, operands: [ValueId; 2]) -> ValueId {
    m.op(if m.dtype(operands[0]) == Some(DType::Bool) { on_bool } else { op }, operands)
}

fn scaled_sum(m: &Machine, a: &Arguments, names: [&str; 2]) -> Outcome<ValueId> {
    let [x, y] = a.promoted(names)?;
    let y = if a.float("alpha").is_ok_and(|alpha| alpha == 1.0) {
        y
    } else {
        unless_bool(m, Op::Mul, Op::And, [y, a.like("alpha", y)?])
    };
    Ok(if a.name == "add" { unless_bool(m, Op::Add, Op::Or, [x, y]) } else { m.sub(x, y) })
}

fn divide(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let are_integers = !m.promoted_type([a.value("self"), a.value("other")])?.is_float();
    let is_old = m.version < 4 && a.name != "true_divide";
    let operands = || a.promoted(["self", "other"]);
    match a.text("rounding_mode") {
        "floor" => operands().and_then(|[x, y]| floor_divide(m, x, y)),
        mode if are_integers && (mode == "trunc" || is_old) => operands().map(|[x, y]| m.div(x, y)),
        "trunc" => operands().map(|[x, y]| truncate(m, m.div(x, y))),
        "" => a.promoted_to_float(["self", "other"]).map(|[x, y]| m.div(x, y)),
        other => unsupported(format!("the rounding mode {other}")),
    }
}

pub fn floor_divide(m: &Machine, x: ValueId, y: ValueId) -> Outcome<ValueId> {
    if m.is_at_least(x, 0) && m.is_at_least(y, 0) {
        return Ok(m.div(x, y));
    }
    let quotient = m.div(m.sub(x, remainder(m, x, y)?), y);
    Ok(if m.type_of(x)?.is_float() { m.op(Op::Round, [quotient]) } else { quotient })
}

/// With the sign of the divisor.
pub fn remainder(m: &Machine, x: ValueId, y: ValueId) -> Outcome<ValueId> {
    if m.type_of(x)?.is_integer() {
        return Ok(m.op(Op::Mod, [x, y]));
    }
    let rest = truncated_remainder(m, x, y)?;
    Ok(m.choose(m.with(Op::Less, m.mul(m.op(Op::Sign, [rest]), y), 0.0), m.add(rest, y), rest))
}

fn truncated_remainder(m: &Machine, x: ValueId, y: ValueId) -> Outcome<ValueId> {
    Ok(if m.type_of(x)?.is_float() {
        m.op_with(Op::Mod, [x, y], [("fmod", 1.into())])
    } else {
        m.sub(x, m.mul(m.div(x, y), y))
    })
}

fn truncate(m: &Machine, x: ValueId) -> ValueId {
    m.choose(m.with(Op::Less, x, 0.0), m.op(Op::Ceil, [x]), m.op(Op::Floor, [x]))
}

fn rounded(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let x = a.this()?;
    Ok(match a.name {
        _ if m.type_of(x)?.is_integer() => x,
        "trunc" => truncate(m, x),
        name => m.op(namesake(name), [x]),
    })
}

fn power(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [x, exponent] = a.promoted(["self", "exponent"])?;
    // Runtimes take powers of integers through floats.
    match m.known(exponent).filter(|_| m.rank(exponent) == Some(0)) {
        Some(times @ 1..=4) if m.type_of(x)?.is_integer() => Ok(m.product(&vec![x; times as usize])),
        _ => Ok(m.op(Op::Pow, [x, exponent])),
    }
}

fn clamp(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let dtype = m.promoted_type(
        ["self", "min", "max"].into_iter().filter(|name| a.has(name)).map(|name| a.value(name)),
    )?;
    let limit = |name| a.has(name).then(|| m.as_type(a.value(name), dtype)).transpose();
    let (x, least, greatest) = (m.cast(a.this()?, dtype), limit("min")?, limit("max")?);
    let is_constant = |limit: &ValueId| m.rank(*limit) == Some(0) && m.values().constant(*limit).is_some();
    if dtype.is_float() && least.iter().chain(&greatest).all(is_constant) {
        return Ok(m.node::<1>(Op::Clip, &[Some(x), least, greatest], [])[0]);
    }
    Ok([(Op::Max, least), (Op::Min, greatest)]
        .into_iter()
        .fold(x, |x, (op, limit)| limit.map_or(x, |limit| m.op(op, [x, limit]))))
}

fn derived(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let x = a.this_as_float()?;
    let of = |op, x| m.op(op, [x]);
    Ok(match a.name {
        "rsqrt" => of(Op::Reciprocal, of(Op::Sqrt, x)),
        "exp2" => m.op(Op::Pow, [m.like(x, 2.0), x]),
        "expm1" => m.with(Op::Sub, of(Op::Exp, x), 1.0),
        "log2" => m.with(Op::Div, of(Op::Log, x), LN_2),
        "log10" => m.with(Op::Div, of(Op::Log, x), LN_10),
        "log1p" => of(Op::Log, m.with(Op::Add, x, 1.0)),
        "erfc" => m.sub(m.like(x, 1.0), of(Op::Erf, x)),
        "deg2rad" => m.with(Op::Mul, x, PI / 180.0),
        "rad2deg" => m.with(Op::Mul, x, 180.0 / PI),
        _ => {
            let angle = m.with(Op::Mul, x, PI);
            m.choose(m.with(Op::Equal, x, 0.0), m.like(x, 1.0), m.div(of(Op::Sin, angle), angle))
        }
    })
}

fn logit(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let mut x = a.this_as_float()?;
    if a.has("eps") {
        x = m.op(Op::Clip, [x, m.like(x, a.float("eps")?), m.like(x, 1.0 - a.float("eps")?)]);
    }
    Ok(m.op(Op::Log, [m.div(x, m.sub(m.like(x, 1.0), x))]))
}

fn atan2(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    a.promoted_to_float(["self", "other"]).map(|[y, x]| angle(m, y, x))
}

pub fn angle(m: &Machine, y: ValueId, x: ValueId) -> ValueId {
    let slope = m.choose(m.with(Op::Equal, y, 0.0), y, m.div(y, x));
    let half_turn = m.choose(m.with(Op::Less, y, 0.0), m.like(x, -PI), m.like(x, PI));
    m.add(m.op(Op::Atan, [slope]), m.choose(m.with(Op::Less, x, 0.0), half_turn, m.like(x, 0.0)))
}

fn log_add_exp(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [x, y] = a.promoted_to_float(["self", "other"])?;
    // The difference of two infinities is NaN.
    let gap = m.choose(m.op(Op::Equal, [x, y]), m.like(x, 0.0), m.op(Op::Abs, [m.sub(x, y)]));
    Ok(m.add(m.op(Op::Max, [x, y]), m.op(Op::Softplus, [m.op(Op::Neg, [gap])])))
}

fn x_log_y(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [x, y] = a.promoted_to_float(["self", "other"])?;
    Ok(m.choose(m.with(Op::Equal, x, 0.0), x, m.mul(x, m.op(Op::Log, [y]))))
}

fn add_combined(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [x, first, second] = a.promoted(["self", "tensor1", "tensor2"])?;
    Ok(m.add(
        x,
        m.op(
            if a.name == "addcmul" { Op::Mul } else { Op::Div },
            [m.mul(first, a.like("value", x)?), second],
        ),
    ))
}

fn nan_to_num(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let x = a.this()?;
    let greatest = match m.type_of(x)? {
        DType::F16 => half::f16::MAX.into(),
        DType::BF16 => half::bf16::MAX.into(),
        DType::F32 => f32::MAX.into(),
        DType::F64 => f64::MAX,
        _ => return Ok(x),
    };
    let tests =
        [m.op(Op::IsNaN, [x]), m.with(Op::Equal, x, f64::INFINITY), m.with(Op::Equal, x, f64::NEG_INFINITY)];
    let mut cases = tests.into_iter().zip([("nan", 0.0), ("posinf", greatest), ("neginf", -greatest)]);
    cases.try_fold(x, |y, (test, (name, default))| {
        Ok(m.choose(test, if a.has(name) { a.like(name, x)? } else { m.like(x, default) }, y))
    })
}

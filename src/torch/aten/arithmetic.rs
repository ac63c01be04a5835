//! Elementwise arithmetic.

use super::Arguments;
use crate::graph::{DType, Op, ValueId};
use crate::torch::machine::{Machine, Outcome, Value, unsupported};

operators! {
    "add sub" "self:any other alpha=1" => |m, a| scaled_sum(m, a, ["self", "other"]),
    "rsub" "self other alpha=1" => |m, a| scaled_sum(m, a, ["other", "self"]),
    "mul" "self:any other" => |m, a| a.promoted(["self", "other"]).map(|operands| unless_bool(m, Op::Mul, Op::And, operands)),
    "div true_divide" "self:any other * rounding_mode=None" => divide,
    "floor_divide" "self:any other" => |m, a| a.promoted(["self", "other"]).and_then(|[x, y]| floor_divide(m, x, y)),
    "remainder" "self:any other" => |m, a| a.promoted(["self", "other"]).and_then(|[x, y]| remainder(m, x, y)),
    "fmod" "self other" => |m, a| a.promoted(["self", "other"]).and_then(|[x, y]| truncated_remainder(m, x, y)),
    "pow" "self:any exponent" => power,
    "square" "self" => |m, a| m.as_type(a.value("self"), m.promoted_type([a.value("self"), &Value::Int(2)])?).map(|x| m.mul(x, x)),
    "minimum min" "self other:tensor" => |m, a| a.promoted(["self", "other"]).map(|operands| unless_bool(m, Op::Min, Op::And, operands)),
    "maximum max" "self other:tensor" => |m, a| a.promoted(["self", "other"]).map(|operands| unless_bool(m, Op::Max, Op::Or, operands)),
    "clamp clamp_min" "self min=None max=None" => clamp,
    "clamp_max" "self max" => clamp,
    "neg abs sign" "self" => signed,
    "floor ceil round trunc" "self" => rounded,
    "frac" "self" => |m, a| a.this().map(|x| m.sub(x, truncate(m, x))),
    "addcmul addcdiv" "self tensor1 tensor2 * value=1" => add_combined,
    "lerp" "self end weight" => interpolate,
    "nan_to_num" "self nan=None posinf=None neginf=None" => nan_to_num,
    "round" "self * decimals" => round_to_decimals,
    "fmin fmax" "self other" => ignoring_nan,
    "heaviside" "self values" => |m, a| a.promoted(["self", "values"]).map(|[x, at_zero]| step(m, x, at_zero)),
    "float_power" "self:any exponent" => |m, a| Ok(m.op(Op::Pow, a.all_as(["self", "exponent"], DType::F64)?)),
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
    if !m.type_of(x)?.is_float() {
        return Ok(quotient);
    }
    let rounded = m.op(Op::Round, [quotient]);
    Ok(if m.fact(y).span.exact().is_some_and(|y| y != 0.0) {
        rounded
    } else {
        m.choose(m.with(Op::Equal, y, 0.0), m.div(x, y), rounded)
    })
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
        _ if m.type_of(x)?.is_float() || m.is_at_least(exponent, 0) => Ok(m.op(Op::Pow, [x, exponent])),
        _ => {
            // PyTorch gives 0 for this, as it does for a base of 2.
            let divides_by_zero = m.op(Op::And, [m.with(Op::Equal, x, 0.0), m.with(Op::Less, exponent, 0.0)]);
            Ok(m.op(Op::Pow, [m.choose(divides_by_zero, m.like(x, 2.0), x), exponent]))
        }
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
    Ok([(Op::Max, Op::Or, least), (Op::Min, Op::And, greatest)]
        .into_iter()
        .fold(x, |x, (op, on_bool, limit)| limit.map_or(x, |limit| unless_bool(m, op, on_bool, [x, limit]))))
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

fn signed(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let x = a.this()?;
    Ok(match (a.name, m.type_of(x)?) {
        ("neg", DType::U8) => m.sub(m.like(x, 0.0), x),
        ("sign", DType::Bool) => x,
        (name, _) => m.op(namesake(name), [x]),
    })
}

fn round_to_decimals(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (x, decimals) = (a.this()?, a.float("decimals")?);
    let (scale, [there, back]) =
        (10f64.powf(decimals.abs()), if decimals < 0.0 { [Op::Div, Op::Mul] } else { [Op::Mul, Op::Div] });
    Ok(m.with(back, m.op(Op::Round, [m.with(there, x, scale)]), scale))
}

/// From the nearer end, so that both ends are exact.
fn interpolate(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [start, end, weight] = a.promoted(["self", "end", "weight"])?;
    let gap = m.sub(end, start);
    let from_start = || m.add(start, m.mul(weight, gap));
    let from_end = || m.add(end, m.mul(m.with(Op::Sub, weight, 1.0), gap));
    Ok(match m.fact(weight).span.exact() {
        Some(weight) if weight.abs() < 0.5 => from_start(),
        Some(_) => from_end(),
        None => m.choose(m.with(Op::Less, m.op(Op::Abs, [weight]), 0.5), from_start(), from_end()),
    })
}

fn ignoring_nan(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [x, y] = a.promoted(["self", "other"])?;
    let or_else =
        |x, y| if m.dtype(x).is_some_and(DType::is_float) { m.choose(m.op(Op::IsNaN, [x]), y, x) } else { x };
    let (op, on_bool) = if a.name == "fmin" { (Op::Min, Op::And) } else { (Op::Max, Op::Or) };
    Ok(unless_bool(m, op, on_bool, [or_else(x, y), or_else(y, x)]))
}

fn step(m: &Machine, x: ValueId, at_zero: ValueId) -> ValueId {
    let elsewhere = m.choose(m.with(Op::Greater, x, 0.0), m.like(x, 1.0), m.like(x, 0.0));
    m.choose(m.with(Op::Equal, x, 0.0), at_zero, elsewhere)
}

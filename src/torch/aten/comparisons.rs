//! Comparisons, logic, and choices by a mask.

use super::Arguments;
use crate::graph::{DType, Op, Tensor, ValueId};
use crate::torch::machine::{Machine, Outcome, Value, require};

operators! {
    "eq ne lt le gt ge" "self:any other" => |m, a| a.promoted(["self", "other"]).map(|[x, y]| compare(m, a.name, x, y)),
    "isclose" "self other rtol=1e-5 atol=1e-8 equal_nan=False" => is_close,
    "isnan isinf isfinite isposinf isneginf" "self" => classify,
    "logical_not" "self" => |m, a| Ok(m.op(Op::Not, a.all_as(["self"], DType::Bool)?)),
    "logical_and logical_or logical_xor" "self other" => |m, a| a.all_as(["self", "other"], DType::Bool).and_then(|[x, y]| bitwise(m, a.name, x, y)),
    "bitwise_not" "self" => not,
    "bitwise_and bitwise_or bitwise_xor __and__ __or__ __xor__" "self:any other" =>
        |m, a| a.promoted(["self", "other"]).and_then(|[x, y]| bitwise(m, a.name, x, y)),
    "__lshift__ __rshift__" "self:any other" => shift,
    "where" "condition self:any other" => choose,
    "masked_fill" "self mask value" => |m, a| a.this().and_then(|x| Ok(m.choose(m.cast(a.tensor("mask")?, DType::Bool), a.like("value", x)?, x))),
    "triu tril" "self diagonal=0" => triangle,
    "isin" "self:any other * assume_unique=False invert=False" => is_in,
}

pub fn compare(m: &Machine, name: &str, x: ValueId, y: ValueId) -> ValueId {
    let operands = [x, y].map(|x| if m.dtype(x) == Some(DType::Bool) { m.cast(x, DType::I32) } else { x });
    match name {
        "eq" => m.op(Op::Equal, operands),
        "ne" => m.op(Op::Not, [m.op(Op::Equal, operands)]),
        "lt" => m.op(Op::Less, operands),
        "le" => m.op(Op::LessOrEqual, operands),
        "gt" => m.op(Op::Greater, operands),
        _ => m.op(Op::GreaterOrEqual, operands),
    }
}

/// `name` ends in `and`, `or` or `xor`, underscores aside.
pub fn bitwise(m: &Machine, name: &str, x: ValueId, y: ValueId) -> Outcome<ValueId> {
    let (logical, bitwise) = match name.trim_end_matches('_').rsplit('_').next() {
        Some("and") => (Op::And, Op::BitwiseAnd),
        Some("or") => (Op::Or, Op::BitwiseOr),
        _ => (Op::Xor, Op::BitwiseXor),
    };
    Ok(m.op(if m.type_of(x)? == DType::Bool { logical } else { bitwise }, [x, y]))
}

fn not(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let x = a.this()?;
    Ok(match m.type_of(x)? {
        DType::Bool => m.op(Op::Not, [x]),
        dtype => m.sub(m.like(x, if dtype == DType::U8 { 255.0 } else { -1.0 }), x),
    })
}

/// ONNX only shifts unsigned integers.
fn shift(m: &Machine, a: &Arguments) -> Outcome<super::Returned> {
    let [x, bits] = a.promoted(["self", "other"])?;
    let (dtype, counts) = (m.type_of(x)?, m.fact(bits).range);
    require(
        dtype.is_integer() && counts.lo.value >= 0 && counts.hi.value < dtype.bits() as i128 - 1,
        "a count that may be negative or shift all bits out; give it a --range",
    )?;
    let powers = Tensor::from_ints(
        dtype,
        vec![counts.hi.value as usize + 1],
        (0..=counts.hi.value).map(|count| 1 << count),
    );
    let factor = match m.known(bits).filter(|_| m.rank(bits) == Some(0)) {
        Some(count) => m.constant(Tensor::scalar(dtype, 1 << count)),
        None => m.gather(m.constant(powers), 0, m.cast(bits, DType::I64)),
    };
    let shifted = if a.name == "__lshift__" {
        m.mul(x, factor)
    } else {
        super::arithmetic::floor_divide(m, x, factor)?
    };
    Ok(if a.all().all(Value::is_number) { m.number_in(shifted)?.into() } else { shifted.into() })
}

fn is_close(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [x, y] = a.promoted_to_float(["self", "other"])?;
    let (gap, slack) = (
        m.op(Op::Abs, [m.sub(x, y)]),
        m.add(a.like("atol", x)?, m.mul(a.like("rtol", x)?, m.op(Op::Abs, [y]))),
    );
    let is_near = m.op(Op::And, [m.op(Op::LessOrEqual, [gap, slack]), m.with(Op::Less, gap, f64::INFINITY)]);
    let is_close = m.op(Op::Or, [m.op(Op::Equal, [x, y]), is_near]);
    let are_nan = || m.op(Op::And, [x, y].map(|x| m.op(Op::IsNaN, [x])));
    Ok(if a.flag("equal_nan")? { m.op(Op::Or, [is_close, are_nan()]) } else { is_close })
}

fn classify(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let x = a.this_as_float()?;
    Ok(match a.name {
        "isnan" => m.op(Op::IsNaN, [x]),
        "isinf" => m.with(Op::Equal, m.op(Op::Abs, [x]), f64::INFINITY),
        "isfinite" => m.with(Op::Less, m.op(Op::Abs, [x]), f64::INFINITY),
        "isposinf" => m.with(Op::Equal, x, f64::INFINITY),
        _ => m.with(Op::Equal, x, f64::NEG_INFINITY),
    })
}

fn choose(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [yes, no] = a.promoted(["self", "other"])?;
    Ok(m.choose(m.cast(a.tensor("condition")?, DType::Bool), yes, no))
}

fn triangle(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let x = a.this()?;
    let is_kept = compare(
        m,
        if a.name == "triu" { "ge" } else { "le" },
        diagonals(m, m.extent(x, -2), m.extent(x, -1)),
        a.size("diagonal")?,
    );
    Ok(m.choose(is_kept, x, m.as_type(&Value::Int(0), m.type_of(x)?)?))
}

/// A matrix whose elements say how far above the main diagonal they are.
pub fn diagonals(m: &Machine, rows: ValueId, columns: ValueId) -> ValueId {
    m.sub(m.iota(columns), m.unsqueeze(m.iota(rows), &[1]))
}

fn is_in(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [x, candidates] = a.promoted(["self", "other"])?;
    let matches = compare(m, "eq", m.unsqueeze(x, &[-1]), m.reshape(candidates, &[-1]));
    let count = m.reduce(Op::ReduceSum, m.cast(matches, DType::I32), &[-1], false);
    Ok(m.with(if a.flag("invert")? { Op::Equal } else { Op::Greater }, count, 0.0))
}

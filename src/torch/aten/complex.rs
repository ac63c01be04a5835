//! Complex tensors, held as real ones with a last axis of size 2. Nothing writes to them.

use super::{Arguments, functions};
use crate::graph::{DType, Op, Tensor, ValueId};
use crate::torch::machine::{Layout, Machine, Name, Outcome, Value, require, unsupported};

/// These treat the real and the imaginary parts alike and apart. Their other operands say how.
const LINEAR: &str = "size dim numel view reshape _unsafe_view flatten unflatten squeeze unsqueeze permute transpose t \
    movedim expand repeat slice select narrow split split_with_sizes chunk unbind index index_select flip roll \
    fft_fftshift fft_ifftshift clone contiguous detach alias resolve_conj neg sum mean mul div";
/// These too, but a real operand is a complex one without an imaginary part.
const ADDITIVE: &str = "add sub cat stack";
const COMPLEX64: Value = Value::Int(9);

operators! {
    "view_as_real" "self:complex" => |m, a| Ok(m.frozen(pairs(a))),
    "real imag" "self:complex" => |m, a| Ok(m.frozen(part(m, pairs(a), (a.name == "imag").into()))),
    "abs" "self:complex" => |m, a| Ok(m.reduce(Op::ReduceL2, pairs(a), &[-1], false)),
    "angle" "self:complex" => |m, a| Ok(functions::angle(m, part(m, pairs(a), 1), part(m, pairs(a), 0))),
    "conj" "self:complex" => |m, a| Ok(Value::Complex(conjugate(m, pairs(a)))),
    "view_as_complex" "self" => |m, a| a.handle("self").and_then(|x| m.freeze(x)).map(Value::Complex),
    "complex" "self imag" => |m, a| a.promoted(["self", "imag"]).map(|parts| Value::Complex(joined(m, parts))),
    "polar" "self angle" => polar,
    "mul div" "self:any other:complex" => multiply,
    "to _to_copy" "self:complex dtype=None non_blocking=False copy=False memory_format=None" => unchanged,
}

pub fn splits(operator: &str) -> bool {
    LINEAR.split_whitespace().chain(ADDITIVE.split_whitespace()).any(|name| name == operator)
}

pub fn is_in(m: &Machine, value: &Value) -> bool {
    let is_complex = |value: &Value| matches!(value, Value::Complex(_));
    is_complex(value)
        || matches!(value, Value::List(_)) && m.items(value).is_ok_and(|items| items.iter().any(is_complex))
}

/// Calls an operator on the real parts, and on the imaginary ones.
pub fn by_parts(
    m: &Machine,
    operator: &str,
    positional: &[Value],
    keywords: &[(Name, Value)],
) -> Outcome<Value> {
    let data = match operator {
        "add" | "sub" => 2,
        _ => 1,
    };
    let is_additive = ADDITIVE.split_whitespace().any(|name| name == operator);
    require(
        !positional.iter().skip(data).any(|value| is_in(m, value))
            && keywords.iter().all(|(key, value)| {
                matches!(value, Value::None) || !["dtype", "rounding_mode"].contains(&&**key)
            }),
        "these kinds of arguments",
    )?;
    let on_part = |index| {
        let of = |value: &Value| match value {
            Value::Complex(pairs) => Ok(m.tensor(part(m, *pairs, index), Layout::Unknown)),
            _ if is_additive => Ok(m.tensor(part(m, pairs_of(m, value)?, index), Layout::Unknown)),
            _ => Err(value.is_not("a complex tensor")),
        };
        let mut arguments = positional.to_vec();
        for argument in arguments.iter_mut().take(data) {
            *argument = match m.items(argument) {
                Ok(items) => m.list(items.iter().map(of).collect::<Outcome<_>>()?),
                Err(_) => of(argument)?,
            };
        }
        super::call(m, operator, arguments, keywords.into())
    };
    rejoined(m, on_part(0)?, &on_part(1)?)
}

fn rejoined(m: &Machine, real: Value, imaginary: &Value) -> Outcome<Value> {
    match real {
        Value::Tensor(_) => Ok(Value::Complex(joined(m, [m.in_graph(&real)?, m.in_graph(imaginary)?]))),
        Value::List(_) => {
            let both = m.items(&real)?.into_iter().zip(m.items(imaginary)?);
            Ok(m.list(both.map(|(real, imaginary)| rejoined(m, real, &imaginary)).collect::<Outcome<_>>()?))
        }
        size => Ok(size),
    }
}

fn pairs(a: &Arguments) -> ValueId {
    let Value::Complex(pairs) = a.value("self") else { unreachable!("the parameter's kind") };
    *pairs
}

/// Also of a real tensor or number.
pub fn pairs_of(m: &Machine, value: &Value) -> Outcome<ValueId> {
    if let Value::Complex(pairs) = value {
        return Ok(*pairs);
    }
    let dtype = m.promoted_type([value])?;
    let real = m.as_type(value, if dtype == DType::F64 { dtype } else { DType::F32 })?;
    Ok(joined(m, [real, m.like(real, 0.0)]))
}

pub fn part(m: &Machine, pairs: ValueId, index: i64) -> ValueId {
    m.gather(pairs, -1, m.int(index))
}

fn joined(m: &Machine, [real, imaginary]: [ValueId; 2]) -> ValueId {
    let shape = |x| m.fact(x).shape.clone();
    let parts = if shape(real) == shape(imaginary) {
        [real, imaginary]
    } else {
        [m.expand_as(real, imaginary), m.expand_as(imaginary, real)]
    };
    m.concat(parts.map(|part| m.unsqueeze(part, &[-1])), -1)
}

pub fn conjugate(m: &Machine, pairs: ValueId) -> ValueId {
    m.mul(pairs, m.constant(Tensor::from_floats(m.dtype(pairs).unwrap_or(DType::F32), vec![2], [1.0, -1.0])))
}

fn polar(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let [radius, angle] = a.promoted(["self", "angle"])?;
    Ok(Value::Complex(joined(m, [Op::Cos, Op::Sin].map(|op| m.mul(radius, m.op(op, [angle]))))))
}

fn multiply(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let (x, mut y) = (pairs_of(m, a.value("self"))?, pairs_of(m, a.value("other"))?);
    if a.name == "div" {
        y = m.div(conjugate(m, y), m.reduce(Op::ReduceSumSquare, y, &[-1], true));
    }
    let [[p, q], [r, s]] = [x, y].map(|pairs| [0, 1].map(|index| part(m, pairs, index)));
    Ok(Value::Complex(joined(m, [m.sub(m.mul(p, r), m.mul(q, s)), m.add(m.mul(p, s), m.mul(q, r))])))
}

fn unchanged(m: &Machine, a: &Arguments) -> Outcome<Value> {
    match a.value("dtype") {
        Value::None => Ok(a.value("self").clone()),
        dtype if *dtype == COMPLEX64 && m.dtype(pairs(a)) == Some(DType::F32) => Ok(a.value("self").clone()),
        _ => unsupported("a complex tensor and another type"),
    }
}

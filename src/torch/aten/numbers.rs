//! Python's numbers. Those that are known are computed now, and the others in the graph.

use std::f64::consts::LN_2;

use super::{Arguments, arithmetic, comparisons};
use crate::graph::{DType, Op};
use crate::operators::Binary;
use crate::torch::machine::{Halt, Machine, Outcome, Value, unsupported};

operators! {
    "add sub mul div floordiv remainder pow min max __and__ __or__ __xor__" "self:number other:number" => binary,
    "eq ne lt le gt ge" "self:number other:number" => binary,
    "min max sum" "self:list" => of_list,
    "neg abs __not__ floor ceil round sqrt exp log log2 log10" "self:number" => unary,
    "log" "self:number base:number" => |_, a| Ok(Value::Float(a.float("self")?.ln() / a.float("base")?.ln())),
    "int Int IntImplicit" "value" => |m, a| convert(m, a.value("value"), DType::I64),
    "float Float FloatImplicit" "value" => |m, a| convert(m, a.value("value"), DType::F64),
    "bool Bool is_nonzero" "value" => |m, a| convert(m, a.value("value"), DType::Bool),
    "item ScalarImplicit" "value" => |m, a| m.item(a.value("value")),
    "__range_length" "start end step" => range_length,
    "__derive_index" "index start step" => |m, a| m.number_in(m.add(a.size("start")?, m.mul(a.size("index")?, a.size("step")?))),
}

fn convert(m: &Machine, value: &Value, dtype: DType) -> Outcome<Value> {
    match m.item(value) {
        _ if let Value::Str(text) = value => {
            let number = if dtype == DType::F64 {
                text.parse().map(Value::Float).ok()
            } else {
                text.parse().map(Value::Int).ok()
            };
            number.ok_or_else(|| Halt::Raised(format!("`{text}` is not a number")))
        }
        Ok(number) if m.natural_type(&number)? == dtype => Ok(number),
        number => m.number_in(m.as_type(&number?, dtype)?),
    }
}

fn binary(m: &Machine, a: &Arguments) -> Outcome<Value> {
    apply(m, a.name, a.value("self"), a.value("other"))
}

fn of_list(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let mut items = a.items("self")?.into_iter();
    let first = if a.name == "sum" { Some(Value::Int(0)) } else { items.next() };
    let first = first.ok_or_else(|| Halt::Raised(format!("{} of an empty list", a.name)))?;
    items.try_fold(first, |result, item| {
        apply(m, if a.name == "sum" { "add" } else { a.name }, &result, &item)
    })
}

pub fn apply(m: &Machine, name: &str, left: &Value, right: &Value) -> Outcome<Value> {
    let dtype = match m.promoted_type([left, right])? {
        dtype if dtype.is_float() || matches!(name, "div" | "pow") => DType::F64,
        DType::Bool if name.starts_with("__") => DType::Bool,
        _ => DType::I64,
    };
    if let (Ok(x), Ok(y)) = (m.known_float(left), m.known_float(right)) {
        match name {
            "pow" => return Ok(Value::Float(x.powf(y))),
            "div" | "floordiv" | "remainder" if y == 0.0 => {
                return Err(Halt::Raised("division by zero".into()));
            }
            _ => {}
        }
    }
    if let (DType::I64, &Value::Int(x), &Value::Int(y)) = (dtype, left, right)
        && let Some(value) = on_known_ints(name, x, y)
    {
        return Ok(value);
    }
    let (x, y) = (m.as_type(left, dtype)?, m.as_type(right, dtype)?);
    m.number_in(match name {
        "floordiv" => arithmetic::floor_divide(m, x, y)?,
        "remainder" => arithmetic::remainder(m, x, y)?,
        "add" | "sub" | "mul" | "div" | "pow" | "min" | "max" => m.op(arithmetic::namesake(name), [x, y]),
        _ if name.starts_with("__") => comparisons::bitwise(m, name, x, y)?,
        _ => comparisons::compare(m, name, x, y),
    })
}

/// Spares the graph the index arithmetic of unrolled loops.
fn on_known_ints(name: &str, x: i64, y: i64) -> Option<Value> {
    let number = |op: Binary| Some(Value::Int(op.on_ints(x.into(), y.into())? as i64));
    match name {
        "add" => number(Binary::Add),
        "sub" => number(Binary::Sub),
        "mul" => number(Binary::Mul),
        "eq" => Some(Value::Bool(x == y)),
        "lt" => Some(Value::Bool(x < y)),
        _ => None,
    }
}

fn unary(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let (value, in_graph) =
        (a.value("self"), |op, dtype| m.number_in(m.op(op, [m.as_type(a.value("self"), dtype)?])));
    let (dtype, known) = (m.natural_type(value)?, m.known_float(value).ok());
    Ok(match (a.name, known) {
        ("__not__", _) => in_graph(Op::Not, DType::Bool)?,
        ("neg", _) => in_graph(Op::Neg, dtype)?,
        ("abs", _) => in_graph(Op::Abs, dtype)?,
        ("floor" | "ceil", _) if dtype != DType::F64 => value.clone(),
        ("floor" | "ceil", _) => {
            convert(m, &in_graph(arithmetic::namesake(a.name), DType::F64)?, DType::I64)?
        }
        ("exp", Some(x)) => Value::Float(x.exp()),
        ("log", Some(x)) => Value::Float(x.ln()),
        ("log2", Some(x)) => Value::Float(x.log2()),
        ("log10", Some(x)) => Value::Float(x.log10()),
        ("log2", None) => apply(m, "div", &in_graph(Op::Log, DType::F64)?, &Value::Float(LN_2))?,
        ("log10", None) => return unsupported("a number that varies"),
        (name, _) => in_graph(arithmetic::namesake(name), DType::F64)?,
    })
}

fn range_length(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let (start, end, step) = (a.size("start")?, a.size("end")?, a.int("step")?);
    let distance = if step < 0 { m.sub(start, end) } else { m.sub(end, start) };
    m.number_in(m.ceil_div(m.with(Op::Max, distance, 0.0), m.int(step.saturating_abs())))
}

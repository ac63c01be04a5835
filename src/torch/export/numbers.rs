//! The Python functions that an export applies to sizes and other numbers.

use crate::graph::DType;
use crate::torch::aten;
use crate::torch::machine::{Machine, Outcome, Value, unsupported};

/// Each by its last name, with the operator of TorchScript that does the same.
#[rustfmt::skip]
const OPERATORS: &[(&str, &str)] = &[
    ("add", "add"), ("sub", "sub"), ("mul", "mul"), ("truediv", "div"), ("floordiv", "floordiv"),
    ("mod", "remainder"), ("pow", "pow"), ("neg", "neg"), ("abs", "abs"),
    ("eq", "eq"), ("ne", "ne"), ("lt", "lt"), ("le", "le"), ("gt", "gt"), ("ge", "ge"),
    ("and_", "__and__"), ("or_", "__or__"), ("xor", "__xor__"), ("sym_not", "__not__"),
    ("lshift", "__lshift__"), ("rshift", "__rshift__"), ("floor", "floor"), ("ceil", "ceil"),
    ("trunc", "int"), ("sym_int", "int"), ("sym_float", "float"), ("pos", "item"),
    ("sym_max", "max"), ("sym_min", "min"), ("sym_sum", "sum"), ("sym_sqrt", "sqrt"), ("_sym_sqrt", "sqrt"),
    ("_sym_log2", "log2"),
];

pub fn call(m: &Machine, function: &str, operands: Vec<Value>) -> Outcome<Value> {
    let is_integer = |value| m.natural_type(value).is_ok_and(|dtype| dtype == DType::I64);
    let operator = |name, operands| aten::call(m, name, operands, vec![]);
    match (function.rsplit('.').next().unwrap_or(function), &operands[..]) {
        _ if operands.contains(&Value::Failed) => Ok(Value::Failed),
        // TorchScript's power is a float, and Python's is not.
        ("pow", [base, Value::Int(times @ 0..64)]) if is_integer(base) => {
            m.number_in(m.product(&vec![m.in_graph(base)?; *times as usize]))
        }
        ("round", [_]) => operator("int", vec![operator("round", operands)?]),
        ("sym_ite", [condition, yes, no]) => {
            let no = m.as_type(no, m.natural_type(yes)?)?;
            m.number_in(m.choose(m.as_type(condition, DType::Bool)?, m.in_graph(yes)?, no))
        }
        (name, _) => match OPERATORS.iter().find(|(python, _)| *python == name) {
            Some((_, name)) => operator(name, operands),
            None => unsupported(""),
        },
    }
}

//! PyTorch's operators, in one file for each family, with a table at its head.
//!
//! A row has the operators' names, their parameters and their implementation. Code does not say which
//! overload it means, so the first row whose parameters take the arguments is it. An operator's
//! in-place twin needs no row.

/// Rows of `"names" "parameters" => implementation`. See [`arguments`] for the parameters.
macro_rules! operators {
    ($($names:literal $parameters:literal => $run:expr,)*) => {
        pub const OPERATORS: &[super::Operator] = &[
            $(super::Operator { names: $names, parameters: $parameters, run: |m, a| super::run(m, a, $run) }),*
        ];
    };
}

mod activations;
mod arguments;
mod arithmetic;
mod attention;
mod comparisons;
mod containers;
mod conversions;
mod convolutions;
mod creation;
mod indexing;
mod joins;
mod norms;
mod numbers;
mod pads;
mod pools;
mod products;
mod recurrent;
mod reductions;
mod resampling;
mod slices;
mod spectra;
#[cfg(test)]
mod tests;
mod views;
mod vision;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::machine::{Layout, Machine, Outcome, Value, unsupported};
use super::syntax::Name;
use crate::graph::ValueId;
use arguments::Arguments;

/// Operators on Python's own values come first, since they share names with those on tensors.
const PYTHON: [&[Operator]; 2] = [numbers::OPERATORS, containers::OPERATORS];
const FAMILIES: [(&str, &[Operator]); 20] = [
    ("activations", activations::OPERATORS),
    ("arithmetic", arithmetic::OPERATORS),
    ("attention", attention::OPERATORS),
    ("comparisons", comparisons::OPERATORS),
    ("conversions", conversions::OPERATORS),
    ("convolutions", convolutions::OPERATORS),
    ("creation", creation::OPERATORS),
    ("indexing", indexing::OPERATORS),
    ("joins", joins::OPERATORS),
    ("norms", norms::OPERATORS),
    ("pads", pads::OPERATORS),
    ("pools", pools::OPERATORS),
    ("products", products::OPERATORS),
    ("recurrent", recurrent::OPERATORS),
    ("reductions", reductions::OPERATORS),
    ("resampling", resampling::OPERATORS),
    ("slices", slices::OPERATORS),
    ("spectra", spectra::OPERATORS),
    ("views", views::OPERATORS),
    ("vision", vision::OPERATORS),
];

/// Scripting replaces these names with the second ones, and tracing may not.
#[rustfmt::skip]
const ALIASES: &[(&str, &str)] = &[
    ("absolute", "abs"), ("arccos", "acos"), ("arccosh", "acosh"), ("arcsin", "asin"), ("arcsinh", "asinh"),
    ("arctan", "atan"), ("arctan2", "atan2"), ("arctanh", "atanh"), ("clip", "clamp"), ("concat", "cat"),
    ("concatenate", "cat"), ("divide", "div"), ("fix", "trunc"), ("greater", "gt"), ("greater_equal", "ge"),
    ("less", "lt"), ("less_equal", "le"), ("moveaxis", "movedim"), ("multiply", "mul"), ("negative", "neg"),
    ("not_equal", "ne"), ("subtract", "sub"), ("swapaxes", "transpose"), ("swapdims", "transpose"),
];

static BY_NAME: LazyLock<FxHashMap<&str, Vec<&Operator>>> = LazyLock::new(|| {
    let mut by_name = FxHashMap::<_, Vec<_>>::default();
    for operator in PYTHON.into_iter().chain(FAMILIES.map(|(_, operators)| operators)).flatten() {
        operator.names.split_whitespace().for_each(|name| by_name.entry(name).or_default().push(operator));
    }
    // A row for real tensors takes any value, and only then refuses a complex one.
    by_name.values_mut().for_each(|rows| rows.sort_by_key(|row| !row.parameters.contains(":complex")));
    by_name
});

pub struct Operator {
    names: &'static str,
    parameters: &'static str,
    run: fn(&Machine, &Arguments) -> Outcome<Returned>,
}

enum Returned {
    /// A tensor with memory of its own.
    New(ValueId),
    /// A tuple or list of those.
    Several(Vec<ValueId>),
    Value(Value),
}

/// Calls an operator by its name in the code, such as `torch.add_` or `ops.prim.device`.
pub fn call(m: &Machine, path: &str, positional: Vec<Value>, keywords: Vec<(Name, Value)>) -> Outcome<Value> {
    let name = ["torch.", "ops.aten.", "ops.prim.", "ops."]
        .iter()
        .find_map(|prefix| path.strip_prefix(prefix))
        .unwrap_or(path);
    let twin = match name.strip_prefix("__i").filter(|_| !BY_NAME.contains_key(name)) {
        Some(rest) => Some(format!("__{rest}")),
        None => name.strip_suffix('_').filter(|base| !base.ends_with('_')).map(String::from),
    };
    let rows = |name: &str, is_in_place| {
        let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, usual)| usual);
        BY_NAME.get_key_value(name).map(|(name, rows)| (*name, rows, is_in_place))
    };
    let candidates = [rows(name, false), twin.and_then(|twin| rows(&twin, true))];
    if candidates.iter().all(Option::is_none) {
        return unsupported("");
    }
    if positional.iter().chain(keywords.iter().map(|(_, value)| value)).any(|value| has_failed(m, value)) {
        return Ok(Value::Failed);
    }
    for (name, rows, is_in_place) in candidates.into_iter().flatten() {
        for row in rows {
            if let Some(arguments) = Arguments::bind(m, name, row.parameters, &positional, &keywords) {
                let returned = (row.run)(m, &arguments)?;
                return if is_in_place {
                    in_place(m, &positional[0], returned)
                } else {
                    wrap(m, &arguments, returned)
                };
            }
        }
    }
    match positional.iter().find(|value| matches!(value, Value::Unavailable(_) | Value::Complex(_))) {
        Some(value) => Err(value.is_not("a real tensor")),
        None => unsupported("these kinds of arguments"),
    }
}

fn run<T: Into<Returned>>(
    m: &Machine,
    a: &Arguments,
    run: impl Fn(&Machine, &Arguments) -> Outcome<T>,
) -> Outcome<Returned> {
    run(m, a).map(Into::into)
}

fn has_failed(m: &Machine, value: &Value) -> bool {
    *value == Value::Failed
        || matches!(value, Value::List(_)) && m.items(value).is_ok_and(|items| items.contains(&Value::Failed))
}

fn wrap(m: &Machine, arguments: &Arguments, returned: Returned) -> Outcome<Value> {
    let new = |id| m.rank_of(id).map(|_| m.tensor(id, arguments.result_layout()));
    match returned {
        Returned::New(id) => new(id),
        Returned::Several(ids) => Ok(m.list(ids.into_iter().map(new).collect::<Outcome<_>>()?)),
        Returned::Value(value) => Ok(value),
    }
}

fn in_place(m: &Machine, target: &Value, returned: Returned) -> Outcome<Value> {
    match (target, returned) {
        (&Value::Tensor(handle), Returned::New(id)) => {
            m.write(handle, m.cast(id, m.type_of(m.read(handle)?)?))?
        }
        (&Value::Tensor(handle), Returned::Value(Value::Tensor(view))) if view != handle => {
            m.become_view(handle, view)
        }
        (Value::Tensor(_), Returned::Value(Value::Tensor(_))) => {}
        _ => return unsupported("these kinds of arguments"),
    }
    Ok(target.clone())
}

/// A new tensor that is contiguous whatever its operands are.
fn contiguous(m: &Machine, id: ValueId) -> Value {
    m.tensor(id, Layout::Contiguous)
}

impl From<ValueId> for Returned {
    fn from(id: ValueId) -> Self {
        Self::New(id)
    }
}

impl From<Vec<ValueId>> for Returned {
    fn from(ids: Vec<ValueId>) -> Self {
        Self::Several(ids)
    }
}

impl From<Value> for Returned {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

impl From<super::machine::Handle> for Returned {
    fn from(tensor: super::machine::Handle) -> Self {
        Self::Value(Value::Tensor(tensor))
    }
}

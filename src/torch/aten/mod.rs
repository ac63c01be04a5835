//! PyTorch's operators, in one file for each family, with a table at its head.
//!
//! A row has the operators' names, their parameters and their implementation. Code does not say which
//! overload it means, so the first row whose parameters take the arguments is it. An operator's
//! in-place twin needs no row, nor does the copying twin of a view.

/// Rows of `"names" "parameters" => implementation`. See [`arguments`] for the parameters.
macro_rules! operators {
    ($($names:literal $parameters:literal => $run:expr,)*) => {
        pub const OPERATORS: &[super::Operator] = &[
            $(super::Operator { names: $names, parameters: $parameters, run: |m, a| super::run(m, a, $run) }),*
        ];
    };
}

mod activations;
mod adapters;
mod arguments;
mod arithmetic;
mod attention;
mod comparisons;
mod complex;
mod containers;
mod conversions;
mod convolutions;
mod creation;
mod functions;
mod indexing;
mod joins;
mod matrices;
mod norms;
mod numbers;
mod pads;
mod pools;
mod products;
mod recorded;
mod recurrent;
mod reductions;
mod resampling;
mod scatters;
mod slices;
mod sorting;
mod spectra;
#[cfg(test)]
mod tests;
mod views;
mod vision;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::machine::{Cell, Layout, Machine, Memory, Name, Outcome, Value, unsupported};

use crate::graph::ValueId;
use arguments::Arguments;
use recorded::When;
pub use recorded::call_overload;

/// Operators on Python's own values come first, since they share names with those on tensors.
const PYTHON: [&[Operator]; 2] = [numbers::OPERATORS, containers::OPERATORS];
const FAMILIES: [(&str, &[Operator]); 25] = [
    ("activations", activations::OPERATORS),
    ("arithmetic", arithmetic::OPERATORS),
    ("attention", attention::OPERATORS),
    ("comparisons", comparisons::OPERATORS),
    ("complex", complex::OPERATORS),
    ("conversions", conversions::OPERATORS),
    ("convolutions", convolutions::OPERATORS),
    ("creation", creation::OPERATORS),
    ("functions", functions::OPERATORS),
    ("indexing", indexing::OPERATORS),
    ("joins", joins::OPERATORS),
    ("matrices", matrices::OPERATORS),
    ("norms", norms::OPERATORS),
    ("pads", pads::OPERATORS),
    ("pools", pools::OPERATORS),
    ("products", products::OPERATORS),
    ("recurrent", recurrent::OPERATORS),
    ("reductions", reductions::OPERATORS),
    ("resampling", resampling::OPERATORS),
    ("scatters", scatters::OPERATORS),
    ("slices", slices::OPERATORS),
    ("sorting", sorting::OPERATORS),
    ("spectra", spectra::OPERATORS),
    ("views", views::OPERATORS),
    ("vision", vision::OPERATORS),
];

/// Other names that PyTorch has for the same operators.
#[rustfmt::skip]
const ALIASES: &[(&str, &str)] = &[
    ("absolute", "abs"), ("arccos", "acos"), ("arccosh", "acosh"), ("arcsin", "asin"), ("arcsinh", "asinh"),
    ("arctan", "atan"), ("arctan2", "atan2"), ("arctanh", "atanh"), ("clip", "clamp"), ("concat", "cat"),
    ("concatenate", "cat"), ("divide", "div"), ("fix", "trunc"), ("greater", "gt"), ("greater_equal", "ge"),
    ("less", "lt"), ("less_equal", "le"), ("moveaxis", "movedim"), ("multiply", "mul"), ("negative", "neg"),
    ("not_equal", "ne"), ("subtract", "sub"), ("swapaxes", "transpose"), ("swapdims", "transpose"),
    ("special_erf", "erf"), ("special_erfc", "erfc"), ("special_exp2", "exp2"), ("special_expit", "sigmoid"),
    ("special_expm1", "expm1"), ("special_log1p", "log1p"), ("special_log_softmax", "log_softmax"),
    ("special_logit", "logit"), ("special_logsumexp", "logsumexp"), ("special_round", "round"),
    ("special_sinc", "sinc"), ("special_softmax", "softmax"), ("special_xlogy", "xlogy"), ("sgn", "sign"),
    ("linalg_matmul", "matmul"), ("inverse", "linalg_inv"), ("row_stack", "vstack"), 
    ("bitwise_left_shift", "__lshift__"), ("bitwise_right_shift", "__rshift__"), ("lift_fresh_copy", "clone"),
    ("sym_size", "size"), ("sym_numel", "numel"), ("sym_stride", "stride"), ("sym_is_contiguous", "is_contiguous"),
    ("sym_storage_offset", "storage_offset"), ("_local_scalar_dense", "item"), ("_unsafe_index", "index"),
    ("_unsafe_index_put", "index_put"), ("_adaptive_avg_pool2d", "adaptive_avg_pool2d"),
    ("_adaptive_avg_pool3d", "adaptive_avg_pool3d"), ("_cdist_forward", "cdist"), ("_pdist_forward", "pdist"),
    ("grid_sampler_2d", "grid_sampler"), ("grid_sampler_3d", "grid_sampler"), ("_conj", "conj"),
    ("_embedding_bag", "embedding_bag"), ("_embedding_bag_forward_only", "embedding_bag"),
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
    /// A tensor that the operator has computed. `memory.txt` says how PyTorch stores it.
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
        return match name.strip_suffix("_copy") {
            Some(view) if BY_NAME.contains_key(view) => {
                adapters::copy(m, &call(m, view, positional, keywords)?)
            }
            _ => unsupported(""),
        };
    }
    if positional.iter().chain(keywords.iter().map(|(_, value)| value)).any(|value| has_failed(m, value)) {
        return Ok(Value::Failed);
    }
    for (name, rows, is_in_place) in candidates.into_iter().flatten() {
        let is_complex = positional.iter().any(|value| complex::is_in(m, value));
        for row in rows
            .iter()
            .filter(|row| !is_complex || row.parameters.contains(":complex") || !complex::splits(name))
        {
            if let Some(arguments) = Arguments::bind(m, name, row.parameters, &positional, &keywords) {
                let returned = adapters::run(m, row, &arguments)?;
                return if is_in_place {
                    in_place(m, &positional[0], returned)
                } else {
                    wrap(m, &arguments, returned)
                };
            }
        }
        if is_complex && !is_in_place && complex::splits(name) {
            return complex::by_parts(m, name, &positional, &keywords);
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
    let seen = recorded::results_of(arguments.name);
    let layout = match seen.are_contiguous {
        _ if arguments.has("memory_format") => Layout::Unknown,
        When::Always => Layout::Contiguous,
        When::OperandsAre => arguments.result_layout(),
        When::Unknown => Layout::Unknown,
    };
    let new = |id| {
        m.rank_of(id)?;
        let result = m.allocate(Cell::Memory(Memory::new(id, layout)));
        if seen.may_share_memory {
            arguments.handles().for_each(|operand| m.suspect(result, operand));
        }
        Ok(Value::Tensor(result))
    };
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

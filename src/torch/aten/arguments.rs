//! Binds a call's arguments to a row's parameters, and gives them in the forms that operators need.
//!
//! Parameters are separated by spaces, each as `name`, `name:kind` or either with `=default`. `*`
//! starts those that are only given by name, and `...` takes any further arguments. `self` is a
//! tensor unless it has another kind.

use crate::graph::{DType, ValueId};
use crate::operators::MAX_WINDOW;
use crate::operators::axis_index;
use crate::torch::machine::{Halt, Handle, Layout, Machine, Name, Outcome, Value};

/// These say where a tensor lives, which a graph leaves open.
const IGNORED: [&str; 6] = ["device", "generator", "layout", "non_blocking", "pin_memory", "requires_grad"];

pub struct Parameter {
    pub name: &'static str,
    pub kind: &'static str,
    pub default: Option<&'static str>,
}

#[derive(Clone)]
pub struct Arguments<'a, 'm> {
    m: &'a Machine<'m>,
    /// That of the operator, or of the one whose in-place twin it is.
    pub name: &'static str,
    values: Vec<(&'static str, Value)>,
    /// What `...` has taken.
    pub rest: &'a [Value],
}

impl<'a, 'm> Arguments<'a, 'm> {
    pub fn bind(
        m: &'a Machine<'m>,
        name: &'static str,
        parameters: &'static str,
        positional: &'a [Value],
        keywords: &[(Name, Value)],
    ) -> Option<Self> {
        let (mut values, mut left, mut rest) = (vec![], positional, &[][..]);
        for Parameter { name, kind, default } in self::parameters(parameters) {
            match name {
                "..." => rest = std::mem::take(&mut left),
                "*" if !left.is_empty() => return None,
                "*" => {}
                _ => {
                    let given = left
                        .split_off_first()
                        .or_else(|| keywords.iter().find(|(key, _)| **key == *name).map(|(_, value)| value));
                    given.is_none_or(|value| is_of_kind(value, kind)).then_some(())?;
                    values.push((name, given.cloned().or_else(|| Some(literal(default?)))?));
                }
            }
        }
        let is_taken = |(key, _): &(Name, Value)| {
            IGNORED.contains(&&**key) || values.iter().any(|(name, _)| *name == &**key)
        };
        (left.is_empty() && keywords.iter().all(is_taken)).then_some(Self { m, name, values, rest })
    }

    /// `None` for a parameter that this row does not have.
    pub fn value(&self, name: &str) -> &Value {
        self.values.iter().find(|(known, _)| *known == name).map_or(&Value::None, |(_, value)| value)
    }

    pub fn all(&self) -> impl Iterator<Item = &Value> {
        self.values.iter().map(|(_, value)| value)
    }

    /// Every tensor among the arguments, also in lists.
    pub fn handles(&self) -> impl Iterator<Item = Handle> {
        let values = self.values.iter().flat_map(|(name, _)| self.items(name).unwrap_or_default());
        values.filter_map(|value| value.handle())
    }

    /// The same call on tensors that are computed from these.
    pub fn with_tensors(&self, change: impl Fn(ValueId) -> ValueId) -> Outcome<Self> {
        let mut changed = self.clone();
        for (_, value) in &mut changed.values {
            let Some(old) = value.handle().map(|handle| self.m.read(handle)).transpose()? else { continue };
            let new = change(old);
            if new != old {
                *value = self.m.tensor(new, Layout::Unknown);
            }
        }
        Ok(changed)
    }

    pub fn has(&self, name: &str) -> bool {
        *self.value(name) != Value::None
    }

    pub fn handle(&self, name: &str) -> Outcome<Handle> {
        match self.value(name) {
            Value::Tensor(handle) => Ok(*handle),
            other => Err(other.is_not("a tensor")),
        }
    }

    pub fn tensor(&self, name: &str) -> Outcome<ValueId> {
        self.m.read(self.handle(name)?)
    }

    pub fn this(&self) -> Outcome<ValueId> {
        self.tensor("self")
    }

    /// `self`, in FLOAT32 unless it is a float already.
    pub fn this_as_float(&self) -> Outcome<ValueId> {
        Ok(self.promoted_to_float(["self"])?[0])
    }

    pub fn optional(&self, name: &str) -> Outcome<Option<ValueId>> {
        self.has(name).then(|| self.tensor(name)).transpose()
    }

    /// A tensor or a number, in the type of `x`.
    pub fn like(&self, name: &str, x: ValueId) -> Outcome<ValueId> {
        self.m.as_type(self.value(name), self.m.type_of(x)?)
    }

    pub fn promoted<const N: usize>(&self, names: [&str; N]) -> Outcome<[ValueId; N]> {
        self.all_as(names, self.m.promoted_type(names.map(|name| self.value(name)))?)
    }

    pub fn promoted_to_float<const N: usize>(&self, names: [&str; N]) -> Outcome<[ValueId; N]> {
        let dtype = self.m.promoted_type(names.map(|name| self.value(name)))?;
        self.all_as(names, if dtype.is_float() { dtype } else { DType::F32 })
    }

    pub fn all_as<const N: usize>(&self, names: [&str; N], dtype: DType) -> Outcome<[ValueId; N]> {
        let ids: Vec<_> =
            names.iter().map(|name| self.m.as_type(self.value(name), dtype)).collect::<Outcome<_>>()?;
        Ok(std::array::from_fn(|index| ids[index]))
    }

    pub fn int(&self, name: &str) -> Outcome<i64> {
        self.m.known_int(self.value(name))
    }

    pub fn float(&self, name: &str) -> Outcome<f64> {
        self.m.known_float(self.value(name))
    }

    pub fn flag(&self, name: &str) -> Outcome<bool> {
        Ok(self.has(name) && self.int(name)? != 0)
    }

    /// Empty for `None`.
    pub fn text(&self, name: &str) -> &str {
        if let Value::Str(text) = self.value(name) { text } else { "" }
    }

    /// A single value counts as a list of one, and `None` as an empty one.
    pub fn items(&self, name: &str) -> Outcome<Vec<Value>> {
        match self.value(name) {
            Value::None => Ok(vec![]),
            list @ (Value::List(_) | Value::Tuple(..)) => self.m.items(list),
            single => Ok(vec![single.clone()]),
        }
    }

    pub fn ints(&self, name: &str) -> Outcome<Vec<i64>> {
        self.items(name)?.iter().map(|item| self.m.known_int(item)).collect()
    }

    /// One number for each of `count` axes, where a single one stands for all.
    pub fn per_axis(&self, name: &str, count: usize) -> Outcome<Vec<i64>> {
        let ints = self.ints(name)?;
        if let Some(size) = ints.iter().find(|size| !(0..=MAX_WINDOW / 2).contains(size)) {
            return Err(Halt::Raised(format!("`{name}` cannot be {size}")));
        }
        match ints {
            ints if ints.len() == count => Ok(ints),
            ints if ints.len() == 1 => Ok(ints.repeat(count)),
            _ => Err(Halt::Raised(format!("`{name}` needs {count} numbers"))),
        }
    }

    /// An integer that need not be known.
    pub fn size(&self, name: &str) -> Outcome<ValueId> {
        self.m.as_type(&self.m.item(self.value(name))?, DType::I64)
    }

    pub fn sizes(&self, name: &str) -> Outcome<Vec<ValueId>> {
        self.items(name)?.iter().map(|item| self.m.as_type(&self.m.item(item)?, DType::I64)).collect()
    }

    /// The tensors of a list, in one type.
    pub fn tensors(&self, name: &str) -> Outcome<Vec<ValueId>> {
        let items = self.items(name)?;
        let dtype = self.m.promoted_type(&items)?;
        items.iter().map(|item| self.m.as_type(item, dtype)).collect()
    }

    /// An axis of `x`, counted from the first.
    pub fn axis(&self, name: &str, x: ValueId) -> Outcome<i64> {
        resolve_axis(self.int(name)?, self.m.rank_of(x)?)
    }

    pub fn axes(&self, name: &str, x: ValueId) -> Outcome<Vec<i64>> {
        self.ints(name)?.into_iter().map(|axis| resolve_axis(axis, self.m.rank_of(x)?)).collect()
    }

    pub fn dtype(&self) -> Outcome<Option<DType>> {
        let known = |code| {
            DTYPES
                .iter()
                .find(|(known, _)| *known == code)
                .map(|(_, dtype)| *dtype)
                .ok_or(format!("the type {code}"))
        };
        self.has("dtype").then(|| Ok(known(self.int("dtype")?)?)).transpose()
    }

    /// Most operators give their result the order in memory that their operands have.
    pub fn result_layout(&self) -> Layout {
        let is_plain = self.handles().all(|handle| self.m.layout(handle) == Layout::Contiguous);
        if is_plain && !self.has("memory_format") { Layout::Contiguous } else { Layout::Unknown }
    }
}

#[rustfmt::skip]
pub const DTYPES: [(i64, DType); 10] = [
    (0, DType::U8), (1, DType::I8), (2, DType::I16), (3, DType::I32), (4, DType::I64),
    (5, DType::F16), (6, DType::F32), (7, DType::F64), (11, DType::Bool), (15, DType::BF16),
];

/// A tensor without dimensions counts as having one.
pub fn resolve_axis(axis: i64, rank: i64) -> Outcome<i64> {
    let resolved = axis_index(axis, rank.max(1) as usize).map(|axis| axis as i64);
    resolved.ok_or_else(|| Halt::Raised(format!("a tensor of rank {rank} has no dimension {axis}")))
}

fn is_of_kind(value: &Value, kind: &str) -> bool {
    match (kind, value) {
        ("number", _) => value.is_number(),
        ("tensor", Value::Tensor(_))
        | ("complex", Value::Complex(_))
        | ("packed", Value::Packed(_))
        | ("batch_sizes", Value::BatchSizes(_))
        | ("bool", Value::Bool(_))
        | ("str", Value::Str(_))
        | ("list", Value::List(_) | Value::Tuple(..))
        | ("dict", Value::Dict(_))
        | ("device", Value::Device | Value::None)
        | ("any", _) => true,
        _ => false,
    }
}

pub fn parameters(text: &'static str) -> impl Iterator<Item = Parameter> {
    text.split_whitespace().map(|parameter| {
        let (head, default) =
            parameter.split_once('=').map_or((parameter, None), |(head, default)| (head, Some(default)));
        let (name, kind) =
            head.split_once(':').unwrap_or((head, if head == "self" { "tensor" } else { "any" }));
        Parameter { name, kind, default }
    })
}

pub fn literal(text: &str) -> Value {
    match text {
        "None" => Value::None,
        "True" | "False" => Value::Bool(text == "True"),
        _ if let Some(items) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) => {
            Value::tuple(items.split_terminator(',').map(literal))
        }
        _ => text
            .parse()
            .map(Value::Int)
            .or_else(|_| text.parse().map(Value::Float))
            .unwrap_or_else(|_| Value::Str(text.into())),
    }
}

//! `forward`'s result as the model's outputs: its tensors in order, under the names that it gives them.

use super::machine::{Halt, Machine, Outcome, Value};
use crate::diagnostic::{Code, Error, Result};
use crate::graph::{Extent, Names, Output, Type, ValueId};

/// No output takes the name of one of the `inputs`.
pub fn flatten(machine: &Machine, result: &Value, inputs: Vec<String>) -> Result<Vec<Output>> {
    let (mut found, mut names) = (vec![], Names::default());
    collect(machine, result, None, &mut found, 0).map_err(
        |(Halt::Raised(what) | Halt::Unsupported(what))| {
            Error::refused(Code::UnsupportedInterface, format!("the result of `forward` holds {what}"))
        },
    )?;
    if found.is_empty() {
        return Err(Error::refused(Code::UnsupportedInterface, "`forward` returns no tensor"));
    }
    inputs.iter().for_each(|name| drop(names.claim(name)));
    let output = |(index, (name, value)): (usize, (Option<String>, ValueId))| Output {
        name: names.claim(&name.unwrap_or_else(|| format!("output_{index}"))),
        value,
        declared: declared_type(machine, value),
    };
    Ok(found.into_iter().enumerate().map(output).collect())
}

pub fn declared_type(machine: &Machine, id: ValueId) -> Option<Type> {
    let extent =
        |axis| machine.known_size(id, axis).map_or(Extent::Unknown, |size| Extent::Fixed(size as u64));
    Some(Type::Tensor {
        dtype: machine.dtype(id)?,
        shape: machine.rank(id).map(|rank| (0..rank).map(extent).collect()),
    })
}

fn collect(
    m: &Machine,
    value: &Value,
    name: Option<String>,
    found: &mut Vec<(Option<String>, ValueId)>,
    depth: usize,
) -> Outcome<()> {
    const MAX_DEPTH: usize = 32;
    const MAX_OUTPUTS: usize = 1 << 16;
    let inside = |key: &dyn std::fmt::Display| name.as_ref().map(|name| format!("{name}.{key}"));
    let keyed = |key: &dyn std::fmt::Display| inside(key).or_else(|| Some(key.to_string()));
    let parts: Vec<_> = match value {
        _ if depth > MAX_DEPTH => return Err("containers that nest without end".into()),
        _ if found.len() >= MAX_OUTPUTS => return Err(format!("more than {MAX_OUTPUTS} tensors").into()),
        Value::None => vec![],
        Value::Tuple(items, names) if !names.is_empty() => {
            names.iter().map(|key| keyed(key)).zip(items.iter().cloned()).collect()
        }
        Value::Tuple(..) | Value::List(_) => {
            (0..).map(|index: usize| inside(&index)).zip(m.items(value)?).collect()
        }
        Value::Dict(_) => {
            let entry = |(key, item)| match key {
                Value::Str(key) if !key.is_empty() => (keyed(&key), item),
                Value::Int(key) => (keyed(&key), item),
                _ => (None, item),
            };
            m.entries(value)?.into_iter().map(entry).collect()
        }
        _ => {
            found.push((name, m.in_graph(value)?));
            return Ok(());
        }
    };
    parts.into_iter().try_for_each(|(name, part)| collect(m, &part, name, found, depth + 1))
}

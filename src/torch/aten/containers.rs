//! Python's lists, dicts and strings, and the operators that only concern the interpreter.

use super::{Arguments, numbers, slices};
use crate::graph::DType;
use crate::operators::axis_index;
use crate::torch::machine::{Cell, Halt, Machine, Outcome, Value, require, unsupported};

const MAX_REPEATED_ITEMS: usize = 1 << 20;

operators! {
    "len" "self:list" => length,
    "len" "self:dict" => |m, a| Ok(Value::Int(m.entries(a.value("self"))?.len() as i64)),
    "len" "self:str" => |_, a| Ok(Value::Int(a.text("self").len() as i64)),
    "__getitem__ select" "self:list index" => item,
    "__getitem__" "self:dict key" => |m, a| lookup(m, a)?.ok_or_else(|| Halt::Raised("a dict lacks a key".into())),
    "get" "self:dict key default=None" => |m, a| Ok(lookup(m, a)?.unwrap_or_else(|| a.value("default").clone())),
    "slice" "self:list start=None end=None step=1" => slice,
    "list copy" "self:list" => |m, a| Ok(m.list(a.items("self")?)),
    "copy" "self:dict" => |m, a| Ok(dict(m, m.entries(a.value("self"))?)),
    "dict" "entries=None" => from_entries,
    "add" "self:list other:list" => |m, a| Ok(m.list(joined(&a.items("self")?, &a.items("other")?)?)),
    "mul" "self:list count:number" => repeated,
    "append add_ extend" "self:list other" => append,
    "insert _set_item" "self:list index other" => edit_list,
    "pop Delete" "self:list index=-1" => edit_list,
    "reverse clear" "self:list" => edit_list,
    "_set_item" "self:dict key other" => edit_dict,
    "update" "self:dict other:dict" => edit_dict,
    "pop Delete" "self:dict key default=None" => edit_dict,
    "keys values items" "self:dict" => parts,
    "__contains__" "self:dict key" => |m, a| Ok(Value::Bool(lookup(m, a)?.is_some())),
    "__contains__" "self:list other" => contains,
    "__contains__" "self:str other:str" => |_, a| Ok(Value::Bool(a.text("self").contains(a.text("other")))),
    "any all" "self:list" => any_or_all,
    "eq ne" "self:list other" => equality,
    "eq ne" "self:str other" => equality,
    "eq ne" "self:device other" => equality,
    "__is__ __isnot__" "value other" => identity,
    "add" "self:str other:str" => |_, a| text([a.text("self"), a.text("other")].concat()),
    "format" "self:str ..." => format,
    "str" "value" => |m, a| Ok(Value::Str(show(m, a.value("value")).into())),
    "find" "self:str other:str" => |_, a| Ok(Value::Int(a.text("self").find(a.text("other")).map_or(-1, |at| at as i64))),
    "startswith" "self:str other:str" => |_, a| Ok(Value::Bool(a.text("self").starts_with(a.text("other")))),
    "lower" "self:str" => |_, a| Ok(Value::Str(a.text("self").to_lowercase().into())),
    "_unwrap_optional unchecked_unwrap_optional wait" "value" => |_, a| Ok(a.value("value").clone()),
    "RaiseException" "message ..." => |m, a| Err::<Value, _>(Halt::Raised(show(m, a.value("message")))),
    "print warn set_grad_enabled" "... stacklevel=None" => |_, _| Ok(Value::None),
    "is_grad_enabled is_autocast_enabled is_autocast_cpu_enabled" "..." => |_, _| Ok(Value::Bool(false)),
    "sorted" "self:list" => sorted,
    "index" "self:list other" => index_of,
    "_assert_scalar" "condition message" => assertion,
    "_assert_tensor_metadata _assert_async sym_constrain_range sym_constrain_range_for_size" "... dtype=None min=None max=None" => |_, _| Ok(Value::None),
}

fn dict(m: &Machine, entries: Vec<(Value, Value)>) -> Value {
    Value::Dict(m.allocate(Cell::Dict(entries)))
}

fn joined(first: &[Value], second: &[Value]) -> Outcome<Vec<Value>> {
    require(first.len() + second.len() <= MAX_REPEATED_ITEMS, "more than a million items")?;
    Ok([first, second].concat())
}

fn text(text: String) -> Outcome<Value> {
    require(text.len() <= MAX_REPEATED_ITEMS, "a string of more than a million bytes")?;
    Ok(Value::Str(text.into()))
}

fn length(m: &Machine, a: &Arguments) -> Outcome<Value> {
    match m.rows(a.value("self")) {
        Some(tensor) => m.number_in(m.extent(m.read(tensor)?, 0)),
        None => Ok(Value::Int(a.items("self")?.len() as i64)),
    }
}

fn position(index: i64, length: usize) -> Outcome<usize> {
    axis_index(index, length).ok_or_else(|| Halt::Raised(format!("a list of {length} has no item {index}")))
}

fn item(m: &Machine, a: &Arguments) -> Outcome<Value> {
    if let Some(tensor) = m.rows(a.value("self")) {
        return slices::select(m, tensor, 0, a.size("index")?).map(Value::Tensor);
    }
    // PyTorch fails where a size leaves that part out.
    let count = a.int("index").ok().and_then(|index| usize::try_from(index).ok()).map(|index| index + 1);
    let items = count.map_or_else(|| a.items("self"), |count| m.unpack(a.value("self"), count))?;
    if a.int("index").is_err()
        && items
            .iter()
            .all(|item| item.is_number() && m.natural_type(item).is_ok_and(|dtype| dtype == DType::I64))
    {
        return m.number_in(m.gather(m.vector(&a.sizes("self")?), 0, a.size("index")?));
    }
    Ok(items[position(a.int("index")?, items.len())?].clone())
}

fn slice(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let (items, step) = (a.items("self")?, a.int("step")?);
    require(step != 0, "a step of zero")?;
    let length = items.len() as i64;
    let (first, last) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let bound = |name, default| match a.has(name).then(|| a.int(name)).transpose()? {
        Some(index) => Outcome::Ok((if index < 0 { index + length } else { index }).clamp(first, last)),
        None => Ok(default),
    };
    let indices: Vec<_> = match step > 0 {
        true => (bound("start", first)?..bound("end", last)?).collect(),
        false => (bound("end", first)? + 1..=bound("start", last)?).rev().collect(),
    };
    Ok(m.list(
        indices
            .into_iter()
            .step_by(step.unsigned_abs() as usize)
            .map(|index| items[index as usize].clone())
            .collect(),
    ))
}

fn repeated(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let (items, count) = (a.items("self")?, a.int("count")?.max(0) as usize);
    let length = items.len().saturating_mul(count);
    require(length <= MAX_REPEATED_ITEMS, "more than a million items")?;
    Ok(m.list(items.into_iter().cycle().take(length).collect()))
}

fn append(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let added = if a.name == "append" { vec![a.value("other").clone()] } else { a.items("other")? };
    let Value::List(handle) = a.value("self") else {
        return unsupported("a list that depends on a branch or a loop");
    };
    match m.heap.borrow_mut().get_mut(*handle) {
        Cell::List(items) | Cell::Growing(items) if items.len() + added.len() <= MAX_REPEATED_ITEMS => {
            items.extend(added)
        }
        _ => return unsupported("a list that is too long, or whose length varies"),
    }
    Ok(a.value("self").clone())
}

fn edit_list(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let Value::List(handle) = a.value("self") else {
        return unsupported("a list that depends on a branch or a loop");
    };
    let (mut items, mut result) = (a.items("self")?, a.value("self").clone());
    let length = items.len();
    match a.name {
        "insert" => {
            let index = a.int("index")?;
            items.insert(
                axis_index(index, length).unwrap_or(if index < 0 { 0 } else { length }),
                a.value("other").clone(),
            );
        }
        "_set_item" => items[position(a.int("index")?, length)?] = a.value("other").clone(),
        "reverse" => items.reverse(),
        "clear" => items.clear(),
        _ => result = items.remove(position(a.int("index")?, length)?),
    }
    m.set(*handle, Cell::List(items));
    Ok(result)
}

fn known_key(key: &Value) -> Outcome<&Value> {
    if matches!(key, Value::Number(_) | Value::Unavailable(_)) {
        Err(key.is_not("a constant key"))
    } else {
        Ok(key)
    }
}

fn lookup(m: &Machine, a: &Arguments) -> Outcome<Option<Value>> {
    let (key, entries) = (known_key(a.value("key"))?, m.entries(a.value("self"))?);
    entries.iter().try_for_each(|(known, _)| known_key(known).map(drop))?;
    Ok(entries.into_iter().find(|(known, _)| known == key).map(|(_, value)| value))
}

fn from_entries(m: &Machine, a: &Arguments) -> Outcome<Value> {
    if let Ok(entries) = m.entries(a.value("entries")) {
        return Ok(dict(m, entries));
    }
    let mut entries = vec![];
    for pair in a.items("entries")? {
        let [key, value] = <[Value; 2]>::try_from(m.items(&pair)?).map_err(|_| "items that are not pairs")?;
        put(&mut entries, key, value)?;
    }
    Ok(dict(m, entries))
}

fn put(entries: &mut Vec<(Value, Value)>, key: Value, value: Value) -> Outcome<()> {
    known_key(&key)?;
    match entries.iter_mut().find(|(known, _)| *known == key) {
        Some((_, slot)) => *slot = value,
        None => entries.push((key, value)),
    }
    Ok(())
}

fn edit_dict(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let Value::Dict(handle) = a.value("self") else { unreachable!("the parameter's kind") };
    let (mut entries, old) = (m.entries(a.value("self"))?, lookup(m, a)?);
    match a.name {
        "_set_item" => put(&mut entries, a.value("key").clone(), a.value("other").clone())?,
        "update" => m
            .entries(a.value("other"))?
            .into_iter()
            .try_for_each(|(key, value)| put(&mut entries, key, value))?,
        _ => entries.retain(|(key, _)| key != a.value("key")),
    }
    m.set(*handle, Cell::Dict(entries));
    Ok(old.unwrap_or_else(|| a.value("default").clone()))
}

fn parts(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let part = |(key, value)| match a.name {
        "keys" => key,
        "values" => value,
        _ => Value::tuple([key, value]),
    };
    Ok(m.list(m.entries(a.value("self"))?.into_iter().map(part).collect()))
}

/// Combines truths with `__and__` or `__or__`.
fn combined(m: &Machine, how: &str, truths: impl IntoIterator<Item = Outcome<Value>>) -> Outcome<Value> {
    truths
        .into_iter()
        .try_fold(Value::Bool(how == "__and__"), |so_far, truth| numbers::apply(m, how, &so_far, &truth?))
}

fn are_equal(m: &Machine, left: &Value, right: &Value) -> Outcome<Value> {
    match (left, right) {
        _ if left.is_number() && right.is_number() => numbers::apply(m, "eq", left, right),
        (Value::List(_) | Value::Tuple(..), Value::List(_) | Value::Tuple(..)) => {
            let (left, right) = (m.items(left)?, m.items(right)?);
            let flat = |(left, right): (&Value, &Value)| match left {
                Value::List(_) => unsupported("lists of lists"),
                _ => are_equal(m, left, right),
            };
            if left.len() == right.len() {
                combined(m, "__and__", left.iter().zip(&right).map(flat))
            } else {
                Ok(Value::Bool(false))
            }
        }
        (Value::Tensor(_) | Value::Unavailable(_), _) => Err(left.is_not("a number or a string")),
        (_, Value::Unavailable(_)) => Err(right.is_not("a number or a string")),
        _ => Ok(Value::Bool(left == right)),
    }
}

fn equality(m: &Machine, a: &Arguments) -> Outcome<Value> {
    numbers::apply(
        m,
        "__xor__",
        &are_equal(m, a.value("self"), a.value("other"))?,
        &Value::Bool(a.name == "ne"),
    )
}

fn contains(m: &Machine, a: &Arguments) -> Outcome<Value> {
    combined(m, "__or__", a.items("self")?.iter().map(|item| are_equal(m, item, a.value("other"))))
}

fn any_or_all(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let truth = |item: &Value| m.number_in(m.as_type(&m.item(item)?, DType::Bool)?);
    combined(m, if a.name == "all" { "__and__" } else { "__or__" }, a.items("self")?.iter().map(truth))
}

fn identity(_: &Machine, a: &Arguments) -> Outcome<Value> {
    match [a.value("value"), a.value("other")] {
        [Value::Unavailable(what), _] | [_, Value::Unavailable(what)] => unsupported(*what),
        [Value::Number(_), other] if *other != Value::None => unsupported("a number that varies"),
        [value, other] => Ok(Value::Bool((value == other) == (a.name == "__is__"))),
    }
}

fn format(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let fillers = a.rest.iter().map(|value| show(m, value)).chain(std::iter::repeat(String::new()));
    text(a.text("self").split("{}").zip(fillers).flat_map(|(text, filler)| [text.into(), filler]).collect())
}

/// Good enough for messages and keys.
fn show(m: &Machine, value: &Value) -> String {
    match value {
        Value::Str(text) => text.to_string(),
        Value::Int(value) => value.to_string(),
        Value::Float(value) => format!("{value:?}"),
        Value::Bool(value) => if *value { "True" } else { "False" }.into(),
        Value::None => "None".into(),
        _ if let Ok(items) = m.items(value)
            && items.iter().all(Value::is_number) =>
        {
            format!("[{}]", crate::diagnostic::join(items.iter().map(|item| show(m, item)), ", "))
        }
        _ => "?".into(),
    }
}

fn sorted(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let mut keyed: Vec<_> =
        a.items("self")?.into_iter().map(|item| Ok((m.known_float(&item)?, item))).collect::<Outcome<_>>()?;
    keyed.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    Ok(m.list(keyed.into_iter().map(|(_, item)| item).collect()))
}

fn index_of(m: &Machine, a: &Arguments) -> Outcome<Value> {
    for (index, item) in (0..).zip(a.items("self")?) {
        if m.known_int(&are_equal(m, &item, a.value("other"))?)? != 0 {
            return Ok(Value::Int(index));
        }
    }
    Err(Halt::Raised("an item is not in a list".into()))
}

/// An engine cannot enforce one that depends on its inputs.
fn assertion(m: &Machine, a: &Arguments) -> Outcome<Value> {
    match m.known_int(a.value("condition")) {
        Ok(0) => Err(Halt::Raised(a.text("message").into())),
        _ => Ok(Value::None),
    }
}

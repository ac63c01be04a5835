//! What `scripts/record_aten.py` has asked PyTorch about its operators.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::arguments::{Parameter, literal, parameters};
use crate::torch::machine::{Machine, Name, Outcome, Value, unsupported};

pub static SCHEMAS: LazyLock<FxHashMap<&str, &str>> =
    LazyLock::new(|| by_first_word(include_str!("schemas.txt")));
static MEMORY: LazyLock<FxHashMap<&str, &str>> = LazyLock::new(|| by_first_word(include_str!("memory.txt")));

/// What an operator's results were seen to be. One that was not seen may be anything.
pub struct Results {
    pub may_share_memory: bool,
    pub are_contiguous: When,
}

pub enum When {
    Always,
    OperandsAre,
    Unknown,
}

fn by_first_word(text: &'static str) -> FxHashMap<&'static str, &'static str> {
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| line.split_once(' ').unwrap_or((line, ""))).collect()
}

pub fn results_of(operator: &str) -> Results {
    let (sharing, order) = MEMORY.get(operator).and_then(|facts| facts.split_once(' ')).unwrap_or_default();
    let are_contiguous = match order {
        "always" => When::Always,
        "follows" => When::OperandsAre,
        _ => When::Unknown,
    };
    Results { may_share_memory: sharing != "own", are_contiguous }
}

/// Calls an overload such as `aten.add.Tensor`, with its arguments by the names in its schema.
pub fn call_overload(m: &Machine, overload: &str, mut arguments: Vec<(&str, Value)>) -> Outcome<Value> {
    let overload = overload.strip_prefix("aten.").unwrap_or(overload);
    let (operator, variant) = overload.rsplit_once('.').unwrap_or((overload, "default"));
    let Some(schema) = SCHEMAS.get(overload) else {
        let is_known = super::BY_NAME.contains_key(operator);
        return unsupported(if is_known { format!("the overload `{variant}`") } else { String::new() });
    };
    // This is the call as TorchScript prints it: by position, up to the last argument that is given.
    let (mut positional, mut given) = (vec![], 0);
    for Parameter { name, default, .. } in parameters(schema).take_while(|parameter| parameter.name != "*") {
        match (arguments.extract_if(.., |(key, _)| *key == name).next(), default) {
            (Some((_, value)), _) => {
                positional.push(value);
                given = positional.len();
            }
            (None, Some(default)) => positional.push(literal(default)),
            (None, None) => return unsupported(format!("no argument `{name}`")),
        }
    }
    positional.truncate(given);
    if let Some((key, _)) =
        arguments.iter().find(|(key, _)| parameters(schema).all(|known| known.name != *key))
    {
        return unsupported(format!("an argument `{key}`"));
    }
    let keywords = arguments.into_iter().map(|(key, value)| (Name::from(key), value));
    super::call(m, operator, positional, keywords.collect())
}

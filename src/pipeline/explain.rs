//! Says what has changed since an output was last built, by comparing the keys of the two conversions.

use std::cell::RefCell;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::job::{Job, Stage, Target};
use super::keys::{self, Ingredients, Key};
use super::report::Event;
use crate::store::{Digest, Store};
use crate::worker::Channel;

/// What decides which keys a conversion has, and which code they stand for.
#[derive(Serialize)]
struct Plan<'a> {
    #[serde(rename = "kiln itself")]
    sources: &'static str,
    #[serde(rename = "--target")]
    target: Target,
    #[serde(rename = "--for")]
    prepare_for: Option<&'a str>,
    #[serde(rename = "--skip")]
    skip: &'a BTreeSet<Stage>,
    #[serde(rename = "whether the model is edited")]
    is_edited: bool,
}

/// One key of a conversion.
#[derive(Serialize, Deserialize)]
struct NotedKey {
    name: String,
    stage: String,
    ingredients: Ingredients,
}

/// What the store keeps about the last conversion to an output.
#[derive(Deserialize)]
#[serde(untagged)]
enum Note {
    Keys(Vec<NotedKey>),
    /// Written by a release that noted something else.
    Other(serde::de::IgnoredAny),
}

/// Collects the keys of a conversion as its steps come up.
pub struct Explainer {
    subject: Digest,
    last: Option<Note>,
    keys: RefCell<Vec<NotedKey>>,
}

impl Explainer {
    pub fn new(job: &Job, store: &Store) -> Self {
        let output = std::path::absolute(&job.output).unwrap_or_default();
        let subject = Digest::of_pieces([b"output ", output.as_os_str().as_encoded_bytes()]);
        let plan = Plan {
            sources: keys::SOURCES,
            target: job.target,
            prepare_for: job.prepare_for.as_deref(),
            skip: &job.skip,
            is_edited: !job.edits.is_empty(),
        };
        let plan = NotedKey::of(Stage::Import, &Key::new("Plan", &plan));
        Self { subject, last: store.note(subject), keys: RefCell::new(vec![plan]) }
    }

    /// Reports the changes so far, since the step may fail or be killed.
    pub fn add(&self, stage: Stage, key: &Key) {
        let mut keys = self.keys.borrow_mut();
        keys.retain(|known| known.name != key.name);
        keys.push(NotedKey::of(stage, key));
        let changes = match &self.last {
            None => return,
            Some(Note::Keys(last)) => changes(last, &keys),
            Some(Note::Other(_)) => {
                vec!["kiln itself changed, so other changes since the last build are not known".into()]
            }
        };
        // Before `emit`, it is too early to say that nothing has changed.
        if !changes.is_empty() || matches!(stage, Stage::Emit | Stage::Verify) {
            Channel::event(&Event::Changes(changes));
        }
    }

    pub fn save(&self, store: &Store) {
        store.set_note(self.subject, &self.keys);
    }
}

impl NotedKey {
    fn of(stage: Stage, key: &Key) -> Self {
        Self { name: key.name.into(), stage: stage.name().into(), ingredients: key.ingredients.clone() }
    }
}

/// Lists the causes that users know by name. Only if there is none, it gives the first other
/// difference, since the rest follow from that.
fn changes(last: &[NotedKey], current: &[NotedKey]) -> Vec<String> {
    let (mut causes, mut others) = (vec![], vec![]);
    for NotedKey { name, stage, ingredients } in current {
        let Some(old) = last.iter().find(|old| old.name == *name) else {
            others.push(format!("`{stage}` was not part of the last build"));
            continue;
        };
        let removed = old.ingredients.keys().filter(|name| !ingredients.contains_key(*name));
        for name in ingredients.keys().chain(removed) {
            let Some(change) = describe(name, old.ingredients.get(name), ingredients.get(name)) else {
                continue;
            };
            if is_rust_name(name) {
                others.push(format!("`{name}` changed in the key of `{stage}`"));
            } else if !causes.contains(&change) {
                causes.push(change);
            }
        }
    }
    if causes.is_empty() { others.into_iter().take(1).collect() } else { causes }
}

fn is_rust_name(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// `None` if the ingredient has not changed.
fn describe(name: &str, old: Option<&Value>, new: Option<&Value>) -> Option<String> {
    let is_flag = name.starts_with("--");
    // A key leaves out a flag that is unset. Anything else is left out while the step does not read it.
    if !is_flag && !is_rust_name(name) && (old.is_none() || new.is_none()) {
        return None;
    }
    let [old, new] = [old, new].map(|value| value.unwrap_or(&Value::Null));
    if old == new {
        return None;
    }
    let is_readable = |value: &Value| value.as_str().is_some_and(|text| Digest::parse(text).is_none());
    if is_flag || is_readable(old) || is_readable(new) {
        return Some(format!("{name} changed from {} to {}", shown(old), shown(new)));
    }
    Some(format!("{name} changed"))
}

fn shown(value: &Value) -> String {
    match value {
        Value::Null => "unset".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn changes_between(old: Value, new: Value) -> Vec<String> {
        let [old, new] = [old, new].map(|options| [NotedKey::of(Stage::Fold, &Key::new("fold", &options))]);
        changes(&old, &new)
    }

    #[test]
    fn a_named_cause_hides_what_follows_from_it() {
        let old = json!({"graph": 1, "the data": Digest::of(b"a"), "the GPU": "A10", "--level": 2});
        let new = json!({"graph": 2, "the data": Digest::of(b"b"), "the GPU": "A40"});
        assert_eq!(
            changes_between(old, new),
            ["the data changed", "the GPU changed from A10 to A40", "--level changed from 2 to unset"]
        );
    }

    #[test]
    fn a_field_without_a_name_for_users_is_still_reported() {
        assert_eq!(
            changes_between(json!({"depth": 1, "graph": 1}), json!({"depth": 2, "graph": 2})),
            ["`depth` changed in the key of `fold`"]
        );
    }

    #[test]
    fn what_a_step_starts_to_read_has_not_changed() {
        let new = json!({"--precision": "fp16", "the data": Digest::of(b"a")});
        assert_eq!(
            changes_between(json!({"--precision": "fp32"}), new),
            ["--precision changed from fp32 to fp16"]
        );
    }
}

//! The key of a cache entry: the identity of the code, the content of the input, and only those
//! options that the step reads. No key holds a path, a time or a timeout.
//!
//! Each step has a struct of its options, and its key is that struct, serialized. `--explain` calls a
//! field by its serialized name, so rename one that users set to their flag, or to a phrase such as
//! `the data`. A field that only follows from others, like the graph, keeps its Rust name.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::store::Digest;

/// Identifies the graph stages. See `build.rs`.
pub const SOURCES: &str = env!("KILN_SOURCE_HASH");
/// Identifies the code that drives the builder, so that engines survive an upgrade of kiln.
/// Raise it when the same key would give another engine, or a record that cannot be read.
const ENGINE_VERSION: u32 = 1;

/// The parts of a key, by name.
pub type Ingredients = Map<String, Value>;

#[derive(Clone)]
pub struct Key {
    /// Keeps apart the keys of different steps.
    pub name: &'static str,
    /// What `--explain` compares.
    pub ingredients: Ingredients,
    fields: Ingredients,
    survives_upgrades: bool,
}

impl Key {
    /// A key that changes with kiln's sources.
    pub fn new(name: &'static str, options: &impl Serialize) -> Self {
        let fields = ingredients_of(options);
        Self { name, ingredients: fields.clone(), fields, survives_upgrades: false }
    }

    /// A key that later releases find again. Its name, and the names and order of its fields, must
    /// never change.
    pub fn stable(name: &'static str, options: &impl Serialize) -> Self {
        Self { survives_upgrades: true, ..Self::new(name, options) }
    }

    /// Adds the graph that the step reads.
    pub fn on_graph(self, graph: Digest) -> Self {
        self.with("graph", graph)
    }

    /// Adds something that is only known once the step before has run.
    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.fields.insert(name.into(), json!(value));
        self.ingredients.insert(name.into(), json!(value));
        self
    }

    /// Gives `--explain` names for a field of a stable key, which cannot be renamed. The field stays
    /// an ingredient, so a change that `parts` leaves out is still noticed.
    pub fn explained_by(mut self, parts: impl IntoIterator<Item = (impl Into<String>, Value)>) -> Self {
        self.ingredients.extend(parts.into_iter().map(|(name, value)| (name.into(), value)));
        self
    }

    pub fn digest(&self) -> Digest {
        self.digest_for(SOURCES, ENGINE_VERSION)
    }

    fn digest_for(&self, sources: &str, engine_version: u32) -> Digest {
        let code = if self.survives_upgrades { json!(engine_version) } else { json!(sources) };
        Digest::of_value(&json!([code, {self.name: self.fields}]))
    }
}

/// The fields of a struct, in the order of their declaration.
pub fn ingredients_of(options: &impl Serialize) -> Ingredients {
    match json!(options) {
        Value::Object(fields) => fields,
        other => unreachable!("options are a struct, and not {other}"),
    }
}

#[cfg(test)]
mod tests;

//! The variables of one call.

use rustc_hash::FxHashMap;

use crate::torch::machine::Value;
use crate::torch::script::syntax::Name;

#[derive(Clone, Default)]
pub struct Locals {
    /// In order of their first assignment.
    names: Vec<Name>,
    values: FxHashMap<Name, Value>,
}

impl Locals {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.values.get(name)
    }

    pub fn set(&mut self, name: &Name, value: Value) {
        if self.values.insert(name.clone(), value).is_none() {
            self.names.push(name.clone());
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Value)> {
        self.names.iter().map(|name| (name, &self.values[name]))
    }

    /// Forgets the variables that `run` brings in, as at the end of a loop's turn.
    pub fn scoped<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> T {
        let (count, result) = (self.names.len(), run(self));
        self.names.drain(count..).for_each(|name| drop(self.values.remove(&name)));
        result
    }
}

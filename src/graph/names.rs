//! Unique names for the values of a model, as a file needs them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{ByValue, Model, ValueId};

/// Inputs and outputs keep their names. Any other value keeps its own unless that is taken.
#[derive(Default)]
pub struct Names {
    assigned: ByValue<Option<String>>,
    taken: FxHashSet<String>,
    last_suffix: FxHashMap<String, usize>,
}

impl Names {
    pub fn of(model: &Model) -> Self {
        let mut names = Self::default();
        for (id, input) in model.inputs() {
            names.assign(id, &input.name);
        }
        for output in &model.graph.outputs {
            if names.taken.insert(output.name.clone()) && model.values.constant(output.value).is_none() {
                names.assigned[output.value].get_or_insert_with(|| output.name.clone());
            }
        }
        let constants = model.constants().into_iter().map(|(id, _)| id);
        let ids: Vec<_> = model.graph.definitions().into_iter().chain(constants).collect();
        names.taken.reserve(ids.len());
        for id in ids {
            names.assign(id, &model.values[id].name);
        }
        names
    }

    pub fn get(&self, id: ValueId) -> &str {
        self.assigned[id].as_deref().expect("the value is in use")
    }

    /// Claims `wanted`, or else the first free name that extends it.
    pub fn claim(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while !self.taken.insert(name.clone()) {
            let suffix = self.last_suffix.entry(wanted.into()).or_default();
            *suffix += 1;
            name = format!("{wanted}_{suffix}");
        }
        name
    }

    fn assign(&mut self, id: ValueId, wanted: &str) {
        if self.assigned[id].is_none() {
            self.assigned[id] = Some(self.claim(wanted));
        }
    }
}

//! How a stored graph names its weights: by a blob, and the steps that lead from that to the weight.
//!
//! Most weights that a stage computes are transposed, scaled or rounded ones of the model. Doing that again
//! is faster than reading the result and checking its digest, so only the steps are stored.

use std::cell::RefCell;

use bytes::Bytes;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::eval::derive;
use crate::graph::{Step, Tensor};
use crate::store::{Digest, Store, address};

#[derive(Clone, Serialize, Deserialize)]
pub struct Recipe {
    pub blob: Digest,
    steps: Vec<Step>,
}

/// The weights that one conversion has derived, so that it derives none twice.
#[derive(Default)]
pub struct Recipes {
    /// Holding the bytes keeps their addresses valid.
    by_location: RefCell<FxHashMap<String, Bytes>>,
    by_address: RefCell<FxHashMap<*const [u8], Recipe>>,
}

impl Recipes {
    /// `None` for a weight that has to be stored first.
    pub fn of(&self, store: &Store, weight: &Tensor) -> Option<Recipe> {
        if let Some(known) = self.by_address.borrow().get(&address(weight.data())) {
            return Some(known.clone());
        }
        let derived = weight.derivation().and_then(|derivation| {
            let mut recipe = self.of(store, &derivation.root)?;
            recipe.steps.extend_from_slice(&derivation.steps);
            Some(recipe)
        });
        derived.or_else(|| Some(Recipe { blob: store.name_of(weight.data())?, steps: vec![] }))
    }

    /// What stands for the weight in a stored graph. Without steps, that is the digest of its content.
    pub fn location(&self, recipe: &Recipe, weight: &Tensor) -> String {
        if recipe.steps.is_empty() {
            return recipe.blob.to_string();
        }
        let location = serde_json::to_string(recipe).expect("recipes are plain data");
        self.remember(&location, recipe, weight.data());
        location
    }

    /// The weight's data. `None` if its blob is missing or damaged.
    pub fn follow(&self, store: &Store, location: &str) -> Option<Bytes> {
        if let Some(blob) = Digest::parse(location) {
            return store.get(blob);
        }
        if let Some(data) = self.by_location.borrow().get(location) {
            return Some(data.clone());
        }
        let recipe: Recipe = serde_json::from_str(location).ok()?;
        let root = store.get(recipe.blob)?;
        let mut data = root.clone();
        for Step { dtype, shape, transform } in recipe.steps.iter().cloned() {
            data = derive(&Tensor::new(dtype, shape, data)?, transform)?.data().clone();
        }
        crate::mapped::evict(&root);
        self.remember(location, &recipe, &data);
        Some(data)
    }

    fn remember(&self, location: &str, recipe: &Recipe, data: &Bytes) {
        let mut by_location = self.by_location.borrow_mut();
        if !by_location.contains_key(location) {
            by_location.insert(location.into(), data.clone());
            self.by_address.borrow_mut().insert(address(data), recipe.clone());
        }
    }
}

//! How a stored graph names its weights: by a blob, and the steps that lead from that to the weight.
//!
//! Taking those steps again is faster than reading their result and checking its digest.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::graph::{DType, Tensor, Transform};
use crate::store::{Digest, Store};

#[derive(Serialize, Deserialize)]
pub struct Recipe {
    pub blob: Digest,
    steps: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
struct Step {
    /// What the data is read as. A Reshape between two steps changes nothing but this.
    dtype: DType,
    shape: Vec<usize>,
    transform: Transform,
}

/// The weights that one conversion has derived, by their locations, so that it computes none twice.
#[derive(Default)]
pub struct Derived(RefCell<FxHashMap<String, Tensor>>);

impl Recipe {
    /// `None` for a weight that has to be stored first.
    pub fn of(store: &Store, weight: &Tensor) -> Option<Self> {
        Self::of_derived(store, weight).or_else(|| Self::of_blob(store, weight))
    }

    fn of_derived(store: &Store, weight: &Tensor) -> Option<Self> {
        let derivation = weight.contents().derivation()?;
        let source = &derivation.source;
        let mut recipe = Self::of(store, source)?;
        let transform = derivation.transform.clone();
        recipe.steps.push(Step { dtype: source.dtype(), shape: source.shape().into(), transform });
        Some(recipe)
    }

    fn of_blob(store: &Store, weight: &Tensor) -> Option<Self> {
        Some(Self { blob: store.name_of(weight.data())?, steps: vec![] })
    }

    /// What stands for the weight in a stored graph. Without steps, that is the digest of its content.
    pub fn location(&self) -> String {
        if self.steps.is_empty() {
            return self.blob.to_string();
        }
        serde_json::to_string(self).expect("recipes are plain data")
    }
}

impl Derived {
    /// The weight at a location. `None` if its blob is missing or damaged.
    pub fn find(&self, store: &Store, location: &str, dtype: DType, shape: Vec<usize>) -> Option<Tensor> {
        if let Some(blob) = Digest::parse(location) {
            return Tensor::new(dtype, shape, store.get(blob)?);
        }
        if let Some(known) = self.0.borrow().get(location) {
            return known.reshaped(shape);
        }
        let Recipe { blob, steps } = serde_json::from_str(location).ok()?;
        let mut weight = Tensor::new(steps.first()?.dtype, steps[0].shape.clone(), store.get(blob)?)?;
        for step in steps {
            weight = weight.reshaped(step.shape)?.derive(step.transform)?;
        }
        self.0.borrow_mut().insert(location.into(), weight.clone());
        weight.reshaped(shape)
    }
}

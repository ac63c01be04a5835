//! An engine's second key, which leaves out the weights that can be set afterwards.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::graphs;
use super::keys::Key;
use crate::diagnostic::Result;
use crate::graph::{Kind, Model, Names, Node, Op, Tensor};
use crate::store::{Digest, Store};

/// A model as its weights and all the rest.
pub struct Parts {
    pub structure: Digest,
    pub weights: BTreeMap<String, Tensor>,
}

impl Parts {
    pub fn of(store: &Store, model: &Model) -> Result<Self> {
        // A parser may copy any other operand into a layer's settings, where no refit reaches it.
        let mut is_weight = FxHashMap::default();
        for node in model.graph.all_nodes() {
            for (index, id) in node.inputs.iter().enumerate().filter_map(|(index, id)| Some((index, (*id)?)))
            {
                *is_weight.entry(id).or_insert(true) &= takes_weights(node, index);
            }
        }
        let (names, mut blank, mut weights) = (Names::of(model), model.clone(), BTreeMap::new());
        for (id, tensor) in model.constants() {
            if tensor.dtype().is_float() && is_weight.get(&id) == Some(&true) {
                let form: Vec<_> = [tensor.dtype().code()]
                    .into_iter()
                    .chain(tensor.shape().iter().map(|&size| size as i64))
                    .collect();
                blank.values[id].constant = Some(Tensor::vector(&form));
                weights.insert(names.get(id).into(), tensor.clone());
            }
        }
        Ok(Self { structure: graphs::content_digest(store, &blank)?, weights })
    }

    pub fn digests(&self, store: &Store) -> BTreeMap<String, Digest> {
        let data: Vec<_> = self.weights.values().map(Tensor::data).collect();
        self.weights.keys().cloned().zip(store.digests(&data)).collect()
    }
}

fn takes_weights(node: &Node, operand: usize) -> bool {
    match node.op {
        Op::Gather => operand == 0,
        Op::Add | Op::Sub | Op::Mul | Op::Div | Op::PRelu | Op::Concat => true,
        Op::BatchNormalization
        | Op::GroupNormalization
        | Op::InstanceNormalization
        | Op::LayerNormalization
        | Op::RMSNormalization => true,
        op => op.is(Kind::Layer),
    }
}

/// `engine` is the key that an engine of the structure would have.
pub fn donor_key(engine: &Key) -> Digest {
    Key::stable("Donor", &serde_json::json!({"engine": engine.digest()})).digest()
}

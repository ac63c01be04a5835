//! An engine's second key, which leaves out the weights that can be set afterwards.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::diagnostic::Result;
use crate::graph::{Kind, Model, Names, Node, Op, Tensor, ValueId};
use crate::pipeline::graphs;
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
        let is_weight = |id| is_weight.get(&id) == Some(&true);
        let names = Names::of(model);
        let constants = model.constants().into_iter();
        let weights = constants.filter(|&(id, tensor)| tensor.dtype().is_float() && is_weight(id));
        let weights = weights.map(|(id, tensor)| (names.get(id).into(), tensor.clone())).collect();
        Ok(Self { structure: digest_without(store, model, is_weight)?, weights })
    }

    pub fn digests(&self, store: &Store) -> BTreeMap<String, Digest> {
        let data: Vec<_> = self.weights.values().map(Tensor::data).collect();
        self.weights.keys().cloned().zip(store.digests(&data)).collect()
    }
}

/// What stays of a model as it is imported, however it is trained.
pub fn outline(store: &Store, model: &Model) -> Result<Digest> {
    digest_without(store, model, |_| true)
}

/// Of the floats that `is_left_out` names, only the types and shapes count.
fn digest_without(store: &Store, model: &Model, is_left_out: impl Fn(ValueId) -> bool) -> Result<Digest> {
    let mut blank = model.clone();
    for (id, tensor) in model.constants() {
        if tensor.dtype().is_float() && is_left_out(id) {
            let sizes = tensor.shape().iter().map(|&size| size as i64);
            let form: Vec<_> = [tensor.dtype().code()].into_iter().chain(sizes).collect();
            blank.values[id].constant = Some(Tensor::vector(&form));
        }
    }
    graphs::content_digest(store, &blank)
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

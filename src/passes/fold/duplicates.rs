//! Finds an earlier value that is equal to a new one.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::analysis::{Dim, Fact};
use crate::graph::{DType, Kind, Node, Tensor, ValueId};

/// Constants by content.
#[derive(Default)]
pub struct Constants(FxHashMap<u64, Vec<(Tensor, ValueId)>>);

impl Constants {
    /// The first constant that was interned with this content.
    pub fn intern(&mut self, id: ValueId, tensor: &Tensor) -> ValueId {
        // A sample tells most weights apart without reading them. The odd stride meets every byte lane.
        let data = tensor.data();
        let sample: Vec<_> = data.iter().step_by((data.len() / 256) | 1).collect();
        let bucket = self.0.entry(FxBuildHasher.hash_one((tensor.shape(), sample))).or_default();
        bucket.iter().find(|(known, _)| known == tensor).map(|&(_, id)| id).unwrap_or_else(|| {
            bucket.push((tensor.clone(), id));
            id
        })
    }
}

/// The values that are visible at some point of a walk, by how they are computed.
#[derive(Default)]
pub struct Available {
    outer: Vec<Scope>,
    inner: Scope,
}

#[derive(Default)]
struct Scope {
    by_operation: FxHashMap<u64, Vec<Node>>,
    by_elements: FxHashMap<Elements, ValueId>,
}

#[derive(PartialEq, Eq, Hash)]
struct Elements(DType, Vec<usize>, Vec<Dim>);

impl Available {
    pub fn enter(&mut self) {
        self.outer.push(std::mem::take(&mut self.inner));
    }

    pub fn leave(&mut self) {
        self.inner = self.outer.pop().unwrap_or_default();
    }

    /// An earlier node with the same results, or else remembers this one.
    pub fn same_operation(&mut self, node: &Node) -> Option<Vec<Option<ValueId>>> {
        // Builders fuse a Quantize or Dequantize into its one consumer, so those are repeated on purpose.
        if !node.op.is_pure() || node.op.is(Kind::Quantizes) {
            return None;
        }
        let key = FxBuildHasher.hash_one((&node.op, &node.inputs));
        let is_same = |known: &&Node| {
            (&known.op, &known.inputs, &known.attributes) == (&node.op, &node.inputs, &node.attributes)
                && known.outputs.iter().map(Option::is_some).eq(node.outputs.iter().map(Option::is_some))
        };
        let found = self.scopes().find_map(|scope| scope.by_operation.get(&key)?.iter().find(is_same));
        found.map(|known| known.outputs.clone()).or_else(|| {
            self.inner.by_operation.entry(key).or_default().push(node.clone());
            None
        })
    }

    /// An earlier value with the same symbolic elements, or else remembers this one.
    /// So each size is read from a tensor once, however many later tensors share it.
    pub fn same_elements(&mut self, id: ValueId, fact: &Fact) -> Option<ValueId> {
        let key = Elements(fact.dtype?, fact.static_shape()?, fact.dims()?);
        let found = self.scopes().find_map(|scope| scope.by_elements.get(&key).copied());
        found.or_else(|| self.inner.by_elements.insert(key, id))
    }

    fn scopes(&self) -> impl Iterator<Item = &Scope> {
        self.outer.iter().chain([&self.inner])
    }
}

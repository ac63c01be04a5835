//! Finds an earlier value that is equal to a new one.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::analysis::{Dim, Fact};
use crate::graph::{DType, Model, Node, Tensor, ValueId};
use crate::rewrite::{Context, Rewrite};

/// Constants by content.
#[derive(Default)]
pub struct Constants(FxHashMap<u64, Vec<(Tensor, ValueId)>>);

impl Constants {
    /// Makes equal constants of a model one value.
    pub fn merge(model: &mut Model) -> Self {
        let mut constants = Self::default();
        let merged: FxHashMap<_, _> =
            model.constants().into_iter().map(|(id, tensor)| (id, constants.intern(id, tensor))).collect();
        model.graph.replace_uses(&|id| merged.get(&id).copied().unwrap_or(id));
        constants
    }

    /// The first constant that was interned with this content.
    pub fn intern(&mut self, id: ValueId, tensor: &Tensor) -> ValueId {
        let bucket = self.0.entry(FxBuildHasher.hash_one((tensor.shape(), sample(tensor)))).or_default();
        bucket.iter().find(|(known, _)| known == tensor).map(|&(_, id)| id).unwrap_or_else(|| {
            bucket.push((tensor.clone(), id));
            id
        })
    }
}

/// Tells most weights apart without reading them, or computing those that are derived.
fn sample(tensor: &Tensor) -> Vec<u8> {
    const PLACES: usize = 128;
    let width = (tensor.dtype().bits() / 8).max(1);
    let count = tensor.byte_length() / width;
    // An odd stride meets every column.
    let stride = (count / PLACES) | 1;
    let mut sample = vec![0; count.div_ceil(stride) * width];
    for (index, element) in sample.chunks_mut(width).enumerate() {
        tensor.contents().copy_part(index * stride * width, element);
    }
    sample
}

/// The first results of the nodes so far, by a hash of the operator and its operands.
#[derive(Default)]
pub struct SameOperations(FxHashMap<u64, Vec<ValueId>>);

impl SameOperations {
    /// Remembers the node if no visible one is like it.
    pub fn find(&mut self, b: &Context, node: &Node) -> Option<Rewrite> {
        let first = node.results().next()?;
        let bucket = self.0.entry(FxBuildHasher.hash_one((node.op, &node.inputs))).or_default();
        let is_same = |known: &&Node| {
            (known.op, &known.inputs, &known.attributes) == (node.op, &node.inputs, &node.attributes)
                && known.outputs.iter().map(Option::is_some).eq(node.outputs.iter().map(Option::is_some))
        };
        let Some(known) = bucket.iter().filter_map(|&id| b.producer(id)).find(is_same) else {
            bucket.push(first);
            return None;
        };
        // Both leave out the same results, so what stands for those is never read.
        Some(Rewrite::Values(known.outputs.iter().map(|id| id.unwrap_or(first)).collect()))
    }
}

/// Small integer results by their symbolic elements. So each size is read from a tensor once, however
/// many later tensors share it.
#[derive(Default)]
pub struct SameElements(FxHashMap<Elements, ValueId>);

#[derive(PartialEq, Eq, Hash)]
struct Elements(DType, Vec<usize>, Vec<Dim>);

impl SameElements {
    /// Remembers the node's result if no visible value is like it.
    pub fn find(&mut self, b: &Context, node: &Node) -> Option<Rewrite> {
        let [Some(result)] = node.outputs[..] else { return None };
        let elements = Elements::of(&b.fact(result))?;
        let input = b.visible_inputs().find(|&id| Elements::of(&b.fact(id)).as_ref() == Some(&elements));
        let earlier = self.0.get(&elements).copied().filter(|&id| b.producer(id).is_some());
        if let Some(same) = input.or(earlier) {
            return Some(same.into());
        }
        self.0.insert(elements, result);
        None
    }
}

impl Elements {
    fn of(fact: &Fact) -> Option<Self> {
        let dims = fact.dims()?;
        Some(Self(fact.dtype?, fact.static_shape()?, dims))
    }
}

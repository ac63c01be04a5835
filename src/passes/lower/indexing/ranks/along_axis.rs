//! Operators that work along one axis at a time, for which three suffice: those before it, it, and those after.

use super::Ranks;
use crate::analysis::Dim;
use crate::graph::{DType, Node, Op, ValueId};
use crate::operators::axis_index;
use crate::passes::lower::indexing::tensors::{dims, on_axis, product, reshape_to, size, vector};
use crate::rewrite::{Context, Rewrite};

/// Concat, Split and the two Softmaxes.
pub fn with_axis_attribute(ranks: &Ranks, node: &Node) -> Option<Rewrite> {
    let b = ranks.b;
    let first = Flat::of(ranks, node.input(0)?)?;
    let axis = axis_index(node.int("axis")?, first.sizes.len())?;
    let mut merged = node.clone().with("axis", 1.into());
    let data_count = if node.op == Op::Concat { node.inputs.len() } else { 1 };
    for id in merged.inputs.iter_mut().take(data_count).flatten() {
        *id = Flat::of(ranks, *id)?.around(b, axis)?;
    }
    let restore = |result| first.with_axis_of(b, axis, result).restored(b);
    Some(Rewrite::Values(b.all_results(merged).into_iter().map(restore).collect()))
}

pub fn gather(ranks: &Ranks, node: &Node) -> Option<Rewrite> {
    let (b, x, indices) = (ranks.b, Flat::of(ranks, node.input(0)?)?, Flat::of(ranks, node.input(1)?)?);
    let axis = axis_index(node.int("axis")?, x.sizes.len())?;
    let list = reshape_to(b, indices.elements, &[product(b, indices.sizes.iter().copied())]);
    let gathered = on_axis(b, Op::Gather, [x.around(b, axis)?, list], 1);
    Some(reshape_to(b, gathered, &[&x.sizes[..axis], &indices.sizes, &x.sizes[axis + 1..]].concat()).into())
}

pub fn slice(ranks: &Ranks, node: &Node) -> Option<Rewrite> {
    let (b, mut x) = (ranks.b, Flat::of(ranks, node.input(0)?)?);
    let (starts, ends) = (node.input(1)?, node.input(2)?);
    for (index, axis) in (0..).zip(b.fact(node.input(3)?).ints()?) {
        let axis = axis_index(axis, x.sizes.len())?;
        let entry = |list| b.op(Op::Gather, [list, b.ints(&[index])]);
        let second_axis = b.cast(b.ints(&[1]), b.dtype(starts)?);
        let operands = [x.around(b, axis)?, entry(starts), entry(ends), second_axis];
        x = x.with_axis_of(b, axis, b.op(Op::Slice, operands.into_iter().chain(node.input(4).map(entry))));
    }
    Some(x.restored(b).into())
}

/// Expand and Tile.
pub fn repetition(ranks: &Ranks, node: &Node) -> Option<Rewrite> {
    let (b, counts) = (ranks.b, node.input(1)?);
    let (given, wanted) = (dims(b, node.input(0)?)?, dims(b, node.output(0)?)?);
    let (lacking, one) = (wanted.len().checked_sub(given.len())?, b.number(DType::I64, 1.0));
    let given = [vec![Dim::ONE; lacking], given].concat();
    let mut x = Flat::of(ranks, node.input(0)?)?;
    x.sizes.splice(..0, vec![one; lacking]);
    for axis in (0..wanted.len()).filter(|&axis| given[axis] != wanted[axis]) {
        let place = (axis + b.fact(counts).count()?).checked_sub(wanted.len());
        let Some(place) = place else { continue };
        let count = b.cast(b.op(Op::Gather, [counts, b.number(DType::I64, place as f64)]), DType::I64);
        x = x.with_axis_of(b, axis, b.op(node.op, [x.around(b, axis)?, vector(b, &[one, count, one])]));
    }
    Some(x.restored(b).into())
}

/// A tensor of any rank, as its elements in an allowed rank and its sizes.
struct Flat {
    elements: ValueId,
    sizes: Vec<ValueId>,
}

impl Flat {
    fn of(ranks: &Ranks, id: ValueId) -> Option<Self> {
        Some(Self { elements: ranks.source(id)?, sizes: ranks.sizes(id)? })
    }

    /// The tensor in three dimensions, of which `axis` is the second.
    fn around(&self, b: &Context, axis: usize) -> Option<ValueId> {
        let groups = [self.sizes.get(..axis)?, self.sizes.get(axis..=axis)?, &self.sizes[axis + 1..]];
        Some(reshape_to(b, self.elements, &groups.map(|sizes| product(b, sizes.iter().copied()))))
    }

    /// What became of the tensor that `around` gave, which may have changed its second size.
    fn with_axis_of(&self, b: &Context, axis: usize, elements: ValueId) -> Self {
        let mut sizes = self.sizes.clone();
        sizes[axis] = size(b, elements, 1);
        Self { elements, sizes }
    }

    fn restored(&self, b: &Context) -> ValueId {
        reshape_to(b, self.elements, &self.sizes)
    }
}

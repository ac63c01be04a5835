//! A Transpose of many axes, as one or more of few.

use super::{Groups, Ranks};
use crate::analysis::Dim;
use crate::graph::Node;
use crate::operators::axis_index;
use crate::passes::lower::indexing::tensors::{dims, permuted, reshape_to};
use crate::rewrite::Rewrite;

/// Brings as many axes to their places as one Transpose of an allowed rank can, and leaves the rest to
/// another. Four groups suffice to place one more: those in place, those to pass, the axis, and the others.
pub fn in_steps(ranks: &Ranks, node: &Node) -> Option<Rewrite> {
    let (b, x) = (ranks.b, node.input(0)?);
    let shape = dims(b, x).filter(|_| node.output(0).and_then(|id| b.rank(id)).is_some())?;
    let wanted: Vec<_> = match node.ints("perm") {
        Some(perm) => perm.iter().map(|&axis| axis_index(axis, shape.len())).collect::<Option<_>>()?,
        None => (0..shape.len()).rev().collect(),
    };
    let with_placed = |count: usize| -> Vec<_> {
        let placed = &wanted[..count];
        placed.iter().copied().chain((0..shape.len()).filter(|axis| !placed.contains(axis))).collect()
    };
    let order = (1..=shape.len())
        .rev()
        .map(with_placed)
        .find(|order| groups(order, &shape).len() <= ranks.max_rank)?;

    let moved = groups(&order, &shape);
    let mut given = moved.clone();
    given.sort();
    let sizes = ranks.sizes(x)?;
    let step = permuted(b, ranks.merged(x, &sizes, &given)?, &places(&moved, &given)?);
    let step = reshape_to(b, step, &order.iter().map(|&axis| sizes[axis]).collect::<Vec<_>>());
    Some(permuted(b, step, &places(&wanted, &order)?).into())
}

/// The runs of axes that stay neighbours in a new order.
fn groups(order: &[usize], shape: &[Dim]) -> Groups {
    let wide: Vec<_> = order.iter().copied().filter(|&axis| shape[axis] != Dim::ONE).collect();
    let are_neighbours = |&a: &usize, &b: &usize| a < b && shape[a + 1..b].iter().all(|dim| *dim == Dim::ONE);
    wide.chunk_by(are_neighbours).map(<[usize]>::to_vec).collect()
}

/// The permutation that makes `wanted` of `given`.
fn places<T: PartialEq>(wanted: &[T], given: &[T]) -> Option<Vec<usize>> {
    wanted.iter().map(|item| given.iter().position(|other| other == item)).collect()
}

//! Attention that is spelled out, in a form that a builder does not fuse wrongly.

use crate::graph::{Node, Op, ValueId};
use crate::rewrite::{Context, Rewrite};

/// Multiplies the values by two copies of a single query's weights, and keeps the first row.
pub fn repeat_single_query(b: &Context, product: &Node) -> Option<Rewrite> {
    let (weights, values) = (product.input(0)?, product.input(1)?);
    let softmax = b.made_by(weights, Op::Softmax)?;
    let masking = b.made_by(softmax.input(0)?, Op::Add)?;
    let is_single = b.rank(weights)? > 2 && b.rank(values)? > 1 && b.known_size(weights, -2) == Some(1);
    if !is_single || !masking.operands().all(|id| is_computed_by_sequence(b, id)) {
        return None;
    }
    let twice = b.op(Op::MatMul, [b.concat([weights, weights], -2), values]);
    Some(b.slice(twice, -2, 0..1).into())
}

fn is_computed_by_sequence(b: &Context, id: ValueId) -> bool {
    let fact = b.fact(id);
    let has_one_row = fact
        .shape
        .as_ref()
        .is_some_and(|shape| shape.iter().rev().skip(1).all(|size| size.known() == Some(1)));
    b.producer(id).is_some() && !has_one_row
}

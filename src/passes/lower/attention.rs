//! Attention that is spelled out, in a form that a builder does not fuse wrongly.

use crate::graph::{Node, Op};
use crate::rewrite::{Context, Rewrite};

/// For a single query, chooses between two sums of the scores, in place of adding a chosen mask.
pub fn mask_as_choice(b: &Context, softmax: &Node) -> Option<Rewrite> {
    let sum = b.made_by(softmax.input(0)?, Op::Add)?;
    let (first, second) = (sum.input(0)?, sum.input(1)?);
    let (scores, mask) = [(first, second), (second, first)].into_iter().find_map(|(scores, mask)| {
        Some((scores, b.made_by(mask, Op::Where).filter(|_| b.made_by(scores, Op::Where).is_none())?))
    })?;
    let is_shared =
        b.fact(mask.output(0)?).shape.as_ref()?.iter().rev().skip(1).all(|size| size.known() == Some(1));
    if b.rank(scores)? < 3 || b.known_size(scores, -2) != Some(1) || is_shared {
        return None;
    }
    let [yes, no] = [mask.input(1)?, mask.input(2)?].map(|summand| b.op(Op::Add, [scores, summand]));
    Some(softmax.clone().with_input(0, b.op(Op::Where, [mask.input(0)?, yes, no])).into())
}

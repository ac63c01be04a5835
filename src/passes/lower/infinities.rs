//! Comparisons with an infinity, for a target whose Equal takes two infinities for different.

use crate::graph::{Node, Op};
use crate::rewrite::{Context, Rewrite};

/// Only an infinity and NaN are not short of that infinity, and NaN is on neither side of 0.
pub fn equal_as_order(b: &Context, node: &Node) -> Option<Rewrite> {
    let (left, right) = (node.input(0)?, node.input(1)?);
    let only_value = |id| {
        let tensor = b.tensor(id).filter(|tensor| tensor.dtype().is_float())?;
        let mut values = tensor.floats()?;
        values.next().filter(|&first| first.is_infinite() && values.all(|value| value == first))
    };
    let (x, bound, infinity) = [(left, right), (right, left)]
        .into_iter()
        .find_map(|(x, bound)| Some((x, bound, only_value(bound)?)))?;
    let (short_of, beyond) = if infinity > 0.0 { (Op::Less, Op::Greater) } else { (Op::Greater, Op::Less) };
    let reaches_bound = b.op(Op::Not, [b.op(short_of, [x, bound])]);
    let has_its_sign = b.op(beyond, [x, b.number(b.dtype(bound)?, 0.0)]);
    Some(b.op(Op::And, [reaches_bound, has_its_sign]).into())
}

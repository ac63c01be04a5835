//! Sequences that are cut from a tensor at places that vary.

use super::lists::MAX_PARTS;
use crate::graph::{DType, Node, Op, ValueId};
use crate::rewrite::{Context, Rewrite};

/// A known number of parts, whose sizes are computed from shapes.
pub fn split(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, sizes, axis) = (node.input(0)?, node.input(1)?, b.ints(&[node.int("axis")?]));
    let count = b.known_size(sizes, 0).filter(|count| (1..=MAX_PARTS).contains(count))?;
    if b.rank(sizes)? != 1 || !b.fact(sizes).dims()?.iter().all(|size| size.is_size()) {
        return None;
    }
    let (sizes, mut start, mut parts) = (b.cast(sizes, DType::I64), b.ints(&[0]), vec![]);
    for index in 0..count {
        let end = b.op(Op::Add, [start, b.slice(sizes, 0, index..index + 1)]);
        parts.push(b.op(Op::Slice, [x, start, end, axis]));
        start = end;
    }
    Some(Node::new(Op::SequenceConstruct, parts, node.output(0)?).into())
}

/// The position has to be fixed, since the last chunk may be shorter and a loop's shapes cannot vary.
pub fn item(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, axis, each) = source(b, node)?;
    let position = i32::try_from(b.fact(node.input(1)?).ints()?.pop()?).ok()?;
    let mut index = b.ints(&[position.into()]);
    if position < 0 {
        index = b.op(Op::Add, [index, count(b, x, axis, each)]);
    }
    let start = b.op(Op::Mul, [index, b.ints(&[each])]);
    Some(b.op(Op::Slice, [x, start, b.op(Op::Add, [start, b.ints(&[each])]), b.ints(&[axis])]).into())
}

pub fn length(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, axis, each) = source(b, node)?;
    Some(count(b, x, axis, each).into())
}

fn count(b: &Context, x: ValueId, axis: i64, each: i64) -> ValueId {
    let integer = |value: i64| b.number(DType::I64, value as f64);
    b.op(Op::Div, [b.op(Op::Add, [b.size(x, axis), integer(each - 1)]), integer(each)])
}

/// The tensor, the axis and the size of the chunks that a node reads.
fn source(b: &Context, node: &Node) -> Option<(ValueId, i64, i64)> {
    let split = b.made_by(node.input(0)?, Op::SplitToSequence)?;
    let each = split.input(1).filter(|&each| b.rank(each) == Some(0))?;
    let each = b.fact(each).ints()?.pop().filter(|each| (2..=i32::MAX.into()).contains(each))?;
    Some((split.input(0)?, split.int("axis")?, each))
}

//! Sequences of known length.

use std::collections::BTreeSet;

use crate::graph::{DType, Node, Op, ValueId};
use crate::operators::axis_index;
use crate::passes::loops::Inliner;
use crate::rewrite::{Context, Rewrite};

/// More parts than this are a loop over an axis, and better left as a sequence.
pub const MAX_PARTS: i64 = 1024;

/// SplitToSequence becomes a Split and a SequenceConstruct, which the other rules see through.
pub fn split(b: &Context, node: &Node) -> Option<Rewrite> {
    let x = node.input(0)?;
    let axis = axis_index(node.int("axis")?, b.rank(x)? as usize)? as i64;
    let sizes = match node.input(1) {
        None => chunks(b.known_size(x, axis)?, 1)?,
        Some(each) if b.rank(each)? == 0 => chunks(b.known_size(x, axis)?, b.fact(each).ints()?.pop()?)?,
        Some(sizes) => b.fact(sizes).ints()?,
    };
    if sizes.is_empty() {
        return None;
    }
    let drops_axis = drops_axis(b, node);
    let item = |part| if drops_axis { b.squeeze(part, &[axis]) } else { part };
    let items: Vec<_> = b.split(x, axis, &sizes).into_iter().map(item).collect();
    Some(Node::new(Op::SequenceConstruct, items, node.output(0)?).into())
}

/// The standard ignores `keepdims` beside sizes. But PyTorch's `unbind` gives a size of 1 and needs it
/// obeyed, as ONNX Runtime does.
pub fn drops_axis(b: &Context, split: &Node) -> bool {
    let is_one = |each| b.rank(each) == Some(0) && b.fact(each).ints() == Some(vec![1]);
    !split.flag("keepdims") && split.input(1).is_none_or(is_one)
}

fn chunks(total: i64, each: i64) -> Option<Vec<i64>> {
    if each <= 0 || total / each > MAX_PARTS {
        return None;
    }
    Some((0..total).step_by(each as usize).map(|start| each.min(total - start)).collect())
}

pub fn insert(b: &Context, node: &Node) -> Option<Rewrite> {
    let mut items = items(b, node.input(0)?)?;
    let end = items.len();
    let position = match node.input(2) {
        Some(position) => Some(b.fact(position).ints()?.pop()?).filter(|&position| position != end as i64),
        None => None,
    };
    items.insert(position.map_or(Some(end), |position| axis_index(position, end))?, node.input(1)?);
    Some(Node::new(Op::SequenceConstruct, items, node.output(0)?).into())
}

pub fn erase(b: &Context, node: &Node) -> Option<Rewrite> {
    let mut items = items(b, node.input(0)?)?;
    let position = node.input(1).map_or(Some(-1), |position| b.fact(position).ints()?.pop())?;
    let erased = items.remove(axis_index(position, items.len())?);
    Some(match items.is_empty() {
        true => Node::new(Op::SequenceEmpty, [], node.output(0)?)
            .with("dtype", b.dtype(erased)?.code().into())
            .into(),
        false => Node::new(Op::SequenceConstruct, items, node.output(0)?).into(),
    })
}

/// An operand that is a tensor goes to every call whole.
pub fn map(b: &Context, node: &Node, inliner: &mut Inliner) -> Option<Rewrite> {
    let count = items(b, node.input(0)?).filter(|items| !items.is_empty())?.len();
    let mut calls = vec![vec![]; count];
    for operand in node.operands() {
        let arguments = if b.fact(operand).is_container { items(b, operand)? } else { vec![operand; count] };
        if arguments.len() != count {
            return None;
        }
        calls.iter_mut().zip(arguments).for_each(|(call, argument)| call.push(argument));
    }
    let body = node.graph("body").filter(|body| body.outputs.len() == node.outputs.len())?;
    let outputs = inliner.map(b, body, &calls)?;
    let sequence = |index: usize| b.op(Op::SequenceConstruct, outputs.iter().map(|outputs| outputs[index]));
    Some(Rewrite::Values((0..node.outputs.len()).map(sequence).collect()))
}

pub fn item(b: &Context, node: &Node) -> Option<Rewrite> {
    let (items, index) = (items(b, node.input(0)?)?, b.fact(node.input(1)?).ints()?.pop()?);
    Some(items[axis_index(index, items.len())?].into())
}

pub fn length(b: &Context, node: &Node) -> Option<Rewrite> {
    Some(b.number(DType::I64, items(b, node.input(0)?)?.len() as f64).into())
}

pub fn concat(b: &Context, node: &Node) -> Option<Rewrite> {
    let (items, axis) = (items(b, node.input(0)?)?, node.int("axis")?);
    let joined_axis = (!node.flag("new_axis")).then_some(axis);
    if items.is_empty() || differ_in_size(b, &items, joined_axis) {
        return None;
    }
    let part = |item| if node.flag("new_axis") { b.unsqueeze(item, &[axis]) } else { item };
    Some(Node::new(Op::Concat, items.into_iter().map(part), node.output(0)?).with("axis", axis.into()).into())
}

/// ONNX Runtime joins such items of a sequence if they are empty, but does not load such a Concat.
fn differ_in_size(b: &Context, items: &[ValueId], joined_axis: Option<i64>) -> bool {
    let rank = b.rank(items[0]).unwrap_or(0);
    let mut other_axes = (0..rank).filter(|&axis| ![Some(axis), Some(axis - rank)].contains(&joined_axis));
    other_axes.any(|axis| {
        let sizes: BTreeSet<_> = items.iter().filter_map(|&item| b.known_size(item, axis)).collect();
        sizes.len() > 1
    })
}

pub fn items(b: &Context, sequence: ValueId) -> Option<Vec<ValueId>> {
    let producer = b.producer(sequence)?;
    matches!(producer.op, Op::SequenceConstruct | Op::SequenceEmpty).then(|| producer.operands().collect())
}

//! Turns sequences of known length, which is how PyTorch exports lists, back into tensors.

use super::rules::{Context, Rewrite};
use crate::graph::{Attribute, DType, Node, Op, Tensor, ValueId};
use crate::operators::axis_index;

/// More parts than this are a loop over an axis, and better left as a sequence.
const MOST_PARTS: i64 = 1024;

/// SplitToSequence becomes a Split and a SequenceConstruct, which [`read_items`] then sees through.
pub fn split_to_items(context: &mut Context) -> Option<Rewrite> {
    let node = Some(context.node).filter(|node| node.op == Op::SplitToSequence)?;
    let (shape, sequence) = (context.operand(0)?.shape.as_ref()?, node.output(0)?);
    let axis = axis_index(node.int("axis").unwrap_or(0), shape.len())?;
    let chunks = |each: i64| {
        let total = i64::try_from(shape[axis].known()?)
            .ok()
            .filter(|total| each > 0 && total / each <= MOST_PARTS)?;
        Some((0..total).step_by(each as usize).map(|start| each.min(total - start)).collect::<Vec<_>>())
    };
    let sizes = match context.operand(1) {
        None => chunks(1)?,
        Some(split) if split.shape.as_ref()?.is_empty() => chunks(split.ints()?.pop()?)?,
        Some(split) => split.ints()?,
    };
    if sizes.is_empty() {
        return None;
    }
    let mut items: Vec<_> = sizes.iter().map(|_| context.values.derive(sequence, "part")).collect();
    let split = Node::new(Op::Split, node.input(0), sequence).with("axis", Attribute::Int(axis as i64));
    let split = Node {
        outputs: items.iter().copied().map(Some).collect(),
        ..with_list(context, split, "split", &sizes)?
    };
    let mut nodes = vec![split];
    if node.input(1).is_none() && node.int("keepdims") == Some(0) {
        for item in &mut items {
            let part = std::mem::replace(item, context.values.derive(sequence, "item"));
            nodes.push(with_list(context, Node::new(Op::Squeeze, [part], *item), "axes", &[axis as i64])?);
        }
    }
    nodes.push(Node::new(Op::SequenceConstruct, items, sequence));
    Some(Rewrite::Nodes(nodes))
}

pub fn insert_item(context: &mut Context) -> Option<Rewrite> {
    let node = Some(context.node).filter(|node| node.op == Op::SequenceInsert && node.input(2).is_none())?;
    let items = items(context)?.into_iter().chain(node.input(1));
    Some(Rewrite::Nodes(vec![Node::new(Op::SequenceConstruct, items, node.output(0)?)]))
}

pub fn read_items(context: &mut Context) -> Option<Rewrite> {
    let (node, mut items) = (context.node, items(context)?);
    let result = node.output(0)?;
    match node.op {
        Op::SequenceAt => {
            Some(Rewrite::Value(items[axis_index(context.operand(1)?.ints()?.pop()?, items.len())?]))
        }
        Op::SequenceLength => {
            let length = Tensor::scalar(DType::I64, items.len() as i128);
            Some(Rewrite::Value(context.values.derive_constant(result, "constant", length)))
        }
        Op::ConcatFromSequence if !items.is_empty() => {
            let (axis, mut nodes) = (node.int("axis")?, vec![]);
            for item in items.iter_mut().filter(|_| node.flag("new_axis")) {
                let flat = std::mem::replace(item, context.values.derive(result, "item"));
                nodes.push(with_list(context, Node::new(Op::Unsqueeze, [flat], *item), "axes", &[axis])?);
            }
            nodes.push(Node::new(Op::Concat, items, result).with("axis", Attribute::Int(axis)));
            Some(Rewrite::Nodes(nodes))
        }
        _ => None,
    }
}

/// The items of the sequence that is the first operand.
fn items(context: &Context) -> Option<Vec<ValueId>> {
    let producer =
        context.producer(0).filter(|node| matches!(node.op, Op::SequenceConstruct | Op::SequenceEmpty))?;
    Some(producer.operands().collect())
}

/// Gives a node the list that was an attribute before opset 13, and is an operand since.
fn with_list(context: &mut Context, mut node: Node, name: &str, list: &[i64]) -> Option<Node> {
    if context.opset < 13 {
        return Some(node.with(name, Attribute::Ints(list.into())));
    }
    node.inputs.push(Some(context.values.derive_constant(node.output(0)?, name, Tensor::vector(list))));
    Some(node)
}

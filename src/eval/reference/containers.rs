//! Sequences and optionals.

use super::Value;
use super::arrays::{around, select_along};
use crate::graph::{DType, Node, Op, Tensor};
use crate::operators::axis_index;

#[rustfmt::skip]
pub const OPERATORS: [Op; 11] = [
    Op::ConcatFromSequence, Op::Optional, Op::OptionalGetElement, Op::OptionalHasElement, Op::SequenceAt,
    Op::SequenceConstruct, Op::SequenceEmpty, Op::SequenceErase, Op::SequenceInsert, Op::SequenceLength,
    Op::SplitToSequence,
];

pub fn compute(node: &Node, operands: &[Option<Value>]) -> Option<Value> {
    let operand = |index: usize| operands.get(index)?.as_ref();
    let present = operand(0).filter(|value| !matches!(value, Value::EmptyOptional));
    let items = || operand(0)?.sequence();
    let position = |index| operand(index)?.integer().map(|position| position as i64);
    Some(match node.op {
        Op::Optional => present.cloned().unwrap_or(Value::EmptyOptional),
        Op::OptionalGetElement => present?.clone(),
        Op::OptionalHasElement => Value::Tensor(Tensor::scalar(DType::Bool, present.is_some().into())),
        Op::SequenceEmpty | Op::SequenceConstruct => Value::Sequence(
            operands.iter().flatten().map(|item| item.tensor().cloned()).collect::<Option<_>>()?,
        ),
        Op::SequenceLength => Value::Tensor(Tensor::scalar(DType::I64, items()?.len() as i128)),
        Op::SequenceAt => Value::Tensor(items()?[axis_index(position(1)?, items()?.len())?].clone()),
        Op::SequenceErase => {
            let mut items = items()?.to_vec();
            items.remove(axis_index(position(1).unwrap_or(-1), items.len())?);
            Value::Sequence(items)
        }
        Op::SequenceInsert => {
            let mut items = items()?.to_vec();
            let before = position(2).filter(|&position| position != items.len() as i64);
            let place = before.map_or(Some(items.len()), |position| axis_index(position, items.len()))?;
            items.insert(place, operand(1)?.tensor()?.clone());
            Value::Sequence(items)
        }
        Op::ConcatFromSequence if node.flag("new_axis") => Value::Tensor(stack(items()?, node.int("axis")?)?),
        Op::ConcatFromSequence => Value::Tensor(concatenate(items()?, node.int("axis")?)?),
        _ => Value::Sequence(split(node, operand(0)?.tensor()?, operand(1).and_then(Value::tensor))?),
    })
}

fn concatenate(parts: &[Tensor], axis: i64) -> Option<Tensor> {
    let (dtype, mut shape) = (parts.first()?.dtype(), parts[0].shape().to_vec());
    let axis = axis_index(axis, shape.len())?;
    let [outer, ..] = around(&shape, axis);
    shape[axis] = parts.iter().map(|part| part.shape().get(axis)).sum::<Option<_>>()?;
    let mut data = vec![];
    for index in 0..outer {
        for part in parts {
            let length = part.data().len() / outer;
            data.extend_from_slice(&part.data()[index * length..][..length]);
        }
    }
    Tensor::new(dtype, shape, data.into())
}

pub fn stack(parts: &[Tensor], axis: i64) -> Option<Tensor> {
    let with_axis = |part: &Tensor| {
        let mut shape = part.shape().to_vec();
        shape.insert(axis_index(axis, shape.len() + 1)?, 1);
        part.reshaped(shape)
    };
    concatenate(&parts.iter().map(with_axis).collect::<Option<Vec<_>>>()?, axis)
}

/// The slices along an axis, without that axis.
pub fn unstack(whole: &Tensor, axis: i64) -> Option<Vec<Tensor>> {
    let (axis, mut shape) = (axis_index(axis, whole.shape().len())?, whole.shape().to_vec());
    (0..shape.remove(axis))
        .map(|step| select_along(whole, axis, &[Some(step)], None)?.reshaped(shape.clone()))
        .collect()
}

fn split(node: &Node, whole: &Tensor, sizes: Option<&Tensor>) -> Option<Vec<Tensor>> {
    if sizes.is_none() && !node.flag("keepdims") {
        return unstack(whole, node.int("axis")?);
    }
    let axis = axis_index(node.int("axis")?, whole.shape().len())?;
    let steps: Vec<_> = (0..whole.shape()[axis]).map(Some).collect();
    let given: Vec<_> =
        sizes.map_or(Some(vec![1]), |sizes| Some(sizes.ints()?.map(|size| size as usize).collect()))?;
    let part = |steps| select_along(whole, axis, steps, None);
    if sizes.is_none_or(|sizes| sizes.shape().is_empty()) {
        return steps.chunks(given[0].max(1)).map(part).collect();
    }
    let mut rest = &steps[..];
    given.into_iter().map(|size| part(rest.split_off(..size)?)).collect()
}

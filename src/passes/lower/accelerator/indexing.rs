//! Gather and Slice.

use super::{Lowered, as_result, shape};
use crate::analysis::Builder;
use crate::graph::{Attribute, Node, Op};
use crate::operators::axis_index;
use crate::passes::Abilities;

/// For constant indices that count up by one.
pub fn gather_as_slice(b: &Builder, node: &Node, _: &Abilities) -> Option<Lowered> {
    let x = node.input(0).filter(|_| node.op == Op::Gather)?;
    let (sizes, indices) = (shape(b, x)?, b.fact(node.input(1)?).ints()?);
    let axis = axis_index(node.int("axis").unwrap_or(0), sizes.len())?;
    let position = |&index: &i64| Some(axis_index(index, sizes[axis] as usize)? as i64);
    let positions: Vec<_> = indices.iter().map(position).collect::<Option<_>>()?;
    let range = *positions.first()?..positions.last()? + 1;
    if !range.clone().eq(positions) {
        return None;
    }
    let slice = match b.opset {
        10.. => b.slice(x, axis as i64, range),
        _ => {
            let bounds = [("axes", axis as i64), ("starts", range.start), ("ends", range.end)];
            b.op_with(Op::Slice, [x], bounds.map(|(name, value)| (name, vec![value].into())))
        }
    };
    as_result(b, node, slice)
}

pub fn one_axis_per_slice(b: &Builder, node: &Node, _: &Abilities) -> Option<Lowered> {
    let x = node.input(0).filter(|_| node.op == Op::Slice)?;
    let list = |index, name| match node.input(index) {
        Some(id) => b.fact(id).ints().map(Some),
        None => Some(node.ints(name).map(Vec::from)),
    };
    let (starts, ends) = (list(1, "starts")?.filter(|starts| starts.len() > 1)?, list(2, "ends")??);
    let axes = list(3, "axes")?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = list(4, "steps")?.unwrap_or_else(|| vec![1; starts.len()]);
    let slice = |x, (((&start, end), axis), step)| match b.opset {
        10.. => {
            b.op(Op::Slice, [x].into_iter().chain([start, end, axis, step].map(|value| b.ints(&[value]))))
        }
        _ => {
            let bounds = [("starts", start), ("ends", end), ("axes", axis)];
            b.op_with(Op::Slice, [x], bounds.map(|(name, value)| (name, Attribute::Ints(vec![value]))))
        }
    };
    Some(starts.iter().zip(ends).zip(axes).zip(steps).fold(x, slice).into())
}

/// Slice and Split take four dimensions at most, and a batch of 1.
pub fn cut_in_four_dimensions(b: &Builder, node: &Node, _: &Abilities) -> Option<Lowered> {
    let axis = match node.op {
        Op::Split => node.int("axis").unwrap_or(0),
        Op::Slice => *b.fact(node.input(3)?).ints().filter(|axes| axes.len() == 1)?.first()?,
        _ => return None,
    };
    let x = node.input(0)?;
    let sizes = shape(b, x).filter(|sizes| sizes.len() > 4 || sizes.len() == 4 && sizes[0] > 1)?;
    let axis = axis_index(axis, sizes.len())?;
    let mut cut = Node {
        outputs: node.outputs.iter().map(|_| Some(b.value(node.op.name()))).collect(),
        ..node.clone()
    };
    cut.inputs[0] = Some(b.reshape(x, &[1, sizes[..axis].iter().product(), sizes[axis], -1]));
    match node.op {
        Op::Split => cut = cut.with("axis", 2.into()),
        _ => cut.inputs[3] = Some(b.cast(b.ints(&[2]), b.dtype(node.input(3)?)?)),
    }
    let parts: Vec<_> = cut.results().collect();
    b.push(cut);
    let restored =
        parts.into_iter().zip(&node.outputs).map(|(part, id)| Some(b.reshape(part, &shape(b, (*id)?)?)));
    restored.collect::<Option<_>>().map(Lowered::Values)
}

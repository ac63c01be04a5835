//! Gather and Slice.

use super::{Lowered, as_result, shape};
use crate::analysis::Builder;
use crate::graph::{Attribute, Node};
use crate::operators::axis_index;
use crate::passes::Abilities;

/// For constant indices that count up by one.
pub fn gather_as_slice(b: &Builder, node: &Node, _: &Abilities) -> Option<Lowered> {
    let x = node.input(0).filter(|_| node.kind() == "Gather")?;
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
            b.op_with("Slice", [x], bounds.map(|(name, value)| (name, vec![value].into())))
        }
    };
    as_result(b, node, slice)
}

pub fn one_axis_per_slice(b: &Builder, node: &Node, _: &Abilities) -> Option<Lowered> {
    let x = node.input(0).filter(|_| node.kind() == "Slice")?;
    let list = |index, name| match node.input(index) {
        Some(id) => b.fact(id).ints().map(Some),
        None => Some(node.ints(name).map(Vec::from)),
    };
    let (starts, ends) = (list(1, "starts")?.filter(|starts| starts.len() > 1)?, list(2, "ends")??);
    let axes = list(3, "axes")?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = list(4, "steps")?.unwrap_or_else(|| vec![1; starts.len()]);
    let slice = |x, (((&start, end), axis), step)| match b.opset {
        10.. => b.op("Slice", [x].into_iter().chain([start, end, axis, step].map(|value| b.ints(&[value])))),
        _ => {
            let bounds = [("starts", start), ("ends", end), ("axes", axis)];
            b.op_with("Slice", [x], bounds.map(|(name, value)| (name, Attribute::Ints(vec![value]))))
        }
    };
    Some(starts.iter().zip(ends).zip(axes).zip(steps).fold(x, slice).into())
}

//! Gather and Slice.

use super::{as_result, shape};
use crate::graph::{Node, Op};
use crate::operators::axis_index;
use crate::rewrite::{Context, Rewrite};

/// For constant indices that count up by one.
pub fn gather_as_slice(b: &Context, node: &Node) -> Option<Rewrite> {
    let x = node.input(0)?;
    let (sizes, indices) = (shape(b, x)?, b.fact(node.input(1)?).ints()?);
    let axis = axis_index(node.int("axis")?, sizes.len())?;
    let position = |&index: &i64| Some(axis_index(index, sizes[axis] as usize)? as i64);
    let positions: Vec<_> = indices.iter().map(position).collect::<Option<_>>()?;
    let range = *positions.first()?..positions.last()? + 1;
    if !range.clone().eq(positions) {
        return None;
    }
    as_result(b, node, b.slice(x, axis as i64, range))
}

pub fn one_axis_per_slice(b: &Context, node: &Node) -> Option<Rewrite> {
    let list = |index| b.fact(node.input(index)?).ints();
    let (starts, ends) = (list(1)?, list(2)?);
    if starts.len() < 2 {
        return None;
    }
    let axes = if node.input(3).is_some() { list(3)? } else { (0..starts.len() as i64).collect() };
    let steps = if node.input(4).is_some() { Some(list(4)?) } else { None };
    let mut x = node.input(0)?;
    for (index, &start) in starts.iter().enumerate() {
        let step = steps.as_ref().map(|steps| steps.get(index).copied());
        let bounds =
            [Some(start), ends.get(index).copied(), axes.get(index).copied()].into_iter().chain(step);
        let bounds: Vec<_> = bounds.map(|bound| Some(b.ints(&[bound?]))).collect::<Option<_>>()?;
        x = b.op(Op::Slice, [x].into_iter().chain(bounds));
    }
    Some(x.into())
}

/// With the axis folded into rows of `step` elements, the result is one column.
pub fn slice_without_step(b: &Context, node: &Node) -> Option<Rewrite> {
    let only = |index| b.fact(node.input(index)?).ints().filter(|list| list.len() == 1)?.pop();
    let (mut x, step) = (node.input(0)?, only(4).filter(|&step| step > 1)?);
    let sizes = shape(b, x)?;
    let axis = axis_index(if node.input(3).is_some() { only(3)? } else { 0 }, sizes.len())?;
    let (size, count) = (sizes[axis], shape(b, node.output(0)?)?[axis]);
    let start = only(1).map(|start| if start < 0 { (start + size).max(0) } else { start })?;
    // Beyond the axis, a longer step makes no difference.
    let step = step.min(size);
    let (length, first) = (count * step, start.min(size - count * step).max(0));
    if length > size {
        // The last row needs a filler, which is never read.
        x = b.concat([x, b.slice(x, axis as i64, 0..length - size)], axis as i64);
    } else if length < size {
        x = b.slice(x, axis as i64, first..first + length);
    }
    let rows = b.reshape(x, &[1, -1, step, sizes[axis + 1..].iter().product()]);
    as_result(b, node, b.slice(rows, 2, start - first..start - first + 1))
}

/// Slice and Split take four dimensions at most, and a batch of 1.
pub fn cut_in_four_dimensions(b: &Context, node: &Node) -> Option<Rewrite> {
    let axis = match node.op {
        Op::Split => node.int("axis")?,
        _ => *b.fact(node.input(3)?).ints().filter(|axes| axes.len() == 1)?.first()?,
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
    restored.collect::<Option<_>>().map(Rewrite::Values)
}

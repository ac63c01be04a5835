//! TopK within a target's limits.

use super::sort::sorted_positions;
use super::tensors::on_axis;
use crate::graph::{DType, Node, Op};
use crate::operators::axis_index;
use crate::passes::Contract;
use crate::passes::lower::refused::is_refused;
use crate::rewrite::{Context, Rewrite};

/// A TopK takes as many elements as `k` can be at most, and a Slice the first `k` of those.
pub fn with_constant_k(b: &Context, node: &Node, target: &Contract) -> Option<Rewrite> {
    let (mut x, k, axis) = (node.input(0)?, node.input(1)?, node.int("axis")?);
    let (fact, max_k) = (b.fact(x), b.fact(k).range.hi.value);
    let (shape, dtype) = (fact.shape.as_ref()?, fact.dtype.filter(|dtype| dtype.is_float())?);
    let index = axis_index(axis, shape.len())?;
    let sizes = shape[index].range();
    let count = i64::from(i32::try_from(max_k.min(sizes.hi.value)).ok()?);
    if b.tensor(k).is_some() {
        return None;
    }
    // The axis may be shorter than that. What is added loses every tie, since it comes last.
    if sizes.lo.value < count.into() {
        let mut pads = vec![0; 2 * shape.len()];
        pads[shape.len() + index] = count - sizes.lo.value as i64;
        let worst = if node.flag("largest") { f64::NEG_INFINITY } else { f64::INFINITY };
        x = b.op(Op::Pad, [x, b.ints(&pads), b.number(dtype, worst)]);
    }
    let results = [b.value("values"), b.value("indices")];
    let top = node.clone().with_input(0, x).with_input(1, b.ints(&[count])).with("sorted", 1.into());
    let top = Node { outputs: results.map(Some).into(), ..top };
    b.push(top.clone());
    if is_refused(b, &top, target) {
        return None;
    }
    Some(Rewrite::Values(results.map(|all| b.op(Op::Slice, [all, b.ints(&[0]), k, b.ints(&[axis])])).into()))
}

/// Sorts the whole axis, which takes any `k` and tells all integers apart.
pub fn by_sorting(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, k) = (node.input(0)?, node.input(1)?);
    let axis = axis_index(node.int("axis")?, b.rank(x)? as usize)?;
    if b.fact(k).static_shape()? != [1] {
        return None;
    }
    let indices = sorted_positions(b, x, axis, b.squeeze(k, &[0]), node.flag("largest"))?;
    let values = on_axis(b, Op::GatherElements, [x, indices], axis);
    Some(Rewrite::Values(vec![values, b.cast(indices, DType::I64)]))
}

//! Operators that the accelerator only has for some axes, ranks or operands.

use super::{as_result, shape};
use crate::analysis::Builder;
use crate::graph::{Attribute, DType, Node, Op, Tensor, ValueId};
use crate::operators::axis_index;
use crate::rewrite::{Context, Rewrite};

const MAX_RANK: usize = 6;

pub fn softmax_on_last_axis(b: &Context, node: &Node) -> Option<Rewrite> {
    let x = node.input(0)?;
    let rank = shape(b, x)?.len();
    let (axis, last) = (axis_index(node.int("axis")?, rank)?, rank - 1);
    let softmax = |x| b.op_with(Op::Softmax, [x], [("axis", Attribute::Int(last as i64))]);
    let mut swap: Vec<_> = (0..=last as i64).collect();
    swap.swap(axis, last);
    (axis + 1 < last).then(|| b.transpose(softmax(b.transpose(x, &swap)), &swap).into())
}

pub fn arg_max_keeps_its_axis(b: &Context, node: &Node) -> Option<Rewrite> {
    if node.flag("keepdims") {
        return None;
    }
    let kept = b.value(node.op.name());
    b.push(Node { outputs: vec![Some(kept)], ..node.clone() }.with("keepdims", 1.into()));
    as_result(b, node, kept)
}

/// Concat only works on the last three axes, and not with one tensor many times over.
pub fn expand_as_concat(b: &Context, node: &Node) -> Option<Rewrite> {
    let x = node.input(0).filter(|&x| b.values().constant(x).is_none())?;
    let (from, to) = (shape(b, x)?, shape(b, node.output(0)?)?);
    let from = [vec![1; to.len() - from.len()], from].concat();
    let grown: Vec<_> = (0..to.len()).filter(|&axis| from[axis] != to[axis]).collect();
    let repeat = |x, &axis: &usize| repeated(b, x, axis as i64, to[axis]);
    grown
        .iter()
        .all(|axis| axis + 3 >= to.len())
        .then(|| grown.iter().fold(b.reshape(x, &from), repeat).into())
}

fn repeated(b: &Builder, x: ValueId, axis: i64, times: i64) -> ValueId {
    if times == 1 {
        return x;
    }
    let half = repeated(b, x, axis, times / 2);
    let even = b.concat([half, half], axis);
    if times % 2 == 0 { even } else { b.concat([even, x], axis) }
}

/// Drops the axes of size 1, and merges those that stay neighbours. The clean-up then joins the new
/// Reshapes with the ones around them, and no tensor of the high rank is left.
pub fn transpose_of_lower_rank(b: &Context, node: &Node) -> Option<Rewrite> {
    let perm = node.ints("perm").filter(|perm| perm.len() > MAX_RANK)?;
    let sizes = shape(b, node.input(0)?)?;
    let mut runs: Vec<(usize, usize)> = vec![];
    for axis in perm.iter().map(|&axis| axis as usize).filter(|&axis| sizes[axis] > 1) {
        match runs.last_mut() {
            Some((_, end)) if *end <= axis && sizes[*end..axis].iter().all(|&size| size == 1) => {
                *end = axis + 1
            }
            _ => runs.push((axis, axis + 1)),
        }
    }
    let mut in_order = runs.clone();
    in_order.sort_unstable();
    let merged: Vec<i64> = in_order.iter().map(|&(start, end)| sizes[start..end].iter().product()).collect();
    let perm: Vec<_> = runs.iter().map(|run| in_order.partition_point(|other| other < run) as i64).collect();
    match perm.len() {
        0 | 1 => as_result(b, node, node.input(0)?),
        ..=MAX_RANK => as_result(b, node, b.transpose(b.reshape(node.input(0)?, &merged), &perm)),
        _ => None,
    }
}

/// Sub needs a constant scalar or vector, and Add does not.
pub fn difference_as_sum(b: &Context, node: &Node) -> Option<Rewrite> {
    let is_vector = |tensor: &Tensor| tensor.shape().iter().filter(|&&size| size > 1).count() <= 1;
    let is_at_odds =
        |id: &ValueId| b.fact(*id).is(DType::F32) && !b.values().constant(*id).is_some_and(is_vector);
    let [x, y] = [0, 1].map(|index| node.input(index).filter(is_at_odds));
    Some(b.op(Op::Add, [x?, b.op(Op::Mul, [y?, b.number(DType::F32, -1.0)])]).into())
}

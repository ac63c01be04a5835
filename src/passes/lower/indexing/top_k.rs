//! TopK within a target's limits.

use rustc_hash::FxHashSet;

use super::pointwise::is_pointwise;
use super::sort::sorted_positions;
use super::tensors::{dims, max_size, on_axis};
use crate::graph::{DType, Kind, Node, Op, ValueId};
use crate::operators::axis_index;
use crate::passes::Contract;
use crate::passes::lower::refused::is_refused;
use crate::rewrite::{Context, Rewrite};

/// The most places among which `with_k_from_device` looks for `k`.
const MAX_PLACES: i64 = 1 << 20;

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
    // The axis may be shorter than `count`. The padding loses every tie, since it comes last.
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

/// The builder tries to compute `k` with the shapes if all its operators allow that, and then fails at a
/// float input. An ArgMax does not allow it, so `k` becomes the place at which a count reaches it.
pub fn with_k_from_device(b: &Context, node: &Node) -> Option<Rewrite> {
    let (shape, k) = (dims(b, node.input(0)?)?, node.input(1)?);
    let size = max_size(&shape[axis_index(node.int("axis")?, shape.len())?])?;
    if size > MAX_PLACES || !plainly_follows_float_input(b, k) {
        return None;
    }
    // A `k` beyond the axis stays beyond it, so that the run still fails.
    let (beyond, dtype) = (size + 1, b.dtype(k)?);
    let counts = b.unsqueeze(b.count_to(b.number(dtype, (beyond + 1) as f64), dtype), &[0]);
    let is_k = b.op(Op::Equal, [counts, b.op(Op::Min, [k, b.number(dtype, beyond as f64)])]);
    let place =
        b.op_with(Op::ArgMax, [b.cast(is_k, DType::F32)], [("axis", 1.into()), ("keepdims", 0.into())]);
    Some(node.clone().with_input(1, place).into())
}

/// Whether only moves, elementwise operators and reductions lie between a float input and the value.
fn plainly_follows_float_input(b: &Context, id: ValueId) -> bool {
    let is_plain = |op: Op| is_pointwise(op) || op.is(Kind::MovesData) || op.is(Kind::Reduces);
    let (mut seen, mut pending) = (FxHashSet::from_iter([id]), vec![id]);
    while let Some(id) = pending.pop() {
        let operands = b.producer(id).filter(|node| is_plain(node.op)).into_iter().flat_map(Node::operands);
        pending.extend(operands.filter(|&operand| seen.insert(operand)));
    }
    b.visible_inputs().any(|input| seen.contains(&input) && b.dtype(input).is_some_and(DType::is_float))
}

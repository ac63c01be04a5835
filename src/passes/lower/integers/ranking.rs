//! ArgMax, ArgMin and TopK of integers, for a target that ranks in FLOAT32.

use super::signed::{self, flag, is_exact_as_float, least, with};
use crate::graph::Op::*;
use crate::graph::{DType, Node, ValueId};
use crate::operators::axis_index;
use crate::rewrite::{Context, Rewrite};

/// Two INT32 that round to one FLOAT32 are closer than this.
const ROUNDING: i128 = 512;
/// Each of the chosen elements is compared with every other.
const MAX_CHOSEN: i128 = 4096;

pub fn ranking(b: &Context, node: &Node) -> Option<Rewrite> {
    let ((x, _), axis) = (signed::operand(b, node, 0)?, node.int("axis")?);
    let is_exact = is_exact_as_float(b, x);
    if node.op == TopK {
        let indices = if is_exact { top_in_floats(b, node, x) } else { top_of_large(b, node, x)? };
        // Gathered, since a Cast back would lose what is known of their range.
        return Some(Rewrite::Values(vec![gathered(b, x, indices, axis), indices]));
    }
    if is_exact {
        return Some(node.clone().with_input(0, b.cast(x, DType::F32)).into());
    }
    let best = b.reduce(if node.op == ArgMax { ReduceMax } else { ReduceMin }, x, &[axis], true);
    let is_best = b.cast(b.op(Equal, [x, best]), DType::F32);
    Some(Node { op: ArgMax, ..node.clone() }.with_input(0, is_best).into())
}

/// The indices that the TopK gives for other keys.
fn top_in_floats(b: &Context, node: &Node, keys: ValueId) -> ValueId {
    let ranked = node.clone().with_input(0, b.cast(keys, DType::F32));
    let (values, indices) = (b.value("values"), b.value("indices"));
    b.push(Node { outputs: vec![Some(values), Some(indices)], ..ranked });
    indices
}

/// Floats find about where the cut is. The distances from there are small, and decide exactly what makes
/// the cut. That is then ordered by how many of its elements each one exceeds.
fn top_of_large(b: &Context, node: &Node, x: ValueId) -> Option<ValueId> {
    let axis = axis_index(node.int("axis")?, b.rank(x)? as usize)? as i64;
    let most = b.fact(node.output(0)?).shape.as_ref()?.get(axis as usize)?.range().hi.value;
    if !b.fact(x).range.fits(DType::I32) || most > MAX_CHOSEN {
        return None;
    }
    let (x, node) = (b.cast(x, DType::I32), &node.clone().without("sorted"));
    let rough = gathered(b, x, top_in_floats(b, node, x), axis);
    let cut = b.reduce(if node.flag("largest") { ReduceMin } else { ReduceMax }, rough, &[axis], true);
    let below = with(b, Sub, with(b, Max, cut, least(b, x) + ROUNDING), ROUNDING);
    let above = with(b, Add, with(b, Min, cut, !least(b, x) - ROUNDING), ROUNDING);
    let indices = top_in_floats(b, node, b.op(Sub, [b.op(Min, [b.op(Max, [x, below]), above]), below]));

    let chosen = gathered(b, x, indices, axis);
    let exceeds = b.op(Greater, [b.unsqueeze(chosen, &[axis + 1]), b.unsqueeze(chosen, &[axis])]);
    let places = b.reduce(ReduceSum, flag(b, x, exceeds), &[axis + 1], false);
    Some(gathered(b, indices, top_in_floats(b, node, places), axis))
}

fn gathered(b: &Context, x: ValueId, indices: ValueId, axis: i64) -> ValueId {
    b.op_with(GatherElements, [x, indices], [("axis", axis.into())])
}

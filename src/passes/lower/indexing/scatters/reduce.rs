//! Combines the updates of each place without a scatter that can. Elements are chosen by Where and never
//! by a product with 0, so a NaN or an infinity only reaches its own place.

use super::operands::Scatter;
use crate::analysis::Dim;
use crate::graph::{Op, ValueId};
use crate::passes::lower::indexing::sort::sorted_positions;
use crate::passes::lower::indexing::tensors::{
    dims, doublings, expand_as, int32, max_size, on_axis, positions, prefix, shifted, size, size32,
    with_trailing_axes,
};
use crate::rewrite::Context;

/// Beyond this many pairs of a place and an update, sorting is the cheaper way.
const MAX_PAIRS: i64 = 1 << 24;

/// Holds every update against every place. Sizes without bounds can only go this way.
pub fn by_comparison(b: &Context, scatter: &Scatter) -> Option<ValueId> {
    let &Scatter { data, places, updates, axis, combine, .. } = scatter;
    let pairs = Dim::product(&dims(b, data)?).mul(&dims(b, updates)?[axis]);
    if pairs.range().hi.causes.is_empty() && max_size(&pairs)? > MAX_PAIRS {
        return None;
    }
    let [places, updates] = [places, updates].map(|id| b.unsqueeze(id, &[axis as i64]));
    let is_here = b.op(Op::Equal, [places, with_trailing_axes(b, positions(b, data, axis)?, 1)]);
    let reduction = match combine {
        Op::Add => Op::ReduceSum,
        Op::Mul => Op::ReduceProd,
        Op::Max => Op::ReduceMax,
        _ => Op::ReduceMin,
    };
    let arriving = b.op(Op::Where, [is_here, updates, scatter.neutral(b)?]);
    Some(b.op(combine, [data, b.reduce(reduction, arriving, &[axis as i64 + 1], false)]))
}

/// Sorts the updates by their place, so that those of one place form a run. Each then takes in the one
/// that lies 1, 2, 4 and so on before it in its run, which leaves the total in the run's last.
pub fn by_sorting(b: &Context, scatter: &Scatter) -> Option<ValueId> {
    let &Scatter { data, places, updates, axis, combine, .. } = scatter;
    let longest = max_size(&dims(b, updates)?[axis])?;
    let order = sorted_positions(b, places, axis, size(b, places, axis), false)?;
    let places = on_axis(b, Op::GatherElements, [places, order], axis);
    let pick = |x, indices| on_axis(b, Op::GatherElements, [x, expand_as(b, indices, updates)], axis);
    let shares_place =
        |distance| Some(b.op(Op::Equal, [shifted(b, places, axis, distance, int32(b, -1))?, places]));

    let mut totals = pick(updates, order);
    for distance in doublings(longest) {
        let both = b.op(combine, [shifted(b, totals, axis, distance, scatter.neutral(b)?)?, totals]);
        totals = b.op(Op::Where, [shares_place(distance)?, both, totals]);
    }
    let totals = b.op(combine, [pick(data, places), totals]);

    // Those that are not last go to spare places behind the data, so that none is written twice.
    let spare = b.op(Op::Add, [positions(b, places, axis)?, size32(b, data, axis)]);
    let targets = expand_as(b, b.op(Op::Where, [shares_place(-1)?, spare, places]), updates);
    let with_room = b.concat([data, totals], axis as i64);
    let written = on_axis(b, Op::ScatterElements, [with_room, targets, totals], axis);
    Some(prefix(b, written, axis, size(b, data, axis)))
}

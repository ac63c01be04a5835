//! `masked_scatter`: the true positions take the rows of a source, one after the other.

use rustc_hash::FxHashSet;

use super::selection::Selection;
use super::takes_first_rows;
use crate::analysis::Dim;
use crate::graph::{DType, Op, ValueId};
use crate::passes::lower::indexing::tensors::{
    dims, doublings, extended, int32, max_size, merge_first, reshape_to, shifted, size, size32,
};
use crate::rewrite::Context;

/// A tensor with the mask's axes and `row`, which has the rows of `source` where the mask is true.
pub fn values(b: &Context, selection: &Selection, source: ValueId, row: &[Dim]) -> Option<ValueId> {
    let (rows, count) = uncut(b, rows_of(b, source, row)?);
    if needs_positions(b, rows) {
        return None;
    }
    let (mask, mask_rank) = (b.cast(selection.condition(b, 0), DType::I32), selection.shape.len());
    let taken = running_sum(b, merge_first(b, mask, mask_rank)?)?;
    let held = b.op(Op::Min, [taken, count]);
    let indices = b.op(Op::Max, [b.op(Op::Sub, [held, int32(b, 1)]), int32(b, 0)]);
    let sizes: Vec<_> = (0..mask_rank).map(|axis| size(b, mask, axis)).collect();
    Some(b.op(Op::Gather, [never_empty(b, rows)?, reshape_to(b, indices, &sizes)]))
}

/// Exporters broadcast the source to the number of true positions. Holding an index to the last row does
/// the same without that number.
fn rows_of(b: &Context, source: ValueId, row: &[Dim]) -> Option<ValueId> {
    let shape = dims(b, source)?;
    let repeats_rows = |id: &ValueId| shape.get(1..) == Some(row) && b.rank(*id) == b.rank(source);
    let unexpanded = b.made_by(source, Op::Expand).and_then(|expand| expand.input(0)).filter(repeats_rows);
    unexpanded.or_else(|| merge_first(b, source, shape.strip_suffix(row)?.len()))
}

/// A tensor that starts with these rows, and their number. That may depend on the data, as in
/// `source[:mask.sum()]`, and then only serves as a value and not as a size.
fn uncut(b: &Context, rows: ValueId) -> (ValueId, ValueId) {
    let cut = || {
        let slice = b.producer(rows).filter(|node| takes_first_rows(b, node))?;
        let (whole, end) = (slice.input(0)?, slice.input(2).filter(|&end| b.fact(end).range.lo.value >= 0)?);
        Some((
            whole,
            b.cast(
                b.op(Op::Min, [b.squeeze(end, &[0]), b.cast(size(b, whole, 0), b.dtype(end)?)]),
                DType::I32,
            ),
        ))
    };
    cut().unwrap_or_else(|| (rows, size32(b, rows, 0)))
}

/// Whether a NonZero would stay for the sake of `id`, so that nothing is gained.
fn needs_positions(b: &Context, id: ValueId) -> bool {
    let (mut seen, mut pending) = (FxHashSet::default(), vec![id]);
    while let Some(id) = pending.pop() {
        // What has a fixed size may come from anywhere.
        let is_new = b.fact(id).count().is_none() && seen.insert(id);
        match b.producer(id).filter(|_| is_new) {
            Some(node) if node.op == Op::NonZero => return true,
            Some(node) => pending.extend(node.operands()),
            None => {}
        }
    }
    false
}

/// Doubles the reach of each sum in every step, since TensorRT before 10.8 runs a CumSum as a loop.
fn running_sum(b: &Context, x: ValueId) -> Option<ValueId> {
    let Some(longest) = max_size(dims(b, x)?.first()?) else {
        return Some(b.op(Op::CumSum, [x, int32(b, 0)]));
    };
    let add = |sums, distance| Some(b.op(Op::Add, [sums, shifted(b, sums, 0, distance, int32(b, 0))?]));
    doublings(longest).try_fold(x, add)
}

/// The positions where the mask is false gather a row too, even if none is true.
fn never_empty(b: &Context, rows: ValueId) -> Option<ValueId> {
    if dims(b, rows)?.first()?.is_at_least(1) {
        return Some(rows);
    }
    let dtype = b.dtype(rows).filter(|dtype| dtype.is_float() || dtype.is_integer())?;
    extended(b, rows, 0, b.number(DType::I64, 1.0), b.number(dtype, 0.0))
}

//! A stable merge sort in plain operators, for axes of any length.
//!
//! Each pass merges many sorted runs at once. An element's new place is the number of elements that come
//! before it, and a binary search counts those in every run. Only `Less` and `Greater` look at the keys,
//! so the order is exact for every type, and owes nothing to how a target's TopK breaks ties.

use super::tensors::{
    dims, expand_as, extended, extreme, int32, max_size, on_axis, permuted, prefix, size32,
    with_trailing_axes,
};
use crate::analysis::{Builder, Dim};
use crate::graph::{DType, Op, ValueId};

/// A pass holds a count for each element and run. It merges as many runs as keep those within this.
const MAX_COUNTS: i64 = 1 << 24;
/// Fewer runs would need too many passes, and more would cost more than another pass.
const RUNS_IN_A_PASS: (i64, i64) = (4, 128);
/// Even the fewest runs take gigabytes for more elements than this.
const MAX_ELEMENTS: i64 = 1 << 26;

/// Where the first `count` elements in sorted order are along the axis. Of two equal elements the earlier
/// one comes first, and NaN counts as infinity. `None` if the axis has no bound, or `x` is too large.
pub fn sorted_positions(
    b: &Builder,
    x: ValueId,
    axis: usize,
    count: ValueId,
    is_descending: bool,
) -> Option<ValueId> {
    let mut shape = dims(b, x)?;
    let last = shape.len().checked_sub(1)?;
    shape.swap(axis, last);
    let passes = plan(max_size(&shape[last])?, max_size(&Dim::product(&shape[..last])).unwrap_or(1))?;
    let length: i64 = passes.iter().product();
    let mut swap: Vec<_> = (0..=last).collect();
    swap.swap(axis, last);

    let mut keys = filled_up(b, without_nan(b, permuted(b, x, &swap)), last, length, is_descending)?;
    let mut origins = expand_as(b, b.count_to(int32(b, length), DType::I32), keys);
    let reshape = |id, tail: &[i64]| b.reshape(id, &[&vec![0; last], tail].concat());
    let mut run = 1;
    for runs in passes {
        let groups = length / (run * runs);
        let [each, origin] = [keys, origins].map(|id| reshape(id, &[groups, 1, runs * run]));
        let pass = Pass { b, runs, run, is_descending };
        let places = pass.places(reshape(keys, &[groups, runs, run]), each, last + 2);
        [keys, origins] =
            [each, origin].map(|id| on_axis(b, Op::ScatterElements, [id, places, id], last + 2));
        run *= runs;
    }
    Some(permuted(b, prefix(b, reshape(origins, &[length]), last, count), &swap))
}

/// How many runs each pass merges. All but the last are powers of two, as the binary search needs.
fn plan(length: i64, lanes: i64) -> Option<Vec<i64>> {
    let length = length.max(1);
    let elements = length.checked_mul(lanes.max(1)).filter(|&elements| elements <= MAX_ELEMENTS)?;
    let runs = 1 << (MAX_COUNTS / elements).clamp(RUNS_IN_A_PASS.0, RUNS_IN_A_PASS.1).ilog2();
    let (mut passes, mut left) = (vec![], length);
    while left > runs {
        passes.push(runs);
        left = (left + runs - 1) / runs;
    }
    passes.push(left);
    Some(passes)
}

/// NaN is neither before nor after anything, so two elements would get one place.
fn without_nan(b: &Builder, x: ValueId) -> ValueId {
    match b.dtype(x).filter(|dtype| dtype.is_float()) {
        Some(dtype) => b.op(Op::Where, [b.op(Op::IsNaN, [x]), b.number(dtype, f64::INFINITY), x]),
        None => x,
    }
}

/// Brings the axis to a fixed length. What is added loses every tie, since it comes last.
fn filled_up(b: &Builder, x: ValueId, axis: usize, length: i64, is_descending: bool) -> Option<ValueId> {
    let worst = extreme(b, x, is_descending)?;
    let add = |count: i64| extended(b, x, axis, b.number(DType::I64, count as f64), worst);
    if let Some(size) = b.known_size(x, axis as i64) {
        return add(length - size);
    }
    // A builder could not tell that padding by a computed amount gives a fixed size.
    let sources = b.op(Op::Min, [b.count_to(int32(b, length), DType::I32), size32(b, x, axis)]);
    Some(on_axis(b, Op::Gather, [add(1)?, sources], axis))
}

struct Pass<'a, 'b> {
    b: &'a Builder<'b>,
    runs: i64,
    /// The length of each.
    run: i64,
    is_descending: bool,
}

impl Pass<'_, '_> {
    /// The last two axes of `sorted` are `[runs, run]`. `each` and the result have them as one row.
    fn places(&self, sorted: ValueId, each: ValueId, axis: usize) -> ValueId {
        let b = self.b;
        let count_to = |end| b.count_to(int32(b, end), DType::I32);
        let (searched, position) =
            (with_trailing_axes(b, count_to(self.runs), 1), count_to(self.runs * self.run));
        let own_run = b.op(Op::Div, [position, int32(b, self.run)]);
        let own_place = b.op(Op::Sub, [position, b.op(Op::Mul, [own_run, int32(b, self.run)])]);
        let counts = self.search(sorted, each, b.op(Op::Less, [searched, own_run]), axis);
        let counts = b.op(Op::Where, [b.op(Op::Equal, [searched, own_run]), own_place, counts]);
        b.reduce(Op::ReduceSum, counts, &[axis as i64 - 1], true)
    }

    /// How many elements of every run come before each element.
    fn search(&self, sorted: ValueId, each: ValueId, wins_ties: ValueId, axis: usize) -> ValueId {
        let b = self.b;
        let (before, after) =
            if self.is_descending { (Op::Greater, Op::Less) } else { (Op::Less, Op::Greater) };
        let steps = (0..self.run.ilog2()).rev().map(|bit| 1 << bit).chain([1]);
        steps.enumerate().fold(int32(b, 0), |count, (index, step)| {
            let plus = |offset| b.op(Op::Add, [count, int32(b, offset)]);
            let probe = match index {
                0 => b.slice(sorted, axis as i64, step - 1..step),
                _ => on_axis(b, Op::GatherElements, [sorted, plus(step - 1)], axis),
            };
            let further = plus(step);
            let with_ties = b.op(Op::Where, [b.op(after, [probe, each]), count, further]);
            let without_ties = b.op(Op::Where, [b.op(before, [probe, each]), further, count]);
            b.op(Op::Where, [wins_ties, with_ties, without_ties])
        })
    }
}

//! Joining tensors, and repeating them.

use super::arguments::resolve_axis;
use super::{Arguments, views};
use crate::graph::{DType, Op, ValueId};
use crate::torch::machine::{Machine, Outcome, Value, require, unsupported};

operators! {
    "cat" "tensors dim=0" => concatenate,
    "stack" "tensors dim=0" => stack,
    "hstack vstack" "tensors" => stack_along,
    "repeat tile" "self repeats" => repeat,
    "repeat_interleave" "self repeats dim=None * output_size=None" => repeat_each,
    "meshgrid" "tensors * indexing=ij" => mesh_grid,
    "broadcast_tensors" "tensors" => broadcast,
    "repeat_interleave" "self * output_size=None" => |m, a| Ok(repeated_positions(m, m.cast(a.this()?, DType::I64))),
}

fn concatenate(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    if let Some(rows) = m.rows(a.value("tensors")) {
        let axis = resolve_axis(a.int("dim")?, m.rank_of(m.read(rows)?)? - 1)?;
        let stacked = rows_along(m, m.read(rows)?, axis)?;
        let (mut sizes, pair) = (m.extents(stacked)?, axis as usize..axis as usize + 2);
        require(pair.end <= sizes.len(), "tensors without dimensions")?;
        sizes.splice(pair.clone(), [m.product(&sizes[pair])]);
        return Ok(m.reshape_to(stacked, &sizes));
    }
    let all = a.tensors("tensors")?;
    // An empty vector joins a tensor of any shape.
    let parts: Vec<_> =
        all.iter().copied().filter(|&part| m.fact(part).static_shape() != Some(vec![0])).collect();
    match parts.first() {
        Some(&first) => Ok(m.concat(parts.clone(), a.axis("dim", first)?)),
        None => Ok(*all.first().ok_or("no tensors")?),
    }
}

/// Moves the first axis to `axis`.
fn rows_along(m: &Machine, rows: ValueId, axis: i64) -> Outcome<ValueId> {
    Ok(m.transpose(rows, &(1..=axis).chain([0]).chain(axis + 1..m.rank_of(rows)?).collect::<Vec<_>>()))
}

fn stack(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    if let Some(rows) = m.rows(a.value("tensors")) {
        return m.read(rows).and_then(|rows| rows_along(m, rows, a.axis("dim", rows)?));
    }
    let parts = a.tensors("tensors")?;
    let axis = resolve_axis(a.int("dim")?, m.rank_of(*parts.first().ok_or("no tensors")?)? + 1)?;
    Ok(m.concat(parts.into_iter().map(|part| m.unsqueeze(part, &[axis])).collect::<Vec<_>>(), axis))
}

fn with_rank_of_at_least(m: &Machine, x: ValueId, rank: i64) -> Outcome<ValueId> {
    let missing: Vec<_> = (0..rank - m.rank_of(x)?).collect();
    Ok(if missing.is_empty() { x } else { m.unsqueeze(x, &missing) })
}

fn stack_along(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let is_vertical = a.name == "vstack";
    let parts = a
        .tensors("tensors")?
        .into_iter()
        .map(|part| with_rank_of_at_least(m, part, 1 + i64::from(is_vertical)));
    let parts: Vec<_> = parts.collect::<Outcome<_>>()?;
    let is_first_axis = is_vertical || m.rank_of(*parts.first().ok_or("no tensors")?)? == 1;
    Ok(m.concat(parts, if is_first_axis { 0 } else { 1 }))
}

fn repeat(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let counts = a.sizes("repeats")?;
    let x = with_rank_of_at_least(m, a.this()?, counts.len() as i64)?;
    let counts = [vec![m.int(1); m.rank_of(x)? as usize - counts.len()], counts].concat();
    Ok(if counts.is_empty() { x } else { m.op(Op::Tile, [x, m.vector(&counts)]) })
}

fn repeat_each(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (x, axis) =
        if a.has("dim") { (a.this()?, a.axis("dim", a.this()?)?) } else { (m.reshape(a.this()?, &[-1]), 0) };
    let counts = m.as_type(a.value("repeats"), DType::I64)?;
    if m.fact(counts).count() == Some(1) {
        let count = a.size("repeats")?;
        return Ok(m.gather(
            x,
            axis,
            m.div(m.iota(m.mul(m.extent(x, axis), count)), m.with(Op::Max, count, 1.0)),
        ));
    }
    Ok(m.gather(x, axis, repeated_positions(m, counts)))
}

/// Each position as often as its count says.
fn repeated_positions(m: &Machine, counts: ValueId) -> ValueId {
    let positions = m.unsqueeze(m.iota(m.reduce(Op::ReduceSum, counts, &[0], false)), &[1]);
    let is_past = m.op(Op::GreaterOrEqual, [positions, m.op(Op::CumSum, [counts, m.int(0)])]);
    m.reduce(Op::ReduceSum, m.cast(is_past, DType::I64), &[1], false)
}

fn mesh_grid(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let (items, vectors) = (a.items("tensors")?, a.tensors("tensors")?);
    let axis_of = |index: usize| {
        if a.text("indexing") == "xy" && index < 2 && items.len() > 1 { 1 - index } else { index }
    };
    let lengths = (0..items.len())
        .map(|axis| Ok(m.product(&m.extents(vectors[axis_of(axis)])?)))
        .collect::<Outcome<Vec<_>>>()?;
    let grid = |(index, item): (usize, &Value)| {
        let Value::Tensor(vector) = *item else { return unsupported("something that is no tensor") };
        let mut sizes = vec![m.int(1); items.len()];
        sizes[axis_of(index)] = lengths[axis_of(index)];
        views::expand(m, views::reshape(m, vector, sizes)?, lengths.clone()).map(Value::Tensor)
    };
    Ok(m.list(items.iter().enumerate().map(grid).collect::<Outcome<_>>()?))
}

fn broadcast(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let widest =
        a.tensors("tensors")?.into_iter().reduce(|widest, x| m.expand_as(widest, x)).ok_or("no tensors")?;
    let expanded = |item| match item {
        Value::Tensor(x) => views::expand(m, x, m.extents(widest)?).map(Value::Tensor),
        other => Err(other.is_not("a tensor")),
    };
    Ok(m.list(a.items("tensors")?.into_iter().map(expanded).collect::<Outcome<_>>()?))
}

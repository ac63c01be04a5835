//! Inverses and diagonals.

use super::Arguments;
use super::comparisons::diagonals;
use crate::graph::{DType, Op, ValueId};
use crate::torch::machine::{Layout, Machine, Outcome, Value, require};

/// Each row takes about fifteen nodes.
const MAX_ROWS: i64 = 32;

operators! {
    "linalg_inv" "self" => |m, a| inverse(m, a.this()?),
    "linalg_inv_ex" "self * check_errors=False" => inverse_and_status,
    "diag_embed" "self offset=0 dim1=-2 dim2=-1" => embed,
    "diag" "self offset=0" => to_or_from_diagonal,
    "trace" "self" => |m, a| super::call(m, "sum", vec![super::call(m, "diagonal", vec![a.value("self").clone()], vec![])?], vec![]),
}

/// Gauss-Jordan elimination with partial pivoting, unrolled. Where PyTorch raises an error for a singular
/// matrix, this gives infinities or NaN.
fn inverse(m: &Machine, x: ValueId) -> Outcome<ValueId> {
    let count = m.fixed_extent(x, -1)?;
    require(count <= MAX_ROWS, "a matrix of more than 32 rows")?;
    let identity = m.cast(m.with(Op::Equal, diagonals(m, m.int(count), m.int(count)), 0.0), m.type_of(x)?);
    let rows = m.unsqueeze(m.iota(m.int(count)), &[1]);
    let eliminate = |both, step: i64| {
        let (column, is_own) = (|x| m.slice(x, -1, step..step + 1), m.with(Op::Equal, rows, step as f64));
        let candidates =
            m.choose(m.with(Op::Less, rows, step as f64), m.like(x, -1.0), m.op(Op::Abs, [column(both)]));
        let is_pivot = m.op(Op::Equal, [rows, m.op_with(Op::ArgMax, [candidates], [("axis", (-2).into())])]);
        let pivot = m.reduce(Op::ReduceSum, m.choose(is_pivot, both, m.like(x, 0.0)), &[-2], true);
        let (swapped, unit) =
            (m.choose(is_pivot, m.slice(both, -2, step..step + 1), both), m.div(pivot, column(pivot)));
        m.choose(is_own, unit, m.sub(swapped, m.mul(column(swapped), unit)))
    };
    let solved = (0..count).fold(m.concat([x, m.expand_as(identity, x)], -1), eliminate);
    Ok(m.slice(solved, -1, count..2 * count))
}

fn inverse_and_status(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let inverse = m.tensor(inverse(m, a.this()?)?, Layout::Unknown);
    Ok(Value::tuple([inverse, Value::Unavailable("the status of an inversion")]))
}

/// The last axis becomes a diagonal of two last axes.
fn on_diagonal(m: &Machine, x: ValueId, offset: i64) -> Outcome<ValueId> {
    let count = m.add(m.extent(x, -1), m.int(offset.saturating_abs()));
    let by_row = m.op(
        Op::Pad,
        [
            x,
            m.ints(&[offset.saturating_neg().max(0), offset.max(0)]),
            m.as_type(&Value::Int(0), m.type_of(x)?)?,
            m.ints(&[-1]),
        ],
    );
    let is_on = m.op(Op::Equal, [diagonals(m, count, count), m.number(DType::I64, offset as f64)]);
    Ok(m.choose(is_on, m.unsqueeze(by_row, &[-1]), m.like(x, 0.0)))
}

fn embed(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let matrices = m.tensor(on_diagonal(m, a.this()?, a.int("offset")?)?, Layout::Unknown);
    let [from, to] =
        [[-2, -1], [a.int("dim1")?, a.int("dim2")?]].map(|axes| Value::tuple(axes.map(Value::Int)));
    super::call(m, "movedim", vec![matrices, from, to], vec![])
}

fn to_or_from_diagonal(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let operator = if m.rank_of(a.this()?)? == 1 { "diag_embed" } else { "diagonal_copy" };
    super::call(m, operator, vec![a.value("self").clone(), a.value("offset").clone()], vec![])
}

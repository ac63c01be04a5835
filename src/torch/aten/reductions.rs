//! Reductions, running sums and sorting.

use super::{Arguments, Returned};
use crate::graph::{DType, Op, ValueId};
use crate::torch::machine::{Machine, Outcome, require};

operators! {
    "sum nansum mean prod" "self dim=None keepdim=False * dtype=None" => accumulate,
    "amax amin" "self dim=None keepdim=False" => |m, a| extreme(m, a, &a.name[1..]),
    "max min" "self" => |m, a| extreme(m, a, a.name),
    "max min" "self dim keepdim=False" => |m, a| Ok(vec![extreme(m, a, a.name)?, position(m, a, a.name)?]),
    "aminmax" "self * dim=None keepdim=False" => |m, a| Ok(vec![extreme(m, a, "min")?, extreme(m, a, "max")?]),
    "argmax argmin" "self dim=None keepdim=False" => |m, a| position(m, a, &a.name[3..]),
    "any all" "self dim=None keepdim=False" => any_or_all,
    "count_nonzero" "self dim=None" => |m, a| reduce(m, a, Op::ReduceSum, m.cast(m.cast(a.this()?, DType::Bool), DType::I64)),
    "logsumexp" "self dim keepdim=False" => |m, a| reduce(m, a, Op::ReduceLogSumExp, a.this_as_float()?),
    "var std var_mean std_mean" "self unbiased:bool" => spread,
    "var std var_mean std_mean" "self dim=None unbiased=True keepdim=False * correction=None" => spread,
    "norm linalg_vector_norm" "self ord=2 dim=None keepdim=False * dtype=None" => norm,
    "linalg_norm" "self ord=None dim=None keepdim=False * dtype=None" => norm,
    "frobenius_norm" "self dim=None keepdim=False" => norm,
    "cumsum" "self dim * dtype=None" => |m, a| in_wide_integers(m, widened(m, a)?, |x| Ok(m.op(Op::CumSum, [x, m.int(a.axis("dim", x)?)]))),
    "diff" "self n=1 dim=-1 prepend=None append=None" => differences,
    "cumprod" "self dim * dtype=None" => |m, a| in_wide_integers(m, widened(m, a)?, |x| running(m, a, x, Op::ReduceProd, 1.0)),
    "logcumsumexp" "self dim" => |m, a| running(m, a, a.this()?, Op::ReduceLogSumExp, f64::NEG_INFINITY),
}

/// No axes at all means every one.
fn axes(m: &Machine, a: &Arguments, x: ValueId) -> Outcome<Vec<i64>> {
    let (given, rank) = (a.axes("dim", x)?, m.rank_of(x)?);
    Ok(if given.is_empty() || rank == 0 { (0..rank).collect() } else { given })
}

fn reduce(m: &Machine, a: &Arguments, op: Op, x: ValueId) -> Outcome<ValueId> {
    let axes = axes(m, a, x)?;
    let y = m.reduce(op, x, &axes, a.flag("keepdim")?);
    let sizes = || axes.iter().map(|&axis| m.extent(x, axis));
    if op != Op::ReduceMean || sizes().all(|size| m.is_at_least(size, 1)) {
        return Ok(y);
    }
    // ONNX leaves the mean of nothing undefined.
    Ok(m.choose(m.with(Op::Equal, m.product(&sizes().collect::<Vec<_>>()), 0.0), m.like(y, f64::NAN), y))
}

/// Sums of integers and booleans are INT64.
fn widened(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let x = a.this()?;
    let own = m.type_of(x)?;
    Ok(m.cast(x, a.dtype()?.unwrap_or(if own.is_integer() { DType::I64 } else { own })))
}

fn accumulate(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let op = match a.name {
        "sum" | "nansum" => Op::ReduceSum,
        "prod" => Op::ReduceProd,
        _ => Op::ReduceMean,
    };
    let x = widened(m, a)?;
    let x = if a.name == "nansum" && m.type_of(x)?.is_float() {
        m.choose(m.op(Op::IsNaN, [x]), m.like(x, 0.0), x)
    } else {
        x
    };
    in_wide_integers(m, x, |x| reduce(m, a, op, x))
}

/// ONNX sums no narrow integers. They wrap around alike when the result is cut.
fn in_wide_integers(
    m: &Machine,
    x: ValueId,
    run: impl FnOnce(ValueId) -> Outcome<ValueId>,
) -> Outcome<ValueId> {
    Ok(m.cast(run(comparable(m, x)?)?, m.type_of(x)?))
}

/// Runtimes compare no booleans and few small integers.
pub fn comparable(m: &Machine, x: ValueId) -> Outcome<ValueId> {
    let dtype = m.type_of(x)?;
    Ok(if dtype.is_integer() && dtype.bits() < 32 { m.cast(x, DType::I32) } else { x })
}

fn extreme(m: &Machine, a: &Arguments, which: &str) -> Outcome<ValueId> {
    let x = a.this()?;
    Ok(m.cast(
        reduce(m, a, if which == "max" { Op::ReduceMax } else { Op::ReduceMin }, comparable(m, x)?)?,
        m.type_of(x)?,
    ))
}

fn position(m: &Machine, a: &Arguments, which: &str) -> Outcome<ValueId> {
    let (x, op, keeps) =
        (comparable(m, a.this()?)?, if which == "max" { Op::ArgMax } else { Op::ArgMin }, a.flag("keepdim")?);
    let along = |x, axis: i64, keeps: bool| {
        m.op_with(op, [x], [("axis", axis.into()), ("keepdims", i64::from(keeps).into())])
    };
    if a.has("dim") {
        return Ok(along(x, a.axis("dim", x)?, keeps));
    }
    Ok(m.with_trailing_axes(along(m.reshape(x, &[-1]), 0, false), if keeps { m.rank_of(x)? } else { 0 }))
}

/// By counting, which is also right over no elements.
fn any_or_all(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (x, is_any) = (a.this()?, a.name == "any");
    let truth = m.cast(x, DType::Bool);
    let marks = m.cast(if is_any { truth } else { m.op(Op::Not, [truth]) }, DType::I32);
    // Only here does an empty list mean no axis.
    let witnesses =
        if a.has("dim") && a.items("dim")?.is_empty() { marks } else { reduce(m, a, Op::ReduceSum, marks)? };
    let result = m.with(if is_any { Op::Greater } else { Op::Equal }, witnesses, 0.0);
    Ok(if m.type_of(x)? == DType::U8 { m.cast(result, DType::U8) } else { result })
}

fn spread(m: &Machine, a: &Arguments) -> Outcome<Returned> {
    let x = a.this()?;
    let axes = axes(m, a, x)?;
    let count =
        m.cast(m.product(&axes.iter().map(|&axis| m.extent(x, axis)).collect::<Vec<_>>()), DType::F32);
    let freedom = m.with(
        Op::Max,
        m.with(Op::Sub, count, a.float(if a.has("correction") { "correction" } else { "unbiased" })?),
        0.0,
    );
    let centred = m.sub(x, m.reduce(Op::ReduceMean, x, &axes, true));
    let variance = m.mul(
        reduce(m, a, Op::ReduceMean, m.mul(centred, centred))?,
        m.cast(m.div(count, freedom), m.type_of(x)?),
    );
    let result = if a.name.starts_with("std") { m.op(Op::Sqrt, [variance]) } else { variance };
    Ok(if a.name.ends_with("mean") {
        vec![result, reduce(m, a, Op::ReduceMean, x)?].into()
    } else {
        result.into()
    })
}

fn norm(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let x = widened(m, a)?;
    let (axes, is_plain) = (axes(m, a, x)?, !a.has("ord") || a.text("ord") == "fro");
    require(is_plain || a.name != "linalg_norm" || axes.len() == 1, "a norm of matrices")?;
    Ok(vector_norm(m, x, if is_plain { 2.0 } else { a.float("ord")? }, &axes, a.flag("keepdim")?))
}

pub fn vector_norm(m: &Machine, x: ValueId, order: f64, axes: &[i64], keeps_axes: bool) -> ValueId {
    let (over, magnitudes) = (|op, x| m.reduce(op, x, axes, keeps_axes), m.op(Op::Abs, [x]));
    match order {
        // A NaN counts too.
        0.0 => over(Op::ReduceSum, m.op(Op::CastLike, [m.op(Op::Not, [m.with(Op::Equal, x, 0.0)]), x])),
        1.0 => over(Op::ReduceL1, x),
        2.0 => over(Op::ReduceL2, x),
        f64::INFINITY => over(Op::ReduceMax, magnitudes),
        f64::NEG_INFINITY => over(Op::ReduceMin, magnitudes),
        _ => m.with(Op::Pow, over(Op::ReduceSum, m.with(Op::Pow, magnitudes, order)), order.recip()),
    }
}

fn differences(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (x, times) = (a.this()?, a.int("n")?);
    require(times <= 64, "an order above 64")?;
    if times == 0 {
        return Ok(x);
    }
    let parts: Vec<_> = ["prepend", "self", "append"]
        .into_iter()
        .filter(|name| a.has(name))
        .map(|name| a.value(name))
        .collect();
    let dtype = m.promoted_type(parts.iter().copied())?;
    let (axis, op) = (a.axis("dim", x)?, if dtype == DType::Bool { Op::Xor } else { Op::Sub });
    let all =
        m.concat(parts.into_iter().map(|part| m.as_type(part, dtype)).collect::<Outcome<Vec<_>>>()?, axis);
    Ok((0..times)
        .fold(all, |x, _| m.op(op, [m.slice(x, axis, 1..i64::MAX), m.between(x, axis, m.int(0), m.int(-1))])))
}

/// ONNX only has a running sum at this opset, so each position reduces a masked copy of its row.
fn running(m: &Machine, a: &Arguments, x: ValueId, op: Op, neutral: f64) -> Outcome<ValueId> {
    let (axis, length) = (a.axis("dim", x)?, m.extent(x, a.axis("dim", x)?));
    let is_earlier = m.with(Op::LessOrEqual, super::comparisons::diagonals(m, length, length), 0.0);
    let factors = m.choose(is_earlier, m.unsqueeze(m.swap_axes(x, axis, -1)?, &[-2]), m.like(x, neutral));
    m.swap_axes(m.reduce(op, factors, &[-1], false), axis, -1)
}

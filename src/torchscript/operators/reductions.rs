//! Reductions, running sums and sorting.

use super::{Arguments, Returned};
use crate::graph::{DType, Op, ValueId};
use crate::torchscript::machine::{Machine, Outcome, require};

operators! {
    "sum mean prod" "self dim=None keepdim=False * dtype=None" => accumulate,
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
    "cumsum" "self dim * dtype=None" => |m, a| widened(m, a).and_then(|x| Ok(m.op(Op::CumSum, [x, m.int(a.axis("dim", x)?)]))),
    "topk" "self k dim=-1 largest=True sorted=True" => |m, a| top(m, a, a.size("k")?, a.flag("largest")?).map(Vec::from),
    "sort argsort" "self dim=-1 descending=False * stable=None" => sort,
    "median" "self dim keepdim=False" => median,
    "diff" "self n=1 dim=-1 prepend=None append=None" => differences,
    "cumprod" "self dim * dtype=None" => running_product,
}

/// No axes at all means every one.
fn axes(m: &Machine, a: &Arguments, x: ValueId) -> Outcome<Vec<i64>> {
    let (given, rank) = (a.axes("dim", x)?, m.rank_of(x)?);
    Ok(if given.is_empty() || rank == 0 { (0..rank).collect() } else { given })
}

fn reduce(m: &Machine, a: &Arguments, op: Op, x: ValueId) -> Outcome<ValueId> {
    Ok(m.reduce(op, x, &axes(m, a, x)?, a.flag("keepdim")?))
}

/// Sums of integers and booleans are INT64.
fn widened(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let x = a.this()?;
    let own = m.type_of(x)?;
    Ok(m.cast(x, a.dtype()?.unwrap_or(if own.is_integer() { DType::I64 } else { own })))
}

fn accumulate(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let op = match a.name {
        "sum" => Op::ReduceSum,
        "prod" => Op::ReduceProd,
        _ => Op::ReduceMean,
    };
    reduce(m, a, op, widened(m, a)?)
}

/// Runtimes compare no booleans and few small integers.
fn comparable(m: &Machine, x: ValueId) -> Outcome<ValueId> {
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
    let witnesses =
        reduce(m, a, Op::ReduceSum, m.cast(if is_any { truth } else { m.op(Op::Not, [truth]) }, DType::I32))?;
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
        0.0 => over(Op::ReduceSum, m.op(Op::Sign, [magnitudes])),
        1.0 => over(Op::ReduceL1, x),
        2.0 => over(Op::ReduceL2, x),
        f64::INFINITY => over(Op::ReduceMax, magnitudes),
        f64::NEG_INFINITY => over(Op::ReduceMin, magnitudes),
        _ => m.with(Op::Pow, over(Op::ReduceSum, m.with(Op::Pow, magnitudes, order)), order.recip()),
    }
}

fn top(m: &Machine, a: &Arguments, count: ValueId, is_largest: bool) -> Outcome<[ValueId; 2]> {
    let x = a.this()?;
    let attributes = [("axis", a.axis("dim", x)?.into()), ("largest", i64::from(is_largest).into())];
    let [values, indices] =
        m.node(Op::TopK, &[Some(comparable(m, x)?), Some(m.vector(&[count]))], attributes);
    Ok([m.cast(values, m.type_of(x)?), indices])
}

fn sort(m: &Machine, a: &Arguments) -> Outcome<Returned> {
    let [values, indices] = top(m, a, m.extent(a.this()?, a.int("dim")?), a.flag("descending")?)?;
    Ok(if a.name == "sort" { vec![values, indices].into() } else { indices.into() })
}

/// The lower of two middle elements.
fn median(m: &Machine, a: &Arguments) -> Outcome<Vec<ValueId>> {
    let axis = a.axis("dim", a.this()?)?;
    let last = if a.flag("keepdim")? { m.ints(&[-1]) } else { m.int(-1) };
    Ok(top(m, a, m.ceil_div(m.extent(a.this()?, axis), m.int(2)), false)?
        .map(|half| m.gather(half, axis, last))
        .into())
}

fn differences(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (x, times) = (a.this()?, a.int("n")?);
    require(times <= 64, "an order above 64")?;
    let (axis, op) = (a.axis("dim", x)?, if m.type_of(x)? == DType::Bool { Op::Xor } else { Op::Sub });
    let parts =
        ["prepend", "self", "append"].into_iter().filter(|name| a.has(name)).map(|name| a.like(name, x));
    let all = m.concat(parts.collect::<Outcome<Vec<_>>>()?, axis);
    Ok((0..times)
        .fold(all, |x, _| m.op(op, [m.slice(x, axis, 1..i64::MAX), m.between(x, axis, m.int(0), m.int(-1))])))
}

/// ONNX has no CumProd at this opset, so each position takes the product of a masked copy of its row.
fn running_product(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let x = widened(m, a)?;
    let (axis, length) = (a.axis("dim", x)?, m.extent(x, a.axis("dim", x)?));
    let is_earlier = m.with(Op::LessOrEqual, super::comparisons::diagonals(m, length, length), 0.0);
    let factors = m.choose(is_earlier, m.unsqueeze(m.swap_axes(x, axis, -1)?, &[-2]), m.like(x, 1.0));
    m.swap_axes(m.reduce(Op::ReduceProd, factors, &[-1], false), axis, -1)
}

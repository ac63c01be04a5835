//! New tensors. One that PyTorch leaves uninitialized is zeros.

use std::f64::consts::TAU;

use super::Arguments;
use super::comparisons::diagonals;
use super::indexing::fit;
use crate::graph::{DType, Op, ValueId};
use crate::torch::machine::{Layout, Machine, Outcome, Value, require};

operators! {
    "zeros ones empty" "size * dtype=None memory_format=None" => |m, a| filled(m, a, a.sizes("size")?, DType::F32),
    "full" "size value * dtype=None" => full,
    "new_zeros new_ones new_empty" "self size * dtype=None" => |m, a| filled(m, a, a.sizes("size")?, m.natural_type(a.value("self"))?),
    "new_full" "self size value * dtype=None" => |m, a| filled(m, a, a.sizes("size")?, m.natural_type(a.value("self"))?),
    "zeros_like ones_like empty_like zero" "self * dtype=None memory_format=None" => filled_like,
    "full_like fill" "self value * dtype=None memory_format=None" => filled_like,
    "copy" "self src non_blocking=False" => |m, a| a.this().and_then(|x| fit(m, a.like("src", x)?, x)),
    "tensor as_tensor" "data * dtype=None" => from_data,
    "scalar_tensor" "value * dtype=None" => |m, a| m.as_type(a.value("value"), a.dtype()?.unwrap_or(DType::F32)),
    "NumToTensor" "value" => |m, a| m.in_graph(a.value("value")),
    "arange" "end * dtype=None" => range,
    "arange" "start end step=1 * dtype=None" => range,
    "linspace logspace" "start end steps=None base=10 * dtype=None" => spaced,
    "eye" "n m=None * dtype=None" => identity,
    "hann_window hamming_window" "length periodic=True * dtype=None" => window,
    "rand randn" "size * dtype=None" => |m, a| random(m, a, filled(m, a, a.sizes("size")?, DType::F32)?),
    "rand_like randn_like" "self * dtype=None memory_format=None" => |m, a| random(m, a, filled_like(m, a)?),
    "empty_strided empty_permuted" "size order * dtype=None" => |m, a| filled(m, a, a.sizes("size")?, DType::F32),
    "new_empty_strided" "self size stride * dtype=None" => |m, a| filled(m, a, a.sizes("size")?, m.natural_type(a.value("self"))?),
    "randperm" "n * dtype=4" => random_order,
    "resize" "self size * memory_format=None" => resize,
}

fn filled(m: &Machine, a: &Arguments, sizes: Vec<ValueId>, default_type: DType) -> Outcome<ValueId> {
    let value =
        if a.has("value") { a.value("value").clone() } else { Value::Int(a.name.contains("ones").into()) };
    Ok(m.op(Op::Expand, [m.as_type(&value, a.dtype()?.unwrap_or(default_type))?, m.vector(&sizes)]))
}

fn filled_like(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let x = a.this()?;
    filled(m, a, m.extents(x)?, m.type_of(x)?)
}

fn full(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    filled(
        m,
        a,
        a.sizes("size")?,
        if m.version < 5 { DType::F32 } else { m.promoted_type([a.value("value")])? },
    )
}

fn from_data(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let (mut shape, mut level) = (vec![], vec![a.value("data").clone()]);
    if let Value::Tensor(_) = level[0] {
        return super::conversions::convert(m, a, "data", a.dtype()?);
    }
    while let Some(Ok(first)) = level.first().map(|item| m.items(item)) {
        require(shape.len() < 8, "lists that nest too deep")?;
        shape.push(m.int(first.len() as i64));
        level = level.iter().map(|item| m.items(item)).collect::<Outcome<Vec<_>>>()?.concat();
    }
    let dtype = a.dtype()?.map_or_else(|| m.promoted_type(&level), Ok)?;
    let elements: Vec<_> =
        level.iter().map(|item| Ok(m.unsqueeze(m.as_type(item, dtype)?, &[0]))).collect::<Outcome<_>>()?;
    let tensor = if elements.is_empty() {
        m.op(Op::Expand, [m.number(dtype, 0.0), m.vector(&shape)])
    } else {
        m.reshape_to(m.concat(elements, 0), &shape)
    };
    Ok(m.tensor(tensor, Layout::Contiguous))
}

fn range(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let given = |name, default| if a.has(name) { m.item(a.value(name)) } else { Ok(Value::Int(default)) };
    let bounds @ [start, end, step] = &[given("start", 0)?, given("end", 0)?, given("step", 1)?];
    let natural = m.promoted_type(bounds)?;
    let dtype = a.dtype()?.unwrap_or(natural);
    if !natural.is_float() {
        let operands =
            bounds.iter().map(|bound| m.as_type(bound, DType::I64)).collect::<Outcome<Vec<_>>>()?;
        return Ok(m.cast(m.op(Op::Range, operands), dtype));
    }
    // PyTorch counts in FLOAT64, where a Range of FLOAT32 might give one element more or less.
    let [first, last, stride] =
        [m.as_type(start, DType::F64)?, m.as_type(end, DType::F64)?, m.as_type(step, DType::F64)?];
    let count = m.number_in(m.cast(m.op(Op::Ceil, [m.div(m.sub(last, first), stride)]), DType::I64))?;
    // For integers, it cuts the start and the step to whole numbers only after it has counted.
    let computed = match dtype {
        DType::F64 => dtype,
        _ if dtype.is_integer() => DType::I64,
        _ => DType::F32,
    };
    let steps = m.cast(m.iota(m.in_graph(&count)?), computed);
    Ok(m.cast(m.add(m.as_type(start, computed)?, m.mul(steps, m.as_type(step, computed)?)), dtype))
}

fn spaced(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    const OLD_DEFAULT_STEPS: i64 = 100;
    let dtype = a.dtype()?.unwrap_or(DType::F32);
    let count = if a.has("steps") { a.size("steps")? } else { m.int(OLD_DEFAULT_STEPS) };
    let computed = if dtype == DType::F64 || dtype.is_integer() { DType::F64 } else { DType::F32 };
    // For integers, PyTorch cuts the ends to whole numbers first.
    let ends = a.all_as(["start", "end"], if dtype.is_integer() { dtype } else { computed })?;
    let ([start, end], positions, last) = (
        ends.map(|end| m.cast(end, computed)),
        m.iota(count),
        m.with(Op::Max, m.with(Op::Sub, count, 1.0), 1.0),
    );
    let step = m.div(m.sub(end, start), m.cast(last, computed));
    // Each half counts from its own end, so that both ends are exact.
    let [rising, falling] = [(start, positions), (end, m.sub(positions, last))]
        .map(|(from, by)| m.add(from, m.mul(step, m.cast(by, computed))));
    let values = m.choose(
        m.op(Op::Less, [positions, m.with(Op::Max, m.with(Op::Div, count, 2.0), 1.0)]),
        rising,
        falling,
    );
    Ok(m.cast(
        if a.name == "logspace" { m.op(Op::Pow, [a.like("base", values)?, values]) } else { values },
        dtype,
    ))
}

fn identity(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let distances = diagonals(m, a.size("n")?, a.size(if a.has("m") { "m" } else { "n" })?);
    Ok(m.cast(m.with(Op::Equal, distances, 0.0), a.dtype()?.unwrap_or(DType::F32)))
}

fn window(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (length, level) = (a.int("length")?, if a.name == "hann_window" { 0.5 } else { 0.54 });
    require(length > 1, "fewer than two points")?;
    let period = if a.flag("periodic")? { length } else { length - 1 };
    let cosines =
        m.op(Op::Cos, [m.with(Op::Mul, m.cast(m.iota(m.int(length)), DType::F32), TAU / period as f64)]);
    Ok(m.cast(
        m.with(Op::Add, m.with(Op::Mul, cosines, level - 1.0), level),
        a.dtype()?.unwrap_or(DType::F32),
    ))
}

fn random(m: &Machine, a: &Arguments, like: ValueId) -> Outcome<ValueId> {
    Ok(m.op(if a.name.starts_with("randn") { Op::RandomNormalLike } else { Op::RandomUniformLike }, [like]))
}

fn random_order(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let count = a.size("n")?;
    let keys = m.op(Op::RandomUniformLike, [m.filled(m.number(DType::F32, 0.0), &[count])]);
    let [_, order] = m.node(Op::TopK, &[Some(keys), Some(m.vector(&[count]))], []);
    Ok(m.cast(order, a.dtype()?.unwrap_or(DType::I64)))
}

/// Keeps the first elements. More than there are would come from beyond the tensor.
fn resize(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let (x, sizes) = (a.handle("self")?, a.sizes("size")?);
    let (count, room) = (m.product(&sizes), m.product(&m.extents(a.this()?)?));
    require(
        m.layout(x).is_contiguous() && !a.has("memory_format") && m.is_at_least(m.sub(room, count), 0),
        "more elements than there are, or unknown strides",
    )?;
    let flat = m.between(m.reshape(a.this()?, &[-1]), 0, m.int(0), count);
    Ok(m.possible_alias(m.reshape_to(flat, &sizes), Layout::Contiguous, x))
}

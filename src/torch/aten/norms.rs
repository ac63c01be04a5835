//! Normalizations.

use super::Arguments;
use super::reductions::vector_norm;
use crate::graph::{DType, Op, ValueId};
use crate::torch::machine::{Layout, Machine, Outcome, Value, require};

operators! {
    "batch_norm" "self weight bias running_mean running_var training momentum eps cudnn_enabled" => batch,
    "instance_norm" "self weight bias running_mean running_var use_input_stats momentum eps cudnn_enabled" => instance,
    "group_norm" "self num_groups weight=None bias=None eps=1e-5 cudnn_enabled=True" => group,
    "layer_norm" "self normalized_shape weight=None bias=None eps=1e-5 cudnn_enable=True" => last_axes,
    "rms_norm" "self normalized_shape weight=None eps=None" => root_mean_square,
    "_weight_norm" "self g dim=0" => weight,
    "cosine_similarity" "self other dim=1 eps=1e-8" => cosine_similarity,
    "native_batch_norm _native_batch_norm_legit" "self weight bias running_mean running_var training momentum eps" => |m, a| Ok(without_statistics(m, batch(m, a)?)),
    "_native_batch_norm_legit" "self weight bias training momentum eps" => |m, a| Ok(without_statistics(m, batch(m, a)?)),
    "_native_batch_norm_legit_no_training" "self weight bias running_mean running_var momentum eps" => |m, a| Ok(without_statistics(m, batch(m, a)?)),
    "native_group_norm" "self weight bias batch channels positions num_groups eps" => |m, a| Ok(without_statistics(m, group(m, a)?)),
    "native_layer_norm" "self normalized_shape weight bias eps" => |m, a| Ok(without_statistics(m, last_axes(m, a)?)),
}

/// The argument, or else `default` for each channel of `x`.
fn per_channel(m: &Machine, a: &Arguments, name: &str, x: ValueId, default: f64) -> Outcome<ValueId> {
    if a.has(name) { a.like(name, x) } else { Ok(m.filled(m.like(x, default), &[m.extent(x, 1)])) }
}

fn with_saved_statistics(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let x = a.this()?;
    require(m.rank_of(x)? >= 2, "fewer than two dimensions")?;
    let operands = [
        x,
        per_channel(m, a, "weight", x, 1.0)?,
        per_channel(m, a, "bias", x, 0.0)?,
        a.like("running_mean", x)?,
        a.like("running_var", x)?,
    ];
    Ok(m.op_with(Op::BatchNormalization, operands, [("epsilon", a.float("eps")?.into())]))
}

fn batch(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    if !a.flag("training")? {
        return with_saved_statistics(m, a);
    }
    require(!a.has("running_mean"), "training on; call eval() before saving the model")?;
    let x = a.this()?;
    let axes: Vec<_> = (0..m.rank_of(x)?).filter(|&axis| axis != 1).collect();
    let centred = m.sub(x, m.reduce(Op::ReduceMean, x, &axes, true));
    affine(m, a, unit_power(m, centred, &axes, a.float("eps")?))
}

fn instance(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    if !a.flag("use_input_stats")? {
        return with_saved_statistics(m, a);
    }
    let x = a.this()?;
    let operands = [x, per_channel(m, a, "weight", x, 1.0)?, per_channel(m, a, "bias", x, 0.0)?];
    Ok(m.op_with(Op::InstanceNormalization, operands, [("epsilon", a.float("eps")?.into())]))
}

/// The spatial axes stay apart, since TensorRT 8 cannot merge dynamic ones.
fn group(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (x, groups) = (a.this()?, a.size("num_groups")?);
    let sizes = m.extents(x)?;
    let [batch, channels, spatial @ ..] = &sizes[..] else { return Err("fewer than two dimensions".into()) };
    let grouped = m.reshape_to(x, &[&[*batch, groups, m.div(*channels, groups)], spatial].concat());
    let axes: Vec<_> = (2..=sizes.len() as i64).collect();
    let centred = m.sub(grouped, m.reduce(Op::ReduceMean, grouped, &axes, true));
    affine(m, a, m.reshape_to(unit_power(m, centred, &axes, a.float("eps")?), &sizes))
}

fn unit_power(m: &Machine, x: ValueId, axes: &[i64], epsilon: f64) -> ValueId {
    let dtype = m.dtype(x).unwrap_or(DType::F32);
    let wide = if dtype == DType::F64 { x } else { m.cast(x, DType::F32) };
    let power = m.reduce(Op::ReduceMean, m.mul(wide, wide), axes, true);
    m.cast(m.div(wide, m.op(Op::Sqrt, [m.with(Op::Add, power, epsilon)])), dtype)
}

fn affine(m: &Machine, a: &Arguments, x: ValueId) -> Outcome<ValueId> {
    let mut steps = [(Op::Mul, "weight"), (Op::Add, "bias")].into_iter().filter(|(_, name)| a.has(name));
    steps.try_fold(x, |x, (op, name)| {
        Ok(m.op(op, [x, m.with_trailing_axes(a.like(name, x)?, m.rank_of(x)? - 2)]))
    })
}

fn without_statistics(m: &Machine, y: ValueId) -> Value {
    let statistic = Value::Unavailable("a statistic for gradients");
    Value::tuple([m.tensor(y, Layout::Unknown), statistic.clone(), statistic])
}

fn last_axes(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let count = a.items("normalized_shape")?.len() as i64;
    layer(m, a.this()?, count, [a.optional("weight")?, a.optional("bias")?], a.float("eps")?)
}

/// Over the last `count` axes.
pub fn layer(
    m: &Machine,
    x: ValueId,
    count: i64,
    [weight, bias]: [Option<ValueId>; 2],
    epsilon: f64,
) -> Outcome<ValueId> {
    let (dtype, sizes) = (m.type_of(x)?, (-count..0).map(|axis| m.extent(x, axis)).collect::<Vec<_>>());
    let [weight, bias] = [(weight, 1.0), (bias, 0.0)].map(|(given, default)| {
        given.map_or_else(|| m.filled(m.like(x, default), &sizes), |given| m.cast(given, dtype))
    });
    Ok(m.op_with(
        Op::LayerNormalization,
        [x, weight, bias],
        [("axis", (-count).into()), ("epsilon", epsilon.into())],
    ))
}

fn root_mean_square(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (x, axes) = (a.this()?, (-(a.items("normalized_shape")?.len() as i64)..0).collect::<Vec<_>>());
    let machine_epsilon = if m.type_of(x)? == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    let unit = unit_power(m, x, &axes, if a.has("eps") { a.float("eps")? } else { machine_epsilon });
    if a.has("weight") { Ok(m.mul(unit, a.like("weight", x)?)) } else { Ok(unit) }
}

fn weight(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (direction, kept) = (a.this()?, a.int("dim")?);
    // Here -1 means that no axis is kept.
    let kept = if kept == -1 { kept } else { a.axis("dim", direction)? };
    let axes: Vec<_> = (0..m.rank_of(direction)?).filter(|&axis| axis != kept).collect();
    Ok(m.mul(direction, m.div(a.tensor("g")?, vector_norm(m, direction, 2.0, &axes, true))))
}

fn cosine_similarity(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let [x, y] = a.promoted(["self", "other"])?;
    let (x, y) = (m.expand_as(x, y), m.expand_as(y, x));
    let (axes, least) = (a.axes("dim", x)?, a.float("eps")?);
    let unit = |x| m.div(x, m.with(Op::Max, vector_norm(m, x, 2.0, &axes, true), least));
    Ok(m.reduce(Op::ReduceSum, m.mul(unit(x), unit(y)), &axes, false))
}

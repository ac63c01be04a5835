//! Activations, and dropout, which does nothing in inference.

use super::Arguments;
use super::arithmetic::namesake;
use crate::graph::{DType, Op, ValueId};
use crate::torch::machine::{Handle, Machine, Outcome, Value, require};

operators! {
    "relu" "self" => |m, a| a.this().and_then(|x| Ok(if m.type_of(x)?.is_float() { m.op(Op::Relu, [x]) } else { m.with(Op::Max, x, 0.0) })),
    "sigmoid tanh mish selu" "self" => |m, a| Ok(m.op(namesake(a.name), [a.this_as_float()?])),
    "relu6" "self" => |m, a| a.this().map(|x| m.op(Op::Clip, [x, m.like(x, 0.0), m.like(x, 6.0)])),
    "hardtanh" "self min_val=-1 max_val=1" => |m, a| a.this().and_then(|x| Ok(m.op(Op::Clip, [x, a.like("min_val", x)?, a.like("max_val", x)?]))),
    "hardsigmoid" "self" => |m, a| a.this().map(|x| hard_sigmoid(m, x)),
    "hardswish" "self" => |m, a| a.this().map(|x| m.mul(x, hard_sigmoid(m, x))),
    "silu" "self" => |m, a| a.this().map(|x| m.mul(x, m.op(Op::Sigmoid, [x]))),
    "gelu" "self * approximate=none" => |m, a| Ok(m.op_with(Op::Gelu, [a.this()?], [("approximate", a.text("approximate").into())])),
    "leaky_relu" "self negative_slope=0.01" => |m, a| Ok(leaky(m, a.this()?, a.float("negative_slope")?)),
    "rrelu" "self lower=0.125 upper=0.3333333333333333 train=False generator=None" =>
        |m, a| in_inference(a).and_then(|_| Ok(leaky(m, a.this()?, a.float("lower")?.midpoint(a.float("upper")?)))),
    "prelu" "self weight" => prelu,
    "elu" "self alpha=1 scale=1 input_scale=1" => |m, a| elu(m, a.this()?, a.float("alpha")?, a.float("scale")?, a.float("input_scale")?),
    "celu" "self alpha=1" => |m, a| elu(m, a.this()?, a.float("alpha")?, 1.0, a.float("alpha")?.recip()),
    "softplus" "self beta=1 threshold=20" => softplus,
    "log_sigmoid" "self" => |m, a| Ok(m.op(Op::Neg, [m.op(Op::Softplus, [m.op(Op::Neg, [a.this()?])])])),
    "threshold" "self threshold value" => threshold,
    "hardshrink softshrink" "self lambd=0.5" => shrink,
    "glu" "self dim=-1" => glu,
    "softmax log_softmax _safe_softmax" "self dim dtype=None" => softmax,
    "dropout feature_dropout alpha_dropout feature_alpha_dropout" "self p train" => |_, a| in_inference(a),
    "_softmax _log_softmax" "self dim half_to_float" => softmax,
    "native_dropout" "self p train" => dropout_with_mask,
    "log_sigmoid_forward" "self" => |m, a| Ok(Value::tuple([super::call(m, "log_sigmoid", vec![a.value("self").clone()], vec![])?, Value::Unavailable("a buffer for gradients")])),
}

fn in_inference(a: &Arguments) -> Outcome<Handle> {
    require(
        a.has("train") && !a.flag("train")? || a.float("p").is_ok_and(|p| p == 0.0),
        "training on; call eval() before saving the model",
    )?;
    a.handle("self")
}

fn hard_sigmoid(m: &Machine, x: ValueId) -> ValueId {
    m.op_with(Op::HardSigmoid, [x], [("alpha", (1.0 / 6.0).into()), ("beta", 0.5.into())])
}

fn leaky(m: &Machine, x: ValueId, slope: f64) -> ValueId {
    m.op_with(Op::LeakyRelu, [x], [("alpha", slope.into())])
}

fn prelu(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let x = a.this()?;
    let slopes = m.reshape(a.tensor("weight")?, if m.rank_of(x)? == 0 { &[] } else { &[-1] });
    Ok(m.op(Op::PRelu, [x, m.with_trailing_axes(slopes, m.rank_of(x)? - 2)]))
}

fn elu(m: &Machine, x: ValueId, alpha: f64, scale: f64, input_scale: f64) -> Outcome<ValueId> {
    let curve = |x| m.op_with(Op::Elu, [x], [("alpha", alpha.into())]);
    require(input_scale > 0.0, "a scale that is not positive")?;
    let y = if input_scale == 1.0 {
        curve(x)
    } else {
        m.choose(m.with(Op::Greater, x, 0.0), x, curve(m.with(Op::Mul, x, input_scale)))
    };
    Ok(m.with(Op::Mul, y, scale))
}

fn softplus(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (x, beta) = (a.this()?, a.float("beta")?);
    let scaled = m.with(Op::Mul, x, beta);
    Ok(m.choose(
        m.with(Op::Greater, scaled, a.float("threshold")?),
        x,
        m.with(Op::Div, m.op(Op::Softplus, [scaled]), beta),
    ))
}

fn threshold(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let x = a.this()?;
    Ok(m.choose(m.op(Op::LessOrEqual, [x, a.like("threshold", x)?]), a.like("value", x)?, x))
}

fn shrink(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (x, limit) = (a.this()?, a.float("lambd")?);
    Ok(match a.name {
        "hardshrink" => m.choose(m.with(Op::LessOrEqual, m.op(Op::Abs, [x]), limit), m.like(x, 0.0), x),
        _ => m.sub(x, m.op(Op::Clip, [x, m.like(x, -limit), m.like(x, limit)])),
    })
}

fn glu(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let x = a.this()?;
    let [values, gates] =
        m.node(Op::Split, &[Some(x)], [("axis", a.axis("dim", x)?.into()), ("num_outputs", 2.into())]);
    Ok(m.mul(values, m.op(Op::Sigmoid, [gates])))
}

fn softmax(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let dtype = if a.flag("half_to_float")? { Some(DType::F32) } else { a.dtype()? };
    let x = m.cast(a.this()?, dtype.unwrap_or(m.type_of(a.this()?)?));
    let (axis, op) = (a.axis("dim", x)?, if a.name.contains("log") { Op::LogSoftmax } else { Op::Softmax });
    let y = m.op_with(op, [x], [("axis", axis.into())]);
    if a.name != "_safe_softmax" {
        return Ok(y);
    }
    let is_all_masked = m.with(Op::Equal, m.reduce(Op::ReduceMax, x, &[axis], true), f64::NEG_INFINITY);
    Ok(m.choose(is_all_masked, m.like(y, 0.0), y))
}

fn dropout_with_mask(m: &Machine, a: &Arguments) -> Outcome<Vec<ValueId>> {
    let x = m.read(in_inference(a)?)?;
    Ok(vec![x, m.expand_as(m.number(DType::Bool, 1.0), x)])
}

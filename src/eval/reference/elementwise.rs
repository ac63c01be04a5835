//! Operators that compute each element from the same element of their operands.

use std::f32::consts::FRAC_1_SQRT_2;
use std::sync::atomic::{AtomicBool, Ordering};

use ndarray::ArrayD;

use super::arrays::{Element, broadcast_with, from_reals, from_singles, singles};
use super::exponentials::erf;
use super::vectors::mapped;
use crate::eval::{Call, functions};
use crate::graph::{DType, Kind, Node, Op, Tensor};
use crate::operators::{Binary, Unary};

pub fn compute(call: &Call) -> Option<Tensor> {
    let (x, op) = (call.operand(0)?, call.node.op);
    let is_integer = |tensor: &&Tensor| tensor.dtype().is_integer();
    match op {
        Op::Clip => clip(call, x),
        _ if op.is(Kind::Broadcasts) && call.operands.iter().flatten().all(is_integer) => of_integers(call),
        _ if op.is(Kind::Broadcasts) => of_singles(call).or_else(|| of_reals(call)),
        _ => unary(call, x),
    }
}

/// Outside of training, it drops nothing.
pub fn dropout(call: &Call) -> Option<Vec<Tensor>> {
    let x = call.operand(0)?;
    Some(vec![x.clone(), Tensor::from_ints(DType::Bool, x.shape().into(), (0..x.len()).map(|_| 1))])
}

fn unary(call: &Call, x: &Tensor) -> Option<Tensor> {
    if let Some((op, values)) = Unary::of(call.node).zip(x.ints()) {
        let values: Vec<_> = values.map(|value| op.on_int(value, x.dtype())).collect::<Option<_>>()?;
        return Some(Tensor::from_ints(x.dtype(), x.shape().into(), values));
    }
    if x.dtype() != DType::F32 {
        return Some(from_reals(x.shape(), call.reals(0)?.into_iter().map(real_function(call.node)?)));
    }
    // The first few take most of a network's time outside of its layers.
    Some(match call.node.op {
        Op::Relu => map_singles(x, |x| if x < 0.0 { 0.0 } else { x }),
        Op::Sigmoid => map_singles(x, |x| 1.0 / (1.0 + libm::expf(-x))),
        Op::Erf => map_singles(x, erf),
        Op::Gelu if call.node.string("approximate") == Some("none") => {
            map_singles(x, |x| 0.5 * x * (1.0 + erf(x * FRAC_1_SQRT_2)))
        }
        _ => {
            let function = real_function(call.node)?;
            map_singles(x, |x| function(x.into()) as f32)
        }
    })
}

fn map_singles(x: &Tensor, function: impl Fn(f32) -> f32 + Copy + Sync) -> Tensor {
    from_singles(x.shape(), mapped(&singles(x), function))
}

pub fn real_function(node: &Node) -> Option<functions::Function> {
    let attribute = |name| node.float(name).map(f64::from);
    if let Some(op) = Unary::of(node) {
        return Some(Box::new(move |x| op.on_float(x).unwrap_or(f64::NAN)));
    }
    Some(match node.op {
        Op::IsNaN => Box::new(|x| x.is_nan().into()),
        Op::IsInf => {
            let [negative, positive] = ["detect_negative", "detect_positive"].map(|name| node.flag(name));
            Box::new(move |x| (x.is_infinite() && if x < 0.0 { negative } else { positive }).into())
        }
        Op::LeakyRelu => {
            let alpha = attribute("alpha")?;
            Box::new(move |x| if x < 0.0 { alpha * x } else { x })
        }
        Op::ThresholdedRelu => {
            let alpha = attribute("alpha")?;
            Box::new(move |x| if x > alpha { x } else { 0.0 })
        }
        Op::Shrink => {
            let (bias, limit) = (attribute("bias")?, attribute("lambd")?);
            Box::new(move |x| if x.abs() > limit { x - bias * x.signum() } else { 0.0 })
        }
        _ => return functions::function(node),
    })
}

fn clip(call: &Call, x: &Tensor) -> Option<Tensor> {
    fn between<T: PartialOrd + Copy>(value: T, least: Option<T>, greatest: Option<T>) -> T {
        let raised = least.filter(|&least| value < least).unwrap_or(value);
        greatest.filter(|&greatest| raised > greatest).unwrap_or(raised)
    }
    if let Some(values) = x.ints() {
        let [least, greatest] = [1, 2].map(|index| call.operand(index)?.ints()?.next());
        return Some(Tensor::from_ints(
            x.dtype(),
            x.shape().into(),
            values.map(|x| between(x, least, greatest)),
        ));
    }
    let [least, greatest] = [1, 2].map(|index| call.number(index));
    Some(match x.dtype() {
        DType::F32 => map_singles(x, |x| between(x.into(), least, greatest) as f32),
        _ => from_reals(x.shape(), x.floats()?.map(|x| between(x, least, greatest))),
    })
}

/// Combines all operands from the left.
fn fold<T: Element>(call: &Call, function: impl Fn(T, T) -> T + Sync) -> Option<ArrayD<T>> {
    let mut result = T::array(call.operand(0)?)?;
    for index in 1..call.operands.len() {
        let next = T::array(call.operand(index)?)?;
        result = broadcast_with(result.view(), next.view(), call.shape()?, &function)?.into();
    }
    Some(result.into_owned())
}

fn of_singles(call: &Call) -> Option<Tensor> {
    call.operand(0).filter(|x| x.dtype() == DType::F32)?;
    let is_square =
        || call.operand(1).is_some_and(|exponent| exponent.len() == 1) && call.number(1) == Some(2.0);
    let result = match call.node.op {
        Op::Add => fold(call, |a, b| a + b),
        Op::Sub => fold(call, |a, b| a - b),
        Op::Mul => fold(call, |a, b| a * b),
        Op::Div => fold(call, |a, b| a / b),
        Op::Pow if is_square() => fold(call, |a, _| a * a),
        _ => None,
    };
    result.map(f32::tensor)
}

fn of_reals(call: &Call) -> Option<Tensor> {
    let result = match (call.node.op, Binary::of(call.node)) {
        (Op::Mean, _) => fold(call, |a: f64, b| a + b)? / call.operands.len() as f64,
        (Op::PRelu, _) => fold(call, |x: f64, slope| if x < 0.0 { x * slope } else { x })?,
        (_, op) => {
            let op = op?;
            fold(call, |a, b| on_reals(op, a, b))?
        }
    };
    Some(f64::tensor(result))
}

fn on_reals(op: Binary, a: f64, b: f64) -> f64 {
    match op {
        Binary::Pow => libm::pow(a, b),
        Binary::Mod if a % b == 0.0 => 0f64.copysign(b),
        Binary::Mod if (a % b < 0.0) != (b < 0.0) => a % b + b,
        Binary::Mod => a % b,
        _ => op.compare(a, b).map(f64::from).or_else(|| op.on_floats(a, b)).unwrap_or(f64::NAN),
    }
}

/// They wrap around. A division by zero has no result.
fn of_integers(call: &Call) -> Option<Tensor> {
    if call.node.op == Op::PRelu {
        return fold(call, |x: i128, slope| if x < 0 { x * slope } else { x }).map(i128::tensor);
    }
    let (op, bits) = (Binary::of(call.node)?, call.operand(0)?.dtype().bits() as i128);
    let is_defined = AtomicBool::new(true);
    let result = fold(call, |a: i128, b| match op {
        Binary::Mul => a.wrapping_mul(b),
        Binary::Pow if b < 0 => libm::pow(a as f64, b as f64) as i128,
        Binary::Pow => a.wrapping_pow(b as u32),
        Binary::ShiftLeft if !(0..bits).contains(&b) => 0,
        Binary::ShiftLeft => a << b,
        Binary::ShiftRight if !(0..bits).contains(&b) => a >> (i128::BITS - 1),
        _ => op.on_ints(a, b).unwrap_or_else(|| {
            is_defined.store(false, Ordering::Relaxed);
            0
        }),
    })?;
    is_defined.into_inner().then(|| i128::tensor(result))
}

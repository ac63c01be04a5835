//! Elementwise functions of FLOAT32, computed in FLOAT64 and rounded once.
//!
//! tract's approximations only bound the absolute error, and a later product magnifies what they lose
//! near zero. Each formula here avoids cancellation, and `libm` gives the same bits on every host.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};
use std::iter::zip;

use ndarray::ArrayD;

use super::Call;
use crate::graph::{DType, Node, Op, Tensor};

pub type Function = Box<dyn Fn(f64) -> f64 + Sync>;

pub fn evaluate(call: &Call) -> Option<Tensor> {
    // Between nodes of 16 bits, runtimes keep more precision than a folded constant would have.
    if call.operand(0)?.dtype() != DType::F32 {
        return None;
    }
    let shape = call.results.first()?.shape.as_deref()?;
    let operand = |index| elements(call, index, shape);
    let values: Vec<_> = match call.node.op {
        Op::Pow => zip(operand(0)?, operand(1)?).map(|(base, exponent)| libm::pow(base, exponent)).collect(),
        _ => {
            let function = function(call.node)?;
            operand(0)?.into_iter().map(function).collect()
        }
    };
    Some(Tensor::from_floats(DType::F32, shape.into(), values))
}

/// An operand's elements, broadcast to a shape.
fn elements(call: &Call, index: usize, shape: &[usize]) -> Option<Vec<f64>> {
    let tensor = call.operand(index)?;
    let values: Vec<_> = match tensor.ints() {
        Some(ints) => ints.map(|value| value as f64).collect(),
        None => tensor.floats()?.collect(),
    };
    // Runtimes differ on infinities and NaN. They agree for Exp, which masks bring them to.
    if call.node.op != Op::Exp && !values.iter().all(|value| value.is_finite()) {
        return None;
    }
    if tensor.shape() == shape {
        return Some(values);
    }
    Some(ArrayD::from_shape_vec(tensor.shape(), values).ok()?.broadcast(shape)?.iter().copied().collect())
}

pub fn function(node: &Node) -> Option<Function> {
    let attribute = |name| node.float(name).map(f64::from);
    Some(match node.op {
        Op::Acos => Box::new(libm::acos),
        Op::Acosh => Box::new(acosh),
        Op::Asin => Box::new(libm::asin),
        Op::Asinh => Box::new(libm::asinh),
        Op::Atan => Box::new(libm::atan),
        Op::Atanh => Box::new(libm::atanh),
        Op::Celu => {
            let alpha = attribute("alpha")?;
            Box::new(move |x| if x > 0.0 { x } else { alpha * libm::expm1(x / alpha) })
        }
        Op::Cos => Box::new(libm::cos),
        Op::Cosh => Box::new(libm::cosh),
        Op::Elu => {
            let alpha = attribute("alpha")?;
            Box::new(move |x| elu(x, alpha))
        }
        Op::Erf => Box::new(libm::erf),
        Op::Exp => Box::new(libm::exp),
        Op::Expm1 => Box::new(libm::expm1),
        Op::Gelu => Box::new(gelu(node)?),
        Op::HardSigmoid => {
            let (alpha, beta) = (attribute("alpha")?, attribute("beta")?);
            Box::new(move |x| (alpha * x + beta).clamp(0.0, 1.0))
        }
        Op::HardSwish => Box::new(|x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0),
        Op::Log => Box::new(libm::log),
        Op::Log1p => Box::new(libm::log1p),
        Op::Mish => Box::new(|x| x * libm::tanh(softplus(x))),
        Op::Selu => {
            let (alpha, gamma) = (attribute("alpha")?, attribute("gamma")?);
            Box::new(move |x| gamma * elu(x, alpha))
        }
        Op::Sigmoid => Box::new(sigmoid),
        Op::Sin => Box::new(libm::sin),
        Op::Sinh => Box::new(libm::sinh),
        Op::Softplus => Box::new(softplus),
        Op::Softsign => Box::new(|x| x / (1.0 + x.abs())),
        Op::Swish => {
            let alpha = attribute("alpha")?;
            Box::new(move |x| x * sigmoid(alpha * x))
        }
        Op::Tan => Box::new(libm::tan),
        Op::Tanh => Box::new(libm::tanh),
        _ => return None,
    })
}

/// `libm` takes some large negative numbers for valid arguments.
fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

fn elu(x: f64, alpha: f64) -> f64 {
    if x < 0.0 { alpha * libm::expm1(x) } else { x }
}

/// ONNX's formulas add 1 to an Erf or a Tanh, which cancels in the negative tail.
fn gelu(node: &Node) -> Option<fn(f64) -> f64> {
    match node.string("approximate")? {
        "none" => Some(|x| 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2)),
        "tanh" => Some(|x| x * sigmoid(2.0 * FRAC_2_PI.sqrt() * (x + 0.044_715 * x * x * x))),
        _ => None,
    }
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-x))
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + libm::log1p(libm::exp(-x.abs()))
}

//! The operators that compute each element from those in the same place of their operands.

use crate::graph::Kind;
use crate::graph::Op::{self, *};

/// The table's `KeepsShape` also has those that work along an axis.
#[rustfmt::skip]
const UNARY: &[Op] = &[
    Abs, Acos, Acosh, Asin, Asinh, Atan, Atanh, BitwiseNot, Cast, Ceil, Celu, Clip, Cos, Cosh, Elu, Erf, Exp, Expm1,
    Floor, Gelu, HardSigmoid, HardSwish, IsInf, IsNaN, LeakyRelu, Log, Log1p, Mish, Neg, Not, Reciprocal, Relu,
    Round, Selu, Shrink, Sigmoid, Sign, Sin, Sinh, Softplus, Softsign, Sqrt, Swish, Tan, Tanh, ThresholdedRelu,
];

pub fn is_pointwise(op: Op) -> bool {
    op.is(Kind::Broadcasts) || UNARY.contains(&op)
}

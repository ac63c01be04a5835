//! Elementwise operators on single numbers.
//!
//! Integers are computed exactly, so callers can tell when a result would not fit its type. The
//! float operators are those that IEEE 754 defines to the last bit.

use crate::graph::{DType, Node, Op};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// Rounds toward zero on integers.
    Div,
    /// Takes the sign of the divisor.
    Mod,
    /// Takes the sign of the dividend.
    Rem,
    Pow,
    Min,
    Max,
    BitAnd,
    BitOr,
    BitXor,
    ShiftLeft,
    ShiftRight,
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Binary {
    /// The operation that a node applies across its operands, from the left.
    pub fn of(node: &Node) -> Option<Self> {
        Some(match node.op {
            Op::Add | Op::Sum => Self::Add,
            Op::Sub => Self::Sub,
            Op::Mul => Self::Mul,
            Op::Div => Self::Div,
            Op::Mod if node.flag("fmod") => Self::Rem,
            Op::Mod => Self::Mod,
            Op::Pow => Self::Pow,
            Op::Min | Op::And => Self::Min,
            Op::Max | Op::Or => Self::Max,
            Op::BitwiseAnd => Self::BitAnd,
            Op::BitwiseOr => Self::BitOr,
            Op::BitwiseXor | Op::Xor => Self::BitXor,
            Op::BitShift if node.string("direction")? == "LEFT" => Self::ShiftLeft,
            Op::BitShift => Self::ShiftRight,
            Op::Equal => Self::Equal,
            Op::Less => Self::Less,
            Op::LessOrEqual => Self::LessOrEqual,
            Op::Greater => Self::Greater,
            Op::GreaterOrEqual => Self::GreaterOrEqual,
            _ => return None,
        })
    }

    /// `None` where the result is undefined, or differs between runtimes.
    pub fn on_ints(self, a: i128, b: i128) -> Option<i128> {
        let shift = u32::try_from(b).ok().filter(|&bits| bits < 64);
        match self {
            Self::Add => a.checked_add(b),
            Self::Sub => a.checked_sub(b),
            Self::Mul => a.checked_mul(b),
            Self::Div => a.checked_div(b),
            Self::Rem => a.checked_rem(b),
            Self::Mod => {
                a.checked_rem(b).map(|rest| if rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest })
            }
            Self::Pow => a.checked_pow(b.try_into().ok()?),
            Self::Min => Some(a.min(b)),
            Self::Max => Some(a.max(b)),
            Self::BitAnd => Some(a & b),
            Self::BitOr => Some(a | b),
            Self::BitXor => Some(a ^ b),
            Self::ShiftLeft => a.checked_mul(1 << shift?),
            Self::ShiftRight => Some(a >> shift?),
            _ => self.compare(a, b).map(i128::from),
        }
    }

    pub fn on_floats(self, a: f64, b: f64) -> Option<f64> {
        match self {
            Self::Add => Some(a + b),
            Self::Sub => Some(a - b),
            Self::Mul => Some(a * b),
            Self::Div => Some(a / b),
            Self::Rem => Some(a % b),
            Self::Min | Self::Max if a.is_nan() || b.is_nan() => None,
            Self::Min => Some(a.min(b)),
            Self::Max => Some(a.max(b)),
            _ => None,
        }
    }

    /// `None` if this is not a comparison.
    pub fn compare<T: PartialOrd>(self, a: T, b: T) -> Option<bool> {
        match self {
            Self::Equal => Some(a == b),
            Self::Less => Some(a < b),
            Self::LessOrEqual => Some(a <= b),
            Self::Greater => Some(a > b),
            Self::GreaterOrEqual => Some(a >= b),
            _ => None,
        }
    }

    pub fn is_comparison(self) -> bool {
        self.compare(0, 0).is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    Neg,
    Abs,
    Sign,
    Relu,
    /// Flips every bit of an integer or a boolean.
    Not,
    Floor,
    Ceil,
    Round,
    Sqrt,
    Reciprocal,
}

impl Unary {
    pub fn of(node: &Node) -> Option<Self> {
        Some(match node.op {
            Op::Neg => Self::Neg,
            Op::Abs => Self::Abs,
            Op::Sign => Self::Sign,
            Op::Relu => Self::Relu,
            Op::Not | Op::BitwiseNot => Self::Not,
            Op::Floor => Self::Floor,
            Op::Ceil => Self::Ceil,
            Op::Round => Self::Round,
            Op::Sqrt => Self::Sqrt,
            Op::Reciprocal => Self::Reciprocal,
            _ => return None,
        })
    }

    pub fn on_int(self, a: i128, dtype: DType) -> Option<i128> {
        match self {
            Self::Neg => Some(-a),
            Self::Abs => Some(a.abs()),
            Self::Sign => Some(a.signum()),
            Self::Relu => Some(a.max(0)),
            Self::Not => dtype.limits().map(|(least, greatest)| least + greatest - a),
            _ => None,
        }
    }

    pub fn on_float(self, a: f64) -> Option<f64> {
        match self {
            Self::Not => None,
            _ if a.is_nan() => Some(a),
            Self::Neg => Some(-a),
            Self::Abs => Some(a.abs()),
            Self::Sign => Some(if a == 0.0 { 0.0 } else { a.signum() }),
            Self::Relu => Some(a.max(0.0)),
            Self::Floor => Some(a.floor()),
            Self::Ceil => Some(a.ceil()),
            Self::Round => Some(a.round_ties_even()),
            Self::Sqrt => Some(a.sqrt()),
            Self::Reciprocal => Some(a.recip()),
        }
    }
}

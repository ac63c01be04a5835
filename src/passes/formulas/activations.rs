//! Elementwise operators as their formulas, in the forms that builders recognize and fuse.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use crate::analysis::Builder;
use crate::graph::{DType, Node, Op, ValueId};

pub fn expand(b: &Builder, node: &Node) -> Option<ValueId> {
    let x = node.input(0)?;
    let dtype = b.dtype(x)?;
    Some(match node.op {
        Op::CastLike => b.cast(x, b.dtype(node.input(1)?)?),
        Op::GeGLU => b.op(Op::Mul, [gelu(b, node, x, dtype)?, node.input(1)?]),
        Op::Gelu => gelu(b, node, x, dtype)?,
        Op::IsInf => is_infinite(b, node, x, dtype),
        Op::Mean => {
            b.op(Op::Div, [b.op(Op::Sum, node.operands()), b.number(dtype, node.inputs.len() as f64)])
        }
        Op::Mish => b.op(Op::Mul, [x, b.op(Op::Tanh, [b.op(Op::Softplus, [x])])]),
        Op::SwiGLU => b.op(Op::Mul, [swish(b, node, x, dtype), node.input(1)?]),
        Op::Swish => swish(b, node, x, dtype),
        _ => return None,
    })
}

fn gelu(b: &Builder, node: &Node, x: ValueId, dtype: DType) -> Option<ValueId> {
    let number = |value| b.number(dtype, value);
    let gate = match node.string("approximate")? {
        "none" => b.op(Op::Erf, [b.op(Op::Div, [x, number(SQRT_2)])]),
        "tanh" => {
            let cubic =
                b.op(Op::Add, [x, b.op(Op::Mul, [b.op(Op::Pow, [x, number(3.0)]), number(0.044_715)])]);
            b.op(Op::Tanh, [b.op(Op::Mul, [cubic, number(FRAC_2_PI.sqrt())])])
        }
        _ => return None,
    };
    Some(b.op(Op::Mul, [b.op(Op::Mul, [x, b.op(Op::Add, [gate, number(1.0)])]), number(0.5)]))
}

fn swish(b: &Builder, node: &Node, x: ValueId, dtype: DType) -> ValueId {
    let alpha = b.number(dtype, node.float("alpha").unwrap_or(1.0).into());
    b.op(Op::Mul, [x, b.op(Op::Sigmoid, [b.op(Op::Mul, [x, alpha])])])
}

fn is_infinite(b: &Builder, node: &Node, x: ValueId, dtype: DType) -> ValueId {
    // A target may have the operator, but not for this type.
    if dtype == DType::F16 {
        let result = b.value(Op::IsInf.name());
        b.push(Node { outputs: vec![Some(result)], ..node.clone().with_input(0, b.cast(x, DType::F32)) });
        return result;
    }
    let equals = |x, value| b.op(Op::Equal, [x, b.number(dtype, value)]);
    match ["detect_negative", "detect_positive"].map(|name| node.int(name) != Some(0)) {
        [true, true] => equals(b.op(Op::Abs, [x]), f64::INFINITY),
        [true, false] => equals(x, f64::NEG_INFINITY),
        [false, true] => equals(x, f64::INFINITY),
        [false, false] => b.op(Op::Less, [x, x]),
    }
}

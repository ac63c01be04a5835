//! Elementwise operators as their formulas, in the forms that builders recognize and fuse.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use crate::analysis::Builder;
use crate::graph::{DType, Node, ValueId};

pub fn expand(b: &Builder, node: &Node) -> Option<ValueId> {
    let x = node.input(0)?;
    let dtype = b.dtype(x)?;
    Some(match node.kind() {
        "CastLike" => b.cast(x, b.dtype(node.input(1)?)?),
        "GeGLU" => b.op("Mul", [gelu(b, node, x, dtype)?, node.input(1)?]),
        "Gelu" => gelu(b, node, x, dtype)?,
        "IsInf" => is_infinite(b, node, x, dtype),
        "Mish" => b.op("Mul", [x, b.op("Tanh", [b.op("Softplus", [x])])]),
        "SwiGLU" => b.op("Mul", [swish(b, node, x, dtype), node.input(1)?]),
        "Swish" => swish(b, node, x, dtype),
        _ => return None,
    })
}

fn gelu(b: &Builder, node: &Node, x: ValueId, dtype: DType) -> Option<ValueId> {
    let number = |value| b.number(dtype, value);
    let gate = match node.string("approximate").unwrap_or("none") {
        "none" => b.op("Erf", [b.op("Div", [x, number(SQRT_2)])]),
        "tanh" => {
            let cubic = b.op("Add", [x, b.op("Mul", [b.op("Pow", [x, number(3.0)]), number(0.044_715)])]);
            b.op("Tanh", [b.op("Mul", [cubic, number(FRAC_2_PI.sqrt())])])
        }
        _ => return None,
    };
    Some(b.op("Mul", [b.op("Mul", [x, b.op("Add", [gate, number(1.0)])]), number(0.5)]))
}

fn swish(b: &Builder, node: &Node, x: ValueId, dtype: DType) -> ValueId {
    let alpha = b.number(dtype, node.float("alpha").unwrap_or(1.0).into());
    b.op("Mul", [x, b.op("Sigmoid", [b.op("Mul", [x, alpha])])])
}

fn is_infinite(b: &Builder, node: &Node, x: ValueId, dtype: DType) -> ValueId {
    let equals = |x, value| b.op("Equal", [x, b.number(dtype, value)]);
    match ["detect_negative", "detect_positive"].map(|name| node.int(name) != Some(0)) {
        [true, true] => equals(b.op("Abs", [x]), f64::INFINITY),
        [true, false] => equals(x, f64::NEG_INFINITY),
        [false, true] => equals(x, f64::INFINITY),
        [false, false] => b.op("Less", [x, x]),
    }
}

//! The kinds of GELU, and the sums that are fused with them.

use super::operands::{exact_quotient, float_type, plus};
use crate::analysis::Builder;
use crate::graph::{Node, Op, ValueId};

const QUICK_GELU_ALPHA: f32 = 1.702;

/// Gelu and BiasGelu.
pub fn gelu(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    Some(vec![b.op(Op::Gelu, [plus(b, node.input(0)?, node.input(1))])])
}

pub fn fast_gelu(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    Some(vec![gelu_with_tanh(b, plus(b, node.input(0)?, node.input(1)))])
}

pub fn fast_gelu_of_product(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let product = b.op(Op::MatMul, [node.input(0)?, node.input(1)?]);
    Some(vec![gelu_with_tanh(b, plus(b, product, node.input(2)))])
}

pub fn quick_gelu(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let x = node.input(0)?;
    let alpha = b.number(float_type(b, x)?, node.float("alpha").unwrap_or(QUICK_GELU_ALPHA).into());
    Some(vec![b.op(Op::Mul, [x, b.op(Op::Sigmoid, [b.op(Op::Mul, [x, alpha])])])])
}

/// The first half of the features, times the GELU of the second.
pub fn split_gelu(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let (x, bias) = (node.input(0)?, node.input(1)?);
    let half = exact_quotient(b.known_size(bias, -1)?, 2)?;
    let halves = b.split(b.op(Op::Add, [x, bias]), -1, &[half, half]);
    Some(vec![b.op(Op::Mul, [halves[0], b.op(Op::Gelu, [halves[1]])])])
}

pub fn bias_add(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    Some(vec![b.op(Op::Add, [b.op(Op::Add, [node.input(0)?, node.input(1)?]), node.input(2)?])])
}

fn gelu_with_tanh(b: &Builder, x: ValueId) -> ValueId {
    b.op_with(Op::Gelu, [x], [("approximate", "tanh".into())])
}

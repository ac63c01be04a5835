//! ONNX Runtime's quantized operators, as standard ones around Quantize and Dequantize.
//!
//! What a target lacks of those is for lowering to rewrite.

mod blocks;
mod linear;
mod products;
mod transformers;

use crate::graph::{Attribute, Node, Op, ValueId};
use crate::rewrite::{Context, Rewrite, Rule};

type Expand = fn(&Context, &Node) -> Option<Rewrite>;

const EXPANSIONS: &[(&str, Expand)] = &[
    ("DequantizeLinear", |_, node| as_standard(node, Op::DequantizeLinear)),
    ("DynamicQuantizeMatMul", products::dynamic_mat_mul),
    ("GatherBlockQuantized", blocks::gather),
    ("MatMulIntegerToFloat", products::mat_mul_to_float),
    ("MatMulNBits", blocks::mat_mul),
    ("NhwcMaxPool", linear::max_pool),
    ("QAttention", transformers::attention),
    ("QEmbedLayerNormalization", transformers::embedding),
    ("QGemm", products::gemm),
    ("QLinearAdd", |b, node| linear::binary(b, node, Op::Add)),
    ("QLinearAveragePool", |b, node| linear::pool(b, node, Op::AveragePool)),
    ("QLinearConcat", linear::concat),
    ("QLinearConv", linear::conv),
    ("QLinearGlobalAveragePool", |b, node| linear::pool(b, node, Op::GlobalAveragePool)),
    ("QLinearLeakyRelu", |b, node| linear::unary(b, node, Op::LeakyRelu)),
    ("QLinearMul", |b, node| linear::binary(b, node, Op::Mul)),
    ("QLinearSigmoid", |b, node| linear::unary(b, node, Op::Sigmoid)),
    ("QLinearSoftmax", linear::softmax),
    ("QLinearWhere", linear::choice),
    ("QuantizeLinear", |_, node| as_standard(node, Op::QuantizeLinear)),
];

pub fn rules() -> Vec<Rule<'static>> {
    let rule = |&(name, expand): &(&str, Expand)| Rule::new("quantized-operator", [microsoft(name)], expand);
    EXPANSIONS.iter().map(rule).collect()
}

fn microsoft(name: &str) -> Op {
    Op::custom("com.microsoft", name)
}

fn as_standard(node: &Node, op: Op) -> Option<Rewrite> {
    node.input(0).and(node.input(1))?;
    Some(Node { op, ..node.clone() }.into())
}

/// The attributes of a node that a standard operator has too.
fn attributes_for(node: &Node, op: Op) -> impl Iterator<Item = (&str, Attribute)> {
    let shared = node.attributes.iter().filter(move |(name, _)| op.row().attribute(name).is_some());
    shared.map(|(name, value)| (&name[..], value.clone()))
}

/// Dequantizes the operand at `first` by the next two, of which the zero point may be left out.
fn dequantized(b: &Context, node: &Node, first: usize) -> Option<ValueId> {
    let operands = [node.input(first)?, node.input(first + 1)?];
    Some(b.op(Op::DequantizeLinear, operands.into_iter().chain(node.input(first + 2))))
}

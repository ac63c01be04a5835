//! Matrix products of 8-bit integers.

use super::{attributes_for, dequantized};
use crate::graph::{DType, Node, Op, ValueId};
use crate::rewrite::{Context, Rewrite};

/// A quantized operand of a product.
pub struct Factor {
    levels: ValueId,
    scale: ValueId,
    zero: Option<ValueId>,
}

impl Factor {
    /// From the places of the three among a node's operands.
    pub fn at(node: &Node, [levels, scale, zero]: [usize; 3]) -> Option<Self> {
        Some(Self { levels: node.input(levels)?, scale: node.input(scale)?, zero: node.input(zero) })
    }
}

pub fn mat_mul_to_float(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, weights) = (Factor::at(node, [0, 2, 4])?, Factor::at(node, [1, 3, 5])?);
    scaled_product(b, &x, &weights, node.input(6)).map(Rewrite::from)
}

pub fn dynamic_mat_mul(b: &Context, node: &Node) -> Option<Rewrite> {
    let [levels, scale, zero] = ["levels", "scale", "zero_point"].map(|role| b.value(role));
    let (inputs, outputs) = (vec![Some(node.input(0)?)], [levels, scale, zero].map(Some).into());
    b.push(Node { inputs, outputs, ..Node::bare(Op::DynamicQuantizeLinear) });
    let x = Factor { levels, scale, zero: Some(zero) };
    scaled_product(b, &x, &Factor::at(node, [1, 2, 3])?, node.input(4)).map(Rewrite::from)
}

/// The sums are scaled in FLOAT32, since they outgrow FLOAT16.
pub fn scaled_product(b: &Context, x: &Factor, weights: &Factor, bias: Option<ValueId>) -> Option<ValueId> {
    let (sums, wide) = (b.value("sums"), |id| b.cast(id, DType::F32));
    let product = Node::new(Op::MatMulInteger, [x.levels, weights.levels], sums);
    let zeros = [(2, x.zero), (3, weights.zero)].into_iter().filter(|(_, zero)| zero.is_some());
    b.push(zeros.fold(product, |product, (index, zero)| product.with_input(index, zero)));
    let scaled = b.op(Op::Mul, [wide(sums), b.op(Op::Mul, [wide(x.scale), wide(weights.scale)])]);
    Some(b.cast(bias.map_or(scaled, |bias| b.op(Op::Add, [scaled, wide(bias)])), b.dtype(x.scale)?))
}

/// The bias is added to the integer sums, so `alpha` scales it too. Without a last scale, it gives floats.
pub fn gemm(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, weights) = (dequantized(b, node, 0)?, Factor::at(node, [3, 4, 5])?);
    let operands = [weights.levels, weights.scale].into_iter().chain(weights.zero);
    let columns = i64::from(!node.flag("transB"));
    let matrix = b.op_with(Op::DequantizeLinear, operands, [("axis", columns.into())]);
    let step = b.op(Op::Mul, [node.input(1)?, weights.scale]);
    let bias = node.input(6).map(|bias| b.op(Op::Mul, [b.cast(bias, DType::F32), step]));
    let beta = node.attributes.get("alpha").map(|alpha| ("beta", alpha.clone()));
    let y =
        b.op_with(Op::Gemm, [x, matrix].into_iter().chain(bias), attributes_for(node, Op::Gemm).chain(beta));
    Some(match node.input(7) {
        Some(scale) => b.op(Op::QuantizeLinear, [y, scale, node.input(8)?]).into(),
        None => y.into(),
    })
}

//! QLinearConv and QLinearMatMul.

use super::float;
use super::layout::Layout;
use super::levels::{Lowering, signed_zero};
use super::products::Product;
use crate::graph::{DType, Node, Op, ValueId};
use crate::rewrite::{Context, Rewrite};

const X_SCALE: usize = 1;
const WEIGHT_SCALE: usize = 4;
const Y_SCALE: usize = 6;
const Y_ZERO: usize = 7;
const BIAS: usize = 8;

/// Dequantize, the float layer and Quantize, which a builder fuses again if the data has the grid of INT8.
pub fn between_pairs(b: &Context, node: &Node, _: &Lowering) -> Option<Rewrite> {
    let product = Product::of(node)?;
    signed_zero(b, b.dtype(node.input(0)?)?, node.input(2))?;
    let [x_scale, weight_scale, y_scale] = scales(b, node)?;
    let is_single = |id| b.tensor(id).is_some_and(|scale| scale.len() == 1);
    if !is_single(x_scale) || !is_single(y_scale) || b.tensor(weight_scale)?.shape().len() > 1 {
        return None;
    }
    let axis = if product.is_convolution() { 0 } else { product.weight_rank(b)? as i64 - 1 };
    let operands = |first: usize| (first..first + 3).filter_map(|index| node.input(index));
    let x = b.op(Op::DequantizeLinear, operands(0));
    let weights = b.op_with(Op::DequantizeLinear, operands(3), [("axis", axis.into())]);
    let step = || b.reshape(b.op(Op::Mul, [x_scale, weight_scale]), &[-1]);
    let bias = node.input(BIAS).map(|bias| b.op(Op::Mul, [b.cast(bias, DType::F32), step()]));
    let y = product.layer(b, [x, weights].into_iter().chain(bias));
    Some(b.op(Op::QuantizeLinear, [y, y_scale, node.input(Y_ZERO)?]).into())
}

/// Sums the levels and scales once, as ONNX Runtime does. It too rounds a sum above 2^24 to FLOAT32.
pub fn in_floats(b: &Context, node: &Node, lowering: &Lowering) -> Option<Rewrite> {
    let product = Product::of(node)?;
    let bias = node.input(BIAS).map(|bias| b.cast(bias, DType::F32));
    let sums = product.layer(b, product.centred(b, lowering)?.into_iter().chain(bias));
    let scale = |index, side| {
        let scale = node.input(index).filter(|&id| b.dtype(id).is_some_and(DType::is_float))?;
        let layout = match product.layout(b, side, scale)? {
            // The channels are the first axis of the weights, and the second of the result.
            _ if product.is_convolution() && side == 1 => Layout::along(1, product.weight_rank(b)?),
            layout => layout,
        };
        Some(layout.parameter(b, b.cast(scale, DType::F32)))
    };
    let step = b.op(Op::Mul, [scale(X_SCALE, 0)?, scale(WEIGHT_SCALE, 1)?]);
    let steps = b.op(Op::Mul, [sums, b.op(Op::Div, [step, scale(Y_SCALE, 0)?])]);
    let zero = node.input(Y_ZERO).filter(|&zero| b.fact(zero).count() == Some(1))?;
    Some(Node::new(Op::QuantizeLinear, [steps, float(b, 1), zero], node.output(0)?).into())
}

/// In 16 bits, the layer would round its operands and its sums.
fn scales(b: &Context, node: &Node) -> Option<[ValueId; 3]> {
    let [x, weights, y] = [X_SCALE, WEIGHT_SCALE, Y_SCALE]
        .map(|index| node.input(index).filter(|&id| b.fact(id).is(DType::F32)));
    Some([x?, weights?, y?])
}

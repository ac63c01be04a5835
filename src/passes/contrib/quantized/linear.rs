//! The QLinear operators: each dequantizes its operands, computes in floats, and quantizes the result.

use super::{attributes_for, dequantized};
use crate::graph::{DType, Node, Op, ValueId};
use crate::operators::axis_index;
use crate::rewrite::{Context, Rewrite};

pub fn unary(b: &Context, node: &Node, op: Op) -> Option<Rewrite> {
    let y = b.op_with(op, [dequantized(b, node, 0)?], attributes_for(node, op));
    quantized(b, node, y, 3, 0)
}

pub fn binary(b: &Context, node: &Node, op: Op) -> Option<Rewrite> {
    let y = b.op(op, [dequantized(b, node, 0)?, dequantized(b, node, 3)?]);
    quantized(b, node, y, 6, 0)
}

pub fn choice(b: &Context, node: &Node) -> Option<Rewrite> {
    let y = b.op(Op::Where, [node.input(0)?, dequantized(b, node, 1)?, dequantized(b, node, 4)?]);
    quantized(b, node, y, 7, 1)
}

pub fn concat(b: &Context, node: &Node) -> Option<Rewrite> {
    let parts = (2..node.inputs.len()).step_by(3).map(|first| dequantized(b, node, first));
    let parts = parts.collect::<Option<Vec<_>>>().filter(|parts| !parts.is_empty())?;
    quantized(b, node, b.concat(parts, node.int("axis")?), 0, 2)
}

pub fn pool(b: &Context, node: &Node, op: Op) -> Option<Rewrite> {
    let pooled = |x| b.op_with(op, [x], attributes_for(node, op));
    let y = with_channels_first(b, dequantized(b, node, 0)?, node.flag("channels_last"), pooled)?;
    quantized(b, node, y, 3, 0)
}

pub fn max_pool(b: &Context, node: &Node) -> Option<Rewrite> {
    let pooled = |x| b.op_with(Op::MaxPool, [x], attributes_for(node, Op::MaxPool));
    with_channels_first(b, node.input(0)?, true, pooled).map(Rewrite::from)
}

pub fn conv(b: &Context, node: &Node) -> Option<Rewrite> {
    let others = (1..8).map(|index| node.input(index)).collect::<Option<Vec<_>>>()?;
    let convolved = |x| {
        let operands = [x].into_iter().chain(others).chain(node.input(8));
        b.op_with(Op::QLinearConv, operands, attributes_for(node, Op::QLinearConv))
    };
    with_channels_first(b, node.input(0)?, node.flag("channels_last"), convolved).map(Rewrite::from)
}

/// `opset` is that of the Softmax which it replaced. Before 13, that covered all axes from `axis` on.
pub fn softmax(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, flattens) = (dequantized(b, node, 0)?, node.int("opset")? < 13);
    let (axis, rank) = (node.int("axis").unwrap_or(-1), b.rank(x)?);
    let axis = axis_index(axis, rank as usize)? as i64;
    let y = if flattens && axis != rank - 1 {
        let rows = b.op_with(Op::Flatten, [x], [("axis", axis.into())]);
        b.op(Op::Reshape, [b.op(Op::Softmax, [rows]), b.op(Op::Shape, [x])])
    } else {
        b.op_with(Op::Softmax, [x], [("axis", axis.into())])
    };
    // ONNX Runtime multiplies by a whole number of levels, and does not divide by the scale.
    let levels = (1.0 / b.tensor(node.input(3)?)?.floats()?.next()? as f32).floor();
    let scale = b.number(DType::F32, (1.0 / levels).into());
    quantized(b, &node.clone().with_input(3, scale), y, 3, 0)
}

/// By the scale at `first` and the zero point after it, to the type of the operand at `like`.
fn quantized(b: &Context, node: &Node, y: ValueId, first: usize, like: usize) -> Option<Rewrite> {
    let of_type = || Some(b.number(b.dtype(node.input(like)?).filter(|dtype| dtype.is_integer())?, 0.0));
    let zero = node.input(first + 1).or_else(of_type)?;
    Some(b.op(Op::QuantizeLinear, [y, node.input(first)?, zero]).into())
}

fn with_channels_first(
    b: &Context,
    x: ValueId,
    are_last: bool,
    compute: impl FnOnce(ValueId) -> ValueId,
) -> Option<ValueId> {
    if !are_last {
        return Some(compute(x));
    }
    let last = b.rank(x).filter(|&rank| rank >= 3)? - 1;
    let to_first: Vec<_> = [0, last].into_iter().chain(1..last).collect();
    let to_last: Vec<_> = [0].into_iter().chain(2..=last).chain([1]).collect();
    Some(b.transpose(compute(b.transpose(x, &to_first)), &to_last))
}

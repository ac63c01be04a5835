//! Operators that ONNX Runtime had before the standard did, and its copies between devices.

use crate::analysis::Builder;
use crate::graph::{DType, Node, Op, ValueId};

pub fn same_name(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let operands = [node.input(0)?].into_iter().chain(node.input(1).map(|id| b.cast(id, DType::I64)));
    let attributes = node.attributes.iter().map(|(name, value)| (name.as_str(), value.clone()));
    Some(vec![b.op_with(Op::standard(node.op.name())?, operands, attributes)])
}

pub fn grid_sample(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let mode = match node.string("mode").unwrap_or("bilinear") {
        "bilinear" => "linear",
        "bicubic" => "cubic",
        "nearest" => "nearest",
        _ => return None,
    };
    let others = node.attributes.iter().map(|(name, value)| (name.as_str(), value.clone()));
    let attributes = others.chain([("mode", mode.into())]);
    Some(vec![b.op_with(Op::GridSample, [node.input(0)?, node.input(1)?], attributes)])
}

/// The pads may be a matrix of one row, and the value a vector of one element.
pub fn pad(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let value = node.input(2).map(|value| b.reshape(value, &[]));
    let operands = [node.input(0)?, b.reshape(node.input(1)?, &[-1])].into_iter().chain(value);
    Some(vec![b.op_with(Op::Pad, operands, [("mode", node.string("mode").unwrap_or("constant").into())])])
}

/// Each operand may be a vector of one element, and the step may be left out.
pub fn range(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let start = node.input(0)?;
    let step = node.input(2).or_else(|| Some(b.number(b.dtype(start)?, 1.0)))?;
    Some(vec![b.op(Op::Range, [start, node.input(1)?, step].map(|operand| b.reshape(operand, &[])))])
}

pub fn expand_dims(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    Some(vec![b.unsqueeze(node.input(0)?, &b.fact(node.input(1)?).ints()?)])
}

pub fn copy(_: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    Some(vec![node.input(0)?])
}

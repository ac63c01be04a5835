//! Products and convolutions, with the transposes and activations that are fused into them.

use super::operands::{float_type, plus};
use crate::analysis::Builder;
use crate::graph::{Attribute, DType, Node, Op, ValueId};
use crate::operators::MAX_WINDOW;

#[rustfmt::skip]
const AFTER_GEMM: [Op; 10] = [
    Op::Elu, Op::HardSigmoid, Op::LeakyRelu, Op::Relu, Op::Selu, Op::Sigmoid, Op::Softplus, Op::Softsign,
    Op::Tanh, Op::ThresholdedRelu,
];

pub fn mat_mul(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let left = transposed(b, node.input(0)?, node.flag("transBatchA"), node.flag("transA"))?;
    let right = transposed(b, node.input(1)?, node.flag("transBatchB"), node.flag("transB"))?;
    let Some(alpha) = node.float("alpha").filter(|&alpha| alpha != 1.0) else {
        return Some(vec![b.op(Op::MatMul, [left, right])]);
    };
    let dtype = float_type(b, left)?;
    let scaled = |x| b.op(Op::Mul, [x, b.number(dtype, alpha.into())]);
    // A kernel scales its sums before it rounds them, so the unscaled product need not fit FLOAT16.
    Some(vec![match dtype == DType::F16 && alpha.abs() < 1.0 {
        true => b.op(Op::MatMul, [scaled(left), right]),
        false => scaled(b.op(Op::MatMul, [left, right])),
    }])
}

pub fn gemm(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let operands = [node.input(0)?, node.input(1)?].into_iter().chain(node.input(2));
    let product = b.op_with(Op::Gemm, operands, attributes_for(Op::Gemm, node, ""));
    let activation = Op::standard(node.string("activation")?).filter(|op| AFTER_GEMM.contains(op))?;
    Some(vec![b.op_with(activation, [product], attributes_for(activation, node, "activation_"))])
}

pub fn fused_conv(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let y = plus(b, conv(b, node, node.input(0)?, node.input(1)?)?, node.input(3));
    let parameters = match node.attribute("activation_params") {
        Some(Attribute::Floats(parameters)) => &parameters[..],
        _ => &[],
    };
    let float = Attribute::Float;
    Some(vec![match (node.string("activation"), parameters) {
        (None, _) => y,
        (Some(name @ ("Relu" | "Sigmoid" | "Tanh" | "HardSwish")), _) => b.op(Op::standard(name)?, [y]),
        (Some("LeakyRelu"), &[alpha]) => b.op_with(Op::LeakyRelu, [y], [("alpha", float(alpha))]),
        (Some("HardSigmoid"), &[alpha, beta]) => {
            b.op_with(Op::HardSigmoid, [y], [("alpha", float(alpha)), ("beta", float(beta))])
        }
        (Some("Clip"), &[min, max]) => {
            let dtype = float_type(b, y)?;
            b.op(Op::Clip, [y, b.number(dtype, min.into()), b.number(dtype, max.into())])
        }
        _ => return None,
    }])
}

/// The weights have their channels last too.
pub fn channels_last_conv(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let (x, weights) = (node.input(0)?, node.input(1)?);
    let last = b.rank(weights).filter(|&rank| rank >= 3)? - 1;
    let to_first: Vec<_> = [0, last].into_iter().chain(1..last).collect();
    let to_last: Vec<_> = [0].into_iter().chain(2..=last).chain([1]).collect();
    let y = conv(b, node, b.transpose(x, &to_first), b.transpose(weights, &to_first))?;
    Some(vec![b.transpose(y, &to_last)])
}

/// Import has only checked the windows of standard operators.
fn conv(b: &Builder, node: &Node, x: ValueId, weights: ValueId) -> Option<ValueId> {
    let is_in_range = |(name, least): (&str, i64)| {
        node.ints(name).unwrap_or_default().iter().all(|size| (least..=MAX_WINDOW).contains(size))
    };
    let limits = [("kernel_shape", 1), ("strides", 1), ("dilations", 1), ("pads", 0)];
    let operands = [x, weights].into_iter().chain(node.input(2));
    limits
        .into_iter()
        .all(is_in_range)
        .then(|| b.op_with(Op::Conv, operands, attributes_for(Op::Conv, node, "")))
}

/// With `moves_first_axis`, the first axis is that of the rows. A vector is never transposed.
fn transposed(b: &Builder, x: ValueId, moves_first_axis: bool, swaps_last_axes: bool) -> Option<ValueId> {
    if !moves_first_axis && !swaps_last_axes {
        return Some(x);
    }
    let mut perm: Vec<_> = (0..b.rank(x)?).collect();
    let Some(rows) = perm.len().checked_sub(2) else { return Some(x) };
    if moves_first_axis {
        perm[..=rows].rotate_left(1);
    }
    if swaps_last_axes {
        perm.swap(rows, rows + 1);
    }
    Some(b.transpose(x, &perm))
}

/// The attributes of a standard operator, which the node has under names with this prefix.
fn attributes_for(op: Op, node: &Node, prefix: &str) -> Vec<(&'static str, Attribute)> {
    let given = |name| Some((name, node.attributes.get(&format!("{prefix}{name}"))?.clone()));
    op.row().attributes.iter().filter_map(|attribute| given(attribute.name)).collect()
}

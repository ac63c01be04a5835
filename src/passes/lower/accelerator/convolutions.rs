//! Convolutions whose kernel or stride the accelerator lacks.

use super::{as_result, shape};
use crate::graph::{DType, Node, Op, Tensor};
use crate::rewrite::{Context, Rewrite};

/// A convolution whose windows tile the image, as at the start of a vision transformer, has too long
/// a stride. It is a product with each patch.
pub fn patches_as_product(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, weights) = node.input(0).zip(node.input(1))?;
    let is_constant = b.values().constant(weights).is_some();
    let (&[n, c, h, w], &[filters, depth, side @ (4..), width]) =
        (&shape(b, x)?[..], &shape(b, weights)?[..])
    else {
        return None;
    };
    let is_all = |name, value| node.ints(name).is_none_or(|values| values.iter().all(|&each| each == value));
    let tiles = node.ints("strides")? == [side, side] && width == side && h % side == 0 && w % side == 0;
    if !(is_constant && tiles && depth == c && is_all("pads", 0) && is_all("dilations", 1)) {
        return None;
    }
    let patches = b.transpose(b.reshape(x, &[n, c, h / side, side, w / side, side]), &[0, 2, 4, 1, 3, 5]);
    let matrix = b.transpose(b.reshape(weights, &[filters, -1]), &[1, 0]);
    let product = b.op(Op::MatMul, [b.reshape(patches, &[n, -1, c * side * side]), matrix]);
    let sum = node.input(2).map_or(product, |bias| b.op(Op::Add, [product, bias]));
    as_result(b, node, b.transpose(sum, &[0, 2, 1]))
}

/// A row and a column of zeros in front make a kernel of 4x4 or 6x6 odd, as at the start of YOLOv5.
pub fn odd_kernel(b: &Context, node: &Node) -> Option<Rewrite> {
    let weights = b.tensor(node.input(1)?).filter(|weights| weights.dtype() == DType::F32)?;
    let &[filters, depth, side, width] = weights.shape() else { return None };
    let is_depthwise = depth == 1 && node.int("group") > Some(1);
    let is_lacking = side == width && (matches!(side, 4 | 6) || side == 2 && is_depthwise);
    if !is_lacking
        || !is_plain(node)
        || !matches!(node.ints("strides"), None | Some([1, 1] | [2, 2] | [4, 4]))
    {
        return None;
    }
    let values: Vec<_> = weights.floats()?.collect();
    let padded = values.chunks(side * side).flat_map(|kernel| {
        let rows = kernel.chunks(side).flat_map(|row| [0.0].into_iter().chain(row.iter().copied()));
        std::iter::repeat_n(0.0, side + 1).chain(rows)
    });
    let padded = Tensor::from_floats(DType::F32, vec![filters, depth, side + 1, side + 1], padded);
    let &[top, left, bottom, right] = node.ints("pads").unwrap_or(&[0; 4]) else { return None };
    let mut odd = node.clone().with("pads", vec![top + 1, left + 1, bottom, right].into());
    odd.inputs[1] = Some(b.derive_constant(node.input(1)?, "odd", padded));
    Some(Rewrite::Node(odd.with("kernel_shape", vec![side as i64 + 1; 2].into())))
}

/// A stride of 4 is one of 2, and then every other pixel of that.
pub fn stride_in_two_steps(b: &Context, node: &Node) -> Option<Rewrite> {
    let is_square =
        matches!(shape(b, node.input(1)?)?[..], [_, _, side @ (1 | 3 | 5 | 7), width] if side == width);
    if node.ints("strides")? != [4, 4] || !is_square || !is_plain(node) {
        return None;
    }
    let dense = b.all_results(node.clone().with("strides", vec![2, 2].into()));
    Some(
        b.op_with(Op::MaxPool, dense, [("kernel_shape", vec![1, 1].into()), ("strides", vec![2, 2].into())])
            .into(),
    )
}

fn is_plain(node: &Node) -> bool {
    node.string("auto_pad") == Some("NOTSET")
        && node.ints("dilations").is_none_or(|dilations| dilations == [1, 1])
}

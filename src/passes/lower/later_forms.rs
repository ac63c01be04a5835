//! What later opsets added to an operator, said without it.

use crate::analysis::SMALL;
use crate::graph::{DType, Node, Op, ValueId};
use crate::operators::axis_index;
use crate::passes::Contract;
use crate::rewrite::{Context, Rewrite};

/// A Slice clamps `start` and `end` as Shape does.
pub fn partial_shape(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, start, end) = (node.input(0)?, node.int("start")?, node.int("end"));
    if start == 0 && end.is_none() {
        return None;
    }
    // An open end would meet another fault, and no tensor has this many axes.
    let rank = b.rank(x).unwrap_or(SMALL as i64);
    let [start, end] = [start, end.unwrap_or(rank)].map(|axis| axis.clamp(-rank, rank));
    Some(b.slice(b.op(Op::Shape, [x]), 0, start..end).into())
}

/// With `num_outputs`, the last part takes what is left.
pub fn split_sizes(b: &Context, node: &Node) -> Option<Rewrite> {
    node.int("num_outputs")?;
    let parts = node.outputs.len() as i64;
    let size = b.unsqueeze(b.size(node.input(0)?, node.int("axis")?), &[0]);
    let each = b.op(Op::Div, [b.op(Op::Add, [size, b.ints(&[parts - 1])]), b.ints(&[parts])]);
    let last = b.op(Op::Sub, [size, b.op(Op::Mul, [each, b.ints(&[parts - 1])])]);
    let sizes = b.concat((1..parts).map(|_| each).chain([last]), 0);
    Some(node.clone().with_input(1, sizes).without("num_outputs").into())
}

pub fn pad_all_axes(b: &Context, node: &Node) -> Option<Rewrite> {
    let (axes, pads, rank) = (b.fact(node.input(3)?).ints()?, node.input(1)?, b.rank(node.input(0)?)?);
    let (count, none) = (axes.len() as i64, b.ints(&vec![0; rank as usize]));
    let [before, after] =
        [0..count, count..2 * count].map(|side| spread(b, b.slice(pads, 0, side), &axes, none));
    let mut pad = node.clone().with_input(1, b.concat([before?, after?], 0));
    pad.inputs.truncate(if node.input(2).is_some() { 3 } else { 2 });
    Some(pad.into())
}

pub fn resize_all_axes(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, axes) = (node.input(0)?, node.ints("axes")?);
    // Both would come to cover the other axes too.
    let crops = node.string("coordinate_transformation_mode") == Some("tf_crop_and_resize");
    if crops || node.string("keep_aspect_ratio_policy") != Some("stretch") {
        return None;
    }
    let inputs = match node.input(3) {
        Some(sizes) => vec![Some(x), None, None, Some(spread(b, sizes, axes, b.op(Op::Shape, [x]))?)],
        None => {
            let ones = b.cast(b.ints(&vec![1; b.rank(x)? as usize]), DType::F32);
            vec![Some(x), None, Some(spread(b, node.input(2)?, axes, ones)?)]
        }
    };
    Some(Node { inputs, ..node.clone() }.without("axes").into())
}

/// A vector with an element for every axis: from `given` for those in `axes`, and else from `others`.
fn spread(b: &Context, given: ValueId, axes: &[i64], others: ValueId) -> Option<ValueId> {
    let rank = b.fact(others).count()?;
    let mut sources: Vec<_> = (0..rank as i64).collect();
    for (index, &axis) in axes.iter().enumerate() {
        sources[axis_index(axis, rank)?] = (rank + index) as i64;
    }
    Some(b.op(Op::Gather, [b.concat([others, given], 0), b.ints(&sources)]))
}

/// Without `output_dtype`, the zero point gives a QuantizeLinear's result its type.
pub fn zero_point(b: &Context, node: &Node) -> Option<Rewrite> {
    let dtype = DType::from_code(node.int("output_dtype")?).filter(|dtype| dtype.is_integer())?;
    let scale = node.input(1)?;
    let zeros = || b.op(Op::Expand, [b.number(dtype, 0.0), b.op(Op::Shape, [scale])]);
    Some(node.clone().with_input(2, node.input(2).unwrap_or_else(zeros)).without("output_dtype").into())
}

/// Without `output_dtype`, a DequantizeLinear's result has the type of its scale.
pub fn dequantized_type(b: &Context, node: &Node) -> Option<Rewrite> {
    let dtype = DType::from_code(node.int("output_dtype")?)?;
    b.fact(node.input(1)?).is(dtype).then(|| node.clone().without("output_dtype").into())
}

pub fn wide_indices(b: &Context, node: &Node, target: &Contract) -> Option<Rewrite> {
    let indices = node.input(1)?;
    let takes_int32 = node.op.row().first_opset_with_operand_type(1, DType::I32) <= target.newest_opset;
    if takes_int32 || !b.fact(indices).is(DType::I32) {
        return None;
    }
    Some(node.clone().with_input(1, b.cast(indices, DType::I64)).into())
}

//! Normalizations, with the sums and lookups that are fused in front of them.

use super::operands::{count, float_type, int32, plus, positions_along, sizes};
use crate::analysis::Builder;
use crate::graph::{Attribute, DType, Node, Op, ValueId};
use crate::operators::axis_index;

const USUAL_EPSILON: f32 = 1e-5;
/// The default of the operators that were made for BERT.
const BERT_EPSILON: f32 = 1e-12;

/// Gives the result and the inverse of the root mean square.
pub fn simplified(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let (x, axis) = (node.input(0)?, node.int("axis").unwrap_or(-1));
    let epsilon = node.float("epsilon").unwrap_or(USUAL_EPSILON);
    let attributes = [("axis", axis.into()), ("epsilon", Attribute::Float(epsilon))];
    let mut results = vec![b.op_with(Op::RMSNormalization, [x, node.input(1)?], attributes)];
    if let Some(rank) = b.rank(x) {
        let axes: Vec<_> = (axis_index(axis, rank as usize)? as i64..rank).collect();
        results.push(inverse_root_mean_square(b, b.cast(x, DType::F32), &axes, epsilon));
    }
    Some(results)
}

/// Gives the result, the mean, the inverse of the deviation, and the sum that was normalized.
pub fn skip_layer(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let (sum, epsilon) = (with_skip(b, node, node.input(4))?, node.float("epsilon").unwrap_or(BERT_EPSILON));
    let y = layer_norm(b, sum, node.input(2)?, node.input(3), epsilon);
    let wide = b.cast(sum, DType::F32);
    let mean = b.reduce(Op::ReduceMean, wide, &[-1], true);
    Some(vec![y, mean, inverse_root_mean_square(b, b.op(Op::Sub, [wide, mean]), &[-1], epsilon), sum])
}

/// Gives the same four results, of which the mean is 0.
pub fn skip_simplified(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let (sum, epsilon) = (with_skip(b, node, node.input(3))?, node.float("epsilon").unwrap_or(BERT_EPSILON));
    let y = b.op_with(Op::RMSNormalization, [sum, node.input(2)?], [("epsilon", Attribute::Float(epsilon))]);
    let inverse = inverse_root_mean_square(b, b.cast(sum, DType::F32), &[-1], epsilon);
    let mean = b.op(Op::Expand, [b.number(DType::F32, 0.0), b.op(Op::Shape, [inverse])]);
    Some(vec![y, mean, inverse, sum])
}

/// Gives the result, the length of each sequence, and the sum that was normalized.
pub fn embedding(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let ids = node.input(0)?;
    let lookup = |table, indices| Some(b.op(Op::Gather, [node.input(table)?, indices]));
    let positions = node.input(8).unwrap_or_else(|| positions_along(b, ids, 1));
    let mut sum = b.op(Op::Add, [lookup(2, ids)?, lookup(3, positions)?]);
    if node.input(4).is_some() {
        sum = b.op(Op::Add, [sum, lookup(4, node.input(1)?)?]);
    }
    let lengths = match node.input(7) {
        Some(mask) => {
            let is_token = b.op(Op::Equal, [b.cast(mask, DType::I32), int32(b, 1)]);
            b.reduce(Op::ReduceSum, b.cast(is_token, DType::I32), &[1], false)
        }
        None => b.op(Op::Expand, [int32(b, 0), sizes(b, ids, &[0])]),
    };
    let epsilon = node.float("epsilon").unwrap_or(BERT_EPSILON);
    Some(vec![layer_norm(b, sum, node.input(5)?, node.input(6), epsilon), lengths, sum])
}

/// GroupNorm and SkipGroupNorm. Gives the result, and the sum that was normalized.
pub fn group(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let (x, has_channels_last) = (node.input(0)?, node.int("channels_last") != Some(0));
    let dtype = float_type(b, x).filter(|_| b.rank(x).is_none_or(|rank| rank == 4))?;
    let sum = with_skip_by_channel(b, node, has_channels_last)?;
    let permuted = |id, perm: &[i64]| if has_channels_last { b.transpose(id, perm) } else { id };
    // The scale and the shift may be FLOAT32 beside an input of FLOAT16.
    let [scale, shift] = [node.input(1)?, node.input(2)?].map(|vector| b.cast(vector, dtype));
    let epsilon = Attribute::Float(node.float("epsilon").unwrap_or(USUAL_EPSILON));
    let attributes = [("num_groups", count(node, "groups")?.into()), ("epsilon", epsilon)];
    let y = b.op_with(Op::GroupNormalization, [permuted(sum, &[0, 3, 1, 2]), scale, shift], attributes);
    let y = if node.flag("activation") { b.op(Op::Mul, [y, b.op(Op::Sigmoid, [y])]) } else { y };
    Some(vec![permuted(y, &[0, 2, 3, 1]), sum])
}

fn with_skip(b: &Builder, node: &Node, bias: Option<ValueId>) -> Option<ValueId> {
    Some(plus(b, b.op(Op::Add, [node.input(0)?, node.input(1)?]), bias))
}

/// The skip is an image, or has one value for each channel of each image.
fn with_skip_by_channel(b: &Builder, node: &Node, has_channels_last: bool) -> Option<ValueId> {
    let spatial_axes = if has_channels_last { [1, 2] } else { [2, 3] };
    let skip = match node.input(3) {
        Some(skip) if b.rank(skip)? == 2 => Some(b.unsqueeze(skip, &spatial_axes)),
        skip => skip,
    };
    let bias = node.input(4).map(|bias| if has_channels_last { bias } else { b.unsqueeze(bias, &[1, 2]) });
    Some(plus(b, plus(b, node.input(0)?, skip), bias))
}

fn layer_norm(b: &Builder, x: ValueId, scale: ValueId, shift: Option<ValueId>, epsilon: f32) -> ValueId {
    let operands = [x, scale].into_iter().chain(shift);
    b.op_with(Op::LayerNormalization, operands, [("epsilon", Attribute::Float(epsilon))])
}

fn inverse_root_mean_square(b: &Builder, x: ValueId, axes: &[i64], epsilon: f32) -> ValueId {
    let power = b.reduce(Op::ReduceMean, b.op(Op::Mul, [x, x]), axes, true);
    b.op(Op::Reciprocal, [b.op(Op::Sqrt, [b.op(Op::Add, [power, b.number(DType::F32, epsilon.into())])])])
}

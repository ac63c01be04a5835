//! NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss.

use super::tensors::{expand_as, int32, on_axis};
use crate::graph::{DType, Node, Op, Tensor, ValueId};
use crate::rewrite::{Context, Rewrite};

pub fn formula(b: &Context, node: &Node) -> Option<Rewrite> {
    let scores = node.input(0)?;
    let log_probabilities = match node.op {
        Op::SoftmaxCrossEntropyLoss => on_axis(b, Op::LogSoftmax, [scores], 1),
        _ => scores,
    };
    Some(Rewrite::Values(vec![loss(b, node, log_probabilities)?, log_probabilities]))
}

fn loss(b: &Context, node: &Node, log_probabilities: ValueId) -> Option<ValueId> {
    let (labels, dtype) = (node.input(1)?, b.dtype(log_probabilities).filter(|dtype| dtype.is_float())?);
    let rank = b.rank(labels).filter(|&rank| rank > 0 && b.rank(log_probabilities) == Some(rank + 1))?;
    // Sums and counts soon leave the range of 16 bits.
    let wide = if dtype == DType::F64 { dtype } else { DType::F32 };
    let is_ignored = ignored(b, node, labels);
    let unless_ignored = |x, zero| is_ignored.map_or(x, |is_ignored| b.op(Op::Where, [is_ignored, zero, x]));

    let classes = unless_ignored(b.cast(labels, DType::I32), int32(b, 0));
    let picked = on_axis(b, Op::GatherElements, [log_probabilities, b.unsqueeze(classes, &[1])], 1);
    let weights = match node.input(2) {
        Some(weights) => b.op(Op::Gather, [b.cast(weights, wide), classes]),
        None => b.number(wide, 1.0),
    };
    let losses = b.op(Op::Mul, [b.op(Op::Neg, [b.cast(b.squeeze(picked, &[1]), wide)]), weights]);
    let counted = |x| unless_ignored(x, b.number(wide, 0.0));
    let sum = |x| b.reduce(Op::ReduceSum, counted(x), &(0..rank).collect::<Vec<_>>(), false);
    let loss = match node.string("reduction")? {
        "none" => counted(losses),
        "sum" => sum(losses),
        "mean" => b.op(Op::Div, [sum(losses), sum(expand_as(b, weights, classes))]),
        _ => return None,
    };
    Some(b.cast(loss, dtype))
}

/// `None` if no label can be the ignored one.
fn ignored(b: &Context, node: &Node, labels: ValueId) -> Option<ValueId> {
    let (fact, index) = (b.fact(labels), node.int("ignore_index")?.into());
    let dtype = fact.dtype.filter(|dtype| dtype.holds(index) && fact.range.contains(index))?;
    Some(b.op(Op::Equal, [labels, b.constant(Tensor::scalar(dtype, index))]))
}

//! Attention that is spelled out, in a form that a builder fuses rightly and well.

use crate::analysis::Dim;
use crate::graph::{Kind, Node, Op, ValueId};
use crate::rewrite::{Context, Rewrite};

/// Exporters take fewer nodes than this from a mask's broadcast to its Add.
const MAX_STEPS_OF_A_MASK: usize = 8;

/// Multiplies the values by two copies of a single query's weights, and keeps the first row.
pub fn repeat_single_query(b: &Context, product: &Node) -> Option<Rewrite> {
    let (weights, values) = (product.input(0)?, product.input(1)?);
    let softmax = b.made_by(weights, Op::Softmax)?;
    let masking = b.made_by(softmax.input(0)?, Op::Add)?;
    let is_single = b.rank(weights)? > 2 && b.rank(values)? > 1 && b.known_size(weights, -2) == Some(1);
    if !is_single || !masking.operands().all(|id| is_computed_by_sequence(b, id)) {
        return None;
    }
    let twice = b.op(Op::MatMul, [b.concat([weights, weights], -2), values]);
    Some(b.slice(twice, -2, 0..1).into())
}

fn is_computed_by_sequence(b: &Context, id: ValueId) -> bool {
    let fact = b.fact(id);
    let has_one_row = fact
        .shape
        .as_ref()
        .is_some_and(|shape| shape.iter().rev().skip(1).all(|size| size.known() == Some(1)));
    b.producer(id).is_some() && !has_one_row
}

/// Leaves it to the Add to repeat a mask for each query. The fused kernel in INT8 then reads less of it.
pub fn mask_without_repeats(b: &Context, masking: &Node) -> Option<Rewrite> {
    let side = (0..2).find(|&side| masking.input(side).is_some_and(|id| is_quantized_score(b, id)))?;
    let (scores, mask) = (masking.input(side)?, masking.input(1 - side)?);
    if b.fact(scores).shape.as_ref()? != b.fact(masking.output(0)?).shape.as_ref()? {
        return None;
    }
    let narrow = without_repeats(b, mask, MAX_STEPS_OF_A_MASK)?;
    // No other form of a mask has run in that kernel.
    let mut one_row = b.fact(mask).shape.clone()?;
    *one_row.iter_mut().nth_back(1)? = Dim::Known(1);
    (b.fact(narrow).shape == Some(one_row)).then(|| masking.clone().with_input(1 - side, narrow).into())
}

/// A product of two quantized activations, which may be scaled.
fn is_quantized_score(b: &Context, id: ValueId) -> bool {
    let scaling = b.made_by(id, Op::Mul).or_else(|| b.made_by(id, Op::Div));
    let is_quantized = |id| {
        let levels = b.made_by(id, Op::DequantizeLinear).and_then(|node| node.input(0));
        let rounded = levels.and_then(|levels| b.producer(levels)?.input(0));
        rounded.is_some_and(|x| b.tensor(x).is_none())
    };
    let mut products = [id].into_iter().chain(scaling.into_iter().flat_map(Node::operands));
    products.any(|id| b.made_by(id, Op::MatMul).is_some_and(|product| product.operands().all(is_quantized)))
}

/// A value that broadcasts to this one, if some step towards it only repeats elements.
fn without_repeats(b: &Context, id: ValueId, steps: usize) -> Option<ValueId> {
    let (node, steps) = (b.producer(id)?, steps.checked_sub(1)?);
    let is_true = |operand| node.input(operand).is_some_and(|id| b.fact(id).range.exact() == Some(1));
    let repeated = match node.op {
        Op::Expand => node.input(0),
        Op::And if is_true(0) => node.input(1),
        Op::And if is_true(1) => node.input(0),
        op if op.is(Kind::Broadcasts) || matches!(op, Op::Cast | Op::Not) => None,
        _ => return None,
    };
    if let Some(repeated) = repeated {
        return without_repeats(b, repeated, steps).or(Some(repeated));
    }
    let inputs: Vec<_> = node.operands().map(|id| without_repeats(b, id, steps).or(Some(id))).collect();
    let narrow = (inputs != node.inputs).then(|| Node { name: String::new(), inputs, ..node.clone() })?;
    b.all_results(narrow).first().copied()
}

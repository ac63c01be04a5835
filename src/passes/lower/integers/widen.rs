//! Computes a node in the carrier of its integers.

use super::carriers::{can_be_carried, carrier, cast_back, must_be_carried, with_carried_operands};
use super::signed::{self, confined, is_exact_as_float, repeated};
use super::unsigned;
use super::wrapping::wrapping;
use crate::graph::{DType, Kind, Node, Op, ValueId};
use crate::operators::choose_dtype;
use crate::passes::Contract;
use crate::passes::lower::refused::is_refused;
use crate::rewrite::{Context, Rewrite};

/// A constant of bytes with more elements than this counts as a weight.
const MAX_TABLE: usize = 1 << 16;

/// Those that mean the same in a wider type, but for where their results wrap around.
pub fn operators() -> impl Iterator<Item = Op> {
    let has_int32 = |op: &Op| op.signature().is_some() && op.row().first_opset_with(DType::I32).is_some();
    let differs = |op: &Op| {
        op.is(Kind::Quantizes) || op.is(Kind::GivesSequence) || matches!(op, Op::Cast | Op::GridSample)
    };
    Op::all().filter(has_int32).filter(move |op| !differs(op)).chain([Op::MaxPool])
}

pub fn operator(b: &Context, node: &Node, target: &Contract) -> Option<Rewrite> {
    let values: Vec<_> = node.operands().chain(node.results()).filter(|&id| can_be_carried(b, id)).collect();
    if values.is_empty() || !is_needed(b, node, &values, target) {
        return None;
    }
    let carrier = carrier(b, values.iter().copied(), target)?;
    let mut wide = with_carried_operands(b, node, &values, carrier, target);
    if values.contains(&node.output(0)?) {
        choose_dtype(&mut wide, carrier);
    }
    let are_bits = values.iter().any(|&id| !b.fact(id).range.fits(carrier));
    let mut results = compute(b, wide, are_bits)?;
    // Over no elements, those two give the limit of their own type.
    if are_bits || matches!(node.op, Op::ReduceMax | Op::ReduceMin) {
        let range = b.fact(node.output(0)?).range;
        if values.contains(&node.output(0)?) && range.fits(carrier) {
            results[0] = confined(b, results[0], range);
        }
    }
    cast_back(b, node, &values, results)
}

fn compute(b: &Context, wide: Node, are_bits: bool) -> Option<Vec<ValueId>> {
    match wide.op {
        Op::Add | Op::Sub | Op::Mul => {
            Some(vec![wrapping(b, wide.op, signed::operand(b, &wide, 0)?.0, signed::operand(b, &wide, 1)?.0)])
        }
        _ if are_bits => unsigned::compute(b, wide),
        // ONNX has no MaxPool of INT32, and ONNX Runtime none of the other two.
        Op::MaxPool | Op::DepthToSpace | Op::SpaceToDepth if is_exact_as_float(b, wide.input(0)?) => {
            let floats = b.cast(wide.input(0)?, DType::F32);
            Some(repeated(b, wide.with_input(0, floats)))
        }
        _ => Some(repeated(b, wide)),
    }
}

fn is_needed(b: &Context, node: &Node, values: &[ValueId], target: &Contract) -> bool {
    // Runtimes round interpolated integers each in its own way.
    if node.op == Op::Resize && node.string("mode") != Some("nearest") {
        return false;
    }
    if !values.iter().any(|&id| must_be_carried(b, id, target)) {
        return !target.has_operator(node.op);
    }
    if !only_moves(node.op) {
        return true;
    }
    // What becomes of quantized values and weights depends on whether a DequantizeLinear reads them.
    let is_weight = |data| b.tensor(origin(b, data)).is_some_and(|tensor| tensor.len() > MAX_TABLE);
    if node.data().is_some_and(|data| is_quantized(b, data) || is_weight(data) && is_repeatable(b, node)) {
        return false;
    }
    let is_int8 = values.iter().all(|&id| b.fact(id).is(DType::I8));
    !is_int8 || values.iter().any(|&id| b.made_by(id, Op::Cast).is_some()) || is_refused(b, node, target)
}

/// Whether a Cast of the node's result can go in front of it instead.
pub fn is_repeatable(b: &Context, node: &Node) -> bool {
    let moves_bytes = node.input(0).is_some_and(|x| matches!(b.dtype(x), Some(DType::I8 | DType::U8)));
    moves_bytes && node.op.is(Kind::MovesData) && node.op.is(Kind::CopiesFirstOperand)
}

fn only_moves(op: Op) -> bool {
    let copies = op.is(Kind::CopiesFirstOperand) && !op.is(Kind::FindsIndices);
    copies || op.is(Kind::MovesData) || op.is(Kind::ReadsShapeOnly) || op == Op::Resize
}

/// Whether nothing but moves lie between a quantizing node and the value.
pub fn is_quantized(b: &Context, id: ValueId) -> bool {
    b.producer(origin(b, id)).is_some_and(|node| node.op.is(Kind::Quantizes))
}

/// The value in front of all moves.
fn origin(b: &Context, mut id: ValueId) -> ValueId {
    while let Some(data) = b.producer(id).filter(|node| only_moves(node.op)).and_then(Node::data) {
        id = data;
    }
    id
}

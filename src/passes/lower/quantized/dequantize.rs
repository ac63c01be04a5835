//! Dequantization that a target lacks: as that of INT8 where the grid is the same, and else in floats.

use super::layout::Layout;
use super::levels::{Levels, Lowering, signed_zero};
use super::{add_if_allowed, is_refused, moves, quantize, weights, with_operands};
use crate::eval::quantized::level_limits;
use crate::graph::{DType, Node, Op, Tensor, ValueId};
use crate::rewrite::{Context, Rewrite};

/// Quantized layers take their biases in floats, so this costs no speed.
pub fn bias(b: &Context, node: &Node, lowering: &Lowering) -> Option<Rewrite> {
    let stored = b.tensor(node.input(0)?)?;
    (stored.dtype() == DType::I32 || stored.shape().len() <= 1).then(|| in_floats(b, node, lowering))?
}

pub fn as_signed(b: &Context, node: &Node, lowering: &Lowering) -> Option<Rewrite> {
    let (stored, scale) = (node.input(0)?, node.input(1)?);
    if !needs_rewrite(b, node, lowering) || b.dtype(node.output(0)?)? != b.dtype(scale)? {
        return None;
    }
    let zero = signed_zero(b, b.dtype(stored)?, node.input(2))?;
    let signed = match as_int8(b, moves::before_casts(b, lowering, stored), zero, lowering) {
        Some(signed) => signed,
        None => quantized_again(b, node, zero, lowering)?,
    };
    add_if_allowed(b, with_operands(node, &[signed, scale]), lowering.target).map(Rewrite::from)
}

pub fn in_floats(b: &Context, node: &Node, lowering: &Lowering) -> Option<Rewrite> {
    let (stored, scale) = (node.input(0)?, node.input(1)?);
    level_limits(b.dtype(stored)?)?;
    if !needs_rewrite(b, node, lowering) || !b.dtype(scale)?.is_float() {
        return None;
    }
    let levels = lowering.levels(b, stored);
    let layout = Layout::of(b, node, levels.floats)?;
    let centred = lowering.centred(b, levels, node.input(2), &layout);
    let scaled = b.op(Op::Mul, [centred, layout.parameter(b, b.cast(scale, DType::F32))]);
    Some(b.cast(layout.result(b, scaled), b.dtype(node.output(0)?)?).into())
}

/// A Cast to floats of integers that floats stand in for, or of weights that only a Dequantize may read.
pub fn cast(b: &Context, node: &Node, lowering: &Lowering) -> Option<Rewrite> {
    let (x, to) = (node.input(0)?, b.dtype(node.output(0)?).filter(|to| to.is_float())?);
    level_limits(b.dtype(x)?)?;
    let is_weight = |tensor: Tensor| {
        let bits = tensor.dtype().bits();
        lowering.only_has_pairs() && (bits < 8 || bits == 8 && weights::is_large(&tensor))
    };
    let mut is_needed = false;
    let levels = moves::repeat_on_floats(b, lowering, x, &mut |source| {
        is_needed |= lowering.stand_in(source).is_some() || b.tensor(source).is_some_and(is_weight);
        lowering.levels_of_source(b, source)
    });
    is_needed.then(|| b.cast(levels.less(b, 0.0), to).into())
}

/// An allowed Dequantize needs one too, if its INT8 comes by a way that gives no INT8 kernel.
fn needs_rewrite(b: &Context, node: &Node, lowering: &Lowering) -> bool {
    let is_indirect = |stored| {
        lowering.stand_in(stored).is_some()
            || b.fact(stored).is(DType::I8) && moves::is_cast_or_moved(b, stored)
    };
    is_refused(b, node, lowering.target)
        || lowering.only_has_pairs() && node.input(0).is_some_and(is_indirect)
}

/// The levels less `zero`, if a Quantize gives them as INT8.
fn as_int8(b: &Context, id: ValueId, zero: i32, lowering: &Lowering) -> Option<ValueId> {
    let (signed, its_zero) = match lowering.stand_in(id) {
        Some(stand_in) => stand_in.signed?,
        None => b.made_by(id, Op::QuantizeLinear).filter(|_| b.fact(id).is(DType::I8)).map(|_| (id, 0))?,
    };
    (its_zero == zero).then_some(signed)
}

/// Dequantizes in front of the moves and quantizes behind them, which is how a builder knows to move INT8.
/// The second rounding finds the same levels, unless their products with the scale leave the normal floats.
fn quantized_again(b: &Context, node: &Node, zero: i32, lowering: &Lowering) -> Option<ValueId> {
    let (stored, scale) = (node.input(0)?, node.input(1)?);
    let scales = b.tensor(scale).filter(|scales| scales.len() == 1)?;
    let greatest = match scales.dtype() {
        DType::F16 => 511.0,
        DType::F32 => 1e30,
        _ => return None,
    };
    scales.floats()?.next().filter(|step| (1e-30..greatest).contains(step))?;
    let mut has_activations = false;
    let mut dequantized = |source| {
        has_activations |= b.tensor(source).is_none();
        let by_pair = as_int8(b, source, zero, lowering)
            .and_then(|signed| add_if_allowed(b, with_operands(node, &[signed, scale]), lowering.target));
        Levels::plain(by_pair.unwrap_or_else(|| {
            let centred = lowering.levels_of_source(b, source).less(b, zero.into());
            b.op(Op::Mul, [b.cast(centred, scales.dtype()), Layout::Broadcast(vec![]).parameter(b, scale)])
        }))
    };
    let values = moves::repeat_on_floats(b, lowering, stored, &mut dequantized).floats;
    has_activations.then(|| quantize::to_int8(b, node, values, lowering))?
}

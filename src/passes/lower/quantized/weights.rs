//! Quantized constants, which stay as small as they came.

use super::levels::{Levels, Lowering};
use super::{add_if_allowed, float, with_operands};
use crate::eval::quantized::{Parameters, dequantize, pack, unpack};
use crate::graph::{DType, Node, Op, Tensor, ValueId};
use crate::passes::Contract;
use crate::rewrite::{Context, Rewrite};

/// A constant of up to this many elements becomes floats, which costs less than the nodes that unpack it.
const MAX_AS_FLOATS: usize = 1 << 12;

/// Takes the zero points and the signs of the scales into the levels, if those still fit.
pub fn as_signed(b: &Context, node: &Node, lowering: &Lowering) -> Option<Rewrite> {
    let (stored_id, scale_id) = (node.input(0)?, node.input(1)?);
    let (stored, scale) = (b.tensor(stored_id)?, b.tensor(scale_id)?);
    if stored.dtype() == DType::I32 || b.dtype(node.output(0)?)? != scale.dtype() {
        return None;
    }
    let zero = node.input(2).map_or(Some(None), |zero| b.tensor(zero).map(Some))?;
    let parameters = Parameters::of(node, stored.shape(), &scale, zero.as_ref())?;
    let dtype = signed_type(&stored, lowering.target);
    let attempt = |scale_id, factor: fn(f64) -> i32| {
        let mut levels = unpack(&stored)?;
        for (index, level) in levels.iter_mut().enumerate() {
            let (scale, zero) = parameters.at(index);
            *level = level.checked_sub(zero)?.checked_mul(factor(scale))?;
        }
        let signed = b.derive_constant(stored_id, "signed", pack(dtype, stored.shape(), &levels)?);
        add_if_allowed(b, with_operands(node, &[signed, scale_id]), lowering.target)
    };
    let with_positive_scales = || {
        let scales = &parameters.scales;
        if scales.iter().all(|&scale| scale > 0.0) || !scales.iter().all(|scale| scale.is_finite()) {
            return None;
        }
        let magnitudes = scales.iter().map(|&scale| if scale == 0.0 { 1.0 } else { scale.abs() });
        let positive = Tensor::from_floats(scale.dtype(), scale.shape().into(), magnitudes);
        attempt(b.derive_constant(scale_id, "positive", positive), sign)
    };
    attempt(scale_id, |_| 1).or_else(with_positive_scales).map(Rewrite::from)
}

/// The dequantized weights as a constant, and a Quantize that finds their levels again.
pub fn through_quantize(b: &Context, node: &Node) -> Option<Rewrite> {
    let (stored_id, scale, zero) = (node.input(0)?, node.input(1)?, node.input(2)?);
    let stored = b.tensor(stored_id).filter(|stored| stored.dtype() == DType::I8)?;
    let parameters = Parameters::of(node, stored.shape(), &b.tensor(scale)?, Some(&b.tensor(zero)?))?;
    let floats = b.derive_constant(stored_id, "floats", dequantize(&stored, &parameters, DType::F32)?);
    // Such a Dequantize is only there to unpack the levels for float arithmetic.
    if parameters.scales == [1.0] {
        return Some(floats.into());
    }
    let axis = || [("axis", node.int("axis").unwrap_or(1).into())];
    let levels = b.op_with(Op::QuantizeLinear, [floats, scale, zero], axis());
    Some(b.op_with(Op::DequantizeLinear, [levels, scale, zero], axis()).into())
}

/// `None` for a value that is not a constant of integers.
pub fn levels(b: &Context, id: ValueId, target: &Contract) -> Option<Levels> {
    let tensor = b.tensor(id)?;
    let levels = unpack(&tensor)?;
    let as_floats = || {
        let floats = levels.iter().map(|&level| level.into());
        let floats = Tensor::from_floats(DType::F32, tensor.shape().into(), floats);
        Levels::plain(b.derive_constant(id, "levels", floats))
    };
    let still_packed = || {
        let dtype = signed_type(&tensor, target);
        let half = 1 << (dtype.bits() - 1);
        let offset = if levels.iter().all(|&level| level < half) { 0 } else { half };
        let shifted: Vec<_> = levels.iter().map(|level| level.saturating_sub(offset)).collect();
        let signed = b.derive_constant(id, "signed", pack(dtype, tensor.shape(), &shifted)?);
        Some(Levels { floats: unscaled(b, signed, target)?, offset: offset.into() })
    };
    Some(is_large(&tensor).then(still_packed).flatten().unwrap_or_else(as_floats))
}

/// A bias never counts, since some builders want it to be a constant.
pub fn is_large(tensor: &Tensor) -> bool {
    tensor.len() > MAX_AS_FLOATS && tensor.shape().len() > 1
}

/// The levels of INT8 or INT4. TensorRT lets nothing but a Dequantize read such a constant.
pub fn unscaled(b: &Context, signed: ValueId, target: &Contract) -> Option<ValueId> {
    add_if_allowed(b, with_operands(&Node::bare(Op::DequantizeLinear), &[signed, float(b, 1)]), target)
}

fn signed_type(tensor: &Tensor, target: &Contract) -> DType {
    let fills_bytes = tensor.shape().last().is_some_and(|size| size % 2 == 0);
    let has_int4 = fills_bytes && target.dtypes.contains(DType::I4);
    if tensor.dtype().bits() <= 4 && has_int4 { DType::I4 } else { DType::I8 }
}

fn sign(scale: f64) -> i32 {
    i32::from(scale > 0.0) - i32::from(scale < 0.0)
}

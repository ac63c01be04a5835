//! Casts from and to the integer types that a target cannot compute in.

use super::carriers::{behind_cast, can_be_carried, carried, carrier, converted, must_be_carried};
use super::signed::{low_bits, repeated, wrapped};
use super::{unsigned, widen};
use crate::graph::DType::{self, *};
use crate::graph::{Node, ValueId};
use crate::passes::Contract;
use crate::passes::lower::refused::is_refused;
use crate::rewrite::{Context, Rewrite};

/// Casts the carrier instead.
pub fn from_carried(b: &Context, node: &Node, target: &Contract) -> Option<Rewrite> {
    let (x, result) = (node.input(0)?, node.output(0)?);
    if !must_be_carried(b, x, target) {
        return None;
    }
    let (carrier, to) = (carrier(b, [x], target)?, b.dtype(result)?);
    // A parser widens UINT8 weights itself, so they stay small in the file.
    let is_constant = b.tensor(x).is_some_and(|tensor| tensor.dtype() != U8);
    let wide = match is_constant || can_be_carried(b, result) {
        true => carried(b, x, carrier, target),
        false => behind_cast(b, x, carrier, target).or_else(|| before_move(b, x, carrier, target))?,
    };
    if b.fact(x).range.fits(carrier) {
        return Some(b.cast(wide, to).into());
    }
    let value = match to {
        Bool => wide,
        _ if to.is_float() => unsigned::to_float(b, wide, if to == F64 { F64 } else { F32 }),
        I64 | U64 if carrier == I32 && target.has_int64() => low_bits(b, b.cast(wide, I64), 32),
        I32 => wrapped(b, wide, I32),
        _ if to.is_integer() && to.bits() <= carrier.bits() => wide,
        _ => return None,
    };
    Some(b.cast(value, to).into())
}

/// Repeats a move of bytes in the carrier. Only its reader shows that it leads to no DequantizeLinear.
fn before_move(b: &Context, x: ValueId, carrier: DType, target: &Contract) -> Option<ValueId> {
    let mover = b.producer(x).filter(|node| widen::is_repeatable(b, node) && !widen::is_quantized(b, x))?;
    let wide = mover.clone().with_input(0, carried(b, mover.input(0)?, carrier, target));
    Some(repeated(b, wide)[mover.outputs.iter().position(|&id| id == Some(x))?])
}

/// For a target that only has bytes at a Cast from or to floats. Those do not wrap around, so what
/// becomes a byte is brought into its range first.
pub fn through_floats(b: &Context, node: &Node, target: &Contract) -> Option<Rewrite> {
    let (x, result) = (node.input(0)?, node.output(0)?);
    let (from, to) = (b.dtype(x)?, b.dtype(result)?);
    let is_byte = |id| must_be_carried(b, id, target) && matches!(b.dtype(id), Some(I8 | U8));
    if [from, to].iter().any(|dtype| matches!(dtype, F16 | F32)) {
        return None;
    }
    let wraps = from.is_integer() && !b.fact(x).range.fits(to);
    let source = match () {
        () if is_byte(x) && is_refused(b, node, target) => x,
        () if is_byte(result) && (wraps || is_refused(b, node, target)) => converted(b, x, to, I32, target)?,
        () => return None,
    };
    Some(b.cast(b.cast(source, F32), to).into())
}

//! The integer types that a target cannot compute in, and the signed types that carry their values.
//!
//! A result of such a type becomes a Cast from its carrier, and whatever reads it looks through that
//! Cast. So the Casts die, but for those to the model's outputs. A type that is as wide as its carrier
//! is carried as its bits: its upper half is negative there.

use super::signed::{is_exact_as_float, wrapped};
use crate::graph::DType::{self, *};
use crate::graph::dtype_set::INTEGERS;
use crate::graph::{Node, Op, ValueId};
use crate::passes::Contract;
use crate::rewrite::{Context, Rewrite};

/// Whether the value is a tensor of any integer type but INT32 and INT64.
pub fn can_be_carried(b: &Context, id: ValueId) -> bool {
    let fact = b.fact(id);
    !fact.is_container && fact.dtype.is_some_and(|dtype| INTEGERS.without(I32 | I64).contains(dtype))
}

pub fn must_be_carried(b: &Context, id: ValueId, target: &Contract) -> bool {
    let computes_in = |dtype| target.dtypes.contains(dtype) && target.takes(Op::Add, dtype);
    can_be_carried(b, id) && !b.dtype(id).is_some_and(computes_in)
}

/// One carrier for all these values, unless the target has none that is wide enough.
pub fn carrier(b: &Context, ids: impl IntoIterator<Item = ValueId>, target: &Contract) -> Option<DType> {
    let is_long = |id| b.fact(id).is(U64) && !b.fact(id).range.fits(I32);
    if ids.into_iter().any(is_long) { target.has_int64().then_some(I64) } else { Some(I32) }
}

pub fn carried(b: &Context, id: ValueId, carrier: DType, target: &Contract) -> ValueId {
    if let Some(tensor) = b.tensor(id) {
        return b.derive_constant(id, carrier.name(), tensor.converted(carrier));
    }
    behind_cast(b, id, carrier, target).unwrap_or_else(|| b.cast(id, carrier))
}

/// The node with those of its operands carried that are among `values`.
pub fn with_carried_operands(
    b: &Context,
    node: &Node,
    values: &[ValueId],
    carrier: DType,
    target: &Contract,
) -> Node {
    let widen = |id| if values.contains(&id) { carried(b, id, carrier, target) } else { id };
    Node { inputs: node.inputs.iter().map(|id| id.map(widen)).collect(), ..node.clone() }
}

/// Replaces the node's results, with a Cast for each that is among `values`.
pub fn cast_back(b: &Context, node: &Node, values: &[ValueId], results: Vec<ValueId>) -> Option<Rewrite> {
    let restore = |(old, new): (&Option<ValueId>, ValueId)| match old {
        Some(old) if values.contains(old) => Some(b.cast(new, b.dtype(*old)?)),
        _ => Some(new),
    };
    node.outputs.iter().zip(results).map(restore).collect::<Option<_>>().map(Rewrite::Values)
}

/// The result of a Cast, computed in the carrier from that Cast's operand.
pub fn behind_cast(b: &Context, id: ValueId, carrier: DType, target: &Contract) -> Option<ValueId> {
    converted(b, b.made_by(id, Op::Cast)?.input(0)?, b.dtype(id)?, carrier, target)
}

/// What a Cast to a carried type gives, in the carrier.
pub fn converted(b: &Context, x: ValueId, to: DType, carrier: DType, target: &Contract) -> Option<ValueId> {
    let is_carried_as_bits = to.bits() >= carrier.bits();
    let whole = match b.dtype(x)? {
        I64 if target.has_int64() => x,
        Bool | I32 | I64 => b.cast(x, carrier),
        dtype if !dtype.is_float() => return None,
        _ if is_carried_as_bits => bits_of_float(b, x, carrier),
        _ => integer_behind(b, x).unwrap_or_else(|| b.cast(x, carrier)),
    };
    Some(b.cast(wrapped(b, whole, if is_carried_as_bits { carrier } else { to }), carrier))
}

/// The INT32 of which a FLOAT32 is an exact copy.
fn integer_behind(b: &Context, x: ValueId) -> Option<ValueId> {
    let source = b.made_by(x, Op::Cast)?.input(0)?;
    (b.fact(x).is(F32) && b.fact(source).is(I32) && is_exact_as_float(b, source)).then_some(source)
}

fn bits_of_float(b: &Context, x: ValueId, carrier: DType) -> ValueId {
    let half = 2f64.powi(carrier.bits() as i32 - 1);
    if b.fact(x).span.hi < half {
        return b.cast(x, carrier);
    }
    let dtype = if b.fact(x).is(F64) { F64 } else { F32 };
    let x = b.cast(x, dtype);
    let negative = b.op(Op::Sub, [x, b.number(dtype, 2.0 * half)]);
    b.cast(b.op(Op::Where, [b.op(Op::Less, [x, b.number(dtype, half)]), x, negative]), carrier)
}

//! Finds the mask behind the positions that a NonZero gave.

use std::iter::successors;

use crate::analysis::Dim;
use crate::graph::{DType, Kind, Op, ValueId};
use crate::operators::axis_index;
use crate::passes::lower::indexing::tensors::{dims, with_trailing_axes};
use crate::rewrite::Context;

/// The rows of a tensor that a mask over its first axes picks.
pub struct Selection {
    /// It may have further axes of size 1.
    mask: ValueId,
    /// The sizes of those first axes.
    pub shape: Vec<Dim>,
}

impl Selection {
    /// `None` unless the mask is known to be the same along all but its first `rank` axes.
    pub fn over(b: &Context, mask: ValueId, rank: usize) -> Option<Self> {
        let whole = dims(b, mask)?;
        let wanted = [&whole[..rank], &vec![Dim::ONE; whole.len() - rank]].concat();
        let unexpanded = |&id: &ValueId| b.made_by(uncast(b, id), Op::Expand)?.input(0);
        let mask = successors(Some(mask), unexpanded).find(|&id| dims(b, id).as_ref() == Some(&wanted))?;
        Some(Self { mask, shape: whole[..rank].into() })
    }

    pub fn is_made_by(&self, b: &Context, mask: ValueId) -> bool {
        unshaped(b, mask) == unshaped(b, self.mask) && dims(b, mask).as_ref() == Some(&self.shape)
    }

    /// The mask as booleans, with an axis of size 1 for each axis of a row.
    pub fn condition(&self, b: &Context, row_rank: usize) -> ValueId {
        let root = unshaped(b, self.mask);
        let mask = if self.is_made_by(b, root) { root } else { self.mask };
        let surplus: Vec<_> = (self.shape.len() as i64..b.rank(mask).unwrap_or(0)).collect();
        with_trailing_axes(b, b.cast(b.squeeze(mask, &surplus), DType::Bool), row_rank)
    }
}

/// The mask whose true positions these are, one in each row.
pub fn mask_of_positions(b: &Context, id: ValueId) -> Option<ValueId> {
    if b.rank(id)? != 2 {
        return None;
    }
    let node = b.producer(uncast(b, id))?;
    let columns = match node.op {
        Op::Transpose if node.ints("perm").is_none_or(|perm| perm == [1, 0]) => {
            return b.made_by(uncast(b, node.input(0)?), Op::NonZero)?.input(0);
        }
        Op::Concat if axis_index(node.int("axis")?, 2)? == 1 => node.operands().collect(),
        _ => vec![id],
    };
    let (mask, _) = coordinates(b, *columns.first()?)?;
    let is_in_place = |(axis, &id): (usize, &ValueId)| {
        b.known_size(id, 1) == Some(1) && coordinates(b, id) == Some((mask, axis))
    };
    (b.rank(mask)? as usize == columns.len() && columns.iter().enumerate().all(is_in_place)).then_some(mask)
}

/// The mask and its axis, if this lists the coordinates of the true positions along one axis.
pub fn coordinates(b: &Context, id: ValueId) -> Option<(ValueId, usize)> {
    let node = b.producer(unshaped(b, id))?;
    let mask_behind = |id| b.made_by(uncast(b, id), Op::NonZero)?.input(0);
    let mask = match node.op {
        Op::NonZero => node.input(0)?,
        Op::Transpose => mask_behind(node.input(0)?)?,
        Op::Gather if node.int("axis")? == 0 => {
            let (mask, axes) = (mask_behind(node.input(0)?)?, b.fact(node.input(1)?).ints()?);
            let [axis] = axes[..] else { return None };
            return Some((mask, axis_index(axis, b.rank(mask)? as usize)?));
        }
        _ => return None,
    };
    (b.rank(mask)? == 1).then_some((mask, 0))
}

/// Looks through the Casts between integers that change no value, as narrowing and lowering leave them.
pub fn uncast(b: &Context, id: ValueId) -> ValueId {
    let source = |&id: &ValueId| {
        let (source, to) = (b.made_by(id, Op::Cast)?.input(0)?, b.dtype(id)?);
        let fact = b.fact(source);
        (fact.is_integer() && to.is_integer() && fact.range.fits(to)).then_some(source)
    };
    successors(Some(id), source).last().unwrap_or(id)
}

/// The earliest value with the same elements in the same order.
pub fn unshaped(b: &Context, id: ValueId) -> ValueId {
    let source =
        |&id: &ValueId| Some(uncast(b, b.producer(id).filter(|node| node.op.is(Kind::Reshapes))?.input(0)?));
    successors(Some(uncast(b, id)), source).last().unwrap_or(id)
}

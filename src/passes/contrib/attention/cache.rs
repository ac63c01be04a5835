//! The cache of a GroupQueryAttention. It either grows by the new tokens or has a fixed size, and each
//! sequence of the batch fills it to a length of its own.

use crate::analysis::Builder;
use crate::graph::{DType, Op, ValueId};
use crate::passes::contrib::operands::{int32, size32, sizes};

/// Puts the new tokens of each sequence at its `start`, which is `[batch, 1, 1, 1]`, with zeros after them.
/// The result has room for the whole past and the new tokens, which suits both kinds of cache.
pub fn append(b: &Builder, past: ValueId, new: ValueId, start: ValueId) -> Option<ValueId> {
    let joined = b.concat([past, new], 2);
    let slots = b.unsqueeze(b.count_to(b.size(joined, 2), DType::I32), &[1]);
    let end = b.op(Op::Add, [start, size32(b, new, 2)]);
    let is_filled = b.op(Op::Less, [slots, end]);
    let among_new = b.op(Op::Add, [b.op(Op::Sub, [slots, start]), size32(b, past, 2)]);
    let sources = b.op(Op::Where, [b.op(Op::Less, [slots, start]), slots, among_new]);
    let sources = b.op(Op::Where, [is_filled, sources, int32(b, 0)]);
    let indices = b.op(Op::Expand, [sources, b.op(Op::Shape, [joined])]);
    let gathered = b.op_with(Op::GatherElements, [joined, indices], [("axis", 2.into())]);
    Some(b.op(Op::Where, [is_filled, gathered, b.number(b.dtype(new)?, 0.0)]))
}

/// Cuts what `append` gave to the size of the past, or to the `total` length if that is greater.
pub fn present(b: &Builder, appended: ValueId, past: ValueId, total: ValueId) -> ValueId {
    let size = b.op(Op::Max, [sizes(b, past, &[2]), b.cast(b.reshape(total, &[1]), DType::I64)]);
    b.op(Op::Slice, [appended, b.ints(&[0]), size, b.ints(&[2])])
}

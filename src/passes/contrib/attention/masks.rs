//! What Attention and MultiHeadAttention add to their scores, for padding and for causality.

use crate::analysis::Builder;
use crate::graph::{DType, Node, Op, ValueId};
use crate::passes::contrib::operands::{are_same_size, float_type, int32, positions_along, size32};

const DEFAULT_FILTER: f32 = -10000.0;

/// The tensors whose third axes count the tokens.
pub struct Tokens {
    pub query: ValueId,
    pub new_key: ValueId,
    /// With the past.
    pub key: ValueId,
}

/// The inner `None` if nothing is added.
pub fn additive(b: &Builder, node: &Node, mask: Option<ValueId>, tokens: &Tokens) -> Option<Option<ValueId>> {
    let dtype = float_type(b, tokens.query)?;
    let (zero, lowest) = (b.number(dtype, 0.0), lowest(dtype));
    let padding = match mask {
        Some(mask) => {
            let filter = f64::from(node.float("mask_filter_value").unwrap_or(DEFAULT_FILTER));
            // A finite value must stay so in 16 bits, or a row that is all padding would give NaN.
            let filter = if filter.is_finite() { filter.max(lowest) } else { filter };
            Some(b.op(Op::Where, [is_token(b, mask, tokens)?, zero, b.number(dtype, filter)]))
        }
        None => None,
    };
    if !node.flag("unidirectional") {
        return Some(padding);
    }
    Some(Some(b.op(Op::Where, [is_ahead(b, tokens), b.number(dtype, lowest), padding.unwrap_or(zero)])))
}

fn lowest(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => half::f16::MIN.into(),
        DType::BF16 => half::bf16::MIN.into(),
        _ => f32::MIN.into(),
    }
}

/// Which keys are no padding. The mask gets its axes first, since TensorRT 8 cannot move booleans.
fn is_token(b: &Builder, mask: ValueId, tokens: &Tokens) -> Option<ValueId> {
    let mask = b.cast(mask, DType::I32);
    let axes: &[i64] = match b.rank(mask)? {
        1 => return Some(is_within_bounds(b, mask, tokens)),
        2 => &[1, 2],
        3 => &[1],
        _ => return None,
    };
    Some(b.op(Op::Greater, [b.unsqueeze(mask, axes), int32(b, 0)]))
}

/// The vector starts with the end of each sequence. If it is twice as long as the batch, the starts follow.
/// What follows in a vector of any other length says nothing new.
fn is_within_bounds(b: &Builder, bounds: ValueId, tokens: &Tokens) -> ValueId {
    let keys = positions_along(b, tokens.key, 2);
    let by_sequence = |vector| b.unsqueeze(vector, &[1, 2, 3]);
    if are_same_size(b, (bounds, 0), (tokens.query, 0)) {
        return b.op(Op::Less, [keys, by_sequence(bounds)]);
    }
    let (sequences, batch) = (positions_along(b, tokens.query, 0), size32(b, tokens.query, 0));
    let at = |indices| by_sequence(b.op(Op::Gather, [bounds, indices]));
    let has_starts =
        b.cast(b.op(Op::Equal, [size32(b, bounds, 0), b.op(Op::Add, [batch, batch])]), DType::I32);
    let starts = at(b.op(Op::Add, [sequences, b.op(Op::Mul, [batch, has_starts])]));
    let has_begun = b.op(Op::GreaterOrEqual, [keys, b.op(Op::Mul, [starts, has_starts])]);
    b.op(Op::And, [has_begun, b.op(Op::Less, [keys, at(sequences)])])
}

/// Which keys come after each query. The first query stands where the past ends.
fn is_ahead(b: &Builder, tokens: &Tokens) -> ValueId {
    let total = size32(b, tokens.key, 2);
    let queries = b.unsqueeze(positions_along(b, tokens.query, 2), &[1]);
    let mut last_seen = queries;
    if tokens.key != tokens.new_key {
        last_seen = b.op(Op::Add, [queries, b.op(Op::Sub, [total, size32(b, tokens.new_key, 2)])]);
    }
    // The last query sees every key, even if there are more new keys than queries.
    if !are_same_size(b, (tokens.query, 2), (tokens.new_key, 2)) {
        let last = b.op(Op::Sub, [size32(b, tokens.query, 2), int32(b, 1)]);
        last_seen = b.op(Op::Where, [b.op(Op::Less, [queries, last]), last_seen, total]);
    }
    b.op(Op::Greater, [positions_along(b, tokens.key, 2), last_seen])
}

//! GroupQueryAttention: a decoder's step, in which several heads of queries share each head of the cache.

use super::{cache, heads};
use crate::analysis::Builder;
use crate::graph::{DType, Node, Op, ValueId};
use crate::passes::contrib::operands::{
    are_same_size, count, dim, exact_quotient, float_type, gather, int32, positions_along, size32, sizes,
};
use crate::passes::contrib::rotary::Rotation;

const PAST_KEY: usize = 3;
const PAST_VALUE: usize = 4;
const LAST_POSITIONS: usize = 5;
const TOTAL_LENGTH: usize = 6;
const COSINES: usize = 7;
const SINES: usize = 8;
const POSITION_IDS: usize = 9;
const BIAS: usize = 10;
const SINKS: usize = 11;

/// Where the tokens stand in their sequences. Each broadcasts to the scores.
struct Places {
    /// Of the first new token.
    start: ValueId,
    /// Of each new token.
    queries: ValueId,
    /// Of the last token that is no padding.
    last: ValueId,
}

/// Gives the result, and the present keys and values.
pub fn group_query(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let [mut query, mut key, value] = by_head(b, node)?;
    let places = places(b, node, query)?;
    if node.flag("do_rotary") {
        let rotation = rotation(b, node, query, &places)?;
        (query, key) = (rotation.apply(b, query, None)?, rotation.apply(b, key, None)?);
    }
    // Gives what the queries look at, and the present.
    let with_past = |index, new| {
        let Some(past) = node.input(index) else { return Some((new, new)) };
        float_type(b, past).filter(|&dtype| Some(dtype) == b.dtype(new))?;
        let appended = cache::append(b, past, new, places.start)?;
        Some((appended, cache::present(b, appended, past, node.input(TOTAL_LENGTH)?)))
    };
    let ((key, present_key), (value, present_value)) =
        (with_past(PAST_KEY, key)?, with_past(PAST_VALUE, value)?);
    let scores = capped(b, node, heads::scores(b, node, query, for_each_query_head(b, node, key)?)?)?;
    let weights = softmax(b, node, masked(b, node, scores, key, &places)?)?;
    let y = b.op(Op::MatMul, [weights, for_each_query_head(b, node, value)?]);
    Some(vec![heads::merge(b, y), present_key, present_value])
}

/// Without keys and values of its own, the node has them behind the queries' features.
fn by_head(b: &Builder, node: &Node) -> Option<[ValueId; 3]> {
    let (first, query_heads, shared_heads) =
        (node.input(0)?, count(node, "num_heads")?, count(node, "kv_num_heads")?);
    let counts = [query_heads, shared_heads, shared_heads];
    let parts = match (node.input(1), node.input(2)) {
        (None, None) => {
            let head_size = exact_quotient(b.known_size(first, 2)?, counts.iter().sum())?;
            b.split(first, 2, &counts.map(|heads| heads * head_size))
        }
        // Without new keys, a node reads another layer's cache in a way of its own.
        (Some(key), Some(value))
            if are_same_size(b, (first, 1), (key, 1)) || dim(b, key, 1)?.is_at_least(1) =>
        {
            vec![first, key, value]
        }
        _ => return None,
    };
    let [query, key, value] = [0, 1, 2].map(|index| heads::split(b, parts[index], counts[index]));
    Some([query?, key?, value?])
}

/// A prompt may be padded at its end, and so be longer than its sequence. Any other step ends with it.
fn places(b: &Builder, node: &Node, query: ValueId) -> Option<Places> {
    let last = b.reshape(b.cast(node.input(LAST_POSITIONS)?, DType::I32), &[-1, 1, 1, 1]);
    let earlier = b.op(Op::Sub, [b.op(Op::Add, [last, int32(b, 1)]), size32(b, query, 2)]);
    let start = b.op(Op::Where, [b.op(Op::Greater, [earlier, int32(b, 0)]), earlier, int32(b, 0)]);
    let queries = b.op(Op::Add, [start, b.unsqueeze(positions_along(b, query, 2), &[1])]);
    Some(Places { start, queries, last })
}

fn rotation(b: &Builder, node: &Node, query: ValueId, places: &Places) -> Option<Rotation> {
    let positions = match node.input(POSITION_IDS) {
        None => b.squeeze(places.queries, &[1, 3]),
        // In a prompt, the kernel counts on from the very first of them.
        Some(given) => {
            let (given, total) = (b.cast(given, DType::I32), b.cast(node.input(TOTAL_LENGTH)?, DType::I32));
            let counted =
                b.op(Op::Add, [b.slice(b.slice(given, 0, 0..1), 1, 0..1), positions_along(b, query, 2)]);
            b.op(Op::Where, [b.op(Op::Equal, [total, size32(b, query, 2)]), counted, given])
        }
    };
    let (cosines, sines) = (node.input(COSINES)?, node.input(SINES)?);
    Some(Rotation { cosines, sines, positions, is_interleaved: node.flag("rotary_interleaved") })
}

fn for_each_query_head(b: &Builder, node: &Node, shared: ValueId) -> Option<ValueId> {
    let query_heads = count(node, "num_heads")?;
    let group = exact_quotient(query_heads, count(node, "kv_num_heads")?)?;
    let sources: Vec<_> = (0..query_heads).map(|head| head / group).collect();
    Some(if group == 1 { shared } else { gather(b, shared, b.ints(&sources), 1) })
}

fn capped(b: &Builder, node: &Node, scores: ValueId) -> Option<ValueId> {
    let Some(cap) = node.float("softcap").filter(|&cap| cap > 0.0) else { return Some(scores) };
    let cap = b.number(b.dtype(scores)?, cap.into());
    Some(b.op(Op::Mul, [b.op(Op::Tanh, [b.op(Op::Div, [scores, cap])]), cap]))
}

/// The scores with the node's bias where a query sees the key, and otherwise -infinity. They are chosen and
/// not added, since the fused attention of TensorRT 8.6 misreads such a summand.
fn masked(b: &Builder, node: &Node, scores: ValueId, key: ValueId, places: &Places) -> Option<ValueId> {
    let keys = positions_along(b, key, 2);
    // The bias ends with the longest sequence, and the keys may go on.
    let biased = node.input(BIAS).map_or(scores, |bias| {
        let columns = b.op(Op::Where, [b.op(Op::Less, [keys, size32(b, bias, 3)]), keys, int32(b, 0)]);
        b.op(Op::Add, [scores, gather(b, bias, columns, 3)])
    });
    let never = b.number(b.dtype(key)?, f64::NEG_INFINITY);
    Some(b.op(Op::Where, [is_seen(b, node, keys, places)?, biased, never]))
}

/// Which keys each query sees. One in the padding sees those of the last real token, and so always some.
fn is_seen(b: &Builder, node: &Node, keys: ValueId, places: &Places) -> Option<ValueId> {
    let &Places { queries, last, .. } = places;
    let is_causal = node.int("causal") != Some(0);
    let newest =
        if is_causal { b.op(Op::Where, [b.op(Op::Less, [queries, last]), queries, last]) } else { last };
    let has_come = b.op(Op::LessOrEqual, [keys, newest]);
    match node.int("local_window_size") {
        None | Some(..=-1) => Some(has_come),
        // The window counts the query's own token.
        Some(size @ 1..) if is_causal => {
            let too_old = b.op(Op::Sub, [newest, int32(b, size.min(i32::MAX.into()))]);
            Some(b.op(Op::And, [has_come, b.op(Op::Greater, [keys, too_old])]))
        }
        Some(_) => None,
    }
}

/// A sink is the score of one more key, which has no value. A smooth Softmax has a sink of 0.
fn softmax(b: &Builder, node: &Node, scores: ValueId) -> Option<ValueId> {
    let sinks = match node.input(SINKS) {
        Some(sinks) => b.unsqueeze(sinks, &[1, 2]),
        None if node.int("smooth_softmax") == Some(1) => b.number(b.dtype(scores)?, 0.0),
        None => return Some(b.op(Op::Softmax, [scores])),
    };
    let column = b.op(Op::Expand, [sinks, b.concat([sizes(b, scores, &[0, 1, 2]), b.ints(&[1])], 0)]);
    let weights = b.op(Op::Softmax, [b.concat([scores, column], 3)]);
    Some(b.op(Op::Slice, [weights, b.ints(&[0]), b.ints(&[-1]), b.ints(&[3])]))
}

//! Attention as two products and a Softmax. Inside, tensors are `[batch, head, position, feature]`.

use crate::analysis::Builder;
use crate::graph::{DType, Node, Op, ValueId};
use crate::operators::BROADCASTS_MASK;

const MASK: usize = 3;
const MAX_HEADS: i64 = 1 << 16;
const PAST_KEY: usize = 4;
const PAST_VALUE: usize = 5;
const UNPADDED_LENGTHS: usize = 6;

pub fn attention(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let (dtype, is_packed) = (b.dtype(node.input(0)?)?, b.rank(node.input(0)?)? == 3);
    let by_head = |index, heads| match is_packed {
        true => {
            Some(b.transpose(b.reshape(node.input(index)?, &[0, 0, node.int(heads)?, -1]), &[0, 2, 1, 3]))
        }
        false => node.input(index),
    };
    let after = |past, new| node.input(past).map_or(new, |past| b.concat([past, new], 2));
    let query = by_head(0, "q_num_heads")?;
    let (key, value) =
        (after(PAST_KEY, by_head(1, "kv_num_heads")?), after(PAST_VALUE, by_head(2, "kv_num_heads")?));

    // Each factor takes the root of the scale, so that the product cannot overflow before it is scaled.
    let scale =
        node.float("scale").map(f64::from).or_else(|| Some((b.known_size(query, 3)? as f64).powf(-0.5)))?;
    let scaled = |factor, sign: f64| b.op(Op::Mul, [factor, b.number(dtype, sign * scale.abs().sqrt())]);
    let keys = b.transpose(shared_among_heads(b, key, query)?, &[0, 1, 3, 2]);
    let raw = b.op(Op::MatMul, [scaled(query, scale.signum()), scaled(keys, 1.0)]);
    let capped = node.float("softcap").filter(|&cap| cap > 0.0).map_or(raw, |cap| {
        let cap = b.number(dtype, cap.into());
        b.op(Op::Mul, [b.op(Op::Tanh, [b.op(Op::Div, [raw, cap])]), cap])
    });
    let bias = bias(b, node, query, key, dtype)?;
    let scores = bias.map_or(capped, |bias| b.op(Op::Add, [capped, bias]));
    let precision =
        node.int("softmax_precision").and_then(DType::from_code).filter(|&asked| asked != DType::F64);
    let weights = b.op(Op::Softmax, [b.cast(scores, precision.unwrap_or(dtype))]);

    // A query that may see no key gives zeros, where Softmax gives NaN.
    let may_be_blind =
        node.input(MASK).or(node.input(UNPADDED_LENGTHS)).is_some() || window(node, "left").is_some();
    let is_blind = bias.filter(|_| may_be_blind).map(|bias| {
        b.op(Op::Equal, [b.reduce(Op::ReduceMax, bias, &[-1], true), b.number(dtype, f64::NEG_INFINITY)])
    });
    let unless_blind = |rows| {
        let rows = b.cast(rows, dtype);
        is_blind.map_or(rows, |is_blind| b.op(Op::Where, [is_blind, b.number(dtype, 0.0), rows]))
    };
    let y = unless_blind(
        b.op(Op::MatMul, [b.cast(weights, b.dtype(value)?), shared_among_heads(b, value, query)?]),
    );
    let y = if is_packed { b.reshape(b.transpose(y, &[0, 2, 1, 3]), &[0, 0, -1]) } else { y };
    let steps = [raw, capped, scores, unless_blind(weights)];
    let shown = steps.get(usize::try_from(node.int("qk_matmul_output_mode")?).ok()?)?;
    Some(vec![y, key, value, *shown])
}

/// Repeats each head of the keys or values for the group of query heads that shares it.
fn shared_among_heads(b: &Builder, shared: ValueId, query: ValueId) -> Option<ValueId> {
    let (have, need) = (b.known_size(shared, 1)?, b.known_size(query, 1)?);
    let group = need.checked_div(have).filter(|group| group * have == need)?;
    let heads: Vec<_> = (need <= MAX_HEADS).then_some(0..need)?.map(|head| head / group).collect();
    Some(if group == 1 {
        shared
    } else {
        b.op_with(Op::Gather, [shared, b.ints(&heads)], [("axis", 1.into())])
    })
}

/// What is added to the scores. The inner `None` if nothing is.
fn bias(b: &Builder, node: &Node, query: ValueId, key: ValueId, dtype: DType) -> Option<Option<ValueId>> {
    let (zero, never) = (b.number(dtype, 0.0), b.number(dtype, f64::NEG_INFINITY));
    let mask = match node.input(MASK) {
        Some(mask) if b.dtype(mask)? == DType::Bool => Some(b.op(Op::Where, [mask, zero, never])),
        mask => mask.map(|mask| b.cast(mask, dtype)),
    };
    let mask = match mask {
        Some(mask) if !node.flag(BROADCASTS_MASK) => Some(padded_to_all_keys(b, mask, key, never)?),
        mask => mask,
    };
    let visible = visible_by_position(b, node, query, key);
    Some(visible.map(|visible| b.op(Op::Where, [visible, mask.unwrap_or(zero), never])).or(mask))
}

/// Keys past the end of a mask are hidden.
fn padded_to_all_keys(b: &Builder, mask: ValueId, key: ValueId, never: ValueId) -> Option<ValueId> {
    let missing = b.unsqueeze(b.op(Op::Sub, [b.size(key, 2), b.size(mask, -1)]), &[0]);
    let others = b.ints(&vec![0; usize::try_from(2 * b.rank(mask)? - 1).ok()?]);
    Some(b.op(Op::Pad, [mask, b.concat([others, missing], 0), never]))
}

/// Which keys each query may see, by causality, the sliding window and padding. `None` for all.
fn visible_by_position(b: &Builder, node: &Node, query: ValueId, key: ValueId) -> Option<ValueId> {
    let int32 = |value| b.cast(value, DType::I32);
    let keys = b.count_to(b.size(key, 2), DType::I32);
    let lengths = node.input(UNPADDED_LENGTHS).map(|lengths| b.unsqueeze(int32(lengths), &[1, 2, 3]));
    let earlier_keys = match (node.input(PAST_KEY), lengths) {
        (Some(past), _) => int32(b.size(past, 2)),
        (None, Some(lengths)) => b.op(Op::Sub, [lengths, int32(b.size(query, 2))]),
        (None, None) => b.number(DType::I32, 0.0),
    };
    let queries = b.op(Op::Add, [b.unsqueeze(b.count_to(b.size(query, 2), DType::I32), &[1]), earlier_keys]);
    let within = |from, to, most: i64| {
        b.op(
            Op::LessOrEqual,
            [b.op(Op::Sub, [to, from]), b.number(DType::I32, most.min(i32::MAX.into()) as f64)],
        )
    };
    let ahead = if node.flag("is_causal") { Some(0) } else { window(node, "right") };
    let conditions = [
        ahead.map(|most| within(queries, keys, most)),
        window(node, "left").map(|most| within(keys, queries, most)),
        lengths.map(|lengths| b.op(Op::Less, [keys, lengths])),
    ];
    conditions.into_iter().flatten().reduce(|all, next| b.op(Op::And, [all, next]))
}

fn window(node: &Node, side: &str) -> Option<i64> {
    node.int(&format!("{side}_window_size")).filter(|&size| size >= 0)
}

//! Attention and MultiHeadAttention, which differ in how they get their queries, keys and values.

use super::{heads, masks};
use crate::analysis::Builder;
use crate::graph::{Node, Op, ValueId};
use crate::passes::contrib::operands::{count, exact_quotient, gather, int32, plus, sizes};

/// The keys and values are the new ones, and the past is that of both.
struct Operands {
    query: ValueId,
    key: ValueId,
    value: ValueId,
    past: Option<[ValueId; 2]>,
    mask: Option<ValueId>,
    bias: Option<ValueId>,
}

/// Attention, whose past and present hold the keys and the values along a first axis.
pub fn with_projection(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let (weights, head_count) = (node.input(1)?, count(node, "num_heads")?);
    let projected = plus(b, b.op(Op::MatMul, [node.input(0)?, weights]), node.input(2));
    let parts = b.split(projected, 2, &projected_widths(node, b.known_size(weights, 1)?)?);
    let [query, key, value] = [0, 1, 2].map(|index| heads::split(b, parts[index], head_count));
    let operands = Operands {
        query: query?,
        key: key?,
        value: value?,
        past: node.input(4).map(|past| [0, 1].map(|index| gather(b, past, int32(b, index), 0))),
        // The kernel takes a mask of one column to hide nothing.
        mask: node.input(3).filter(|&mask| b.rank(mask) != Some(2) || b.known_size(mask, 1) != Some(1)),
        bias: node.input(5),
    };
    let [y, key, value, _] = attend(b, node, &operands)?;
    let present = node.output(1).map(|_| b.concat([key, value].map(|half| b.unsqueeze(half, &[0])), 0));
    Some([y].into_iter().chain(present).collect())
}

pub fn multi_head(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let past = match (node.input(6), node.input(7)) {
        (None, None) => None,
        // Without the presents, the kernel for the CPU leaves the past out, which no model can mean.
        (Some(key), Some(value)) if node.output(1).and(node.output(2)).is_some() => Some([key, value]),
        _ => return None,
    };
    let [query, key, value] = by_head(b, node)?;
    let operands = Operands { query, key, value, past, mask: node.input(4), bias: node.input(5) };
    attend(b, node, &operands).map(Vec::from)
}

/// Gives the result, all keys, all values and the scores.
fn attend(b: &Builder, node: &Node, operands: &Operands) -> Option<[ValueId; 4]> {
    let &Operands { query, key: new_key, value: new_value, past, mask, bias } = operands;
    let [key, value] = match past {
        Some([key, value]) => [b.concat([key, new_key], 2), b.concat([value, new_value], 2)],
        None => [new_key, new_value],
    };
    let mask = masks::additive(b, node, mask, &masks::Tokens { query, new_key, key })?;
    let added = [bias, mask].into_iter().flatten().reduce(|bias, mask| b.op(Op::Add, [bias, mask]));
    let scores = plus(b, heads::scores(b, node, query, key)?, added);
    let y = b.op(Op::MatMul, [b.op(Op::Softmax, [scores]), value]);
    Some([heads::merge(b, y), key, value, scores])
}

/// Of the queries, the keys and the values.
fn projected_widths(node: &Node, total: i64) -> Option<[i64; 3]> {
    let Some(stated) = node.ints("qkv_hidden_sizes") else { return Some([exact_quotient(total, 3)?; 3]) };
    let [query, key, value] = stated.try_into().ok()?;
    let is_valid = query == key && query > 0 && query.checked_mul(2)?.checked_add(value)? == total;
    is_valid.then_some([query, key, value])
}

/// The queries, keys and values of a MultiHeadAttention, each with its part of the bias.
fn by_head(b: &Builder, node: &Node) -> Option<[ValueId; 3]> {
    let (query, head_count) = (node.input(0)?, count(node, "num_heads")?);
    let [query, key, value] = match (node.input(1), node.input(2)) {
        (None, None) if b.rank(query)? == 5 => [0, 1, 2].map(|part| heads::unpack(b, query, part)),
        (Some(pair), None) if b.rank(pair)? == 5 && node.input(3).is_none() => {
            [query, heads::unpack(b, pair, 0), heads::unpack(b, pair, 1)]
        }
        // These come from a cache, and have had their bias.
        (Some(key), Some(value)) if b.rank(key)? == 4 => {
            return Some([heads::split(b, with_bias(b, node, query, query, 0), head_count)?, key, value]);
        }
        (key, value) => [query, key?, value?],
    };
    let split = |x, part| heads::split(b, with_bias(b, node, query, x, part), head_count);
    Some([split(query, 0)?, split(key, 1)?, split(value, 2)?])
}

/// The bias has three parts in a row, of which the first two are as wide as the query.
fn with_bias(b: &Builder, node: &Node, query: ValueId, x: ValueId, part: i64) -> ValueId {
    let Some(bias) = node.input(3) else { return x };
    let size = |part| b.op(Op::Mul, [sizes(b, query, &[2]), b.ints(&[part])]);
    let end = if part == 2 { b.op(Op::Shape, [bias]) } else { size(part + 1) };
    b.op(Op::Add, [x, b.op(Op::Slice, [bias, size(part), end, b.ints(&[0])])])
}

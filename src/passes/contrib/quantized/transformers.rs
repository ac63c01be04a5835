//! The quantized forms of the fused operators of transformers, in terms of the float ones.

use super::microsoft;
use super::products::{Factor, scaled_product};
use crate::graph::{Node, Op};
use crate::rewrite::{Context, Rewrite};

/// Only the projection is quantized. A past and rotary embeddings are left alone.
pub fn attention(b: &Context, node: &Node) -> Option<Rewrite> {
    let keeps_past = node.input(8).is_some() || node.results().skip(1).any(|id| b.use_count(id) > 0);
    if keeps_past || node.flag("do_rotary") {
        return None;
    }
    let (x, weights) = (Factor::at(node, [0, 3, 6])?, Factor::at(node, [1, 4, 7])?);
    let width = b.known_size(node.input(1)?, 1).filter(|width| width % 3 == 0)? / 3;
    let projected = scaled_product(b, &x, &weights, node.input(2))?;
    let mut heads =
        Node::new(microsoft("MultiHeadAttention"), b.split(projected, 2, &[width; 3]), node.output(0)?);
    if let Some(mask) = node.input(5) {
        heads.set_input(4, mask);
    }
    heads.attributes = node.attributes.clone();
    heads.name.clone_from(&node.name);
    Some(heads.without("do_rotary").without("past_present_share_buffer").into())
}

pub fn embedding(b: &Context, node: &Node) -> Option<Rewrite> {
    let mut plain = Node { op: microsoft("EmbedLayerNormalization"), ..node.clone() };
    plain.inputs.truncate(8);
    // The five tables each have a scale six operands further on, and a zero point eleven.
    for index in 2..7 {
        let Some(table) = node.input(index) else { continue };
        let operands = [table, node.input(index + 6)?].into_iter().chain(node.input(index + 11));
        plain.set_input(index, b.op(Op::DequantizeLinear, operands));
    }
    Some(plain.into())
}

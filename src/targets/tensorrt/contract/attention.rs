//! The layers that RTX has for transformers. Any other form of them is spelled out.

use std::ops::RangeInclusive;

use super::vocabulary::*;
use crate::analysis::{Analysis, Dim};
use crate::graph::Node;

#[rustfmt::skip]
pub const ROWS: &[OperatorRow] = &[
    Row(RTX, Measured, (&[Attention], Reads("is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale"))),
    Row(RTX, Measured, (&[Attention], Only(Operands(4)))),
    Row(RTX, Measured, (&[Attention], Only(Without("softmax_precision")))),
    Row(RTX, Measured, (&[Attention], Only(Results(1)))),
    Row(RTX, Measured, (&[Attention], Only(Never(WITHOUT_A_KERNEL)))),
    Row(RTX, Measured, (&[Attention], Only(Never(UNALIGNED_SINGLE_QUERY)))),
    Row(RTX, Measured, (&[Attention], Only(Never(CAUSAL_AND_MASKED)))),
    Row(RTX, Read, (&[Attention], Only(Never(MASK_FOR_FEWER_KEYS)))),
    Row(RTX, Measured, (&[RotaryEmbedding], Reads("interleaved num_heads rotary_embedding_dim"))),
    Row(RTX, Measured, (&[RotaryEmbedding], Only(Never(BROADCAST_POSITIONS)))),
];

const FUSED_HEAD_SIZES: RangeInclusive<i128> = 12..=256;

const WITHOUT_A_KERNEL: Form = Form {
    words: "unless keys and values have one fixed head size from 12 to 256",
    matches: |node, analysis, _| {
        let [key, value] = [1, 2].map(|operand| head_size(node, analysis, operand));
        key != value || !key.is_some_and(|size| FUSED_HEAD_SIZES.contains(&size))
    },
};

/// The builder pads other head sizes, but then has no kernel for one query.
const UNALIGNED_SINGLE_QUERY: Form = Form {
    words: "of a single query, whose head size is no multiple of 8",
    matches: |node, analysis, _| {
        let is_single = matches!(shape(node, analysis, 0), Some([.., Dim::Known(1), _]));
        is_single && head_size(node, analysis, 1).is_some_and(|size| size % 8 != 0)
    },
};

const CAUSAL_AND_MASKED: Form = Form {
    words: "with both a mask and is_causal",
    matches: |node, _, _| node.flag("is_causal") && node.input(3).is_some(),
};

/// The standard hides the keys past a mask's end, and the layer broadcasts the mask or fails.
const MASK_FOR_FEWER_KEYS: Form = Form {
    words: "with a mask for fewer keys",
    matches: |node, analysis, _| {
        let (Some([.., keys, _]), Some([.., masked])) = (shape(node, analysis, 1), shape(node, analysis, 3))
        else {
            return false;
        };
        !node.flag(crate::operators::BROADCASTS_MASK) && !keys.sub(masked).range().contains(0)
    },
};

/// The parser compares the two sizes as it sees them, where all dynamic ones are alike.
const BROADCAST_POSITIONS: Form = Form {
    words: "whose positions are for another batch or length",
    matches: |node, analysis, _| {
        let positions = shape(node, analysis, 3).or_else(|| shape(node, analysis, 1));
        match (shape(node, analysis, 0), positions) {
            (Some([batch, .., length, _]), Some([rows, columns, ..])) => {
                (batch.known(), length.known()) != (rows.known(), columns.known())
            }
            _ => false,
        }
    },
};

fn head_size(node: &Node, analysis: &Analysis, operand: usize) -> Option<i128> {
    match shape(node, analysis, operand)? {
        [_, _, all_heads] => all_heads.known()?.checked_div(node.int("kv_num_heads")?.into()),
        sizes => sizes.last()?.known(),
    }
}

fn shape<'a>(node: &Node, analysis: &'a Analysis, operand: usize) -> Option<&'a [Dim]> {
    analysis.fact(node.input(operand)?).shape.as_deref()
}

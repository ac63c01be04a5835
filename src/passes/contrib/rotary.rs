//! ONNX Runtime's RotaryEmbedding as the standard's, which wants a position for every token.

use super::operands::{count, exact_quotient, sizes};
use crate::analysis::Builder;
use crate::graph::{DType, Node, Op, ValueId};

pub struct Rotation {
    pub cosines: ValueId,
    pub sines: ValueId,
    /// `[batch, position]`.
    pub positions: ValueId,
    pub is_interleaved: bool,
}

pub fn embedding(b: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let (x, cosines) = (node.input(0)?, node.input(2)?);
    let rotated_width = b.known_size(cosines, 1)?.checked_mul(2)?;
    let stated_width = node.int("rotary_embedding_dim").unwrap_or(0);
    if ![0, rotated_width].contains(&stated_width) {
        return None;
    }
    let (heads, token_axis) = match b.rank(x)? {
        4 => (None, 2),
        3 if stated_width > 0 => (Some(count(node, "num_heads")?), 1),
        3 => (
            Some(count(node, "num_heads").or_else(|| exact_quotient(b.known_size(x, 2)?, rotated_width))?),
            1,
        ),
        _ => return None,
    };
    let positions = positions(b, node.input(1)?, x, token_axis)?;
    let rotation =
        Rotation { cosines, sines: node.input(3)?, positions, is_interleaved: node.flag("interleaved") };
    Some(vec![rotation.apply(b, x, heads)?])
}

impl Rotation {
    /// `x` is `[batch, head, position, feature]`, or with `heads`, `[batch, position, feature]`.
    pub fn apply(&self, b: &Builder, x: ValueId, heads: Option<i64>) -> Option<ValueId> {
        let width = b.known_size(self.cosines, 1)?.checked_mul(2)?;
        let head_size = b.known_size(x, -1).map(|size| size / heads.unwrap_or(1));
        if width == 0 || head_size.is_some_and(|size| size < width) {
            return None;
        }
        let attributes = [
            heads.map(|heads| ("num_heads", heads.into())),
            self.is_interleaved.then(|| ("interleaved", 1.into())),
            (head_size != Some(width)).then(|| ("rotary_embedding_dim", width.into())),
        ];
        let operands = [x, self.cosines, self.sines, b.cast(self.positions, DType::I64)];
        Some(b.op_with(Op::RotaryEmbedding, operands, attributes.into_iter().flatten()))
    }
}

/// A single position is that of the first token of every sequence.
fn positions(b: &Builder, given: ValueId, x: ValueId, token_axis: i64) -> Option<ValueId> {
    match b.rank(given)? {
        2 => Some(given),
        0 | 1 => {
            let row = b.op(Op::Add, [b.count_to(b.size(x, token_axis), b.dtype(given)?), given]);
            Some(b.op(Op::Expand, [row, sizes(b, x, &[0, token_axis])]))
        }
        _ => None,
    }
}

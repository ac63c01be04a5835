//! Shapes the data of a Quantize or Dequantize and its scales so that the two broadcast.

use crate::graph::{DType, Node, Op, ValueId};
use crate::operators::axis_index;
use crate::rewrite::Context;

/// No target has more axes, and blocks take one of their own.
const MAX_RANK: usize = 8;

pub enum Layout {
    /// They broadcast as they are.
    AsGiven,
    /// One scale for the whole tensor or for each slice, which takes this shape.
    Broadcast(Vec<i64>),
    /// The axis of a static shape is split into whole blocks.
    Blocks { shape: Vec<i64>, axis: usize, block: i64 },
    /// Each element looks up the scale of its block. That takes as much memory as the data in floats.
    Gathered { axis: usize, blocks: ValueId },
}

impl Layout {
    /// `data` has the shape of the node's first operand.
    pub fn of(b: &Context, node: &Node, data: ValueId) -> Option<Self> {
        let scale = node.input(1)?;
        if b.fact(scale).count() == Some(1) {
            return Some(Self::Broadcast(vec![]));
        }
        let rank = b.rank(data)? as usize;
        let (axis, block) = (axis_index(node.int("axis")?, rank)?, node.int("block_size")?);
        if block == 0 {
            return (b.rank(scale)? == 1).then(|| Self::along(axis, rank));
        }
        if block < 0 || b.rank(scale)? as usize != rank {
            return None;
        }
        let sizes = (0..rank as i64).map(|axis| b.known_size(data, axis).filter(|&size| size > 0));
        let shape = sizes.collect::<Option<Vec<_>>>();
        if let Some(shape) = shape.filter(|shape| shape[axis] % block == 0 && rank < MAX_RANK) {
            return Some(Self::Blocks { shape, axis, block });
        }
        let places = b.count_to(b.size(data, axis as i64), DType::I32);
        let block = b.number(DType::I32, block.min(i32::MAX.into()) as f64);
        Some(Self::Gathered { axis, blocks: b.op(Op::Div, [places, block]) })
    }

    /// One scale for each slice along an axis.
    pub fn along(axis: usize, rank: usize) -> Self {
        Self::Broadcast([vec![-1], vec![1; rank - 1 - axis]].concat())
    }

    pub fn data(&self, b: &Context, id: ValueId) -> ValueId {
        match self {
            Self::Blocks { shape, axis, block } => b.reshape(id, &split(shape, *axis, *block, *block)),
            _ => id,
        }
    }

    /// For the scale and the zero point.
    pub fn parameter(&self, b: &Context, id: ValueId) -> ValueId {
        match self {
            Self::AsGiven => id,
            Self::Broadcast(_) if b.rank(id) == Some(0) => id,
            Self::Broadcast(shape) => b.reshape(id, shape),
            Self::Blocks { shape, axis, block } => b.reshape(id, &split(shape, *axis, *block, 1)),
            Self::Gathered { axis, blocks } => {
                b.op_with(Op::Gather, [id, *blocks], [("axis", (*axis as i64).into())])
            }
        }
    }

    /// Undoes [`Self::data`].
    pub fn result(&self, b: &Context, id: ValueId) -> ValueId {
        match self {
            Self::Blocks { shape, .. } => b.reshape(id, shape),
            _ => id,
        }
    }
}

/// The shape with two axes in the place of one: the number of blocks, and `width`.
fn split(shape: &[i64], axis: usize, block: i64, width: i64) -> Vec<i64> {
    [&shape[..axis], &[shape[axis] / block, width], &shape[axis + 1..]].concat()
}

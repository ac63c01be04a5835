//! Operators between a Quantize and a Dequantize that only choose among elements, and so commute with both.

use super::levels::{Levels, Lowering};
use crate::graph::{DType, Kind, Node, Op, Operand, ValueId};
use crate::rewrite::Context;

/// The search ends after this many operators, since tensors that several share are visited again.
const MAX_MOVES: usize = 64;

/// Builds the moves that lead to `id` once more, on the floats that `source` gives for where they start.
pub fn repeat_on_floats(
    b: &Context,
    lowering: &Lowering,
    id: ValueId,
    source: &mut dyn FnMut(ValueId) -> Levels,
) -> Levels {
    Search { b, lowering, source, moves_left: MAX_MOVES }.floats(id)
}

pub fn is_cast_or_moved(b: &Context, id: ValueId) -> bool {
    b.producer(id).is_some_and(|node| node.op == Op::Cast || is_move(node))
}

struct Search<'a, 'b> {
    b: &'a Context<'b>,
    lowering: &'a Lowering<'a>,
    source: &'a mut dyn FnMut(ValueId) -> Levels,
    moves_left: usize,
}

impl Search<'_, '_> {
    fn floats(&mut self, id: ValueId) -> Levels {
        let id = self.lowering.before_casts(self.b, id);
        let node = self.b.producer(id).filter(|node| is_move(node) && self.moves_left > 0);
        node.and_then(|node| self.repeat(node, id)).unwrap_or_else(|| (self.source)(id))
    }

    fn repeat(&mut self, node: &Node, result: ValueId) -> Option<Levels> {
        let (b, signature) = (self.b, node.op.signature()?);
        let place = node.outputs.iter().position(|&id| id == Some(result))?;
        if place > 0 && node.op != Op::Split {
            return None;
        }
        self.moves_left -= 1;
        let outputs = node.outputs.iter().map(|id| id.map(|_| b.value(node.op.name()))).collect();
        let mut node = Node { name: String::new(), outputs, ..node.clone() };
        if node.op == Op::Pad && node.input(2).is_none() && node.string("mode") == Some("constant") {
            node.set_input(2, b.number(DType::I32, 0.0));
        }
        let mut offset = None;
        for (index, operand) in node.inputs.iter_mut().enumerate() {
            let Some(id) = operand.as_mut().filter(|_| signature.operand(index) == Operand::Data) else {
                continue;
            };
            let levels = self.floats(*id);
            *id = levels.less(b, *offset.get_or_insert(levels.offset));
        }
        let levels = Levels { floats: node.output(place)?, offset: offset? };
        b.push(node);
        Some(levels)
    }
}

fn is_move(node: &Node) -> bool {
    match node.op {
        Op::MaxPool => true,
        Op::Resize => {
            node.string("mode") == Some("nearest")
                && node.string("coordinate_transformation_mode") != Some("tf_crop_and_resize")
        }
        // The one fills in zeros, and the others may add up.
        op => op.is(Kind::MovesData) && op != Op::Trilu && !op.is(Kind::Scatters),
    }
}

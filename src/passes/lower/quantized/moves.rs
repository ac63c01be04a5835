//! Operators between a Quantize and a Dequantize that only choose among elements, and so commute with both.

use super::levels::{Levels, Lowering, MAX_EXACT};
use crate::analysis::Range;
use crate::graph::{DType, Kind, Node, Op, Operand, Tensor, ValueId};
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

/// The value in front of all Casts that keep its elements.
pub fn before_casts(b: &Context, lowering: &Lowering, mut id: ValueId) -> ValueId {
    while lowering.stand_in(id).is_none() {
        let Some(source) = b.made_by(id, Op::Cast).and_then(|cast| cast.input(0)) else { break };
        let (from, Some(to)) = (b.fact(source), b.dtype(id)) else { break };
        let keeps_elements = match from.dtype {
            // A float that its integer type cannot hold has no defined result.
            Some(DType::F32) => to.is_integer() && is_whole(b, lowering, source),
            Some(DType::Bool) => false,
            _ if !from.is_integer() => false,
            _ if to == DType::F32 => Range::new(-MAX_EXACT, MAX_EXACT).covers(from.range),
            _ => to.is_integer() && from.range.fits(to),
        };
        if !keeps_elements {
            break;
        }
        id = source;
    }
    id
}

/// Whether floats are known to be whole numbers, as those are in which other rules move integers.
fn is_whole(b: &Context, lowering: &Lowering, id: ValueId) -> bool {
    let (mut pending, mut moves_left) = (vec![id], MAX_MOVES);
    while let Some(id) = pending.pop() {
        let is_whole_constant =
            |tensor: Tensor| tensor.floats().is_some_and(|mut floats| floats.all(|x| x.fract() == 0.0));
        match b.producer(id) {
            _ if lowering.stand_in(id).is_some() || b.tensor(id).is_some_and(is_whole_constant) => {}
            Some(node) if node.op == Op::Cast && node.operands().all(|x| b.fact(x).is_integer()) => {}
            Some(node) if is_move(node) && moves_left > 0 => {
                moves_left -= 1;
                pending.extend(data_places(node).filter_map(|index| node.input(index)));
            }
            _ => return false,
        }
    }
    true
}

struct Search<'a, 'b> {
    b: &'a Context<'b>,
    lowering: &'a Lowering<'a>,
    source: &'a mut dyn FnMut(ValueId) -> Levels,
    moves_left: usize,
}

impl Search<'_, '_> {
    fn floats(&mut self, id: ValueId) -> Levels {
        let id = before_casts(self.b, self.lowering, id);
        let node = self.b.producer(id).filter(|node| is_move(node) && self.moves_left > 0);
        node.and_then(|node| self.repeat(node, id)).unwrap_or_else(|| (self.source)(id))
    }

    fn repeat(&mut self, node: &Node, result: ValueId) -> Option<Levels> {
        let b = self.b;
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
        for index in data_places(&node) {
            let Some(levels) = node.input(index).map(|id| self.floats(id)) else { continue };
            node.set_input(index, levels.less(b, *offset.get_or_insert(levels.offset)));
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

fn data_places(node: &Node) -> impl Iterator<Item = usize> + use<> {
    let signature = node.op.signature();
    (0..node.inputs.len())
        .filter(move |&index| signature.is_some_and(|it| it.operand(index) == Operand::Data))
}

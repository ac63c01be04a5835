//! `x[mask] = f(y[mask])` for an elementwise `f`: it is computed everywhere, and used where the mask says.

use rustc_hash::FxHashMap;

use super::layers::{on_rows, within_row};
use super::selection::{Selection, coordinates, mask_of_positions};
use crate::analysis::Dim;
use crate::graph::{DType, Node, Op, Tensor, ValueId};
use crate::passes::lower::indexing::pointwise::is_pointwise;
use crate::passes::lower::indexing::tensors::{again, dims};
use crate::rewrite::Context;

/// A longer chain is left alone, since each link takes a frame of the stack.
pub const MAX_DEPTH: usize = 200;

/// A tensor that broadcasts to the mask's axes and `row`, and has the rows of `rows` where the mask is true.
/// With `takes_layers`, `f` may also have layers that work on each row.
pub fn values(
    b: &Context,
    selection: &Selection,
    rows: ValueId,
    row: &[Dim],
    takes_layers: bool,
) -> Option<ValueId> {
    if dims(b, rows)?.get(1..)? != row {
        return None;
    }
    Spreader { b, selection, takes_layers, done: FxHashMap::default() }.spread(rows, MAX_DEPTH)
}

struct Spreader<'a, 'b> {
    b: &'a Context<'b>,
    selection: &'a Selection,
    takes_layers: bool,
    done: FxHashMap<ValueId, ValueId>,
}

impl Spreader<'_, '_> {
    /// Puts the mask's axes in the place of the first, which lists the selected rows.
    fn spread(&mut self, id: ValueId, depth: usize) -> Option<ValueId> {
        if self.b.known_size(id, 0) == Some(1) {
            return Some(id);
        }
        if let Some(&spread) = self.done.get(&id) {
            return Some(spread);
        }
        let spread = self.spread_result(self.b.producer(id)?, self.b.rank(id)?, depth.checked_sub(1)?)?;
        self.done.insert(id, spread);
        Some(spread)
    }

    fn spread_result(&mut self, node: &Node, rank: i64, depth: usize) -> Option<ValueId> {
        let (b, first) = (self.b, node.input(0)?);
        match node.op {
            Op::GatherND if !node.flag("batch_dims") => {
                self.whole(first, mask_of_positions(b, node.input(1)?)?)
            }
            Op::Gather if node.int("axis")? == 0 && b.rank(node.input(1)?)? == 1 => {
                let (mask, _) = coordinates(b, node.input(1)?)?;
                self.whole(first, mask).filter(|_| b.rank(mask) == Some(1))
            }
            Op::Expand => match rank - b.rank(first)? {
                0 => self.spread(first, depth),
                lacking => Some(b.unsqueeze(first, &(0..lacking).collect::<Vec<_>>())),
            },
            Op::ConstantOfShape => {
                let zero = Tensor::from_floats(DType::F32, vec![], [0.0]);
                Some(b.constant(node.tensor("value").unwrap_or(&zero).reshaped(vec![1; rank as usize])?))
            }
            Op::Unsqueeze => {
                let from_end = |axis| within_row(axis, rank);
                let axes: Vec<_> =
                    b.fact(node.input(1)?).ints()?.into_iter().map(from_end).collect::<Option<_>>()?;
                Some(b.unsqueeze(self.spread(first, depth)?, &axes))
            }
            // A PRelu's slope must not be the wider operand, which it may be once an Expand is gone.
            op if is_pointwise(op) && op != Op::PRelu => self.everywhere(node, rank, depth),
            _ if self.takes_layers && node.results().count() == 1 => self.layer(node, depth),
            _ => None,
        }
    }

    fn layer(&mut self, node: &Node, depth: usize) -> Option<ValueId> {
        let (b, first) = (self.b, node.input(0)?);
        let rows = self.spread(first, depth)?;
        // A layer needs whole rows, and spreading drops the Expands that may have made them so.
        let whole = [&self.selection.shape, dims(b, first)?.get(1..)?].concat();
        if dims(b, rows)? != whole {
            return None;
        }
        on_rows(b, node, rows)
    }

    /// The tensor that rows were gathered from, if it is by the same mask.
    fn whole(&self, x: ValueId, mask: ValueId) -> Option<ValueId> {
        (self.selection.is_made_by(self.b, mask) && dims(self.b, x)?.starts_with(&self.selection.shape))
            .then_some(x)
    }

    fn everywhere(&mut self, node: &Node, rank: i64, depth: usize) -> Option<ValueId> {
        let b = self.b;
        let mut inputs = node.inputs.clone();
        // An operand of a lower rank is the same for every row.
        for id in inputs.iter_mut().flatten() {
            if b.rank(*id)? >= rank {
                *id = self.spread(*id, depth)?;
            }
        }
        // The mask may be what kept a 0 out of an integer division.
        if let (Op::Div | Op::Mod, [_, Some(divisor)]) = (node.op, &mut inputs[..])
            && b.fact(*divisor).is_integer()
            && b.fact(*divisor).range.contains(0)
        {
            let is_selected = self.selection.condition(b, rank as usize - 1);
            *divisor = b.op(Op::Where, [is_selected, *divisor, b.number(b.dtype(*divisor)?, 1.0)]);
        }
        Some(again(b, node, inputs))
    }
}

//! `x[:, mask] = f(y[:, mask])` for an elementwise `f`, where the mask is a vector.
//!
//! The positions of the ScatterND then pair each place on the outer axes with each true place of the mask.

use rustc_hash::FxHashMap;

use super::in_place::MAX_DEPTH;
use super::selection::{coordinates, uncast, unshaped};
use crate::analysis::Dim;
use crate::graph::{DType, Kind, Node, Op, ValueId};
use crate::operators::axis_index;
use crate::passes::lower::indexing::pointwise::is_pointwise;
use crate::passes::lower::indexing::tensors::{again, dims, with_trailing_axes};
use crate::rewrite::{Context, Rewrite};

pub fn as_where(b: &Context, node: &Node) -> Option<Rewrite> {
    let x = node.input(0).filter(|_| node.string("reduction") == Some("none"))?;
    let shape = dims(b, x)?;
    let (mask, axis) = mask_and_axis(b, node.input(1)?, &shape)?;
    let trailing = shape.len() - axis - 1;
    let values =
        Spreader { b, mask, trailing, done: FxHashMap::default() }.spread(node.input(2)?, MAX_DEPTH)?;
    Some(b.op(Op::Where, [with_trailing_axes(b, b.cast(mask, DType::Bool), trailing), values, x]).into())
}

fn mask_and_axis(b: &Context, positions: ValueId, shape: &[Dim]) -> Option<(ValueId, usize)> {
    let concat = b.made_by(uncast(b, positions), Op::Concat)?;
    let (axis, rank) = (concat.inputs.len().checked_sub(1)?, b.rank(positions)? as usize);
    if rank != axis + 2 || axis_index(concat.int("axis")?, rank)? != rank - 1 {
        return None;
    }
    let lists = concat.operands().enumerate().map(|(at, column)| list_along(b, column, at));
    let lists: Vec<_> = lists.collect::<Option<_>>()?;
    let (mask, _) = coordinates(b, *lists.last()?)?;
    let is_match = dims(b, mask)? == shape.get(axis..=axis)?
        && lists[..axis].iter().zip(shape).all(|(&list, size)| counts_up_to(b, list, size));
    is_match.then_some((mask, axis))
}

/// The list of coordinates that a column of the positions has along one axis, and repeats along the others.
fn list_along(b: &Context, column: ValueId, axis: usize) -> Option<ValueId> {
    let shape = dims(b, column)?;
    let (grid, expanded) = (shape.strip_suffix(&[Dim::ONE])?, unshaped(b, column));
    let expand = b.made_by(expanded, Op::Expand).filter(|_| dims(b, expanded).as_deref() == Some(grid));
    let (list, own) = match expand {
        Some(expand) => (expand.input(0)?, dims(b, expand.input(0)?)?),
        None => (column, grid.to_vec()),
    };
    let mut wanted = vec![Dim::ONE; grid.len()];
    *wanted.get_mut(axis)? = grid[axis].clone();
    let aligned = [vec![Dim::ONE; grid.len().checked_sub(own.len())?], own].concat();
    (aligned == wanted).then(|| unshaped(b, list))
}

fn counts_up_to(b: &Context, list: ValueId, size: &Dim) -> bool {
    if let Some(tensor) = b.tensor(list) {
        return tensor.ints().zip(size.known()).is_some_and(|(values, size)| values.eq(0..size));
    }
    let is = |id: Option<ValueId>, value| id.is_some_and(|id| b.fact(id).ints() == Some(vec![value]));
    b.made_by(list, Op::Range).is_some_and(|range| is(range.input(0), 0) && is(range.input(2), 1))
        && dims(b, list) == Some(vec![size.clone()])
}

struct Spreader<'a, 'b> {
    b: &'a Context<'b>,
    mask: ValueId,
    /// How many axes follow the mask's.
    trailing: usize,
    done: FxHashMap<ValueId, ValueId>,
}

impl Spreader<'_, '_> {
    /// Computes for the whole axis what `id` has for the places that the mask selects.
    fn spread(&mut self, id: ValueId, depth: usize) -> Option<ValueId> {
        let shape = dims(self.b, id)?;
        let axis = shape.len().checked_sub(self.trailing + 1).filter(|&axis| shape[axis] != Dim::ONE);
        let Some(axis) = axis else { return Some(id) };
        if let Some(&spread) = self.done.get(&id) {
            return Some(spread);
        }
        let spread = self.spread_result(self.b.producer(id)?, axis, depth.checked_sub(1)?)?;
        self.done.insert(id, spread);
        Some(spread)
    }

    fn spread_result(&mut self, node: &Node, axis: usize, depth: usize) -> Option<ValueId> {
        let (b, first) = (self.b, node.input(0)?);
        let shape = dims(b, first)?;
        match node.op {
            Op::Gather if axis_index(node.int("axis")?, shape.len())? == axis => {
                let indices = node.input(1).filter(|&id| b.rank(id) == Some(1))?;
                let is_same_mask = coordinates(b, indices)?.0 == self.mask;
                (is_same_mask && dims(b, self.mask)? == shape[axis..=axis]).then_some(first)
            }
            Op::Expand => self.spread(first, depth),
            op if op.is(Kind::Reshapes) && dims(b, node.output(0)?)? == shape => self.spread(first, depth),
            // The mask may be what keeps a 0 out of an integer division.
            Op::Div | Op::Mod if b.fact(first).is_integer() && b.fact(node.input(1)?).range.contains(0) => {
                None
            }
            op if is_pointwise(op) && op != Op::PRelu => {
                let mut inputs = node.inputs.clone();
                for id in inputs.iter_mut().flatten() {
                    *id = self.spread(*id, depth)?;
                }
                Some(again(b, node, inputs))
            }
            _ => None,
        }
    }
}

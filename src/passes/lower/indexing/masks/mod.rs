//! Assignments under a mask, as a Where.
//!
//! Exporters spell `x[mask] = values` as a ScatterND at the positions that a NonZero finds. The result has
//! the shape of `x`, so nothing needs a size that depends on the data, which some targets lack and the
//! others wait for.

mod columns;
mod in_order;
mod in_place;
mod inner_axis;
mod layers;
mod selection;

use super::tensors::dims;
use crate::graph::{DType, Kind, Node, Op, ValueId};
use crate::passes::Contract;
use crate::rewrite::{Context, Rewrite, Rule};
use selection::{Selection, mask_of_positions, uncast};

/// A target that has NonZero keeps it for the rarer forms, and runs layers on the selected rows alone.
pub fn rules(target: &Contract) -> Vec<Rule<'static>> {
    const NAME: &str = "masked-assignment";
    let lacks_nonzero = !target.has_operator(Op::NonZero);
    let mut rules = vec![Rule::new(NAME, [Op::ScatterND], move |b, node| as_where(b, node, lacks_nonzero))];
    if lacks_nonzero {
        rules.push(Rule::new(NAME, [Op::ScatterND], inner_axis::as_where));
        rules.push(Rule::new(NAME, [Op::Concat], columns::rejoined));
    }
    rules
}

fn as_where(b: &Context, node: &Node, takes_layers: bool) -> Option<Rewrite> {
    let (x, mask) = (node.input(0)?, mask_of_positions(b, node.input(1)?)?);
    let (shape, mask_shape) = (dims(b, x)?, dims(b, mask)?);
    if !shape.starts_with(&mask_shape) {
        return None;
    }
    // A mask that is repeated along its last axes selects whole rows, so try the longest rows first.
    let source = source_of(b, node.input(2)?);
    let (selection, values) = (1..=mask_shape.len()).find_map(|rank| {
        let (selection, row) = (Selection::over(b, mask, rank)?, &shape[rank..]);
        let values = in_place::values(b, &selection, source, row, takes_layers)
            .or_else(|| in_order::values(b, &selection, source, row))?;
        Some((selection, b.cast(values, b.dtype(x)?)))
    })?;
    let values = match node.string("reduction")? {
        "none" => values,
        "add" if !b.fact(x).is(DType::Bool) => b.op(Op::Add, [x, values]),
        _ => return None,
    };
    Some(b.op(Op::Where, [selection.condition(b, shape.len() - selection.shape.len()), values, x]).into())
}

/// The earliest tensor whose elements, in row-major order, start with those of `id`.
fn source_of(b: &Context, id: ValueId) -> ValueId {
    let earlier = |&id: &ValueId| {
        let node = b.producer(id).filter(|node| node.op.is(Kind::Reshapes) || takes_first_rows(b, node))?;
        Some(uncast(b, node.input(0)?))
    };
    std::iter::successors(Some(uncast(b, id)), earlier).last().unwrap_or(id)
}

fn takes_first_rows(b: &Context, node: &Node) -> bool {
    let is = |index, value| node.input(index).map(|id| b.fact(id).ints() == Some(vec![value]));
    node.op == Op::Slice && is(1, 0) == Some(true) && is(3, 0) != Some(false) && is(4, 1) != Some(false)
}

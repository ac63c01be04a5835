//! `x[torch.where(mask)]`, which takes the positions apart into a list for each axis and joins them again.

use super::selection::{mask_of_positions, uncast, unshaped};
use crate::graph::{Node, Op, ValueId};
use crate::operators::axis_index;
use crate::passes::lower::indexing::tensors::dims;
use crate::rewrite::{Context, Rewrite};

/// Replaces a Concat of all the columns, in their order, by the positions that they came from.
pub fn rejoined(b: &Context, node: &Node) -> Option<Rewrite> {
    let (result, (positions, _)) = (node.output(0)?, column_of(b, node.input(0)?)?);
    let is_in_place =
        |(index, id)| b.known_size(id, 1) == Some(1) && column_of(b, id) == Some((positions, index));
    let is_whole = axis_index(node.int("axis")?, 2)? == 1
        && b.rank(result)? == 2
        && b.rank(mask_of_positions(b, positions)?)? as usize == node.inputs.len()
        && node.operands().enumerate().all(is_in_place);
    is_whole.then_some(b.cast(positions, b.dtype(result)?).into())
}

/// The matrix of which this has the elements of one column, and that column's place.
fn column_of(b: &Context, id: ValueId) -> Option<(ValueId, usize)> {
    let column = unshaped(b, id);
    let (node, shape) = (b.producer(column)?, dims(b, column)?);
    let matrix = uncast(b, node.input(0)?);
    let width = usize::try_from(b.known_size(matrix, 1)?).ok()?;
    if b.rank(matrix)? != 2 || b.known_size(column, 1)? != 1 || shape[0] != dims(b, matrix)?[0] {
        return None;
    }
    let place = match node.op {
        Op::Split
            if node.outputs.iter().all(|part| part.is_some_and(|part| b.known_size(part, 1) == Some(1))) =>
        {
            node.results().position(|part| part == column)?
        }
        Op::Slice if matches!(b.fact(node.input(3)?).ints()?[..], [1 | -1]) => {
            axis_index(*b.fact(node.input(1)?).ints()?.first()?, width)?
        }
        _ => return None,
    };
    Some((matrix, place))
}

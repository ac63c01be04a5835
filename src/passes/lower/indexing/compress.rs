//! Compress as a Gather.

use super::tensors::on_axis;
use crate::graph::{Node, Op};
use crate::operators::axis_index;
use crate::passes::Contract;
use crate::rewrite::{Context, Rewrite};

pub fn as_gather(b: &Context, node: &Node, target: &Contract) -> Option<Rewrite> {
    let (x, condition) = (node.input(0)?, node.input(1).filter(|&id| b.rank(id) == Some(1))?);
    let indices = match b.tensor(condition) {
        Some(flags) => {
            let kept = (0..).zip(flags.ints()?).filter(|(_, flag)| *flag != 0);
            b.ints(&kept.map(|(index, _)| index).collect::<Vec<_>>())
        }
        None if target.has_operator(Op::NonZero) => b.squeeze(b.op(Op::NonZero, [condition]), &[0]),
        None => return None,
    };
    let (x, axis) = match node.int("axis") {
        Some(axis) => (x, axis_index(axis, b.rank(x)? as usize)?),
        None => (b.reshape(x, &[-1]), 0),
    };
    Some(on_axis(b, Op::Gather, [x, indices], axis).into())
}

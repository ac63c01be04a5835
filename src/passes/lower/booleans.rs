//! TensorRT 8 has no kernels that rearrange booleans. It computes with them only elementwise.

use super::Lowered;
use crate::analysis::Builder;
use crate::graph::{DType, Kind, Node, Op, Operand, ValueId};
use crate::passes::Abilities;

/// Between two such nodes, the clean-up removes the Casts again.
pub fn move_as_integers(b: &Builder, node: &Node, target: &Abilities) -> Option<Lowered> {
    let moves = node.op.is(Kind::MovesData) && node.op != Op::Identity
        || matches!(node.op, Op::ReduceMax | Op::ReduceMin);
    if target.moves_booleans || !moves || !b.fact(node.output(0)?).is(DType::Bool) {
        return None;
    }
    let signature = node.op.signature()?;
    let operand = |(index, id): (usize, &Option<ValueId>)| {
        id.map(|id| if signature.operand(index) == Operand::Data { b.cast(id, DType::I32) } else { id })
    };
    let inputs = node.inputs.iter().enumerate().map(operand).collect();
    let moved: Vec<_> = node.outputs.iter().map(|_| b.value(node.op.name())).collect();
    b.push(Node { inputs, outputs: moved.iter().copied().map(Some).collect(), ..node.clone() });
    // The maximum of no integers is the least one, which must read as false.
    let truth = |id| match node.op {
        Op::ReduceMax => b.op(Op::Greater, [id, b.number(DType::I32, 0.0)]),
        _ => b.cast(id, DType::Bool),
    };
    Some(Lowered::Values(moved.into_iter().map(truth).collect()))
}

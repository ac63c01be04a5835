//! Operators that rearrange or reduce booleans, for a target that only computes with them elementwise.

use crate::graph::{DType, Node, Op, Operand, ValueId};
use crate::rewrite::{Context, Rewrite};

/// Between two such nodes, the clean-up removes the Casts again.
pub fn as_integers(b: &Context, node: &Node) -> Option<Rewrite> {
    if !b.fact(node.output(0)?).is(DType::Bool) {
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
    Some(Rewrite::Values(moved.into_iter().map(truth).collect()))
}

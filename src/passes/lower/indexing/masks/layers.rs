//! Layers that treat each row on its own, applied to a tensor whose rows lie along several axes.

use crate::graph::{Kind, Node, Op, ValueId};
use crate::operators::axis_index;
use crate::passes::lower::indexing::tensors::again;
use crate::rewrite::Context;

/// The node with `rows` as its first operand. `None` if it mixes rows.
pub fn on_rows(b: &Context, node: &Node, rows: ValueId) -> Option<ValueId> {
    let rank = b.rank(node.input(0)?)?;
    let on_rows = node.clone().with_input(0, rows);
    let is_shared = |id| b.rank(id).is_some_and(|own| own < rank);
    match node.op {
        Op::Gemm => gemm(b, &on_rows),
        Op::MatMul if rank >= 2 && b.rank(node.input(1)?)? <= 2 => Some(again(b, node, on_rows.inputs)),
        Op::LayerNormalization | Op::LogSoftmax | Op::RMSNormalization | Op::Softmax
            if node.operands().skip(1).all(is_shared) =>
        {
            let axis = within_row(node.int("axis")?, rank)?;
            Some(again(b, &node.clone().with("axis", axis.into()), on_rows.inputs))
        }
        op if op.is(Kind::Reduces) => {
            let axes = b.fact(node.input(1)?).ints().filter(|axes| !axes.is_empty())?;
            let axes: Vec<_> = axes.into_iter().map(|axis| within_row(axis, rank)).collect::<Option<_>>()?;
            Some(b.reduce(op, rows, &axes, node.flag("keepdims")))
        }
        _ => None,
    }
}

/// The axis as counted from the end, unless it is the first, which lists the rows.
pub fn within_row(axis: i64, rank: i64) -> Option<i64> {
    Some(axis_index(axis, rank as usize).filter(|&at| at > 0)? as i64 - rank)
}

fn gemm(b: &Context, node: &Node) -> Option<ValueId> {
    if node.flag("transA") || node.float("alpha")? != 1.0 {
        return None;
    }
    let weights = if node.flag("transB") { b.transpose(node.input(1)?, &[1, 0]) } else { node.input(1)? };
    let product = b.op(Op::MatMul, [node.input(0)?, weights]);
    let Some(bias) = node.input(2) else { return Some(product) };
    let is_shared = b.rank(bias)? < 2 || b.known_size(bias, 0) == Some(1);
    (is_shared && node.float("beta")? == 1.0).then(|| b.op(Op::Add, [product, bias]))
}

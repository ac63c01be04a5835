//! Shapes that are put together by operators which a builder only runs on the device. It computes shapes
//! on the host, with little more than Concat, Gather and arithmetic.

use crate::analysis::{Dim, SMALL};
use crate::eval::{Call, Expected};
use crate::graph::{DType, Node, Op, Operand, Tensor, ValueId};
use crate::rewrite::{Context, Rewrite};

/// Whether the data is made of sizes of which some vary, and all other operands are constants.
pub fn reads_only_sizes(b: &Context, node: &Node) -> bool {
    let is_sizes = |id| b.fact(id).dims().is_some_and(|dims| dims.iter().all(Dim::is_size));
    let data: Vec<_> = data_operands(node).map(|(_, id)| id).collect();
    data.iter().all(|&id| is_sizes(id) && matches!(b.dtype(id), Some(DType::I32 | DType::I64)))
        && data.iter().any(|&id| b.tensor(id).is_none())
        && node.operands().all(|id| data.contains(&id) || b.tensor(id).is_some())
}

/// Runs the node now on the numbers of its data's elements, which tells where each one goes.
pub fn as_gather(b: &Context, node: &Node) -> Option<Rewrite> {
    if !reads_only_sizes(b, node) || node.string("reduction").is_some_and(|how| how != "none") {
        return None;
    }
    let result = b.fact(node.output(0)?);
    result.count().filter(|count| (1..=SMALL).contains(count))?;
    // A Pad without a value brings in zeros, so that is what the number 0 must stand for.
    let mut pool = Vec::from_iter((node.op == Op::Pad).then_some(b.constant(zero(result.dtype?))));
    let mut next = pool.len() as i128;
    let mut operands: Vec<_> = node.inputs.iter().map(|id| b.tensor((*id)?)).collect();
    for (index, id) in data_operands(node) {
        let (shape, count) = (b.fact(id).static_shape()?, b.fact(id).count()? as i128);
        operands[index] = Some(Tensor::from_ints(DType::I64, shape, next..next + count));
        pool.push(b.reshape(id, &[-1]));
        next += count;
    }
    let results = vec![Expected { dtype: DType::I64, shape: result.static_shape() }];
    let sources =
        Call { node, operands: operands.iter().map(Option::as_ref).collect(), results }.evaluate()?;
    Some(b.op(Op::Gather, [b.concat(pool, 0), b.constant(sources.into_iter().next()?)]).into())
}

fn zero(dtype: DType) -> Tensor {
    Tensor::from_ints(dtype, vec![1], [0])
}

fn data_operands(node: &Node) -> impl Iterator<Item = (usize, ValueId)> {
    let is_data =
        |index| node.op.signature().is_some_and(|signature| signature.operand(index) == Operand::Data);
    node.inputs
        .iter()
        .enumerate()
        .filter(move |(index, _)| is_data(*index))
        .filter_map(|(index, id)| Some((index, (*id)?)))
}

//! Operators that a target lacks, or gets wrong, in 16 bits.

use crate::graph::{DType, Kind, Node, Op, ValueId};
use crate::passes::Contract;
use crate::rewrite::{Context, Rewrite};

pub fn is_half(b: &Context, id: ValueId) -> bool {
    matches!(b.dtype(id), Some(DType::F16 | DType::BF16))
}

/// Computes in FLOAT32, and rounds the results once.
pub fn in_float32(b: &Context, node: &Node, target: &Contract) -> Option<Rewrite> {
    let half = b.dtype(node.data().filter(|&data| is_half(b, data))?)?;
    let is_lacking =
        !target.takes(node.op, half) || node.op.row().first_opset_with(half) > Some(target.newest_opset);
    let depends_on_type = node.op.is(Kind::Quantizes) || matches!(node.op, Op::Cast | Op::CastLike);
    if !is_lacking || depends_on_type || !target.has_operator(node.op) || !target.dtypes.contains(half) {
        return None;
    }
    let widen = |id| if is_half(b, id) { b.cast(id, DType::F32) } else { id };
    let inputs = node.inputs.iter().map(|id| id.map(widen)).collect();
    let results = b.all_results(Node { inputs, ..node.clone() });
    let narrow = |(wide, old): (ValueId, &Option<ValueId>)| match old {
        Some(old) if is_half(b, *old) => b.cast(wide, half),
        _ => wide,
    };
    Some(Rewrite::Values(results.into_iter().zip(&node.outputs).map(narrow).collect()))
}

/// Scales a Gemm's operands by its `alpha` and `beta`, which a parser makes FLOAT32 constants of.
pub fn gemm_without_factors(b: &Context, node: &Node) -> Option<Rewrite> {
    let dtype = b.dtype(node.input(0)?).filter(|dtype| dtype.is_float())?;
    // Scaling a constant costs nothing at run time.
    let factor = usize::from(b.tensor(node.input(1)?).is_some());
    let (name, index) =
        [("alpha", factor), ("beta", 2)].into_iter().find(|(name, _)| node.float(name) != Some(1.0))?;
    let mut gemm = node.clone().without(name);
    if let Some(operand) = node.input(index) {
        gemm.set_input(index, b.op(Op::Mul, [operand, b.number(dtype, node.float(name)?.into())]));
    }
    Some(gemm.into())
}

/// Gives a node its own copy of a shared FLOAT32 constant, with the axes that a parser would add by a layer.
pub fn constant_of_full_rank(b: &Context, node: &Node) -> Option<Rewrite> {
    let rank = b.rank(node.output(0)?)? as usize;
    let (index, id, tensor) = node.operands().enumerate().find_map(|(index, id)| {
        let tensor =
            b.tensor(id).filter(|tensor| tensor.dtype() == DType::F32 && tensor.shape().len() < rank)?;
        (b.use_count(id) > 1).then_some((index, id, tensor))
    })?;
    let shape = [&vec![1; rank - tensor.shape().len()], tensor.shape()].concat();
    Some(node.clone().with_input(index, b.derive_constant(id, "ranked", tensor.reshaped(shape)?)).into())
}

//! Trilu as a choice by position.

use crate::graph::{DType, Node, Op};
use crate::passes::Contract;
use crate::rewrite::{Context, Rewrite};

pub fn as_where(b: &Context, node: &Node, target: &Contract) -> Option<Rewrite> {
    let x = node.input(0)?;
    let dtype = b.dtype(x).filter(|dtype| dtype.is_integer() || dtype.is_float())?;
    let diagonal = node.input(1).unwrap_or_else(|| b.number(DType::I64, 0.0));
    let index =
        if !target.has_int64() || b.fact(diagonal).range.fits(DType::I32) { DType::I32 } else { DType::I64 };
    let [rows, columns] = [-2, -1].map(|axis| b.count_to(b.size(x, axis), index));
    let comparison = if node.flag("upper") { Op::GreaterOrEqual } else { Op::LessOrEqual };
    let is_kept =
        b.op(comparison, [b.op(Op::Sub, [columns, b.unsqueeze(rows, &[1])]), b.cast(diagonal, index)]);
    Some(match dtype {
        DType::Bool => b.op(Op::And, [is_kept, x]).into(),
        _ => b.op(Op::Where, [is_kept, x, b.number(dtype, 0.0)]).into(),
    })
}

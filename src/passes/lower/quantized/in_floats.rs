//! Dequantization that a target cannot do in integers, as float arithmetic with the same result.

use crate::diagnostic::{Code, Warning};
use crate::graph::{DType, Node, Op, ValueId};
use crate::operators::axis_index;
use crate::rewrite::{Context, Rewrite, RewriteLog};

pub const RULE: &str = "dequantize-in-floats";

/// For a constant, or the result of a QuantizeLinear. That node then loses this use.
pub fn in_floats(b: &Context, node: &Node) -> Option<Rewrite> {
    let (stored, dtype) = (node.input(0)?, b.dtype(node.output(0)?)?);
    b.dtype(stored)?.limits()?;
    let levels = match b.made_by(stored, Op::QuantizeLinear) {
        Some(quantize) => rounded(b, quantize)?,
        None => b.tensor(stored).map(|_| b.cast(stored, DType::F32))?,
    };
    let (scale, zero) = grid(b, node)?;
    Some(b.cast(b.op(Op::Mul, [b.op(Op::Sub, [levels, zero]), scale]), dtype).into())
}

pub fn warning(log: &RewriteLog) -> Option<Warning> {
    let count = log.counts.get(RULE)?;
    let message = format!(
        "the target lacks the form of {count} DequantizeLinear, so they compute in floats and gain no speed"
    );
    Some(
        Warning::new(Code::QuantizationInFloats, message)
            .hint("quantize to INT8 with zero points of 0, and leave biases in floats"),
    )
}

/// What a QuantizeLinear gives, as FLOAT32.
fn rounded(b: &Context, quantize: &Node) -> Option<ValueId> {
    let x = quantize.input(0).filter(|&x| b.fact(x).is(DType::F32))?;
    let (least, greatest) = b.dtype(quantize.output(0)?)?.limits()?;
    let (scale, zero) = grid(b, quantize)?;
    let level = b.op(Op::Add, [b.op(Op::Round, [b.op(Op::Div, [x, scale])]), zero]);
    Some(b.op(Op::Clip, [level, b.number(DType::F32, least as f64), b.number(DType::F32, greatest as f64)]))
}

/// The scale and the zero point as FLOAT32, shaped to broadcast along the node's axis.
fn grid(b: &Context, node: &Node) -> Option<(ValueId, ValueId)> {
    if node.int("block_size")? != 0 {
        return None;
    }
    let scale = node.input(1)?;
    let shape = if b.fact(scale).count()? == 1 {
        vec![]
    } else {
        let rank = b.rank(node.input(0)?)? as usize;
        [vec![-1], vec![1; rank - 1 - axis_index(node.int("axis")?, rank)?]].concat()
    };
    let shaped = |id| b.reshape(b.cast(id, DType::F32), &shape);
    Some((shaped(scale), node.input(2).map_or_else(|| b.number(DType::F32, 0.0), shaped)))
}

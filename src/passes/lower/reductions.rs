//! Operators that work along axes.

use crate::graph::{DType, Node, Op};
use crate::rewrite::{Context, Rewrite};

/// An empty list of axes means all of them, or none with `noop_with_empty_axes`. This leaves neither
/// an empty list nor that flag.
pub fn over_no_axes(b: &Context, node: &Node) -> Option<Rewrite> {
    let x = node.input(0)?;
    let has_axes = match node.input(1) {
        Some(axes) => b.fact(axes).count()? > 0,
        None => false,
    };
    match (node.flag("noop_with_empty_axes"), has_axes) {
        // Over no axes a reduction still squares or takes a logarithm, as over an axis of size 1.
        (true, false) => Some(b.reduce(node.op, b.unsqueeze(x, &[-1]), &[-1], false).into()),
        (true, true) => Some(node.clone().without("noop_with_empty_axes").into()),
        (false, false) if node.inputs.len() > 1 => {
            Some(Node { inputs: vec![Some(x)], ..node.clone() }.into())
        }
        (false, _) => None,
    }
}

/// Subtracts the maximum first, so that no exponential overflows.
pub fn log_sum_exp(b: &Context, node: &Node) -> Option<Rewrite> {
    let x = node.input(0)?;
    let dtype = b.dtype(x).filter(|dtype| dtype.is_float())?;
    let reduce = |op, operand, keeps_axes: bool| {
        let result = b.value(Op::name(op));
        let reduction = Node { name: String::new(), op, outputs: vec![Some(result)], ..node.clone() };
        b.push(reduction.with_input(0, operand).with("keepdims", i64::from(keeps_axes).into()));
        result
    };
    // An infinite maximum would make NaN of the differences.
    let limit = match dtype {
        DType::F16 => half::f16::MAX.into(),
        DType::BF16 => half::bf16::MAX.into(),
        DType::F32 => f32::MAX.into(),
        _ => f64::MAX,
    };
    let peak = |keeps_axes| {
        let peak = b.op(Op::Max, [reduce(Op::ReduceMax, x, keeps_axes), b.number(dtype, -limit)]);
        b.op(Op::Min, [peak, b.number(dtype, limit)])
    };
    let keeps_axes = node.flag("keepdims");
    let total = reduce(Op::ReduceSum, b.op(Op::Exp, [b.op(Op::Sub, [x, peak(true)])]), keeps_axes);
    Some(b.op(Op::Add, [b.op(Op::Log, [total]), peak(keeps_axes)]).into())
}

/// For a target that needs a second axis beside the one that it works along.
pub fn vector_as_matrix(b: &Context, node: &Node) -> Option<Rewrite> {
    let x = node.input(0)?;
    if b.rank(x)? != 1 {
        return None;
    }
    let row = b.value(node.op.name());
    let along_row = node.clone().with_input(0, b.unsqueeze(x, &[0])).with("axis", 1.into());
    b.push(Node { outputs: vec![Some(row)], ..along_row });
    Some(b.squeeze(row, &[0]).into())
}

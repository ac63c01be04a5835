//! Forms that a target's parser takes differently from the standard, some without any warning.

use super::Lowered;
use crate::analysis::{Builder, SMALL};
use crate::graph::{Attribute, DType, Kind, Node, Op};
use crate::passes::Abilities;

/// TensorRT 8 gives the whole shape, whatever `start` and `end` say. A Slice clamps them as Shape does.
pub fn partial_shape(b: &Builder, node: &Node, target: &Abilities) -> Option<Lowered> {
    let (start, end) = (node.int("start"), node.int("end"));
    if node.op != Op::Shape || target.has_partial_shapes || start.or(end).is_none() {
        return None;
    }
    let x = node.input(0)?;
    // The limit of INT32 would fail on 8.5, and no tensor has this many axes.
    let rank = b.rank(x).unwrap_or(SMALL as i64);
    let [start, end] = [start.unwrap_or(0), end.unwrap_or(rank)].map(|axis| axis.clamp(-rank, rank));
    Some(b.slice(b.op(Op::Shape, [x]), 0, start..end).into())
}

/// TensorRT defaults to the lower triangle, and clears the other by multiplying it with zero,
/// which turns the infinities of an attention mask into NaN.
pub fn trilu(b: &Builder, node: &Node, target: &Abilities) -> Option<Lowered> {
    let x = node.input(0).filter(|_| node.op == Op::Trilu && !target.follows_the_standard)?;
    let dtype = b.dtype(x).filter(|dtype| dtype.is_integer() || dtype.is_float())?;
    let diagonal = node.input(1).unwrap_or_else(|| b.number(DType::I64, 0.0));
    let index =
        if !target.has_int64 || b.fact(diagonal).range.fits(DType::I32) { DType::I32 } else { DType::I64 };
    let [rows, columns] = [-2, -1].map(|axis| b.count_to(b.size(x, axis), index));
    let comparison = if node.int("upper") == Some(0) { Op::LessOrEqual } else { Op::GreaterOrEqual };
    let is_kept =
        b.op(comparison, [b.op(Op::Sub, [columns, b.unsqueeze(rows, &[1])]), b.cast(diagonal, index)]);
    Some(match dtype {
        DType::Bool => b.op(Op::And, [is_kept, x]).into(),
        _ => b.op(Op::Where, [is_kept, x, b.number(dtype, 0.0)]).into(),
    })
}

/// An empty list of axes means all of them, or none with `noop_with_empty_axes`. TensorRT 8 reads
/// neither. Over no axes a reduction still squares or takes a logarithm, as over an axis of size 1.
pub fn reduction_over_no_axes(b: &Builder, node: &Node, target: &Abilities) -> Option<Lowered> {
    let x = node.input(0).filter(|_| node.op.is(Kind::Reduces) && !target.follows_the_standard)?;
    let is_empty = node.input(1).map(|axes| b.fact(axes).count() == Some(0));
    match (node.flag("noop_with_empty_axes"), is_empty) {
        (true, None | Some(true)) => Some(b.reduce(node.op, b.unsqueeze(x, &[-1]), &[-1], false).into()),
        (false, Some(true)) => Some(Lowered::Node(Node { inputs: vec![Some(x)], ..node.clone() })),
        _ => None,
    }
}

/// Without axes, TensorRT 8 wants bounds for every axis and not just for the first few.
pub fn slice_without_axes(b: &Builder, node: &Node, target: &Abilities) -> Option<Lowered> {
    let is_affected = node.op == Op::Slice && node.input(3).is_none() && !target.follows_the_standard;
    let starts = b.fact(node.input(1).filter(|_| is_affected)?);
    let axes: Vec<_> = (0..starts.count().filter(|&count| count <= SMALL)? as i64).collect();
    let mut slice = node.clone();
    slice.inputs.resize(slice.inputs.len().max(4), None);
    slice.inputs[3] = Some(b.cast(b.ints(&axes), starts.dtype?));
    Some(Lowered::Node(slice))
}

/// TensorRT 10 refuses a ScatterND that has the attribute at all, and exporters write it.
pub fn scatter_without_reduction(_: &Builder, node: &Node, target: &Abilities) -> Option<Lowered> {
    let is_affected = node.op == Op::ScatterND && node.string("reduction") == Some("none");
    (is_affected && !target.follows_the_standard).then(|| Lowered::Node(node.clone().without("reduction")))
}

/// TensorRT 8 only takes a kernel's size from weights that are constant, and quantized ones are not.
pub fn conv_without_kernel_shape(b: &Builder, node: &Node, target: &Abilities) -> Option<Lowered> {
    let is_affected = node.op.is(Kind::Convolves) && node.ints("kernel_shape").is_none();
    let weights = node.input(1).filter(|_| is_affected && !target.follows_the_standard)?;
    let sizes = (2..b.rank(weights)?).map(|axis| b.known_size(weights, axis)).collect::<Option<_>>()?;
    Some(Lowered::Node(node.clone().with("kernel_shape", Attribute::Ints(sizes))))
}

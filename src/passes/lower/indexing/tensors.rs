//! Steps that several of these rewrites take. Positions are INT32, which every target computes with.

use crate::analysis::{Builder, Dim};
use crate::graph::{DType, Node, Op, Tensor, ValueId};

pub fn dims(b: &Builder, x: ValueId) -> Option<Vec<Dim>> {
    b.fact(x).shape.clone()
}

/// The greatest value of a size, if the profile bounds it.
pub fn max_size(dim: &Dim) -> Option<i64> {
    let end = dim.range().hi;
    i64::try_from(end.value).ok().filter(|_| end.causes.is_empty())
}

/// The type, if it is one that targets compute with.
pub fn arithmetic_type(b: &Builder, x: ValueId) -> Option<DType> {
    b.dtype(x).filter(|dtype| dtype.is_float() || matches!(dtype, DType::I32 | DType::I64))
}

/// A scalar that no element of `x` lies below, or else above.
pub fn extreme(b: &Builder, x: ValueId, is_least: bool) -> Option<ValueId> {
    let (dtype, range) = (arithmetic_type(b, x)?, b.fact(x).range);
    Some(match dtype.is_float() {
        true => b.number(dtype, if is_least { f64::NEG_INFINITY } else { f64::INFINITY }),
        false => b.constant(Tensor::scalar(dtype, if is_least { range.lo } else { range.hi }.value)),
    })
}

pub fn int32(b: &Builder, value: i64) -> ValueId {
    b.number(DType::I32, value as f64)
}

/// The size of an axis as an INT64 scalar, which is a constant where it can be.
pub fn size(b: &Builder, x: ValueId, axis: usize) -> ValueId {
    match b.known_size(x, axis as i64) {
        Some(size) => b.number(DType::I64, size as f64),
        None => b.size(x, axis as i64),
    }
}

pub fn size32(b: &Builder, x: ValueId, axis: usize) -> ValueId {
    b.cast(size(b, x, axis), DType::I32)
}

pub fn product(b: &Builder, sizes: impl IntoIterator<Item = ValueId>) -> ValueId {
    let product = sizes.into_iter().reduce(|product, size| b.op(Op::Mul, [product, size]));
    product.unwrap_or_else(|| b.number(DType::I64, 1.0))
}

/// INT64 scalars as one vector.
pub fn vector(b: &Builder, scalars: &[ValueId]) -> ValueId {
    let known: Option<Vec<_>> = scalars.iter().map(|&scalar| b.fact(scalar).ints()?.pop()).collect();
    match known {
        Some(values) => b.ints(&values),
        None => b.concat(scalars.iter().map(|&scalar| b.unsqueeze(scalar, &[0])), 0),
    }
}

/// A size of 0 means 0 here.
pub fn reshape_to(b: &Builder, x: ValueId, sizes: &[ValueId]) -> ValueId {
    let may_be_empty = sizes.iter().any(|&size| b.fact(size).range.lo.value < 1);
    b.op_with(Op::Reshape, [x, vector(b, sizes)], may_be_empty.then(|| ("allowzero", 1.into())))
}

/// Appends axes of size 1.
pub fn with_trailing_axes(b: &Builder, x: ValueId, count: usize) -> ValueId {
    if count == 0 { x } else { b.unsqueeze(x, &(-(count as i64)..0).collect::<Vec<_>>()) }
}

/// `0, 1, ...` along an axis of `x`, in a shape that broadcasts with it.
pub fn positions(b: &Builder, x: ValueId, axis: usize) -> Option<ValueId> {
    let trailing = (b.rank(x)? as usize).checked_sub(axis + 1)?;
    Some(with_trailing_axes(b, b.count_to(size(b, x, axis), DType::I32), trailing))
}

/// Turns the indices that count from the end of an axis into those that count from its start.
pub fn from_start(b: &Builder, indices: ValueId, size: ValueId) -> Option<ValueId> {
    let dtype = b.dtype(indices)?;
    if b.fact(indices).range.lo.value >= 0 {
        return Some(indices);
    }
    let is_negative = b.op(Op::Less, [indices, b.number(dtype, 0.0)]);
    Some(b.op(Op::Where, [is_negative, b.op(Op::Add, [indices, b.cast(size, dtype)]), indices]))
}

/// Adds `count` elements at the end of an axis.
pub fn extended(b: &Builder, x: ValueId, axis: usize, count: ValueId, fill: ValueId) -> Option<ValueId> {
    let rank = b.rank(x)? as usize;
    let mut pads = vec![b.number(DType::I64, 0.0); 2 * rank];
    *pads.get_mut(rank + axis)? = count;
    Some(b.op(Op::Pad, [x, vector(b, &pads), fill]))
}

/// The first `count` elements along an axis.
pub fn prefix(b: &Builder, x: ValueId, axis: usize, count: ValueId) -> ValueId {
    b.op(Op::Slice, [x, b.ints(&[0]), vector(b, &[count]), b.ints(&[axis as i64])])
}

pub fn expand_as(b: &Builder, x: ValueId, other: ValueId) -> ValueId {
    b.op(Op::Expand, [x, b.op(Op::Shape, [other])])
}

/// An operator whose only attribute is its axis.
pub fn on_axis(b: &Builder, op: Op, operands: impl IntoIterator<Item = ValueId>, axis: usize) -> ValueId {
    b.op_with(op, operands, [("axis", (axis as i64).into())])
}

pub fn permuted(b: &Builder, x: ValueId, order: &[usize]) -> ValueId {
    if order.is_sorted() { x } else { b.transpose(x, &as_axes(order)) }
}

pub fn as_axes(axes: &[usize]) -> Vec<i64> {
    axes.iter().map(|&axis| axis as i64).collect()
}

/// Makes one axis of the first `count`.
pub fn merge_first(b: &Builder, x: ValueId, count: usize) -> Option<ValueId> {
    if count == 1 {
        return Some(x);
    }
    let sizes: Vec<_> = (0..b.rank(x)? as usize).map(|axis| size(b, x, axis)).collect();
    let (first, rest) = sizes.split_at_checked(count)?;
    Some(reshape_to(b, x, &[&[product(b, first.iter().copied())], rest].concat()))
}

/// A node's operator and attributes on other operands.
pub fn again(b: &Builder, node: &Node, inputs: Vec<Option<ValueId>>) -> ValueId {
    let result = b.value(node.op.name());
    b.push(Node { name: String::new(), inputs, outputs: vec![Some(result)], ..node.clone() });
    result
}

/// Moves the elements towards the end of an axis, or back for a negative distance. A Gather could do that
/// too, but TensorRT fuses a chain of them into code that doubles with each.
pub fn shifted(b: &Builder, x: ValueId, axis: usize, distance: i64, fill: ValueId) -> Option<ValueId> {
    let rank = b.rank(x)? as usize;
    let mut pads = vec![0; 2 * rank];
    *pads.get_mut(if distance < 0 { rank + axis } else { axis })? = distance.abs();
    let start = b.number(DType::I64, (-distance).max(0) as f64);
    let [start, end] = [start, b.op(Op::Add, [start, size(b, x, axis)])].map(|bound| vector(b, &[bound]));
    Some(b.op(Op::Slice, [b.op(Op::Pad, [x, b.ints(&pads), fill]), start, end, b.ints(&[axis as i64])]))
}

/// 1, 2, 4 and so on, below a length.
pub fn doublings(length: i64) -> impl Iterator<Item = i64> {
    (0..i32::BITS).map(|bit| 1 << bit).take_while(move |&distance| distance < length)
}

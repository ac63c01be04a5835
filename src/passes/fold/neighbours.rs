//! Nodes that become simpler with what is known of the nodes before them.

use crate::analysis::Dim;
use crate::graph::{Attribute, Kind, Node, Op, Tensor};
use crate::rewrite::{Context, Rewrite};

pub fn cast_like(b: &Context, node: &Node) -> Option<Rewrite> {
    let to = b.dtype(node.input(1)?)?;
    let cast = Node { op: Op::Cast, inputs: vec![node.input(0)], ..node.clone() };
    Some(cast.with("to", to.code().into()).into())
}

pub fn cast_of_cast(b: &Context, node: &Node) -> Option<Rewrite> {
    let between = node.input(0)?;
    let source = b.made_by(between, Op::Cast)?.input(0)?;
    let (from, via, to) = (b.dtype(source)?, b.dtype(between)?, b.dtype(node.output(0)?)?);
    let loses_nothing = match from.is_integer() {
        true => b.fact(source).range.fits(via),
        false => from.is_float() && via.is_float() && via.bits() > from.bits(),
    };
    if !loses_nothing || !(to.is_integer() || to.is_float()) {
        return None;
    }
    Some(node.clone().with_input(0, source).into())
}

pub fn transpose_of_transpose(b: &Context, node: &Node) -> Option<Rewrite> {
    let first = b.made_by(node.input(0)?, Op::Transpose)?;
    let (inner, outer) = (first.ints("perm")?, node.ints("perm")?);
    let perm =
        outer.iter().map(|&axis| inner.get(usize::try_from(axis).ok()?).copied()).collect::<Option<_>>()?;
    Some(node.clone().with_input(0, first.input(0)?).with("perm", Attribute::Ints(perm)).into())
}

/// Spells a computed shape with 0 for "as in the input" and -1 for "the rest".
pub fn reshape_to_constant(b: &Context, node: &Node) -> Option<Rewrite> {
    let asked = node.input(1)?;
    if b.tensor(asked).is_some() {
        return None;
    }
    let (input, result) = (b.fact(node.input(0)?), b.fact(node.output(0)?));
    let (input, result) = (input.shape.as_ref()?, result.shape.as_ref()?);
    let spell = |(axis, dim): (usize, &Dim)| match dim.known() {
        Some(size @ 1..) => size as i64,
        _ if input.get(axis) == Some(dim) => 0,
        _ => -1,
    };
    let shape: Vec<_> = result.iter().enumerate().map(spell).collect();
    // Beside a 0, the rest could be of any size. A -1 that the model had itself is no new risk.
    let had_rest =
        b.fact(asked).dims()?.iter().map(Dim::known).zip(&shape).any(|pair| pair == (Some(-1), &-1));
    let rest_is_defined =
        had_rest || result.iter().zip(&shape).all(|(dim, &spelt)| spelt == -1 || dim.is_at_least(1));
    if shape.iter().filter(|&&spelt| spelt == -1).count() > usize::from(rest_is_defined) {
        return None;
    }
    let constant = b.derive_constant(asked, "constant", Tensor::vector(&shape));
    Some(node.clone().with_input(1, constant).without("allowzero").into())
}

pub fn reshape_of_reshape(b: &Context, node: &Node) -> Option<Rewrite> {
    let operand = node.input(0)?;
    let mut source = operand;
    while let Some(earlier) = b.producer(source).filter(|earlier| earlier.op.is(Kind::Reshapes)) {
        source = earlier.input(0)?;
    }
    if source == operand {
        return None;
    }
    // A 0 would copy a size from another tensor than before.
    if b.fact(node.input(1)?).dims()?.iter().any(|dim| dim.range().contains(0)) {
        return None;
    }
    Some(node.clone().with_input(0, source).into())
}

//! Says the same with more, or with less, where a parser misreads what is left to a default.

use crate::analysis::{Analysis, Dim, SMALL};
use crate::graph::{Attribute, DType, Node, Op};
use crate::passes::Contract;
use crate::rewrite::{Context, Rewrite};

/// Some parsers refuse an attribute that they do not know even at its default, and exporters write it.
pub fn omit_unread(node: &Node, target: &Contract) -> Option<Rewrite> {
    let is_idle = |(name, value): &(&String, &Attribute)| {
        let is_default = node.op.row().attribute(name).is_some_and(|attribute| attribute.is_default(value));
        is_default && !target.reads_attribute(node.op, name)
    };
    let (name, _) = node.attributes.iter().find(is_idle)?;
    Some(node.clone().without(name).into())
}

/// Without a mode, every parser takes the linear one.
pub fn omit_linear_mode(_: &Context, node: &Node) -> Option<Rewrite> {
    (*node.attributes.get("mode")? == "linear".into()).then(|| node.clone().without("mode").into())
}

pub fn state_default(b: &Context, node: &Node) -> Option<Rewrite> {
    let name = match node.op {
        Op::RoiAlign => "sampling_ratio",
        // With one scale for the whole tensor, no axis is read.
        _ if b.fact(node.input(1)?).count() == Some(1) => return None,
        _ => "axis",
    };
    if node.attributes.contains_key(name) {
        return None;
    }
    Some(node.clone().with(name, node.attribute(name)?.clone()).into())
}

pub fn zero_point(b: &Context, node: &Node) -> Option<Rewrite> {
    if node.input(2).is_some() || !b.fact(node.input(0)?).is(DType::I8) {
        return None;
    }
    let zeros = b.op(Op::Expand, [b.number(DType::I8, 0.0), b.op(Op::Shape, [node.input(1)?])]);
    Some(node.clone().with_input(2, zeros).into())
}

pub fn trailing_blanks(_: &Context, node: &Node) -> Option<Rewrite> {
    let ends_in_blank = |list: &[Option<_>]| list.last() == Some(&None);
    // Split counts its results.
    let trims_results = ends_in_blank(&node.outputs) && node.op != Op::Split;
    if !ends_in_blank(&node.inputs) && !trims_results {
        return None;
    }
    let mut node = node.clone();
    while ends_in_blank(&node.inputs) {
        node.inputs.pop();
    }
    while trims_results && ends_in_blank(&node.outputs) {
        node.outputs.pop();
    }
    Some(node.into())
}

pub fn unused_results(b: &Context, node: &Node) -> Option<Rewrite> {
    let further = || node.outputs.iter().skip(1).flatten();
    if further().next().is_none() || further().any(|&id| b.use_count(id) > 0) {
        return None;
    }
    Some(Node { outputs: vec![node.output(0)], ..node.clone() }.into())
}

/// Outside training, and with a ratio of 0, a Dropout keeps all.
pub fn dropout_of_nothing(b: &Context, node: &Node) -> Option<Rewrite> {
    let may_train = node.input(2).is_some_and(|training| b.fact(training).range.exact() != Some(0));
    if may_train && b.fact(node.input(1)?).span.exact() != Some(0.0) {
        return None;
    }
    let x = node.input(0)?;
    Some(Rewrite::Values(vec![x, b.op(Op::Expand, [b.number(DType::Bool, 1.0), b.op(Op::Shape, [x])])]))
}

/// Gives the operands of a Where on sizes the shape of its result.
pub fn broadcast_sizes(b: &Context, node: &Node) -> Option<Rewrite> {
    let shape = b.fact(node.output(0)?).static_shape()?;
    let are_sizes = |id| b.fact(id).dims().is_some_and(|dims| dims.iter().all(Dim::is_size));
    let (yes, no) = (node.input(1)?, node.input(2)?);
    let is_whole = |id| b.fact(id).static_shape().as_ref() == Some(&shape);
    let is_constant = b.fact(node.output(0)?).ints().is_some();
    if is_constant || !node.operands().all(are_sizes) || is_whole(yes) && is_whole(no) {
        return None;
    }
    let sizes: Vec<_> = shape.iter().map(|&size| size as i64).collect();
    let whole = |id| b.op(Op::Expand, [id, b.ints(&sizes)]);
    Some(node.clone().with_input(1, whole(yes)).with_input(2, whole(no)).into())
}

pub fn slice_axes(b: &Context, node: &Node) -> Option<Rewrite> {
    if node.input(3).is_some() {
        return None;
    }
    let starts = b.fact(node.input(1)?);
    let axes: Vec<_> = (0..starts.count().filter(|&count| count <= SMALL)? as i64).collect();
    Some(node.clone().with_input(3, b.cast(b.ints(&axes), starts.dtype?)).into())
}

/// Whether a Squeeze leaves it to the sizes which axes go.
pub fn squeezes_any_axis(node: &Node, analysis: &Analysis) -> bool {
    node.input(1).is_none_or(|axes| analysis.fact(axes).count() == Some(0))
}

/// ONNX Runtime takes an empty list for none at all, and so does this.
pub fn squeeze_axes(b: &Context, node: &Node) -> Option<Rewrite> {
    if !squeezes_any_axis(node, &b.analysis()) {
        return None;
    }
    let x = node.input(0)?;
    let fact = b.fact(x);
    let shape = fact.shape.as_ref()?;
    if shape.iter().any(|dim| dim.known().is_none() && dim.range().contains(1)) {
        return None;
    }
    let axes: Vec<_> = (0..).zip(shape).filter(|(_, dim)| **dim == Dim::ONE).map(|(axis, _)| axis).collect();
    Some(if axes.is_empty() { x.into() } else { node.clone().with_input(1, b.ints(&axes)).into() })
}

pub fn kernel_shape(b: &Context, node: &Node) -> Option<Rewrite> {
    if node.ints("kernel_shape").is_some() {
        return None;
    }
    let weights = node.input(1)?;
    let sizes = (2..b.rank(weights)?).map(|axis| b.known_size(weights, axis)).collect::<Option<_>>()?;
    Some(node.clone().with("kernel_shape", Attribute::Ints(sizes)).into())
}

/// With its min above its max, a Clip gives the max for every element.
pub fn crossed_clip(b: &Context, node: &Node) -> Option<Rewrite> {
    let (min, max) = (node.input(1)?, node.input(2)?);
    let (low, high) = (b.fact(min), b.fact(max));
    let is_crossed = match low.is_integer() {
        true => low.range.lo.value > high.range.hi.value,
        false => low.span.lo > high.span.hi,
    };
    is_crossed.then(|| node.clone().with_input(1, max).into())
}

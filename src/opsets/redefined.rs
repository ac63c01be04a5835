//! The changes that a row only marks as `Redefined`, in both directions.

use std::borrow::Cow;

use super::Lack;
use super::facts::Facts;
use crate::analysis::{Dim, Fact};
use crate::diagnostic::Result;
use crate::graph::{Attribute, DType, Kind, Model, Node, Op, ValueId};
use crate::operators::{BROADCASTS_MASK, axis_index};
use crate::profile::Envelope;
use crate::rewrite::{Context, Rewrite, RewriteLog, Rule, rewrite};

/// What takes no knowledge of the operands.
pub fn upgrade(node: &mut Node, opset: i64) {
    match node.op {
        Op::Attention if opset < 24 && node.input(3).is_some() => {
            node.attributes.insert(BROADCASTS_MASK.into(), 1.into());
        }
        Op::Resize if opset < 11 => {
            // There was no region of interest.
            if node.inputs.len() == 2 {
                node.inputs.insert(1, None);
            }
            if opset < 10 && node.string("mode") == Some("nearest") {
                node.attributes.insert("nearest_mode".into(), "floor".into());
            }
        }
        // Neither has a form today, so they pass through untouched, and hold the model at its opset.
        Op::Scan if opset < 9 => node.op = Op::custom("", node.op.name()),
        Op::BatchNormalization if opset < 14 && node.results().count() > 1 => {
            node.op = Op::custom("", node.op.name());
        }
        _ => {}
    }
}

/// The rest. Until then, the nodes have results of the right shapes, which is all that analysis needs.
pub fn upgrade_with_facts(model: &mut Model) -> Result<()> {
    use Op::*;
    let rules = [
        (9, Rule::new("batch-norm-by-element", [BatchNormalization], batch_norm_by_element)),
        (10, Rule::new("dropout-mask", [Dropout], dropout_mask)),
        (11, Rule::new("element-type", [Clip, Pad], element_type)),
        (11, Rule::new("nearest-by-direction", [Resize], nearest_by_direction)),
        (13, Rule::new("softmax-of-several-axes", [Hardmax, LogSoftmax, Softmax], softmax_of_several_axes)),
        (21, Rule::new("scale-by-group", [GroupNormalization], scale_by_group)),
    ];
    let nodes = model.graph.all_nodes();
    let is_needed = |(since, rule): &(i64, Rule)| {
        model.opset() < *since && nodes.iter().any(|node| rule.ops().contains(&node.op))
    };
    let rules: Vec<_> = rules.into_iter().filter(is_needed).map(|(_, rule)| rule).collect();
    if !rules.is_empty() {
        rewrite(model, &Envelope::default(), rules, &mut RewriteLog::default())?;
    }
    Ok(())
}

/// With `spatial` off, each element of a sample had statistics of its own.
fn batch_norm_by_element(b: &Context, node: &Node) -> Option<Rewrite> {
    let is_spatial = node.int("spatial")? != 0;
    let [x, scale, bias, mean, variance] = [0, 1, 2, 3, 4].map(|index| node.input(index));
    // MXNet turned it off with one value for each channel all the same.
    if is_spatial || b.rank(scale?).is_none_or(|rank| rank == 1) {
        return Some(node.clone().without("spatial").into());
    }
    let epsilon = b.number(b.dtype(variance?)?, node.float("epsilon")?.into());
    let deviation = b.op(Op::Sqrt, [b.op(Op::Add, [variance?, epsilon])]);
    let unit = b.op(Op::Div, [b.op(Op::Sub, [x?, mean?]), deviation]);
    Some(Node::new(Op::Add, [b.op(Op::Mul, [unit, scale?]), bias?], node.output(0)?).into())
}

/// The mask had the type of the data.
fn dropout_mask(b: &Context, node: &Node) -> Option<Rewrite> {
    let mask = node.output(1)?;
    if b.use_count(mask) == 0 {
        return Some(Node { outputs: vec![node.output(0)], ..node.clone() }.into());
    }
    let is_done =
        b.values()[mask].declared.as_ref().is_some_and(|declared| declared.dtype() == Some(DType::Bool));
    if is_done {
        return None;
    }
    let (dtype, flags) = (b.dtype(node.input(0)?).unwrap_or(DType::F32), b.value("mask"));
    b.declare(flags, crate::graph::Type::Tensor { dtype: DType::Bool, shape: None });
    b.push(Node { outputs: vec![node.output(0), Some(flags)], ..node.clone() });
    Some(Node::cast(flags, dtype, mask).into())
}

/// The bounds of a Clip and the value of a Pad were FLOAT32, whatever the data was.
fn element_type(b: &Context, node: &Node) -> Option<Rewrite> {
    let dtype = b.dtype(node.input(0)?)?;
    let is_at_odds =
        |index: &usize| dtype != DType::F32 && node.input(*index).is_some_and(|id| b.fact(id).is(DType::F32));
    let index = (1..node.inputs.len()).find(is_at_odds)?;
    let value = b.tensor(node.input(index)?)?.floats()?.next()?;
    let value = match dtype.limits() {
        Some((least, greatest)) => {
            b.constant(crate::graph::Tensor::scalar(dtype, (value as i128).clamp(least, greatest)))
        }
        None if dtype.is_float() => b.number(dtype, value),
        None => return None,
    };
    Some(node.clone().with_input(index, value).into())
}

/// Opset 10 rounds a position down on an axis that grows, and up on one that shrinks.
fn nearest_by_direction(b: &Context, node: &Node) -> Option<Rewrite> {
    if node.string("mode") != Some("nearest") || node.attributes.contains_key("nearest_mode") {
        return None;
    }
    let scales = node.input(2)?;
    let rounding = |mode: &str| node.clone().with("nearest_mode", mode.into());
    if let Some(mode) = rounding_of_opset_10(&b.fact(scales)) {
        return Some(rounding(mode).into());
    }
    let (one, shrunk) = (b.number(DType::F32, 1.0), b.value("shrunk"));
    let shrink = rounding("ceil").with_input(2, b.op(Op::Min, [scales, one]));
    b.push(Node { outputs: vec![Some(shrunk)], ..shrink });
    Some(rounding("floor").with_input(0, shrunk).with_input(2, b.op(Op::Max, [scales, one])).into())
}

/// `None` if it may differ from axis to axis.
fn rounding_of_opset_10(scales: &Fact) -> Option<&'static str> {
    match scales.span {
        span if span.lo >= 1.0 => Some("floor"),
        span if span.hi <= 1.0 => Some("ceil"),
        _ => None,
    }
}

/// All axes from the given one on counted as one.
fn softmax_of_several_axes(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, axis, y) = (node.input(0)?, node.int("axis")?, node.output(0)?);
    let fact = b.fact(x);
    if axis == -1 || is_last_in_effect(&fact, axis) {
        return None;
    }
    let along_last = |rows| b.op_with(node.op, [rows], [("axis", (-1).into())]);
    let Some(shape) = &fact.shape else {
        return Some(flattened(b, node, x, axis, y).into());
    };
    let first = axis_index(axis, shape.len())?;
    let sizes: Option<Vec<i64>> = shape[first..].iter().map(|dim| dim.known()?.try_into().ok()).collect();
    if let Some(sizes) = sizes.filter(|sizes| !sizes.contains(&0)) {
        let (outer, count) = (vec![0; first], Dim::product(&shape[first..]).known()?.try_into().ok()?);
        let rows = along_last(b.reshape(x, &[&outer[..], &[count]].concat()));
        return Some(Node::new(Op::Reshape, [rows, b.ints(&[outer, sizes].concat())], y).into());
    }
    if node.op == Op::Hardmax {
        return Some(flattened(b, node, x, axis, y).into());
    }
    // These opsets cannot reshape to a size that may be 0, but they can reduce over several axes.
    let axes: Vec<_> = (first as i64..shape.len() as i64).collect();
    let shifted = b.op(Op::Sub, [x, b.reduce(Op::ReduceMax, x, &axes, true)]);
    let powers = b.op(Op::Exp, [shifted]);
    let total = b.reduce(Op::ReduceSum, powers, &axes, true);
    Some(match node.op {
        Op::Softmax => Node::new(Op::Div, [powers, total], y).into(),
        _ => Node::new(Op::Sub, [shifted, b.op(Op::Log, [total])], y).into(),
    })
}

/// Right for any shape, but it takes opset 14 to write it.
fn flattened(b: &Context, node: &Node, x: ValueId, axis: i64, y: ValueId) -> Node {
    let rows = b.op_with(Op::Flatten, [x], [("axis", axis.into())]);
    let rows = b.op_with(node.op, [rows], [("axis", (-1).into())]);
    Node::new(Op::Reshape, [rows, b.op(Op::Shape, [x])], y).with("allowzero", 1.into())
}

/// Whether all axes behind this one have a size of 1.
fn is_last_in_effect(fact: &Fact, axis: i64) -> bool {
    let Some(shape) = &fact.shape else { return false };
    axis_index(axis, shape.len()).is_some_and(|axis| shape[axis + 1..].iter().all(|dim| *dim == Dim::ONE))
}

/// Scale and bias were for each group. They are for each channel now, so each group becomes one.
fn scale_by_group(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, groups) = (node.input(0)?, node.int("num_groups").filter(|&groups| groups > 0)?);
    if has_one_channel_per_group(node, &b.fact(x)) {
        return None;
    }
    let (grouped, normalized) = (b.reshape(x, &[0, groups, -1]), b.value("normalized"));
    if !has_one_channel_per_group(node, &b.fact(grouped)) {
        return None;
    }
    b.push(Node { outputs: vec![Some(normalized)], ..node.clone() }.with_input(0, grouped));
    Some(Node::new(Op::Reshape, [normalized, b.op(Op::Shape, [x])], node.output(0)?).into())
}

fn has_one_channel_per_group(node: &Node, x: &Fact) -> bool {
    let channels = x.shape.as_ref().and_then(|shape| shape.get(1)?.known());
    channels.is_some() && channels == node.int("num_groups").map(i128::from)
}

/// Takes back what [`upgrade`] and [`upgrade_with_facts`] did, where the meaning allows it.
pub fn spell(node: &mut Cow<Node>, opset: i64, facts: &Facts) -> Result<(), Lack> {
    let operand = |index| node.input(index).map(|id| facts.fact(id));
    let is_float = |fact: &Fact| fact.dtype.is_some_and(DType::is_float);
    // For the forms that no rule writes, which only a model on its way down can have.
    let comes_from = |since| opset < since && since <= facts.model.opset();
    match node.op {
        Op::Attention if node.flag(BROADCASTS_MASK) => {
            if opset >= 24 {
                return Err(Lack::retired("with a mask that is broadcast over the keys"));
            }
            node.to_mut().attributes.remove(BROADCASTS_MASK);
        }
        Op::Attention if opset < 24 && node.input(3).is_some() => {
            return Err(Lack::until(24, "with a mask that may be shorter than the keys"));
        }
        Op::DFT if opset < 20 && node.input(2).is_none() => {
            node.to_mut().attributes.insert("axis".into(), (-2).into());
        }
        Op::GroupNormalization
            if opset < 21 && !operand(0).is_some_and(|x| has_one_channel_per_group(node, x)) =>
        {
            return Err(Lack::until(21, "with a scale for each channel"));
        }
        Op::Dropout if opset < 10 && node.output(1).is_some() => {
            return Err(Lack::until(10, "with a boolean mask"));
        }
        Op::Hardmax | Op::LogSoftmax | Op::Softmax if opset < 13 => {
            let axis = node.int("axis").unwrap_or_default();
            if axis != -1 && !operand(0).is_some_and(|x| is_last_in_effect(x, axis)) {
                return Err(Lack::until(13, "along an inner axis"));
            }
        }
        Op::Mod if comes_from(28) && !node.flag("fmod") && operand(0).is_some_and(is_float) => {
            return Err(Lack::until(28, "on floats without fmod"));
        }
        op if op.is(Kind::Quantizes)
            && comes_from(13)
            && operand(1).is_some_and(|scale| scale.count() != Some(1)) =>
        {
            return Err(Lack::until(13, "with a scale for each slice"));
        }
        Op::Resize if opset < 11 => spell_resize(node, opset, facts)?,
        Op::Split if opset >= 18 && node.input(1).is_none() && node.int("num_outputs").is_none() => {
            let parts = Attribute::Int(node.outputs.len() as i64);
            node.to_mut().attributes.insert("num_outputs".into(), parts);
        }
        Op::Custom(custom) if custom.domain.is_empty() => match Op::standard(&custom.name) {
            Some(Op::Scan) if opset >= 9 => return Err(Lack::retired("with a batch axis")),
            Some(Op::BatchNormalization) if opset >= 14 => {
                return Err(Lack::retired("with saved statistics"));
            }
            _ => {}
        },
        _ => {}
    }
    Ok(())
}

fn spell_resize(node: &mut Cow<Node>, opset: i64, facts: &Facts) -> Result<(), Lack> {
    let Some(scales) = node.input(2).map(|id| facts.fact(id)) else { return Ok(()) };
    if opset < 10 && scales.span.lo < 1.0 && scales.span.lo > 0.0 && facts.model.opset() >= 10 {
        return Err(Lack::until(10, "that shrinks"));
    }
    let rounding = if opset < 10 { Some("floor") } else { rounding_of_opset_10(scales) };
    if node.string("mode") == Some("nearest") && node.string("nearest_mode") != rounding {
        return Err(Lack::until(11, "with this nearest_mode"));
    }
    node.to_mut().attributes.remove("nearest_mode");
    Ok(())
}

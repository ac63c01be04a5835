//! Nodes and operands that have no effect.

use crate::analysis::Range;
use crate::graph::{DType, Node, Op};
use crate::rewrite::{Context, Rewrite};

pub fn known_branch(b: &Context, node: &Node) -> Option<Rewrite> {
    let branch = node.graph(b.analysis().taken_branch(node)?)?;
    b.extend(branch.nodes.clone());
    Some(Rewrite::Values(branch.outputs.iter().map(|output| output.value).collect()))
}

pub fn single_operand(_: &Context, node: &Node) -> Option<Rewrite> {
    first_operand_if(node.inputs.len() == 1, node)
}

pub fn cast(b: &Context, node: &Node) -> Option<Rewrite> {
    first_operand_if(b.fact(node.input(0)?).is(b.dtype(node.output(0)?)?), node)
}

pub fn pad(b: &Context, node: &Node) -> Option<Rewrite> {
    let pads = b.fact(node.input(1)?).ints()?;
    first_operand_if(pads.iter().all(|&pad| pad == 0), node)
}

pub fn transpose(b: &Context, node: &Node) -> Option<Rewrite> {
    first_operand_if(node.ints("perm")?.iter().copied().eq(0..b.rank(node.input(0)?)?), node)
}

pub fn dropout(b: &Context, node: &Node) -> Option<Rewrite> {
    let may_train = node.input(2).is_some_and(|training| b.fact(training).range.exact() != Some(0));
    let uses_mask = node.output(1).is_some_and(|mask| b.use_count(mask) > 0);
    first_operand_if(!may_train && !uses_mask, node)
}

pub fn slice(b: &Context, node: &Node) -> Option<Rewrite> {
    if node.input(4).is_some_and(|steps| b.fact(steps).range.lo.value <= 0) {
        return None;
    }
    operand_of_same_shape(b, node, 0)
}

pub fn same_shape(b: &Context, node: &Node) -> Option<Rewrite> {
    if node.outputs.len() > 1 {
        return None;
    }
    operand_of_same_shape(b, node, 0)
}

/// Adding a float zero is not among these: it turns -0 into +0.
pub fn neutral_operand(b: &Context, node: &Node) -> Option<Rewrite> {
    let is_all = |index, value: i8| {
        let Some(tensor) = node.input(index).and_then(|id| b.tensor(id)) else { return false };
        match (tensor.ints(), tensor.floats()) {
            (Some(mut ints), _) => ints.all(|element| element == value.into()),
            (_, Some(mut floats)) => value != 0 && floats.all(|element| element == f64::from(value)),
            _ => false,
        }
    };
    let other = match node.op {
        Op::Mul | Op::And | Op::Div | Op::Pow if is_all(1, 1) => 0,
        Op::Add | Op::Or | Op::Sub if is_all(1, 0) => 0,
        Op::Mul | Op::And | Op::Where if is_all(0, 1) => 1,
        Op::Add | Op::Or if is_all(0, 0) => 1,
        Op::Where if is_all(0, 0) => 2,
        _ => return None,
    };
    operand_of_same_shape(b, node, other)
}

/// Exporters spell "no limit" as the extreme of INT64, which is no reason to refuse a model.
pub fn limit(b: &Context, node: &Node) -> Option<Rewrite> {
    if node.inputs.len() != 2 {
        return None;
    }
    let never_binds = |&(data, limit): &(usize, usize)| {
        let (low, high) = if node.op == Op::Min { (data, limit) } else { (limit, data) };
        is_at_most(b, node, low, high) && node.input(limit).is_some_and(|id| b.tensor(id).is_some())
    };
    let (data, _) = [(0, 1), (1, 0)].into_iter().find(never_binds)?;
    operand_of_same_shape(b, node, data)
}

/// Like [`limit`]. A bound that fits INT32 does no harm, and stays.
pub fn clip_bound(b: &Context, node: &Node) -> Option<Rewrite> {
    let (data, min, max) = (0, 1, 2);
    let is_wide = |index| integer_range(b, node, index).is_some_and(|range| !range.fits(DType::I32));
    let max_never_binds =
        is_at_most(b, node, data, max) && (node.input(min).is_none() || is_at_most(b, node, min, max));
    let idle = if is_wide(min) && is_at_most(b, node, min, data) {
        min
    } else if is_wide(max) && max_never_binds {
        max
    } else {
        return None;
    };
    Some(node.clone().with_input(idle, None).into())
}

fn first_operand_if(is_idle: bool, node: &Node) -> Option<Rewrite> {
    is_idle.then_some(node.input(0)?.into())
}

/// The operand stands for the result, provided that broadcasting leaves its shape alone.
fn operand_of_same_shape(b: &Context, node: &Node, index: usize) -> Option<Rewrite> {
    let (operand, result) = (node.input(index)?, node.output(0)?);
    (b.fact(operand).shape.as_ref()? == b.fact(result).shape.as_ref()?).then_some(operand.into())
}

fn integer_range(b: &Context, node: &Node, index: usize) -> Option<Range> {
    let fact = b.fact(node.input(index)?);
    fact.is_integer().then_some(fact.range)
}

/// Whether no element of one integer operand exceeds any of another.
fn is_at_most(b: &Context, node: &Node, low: usize, high: usize) -> bool {
    match (integer_range(b, node, low), integer_range(b, node, high)) {
        (Some(low), Some(high)) => low.hi.value <= high.lo.value,
        _ => false,
    }
}

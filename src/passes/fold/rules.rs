//! Local rewrites. Each gives bit for bit the same result, and leaves fewer or simpler nodes.

use rustc_hash::FxHashMap;

use super::sequences;
use crate::analysis::{Analysis, Dim, Fact};
use crate::graph::{Attribute, DType, Kind, Node, Op, Tensor, ValueId, Values};

type Rule = fn(&mut Context) -> Option<Rewrite>;

const RULES: &[Rule] = &[
    no_op,
    neutral_operand,
    limit_that_never_binds,
    cast_like,
    cast_of_cast,
    transpose_of_transpose,
    reshape_to_constant,
    reshape_of_reshape,
    sequences::split_to_items,
    sequences::insert_item,
    sequences::read_items,
];

pub enum Rewrite {
    /// The node's first result is this existing value, and any others are unused.
    Value(ValueId),
    /// These nodes define the same results.
    Nodes(Vec<Node>),
}

/// A node whose operands and results have facts.
pub struct Context<'a> {
    pub node: &'a Node,
    pub opset: i64,
    pub values: &'a mut Values,
    pub analysis: &'a Analysis<'a>,
    pub producers: &'a FxHashMap<ValueId, Node>,
    pub uses: &'a FxHashMap<ValueId, usize>,
}

pub fn rewrite(context: &mut Context) -> Option<Rewrite> {
    RULES.iter().find_map(|rule| rule(context))
}

impl<'a> Context<'a> {
    pub fn operand(&self, index: usize) -> Option<&'a Fact> {
        Some(self.analysis.fact(self.node.input(index)?))
    }

    pub fn producer(&self, index: usize) -> Option<&'a Node> {
        self.producers.get(&self.node.input(index)?)
    }

    fn result(&self) -> Option<&'a Fact> {
        Some(self.analysis.fact(self.node.output(0)?))
    }

    /// The result is this operand, provided that broadcasting leaves its shape alone.
    fn just(&self, index: usize) -> Option<Rewrite> {
        let (operand, result) = (self.operand(index)?, self.result()?);
        (operand.shape.is_some() && operand.shape == result.shape)
            .then_some(Rewrite::Value(self.node.input(index)?))
    }

    fn with_operand(&self, index: usize, value: ValueId) -> Node {
        let mut node = self.node.clone();
        node.inputs[index] = Some(value);
        node
    }
}

fn no_op(context: &mut Context) -> Option<Rewrite> {
    let node = context.node;
    let all = |index, attribute, holds: fn(i64) -> bool| match node.input(index) {
        Some(_) => {
            context.operand(index).and_then(Fact::ints).is_some_and(|values| values.into_iter().all(holds))
        }
        None => node.ints(attribute).unwrap_or_default().iter().copied().all(holds),
    };
    let is_no_op = match node.op {
        Op::Identity => true,
        Op::Concat | Op::Max | Op::Mean | Op::Min | Op::Sum => node.inputs.len() == 1,
        Op::Cast => context.operand(0)?.is(context.result()?.dtype?),
        Op::Pad => all(1, "pads", |pad| pad == 0),
        Op::Transpose => {
            node.ints("perm")?.iter().copied().eq(0..context.operand(0)?.shape.as_ref()?.len() as i64)
        }
        Op::Dropout => {
            all(2, "", |training| training == 0)
                && node.output(1).is_none_or(|mask| !context.uses.contains_key(&mask))
        }
        Op::Slice if all(4, "", |step| step > 0) => return context.just(0),
        Op::Split if node.outputs.len() == 1 => return context.just(0),
        Op::Expand | Op::Tile => return context.just(0),
        _ if node.op.is(Kind::Reshapes) => return context.just(0),
        _ => false,
    };
    is_no_op.then_some(Rewrite::Value(node.input(0)?))
}

/// Adding a float zero is not among these: it turns -0 into +0.
fn neutral_operand(context: &mut Context) -> Option<Rewrite> {
    let is_all = |index, value: i8| {
        let constant = context.node.input(index).and_then(|id| context.values.constant(id));
        constant.is_some_and(|tensor| match (tensor.ints(), tensor.floats()) {
            (Some(mut ints), _) => ints.all(|element| element == value.into()),
            (_, Some(mut floats)) => value != 0 && floats.all(|element| element == f64::from(value)),
            _ => false,
        })
    };
    match context.node.op {
        Op::Mul | Op::And | Op::Div | Op::Pow if is_all(1, 1) => context.just(0),
        Op::Add | Op::Or | Op::Sub if is_all(1, 0) => context.just(0),
        Op::Mul | Op::And | Op::Where if is_all(0, 1) => context.just(1),
        Op::Add | Op::Or if is_all(0, 0) => context.just(1),
        Op::Where if is_all(0, 0) => context.just(2),
        _ => None,
    }
}

/// Exporters spell "no limit" as the extreme of INT64, which is no reason to refuse a model.
fn limit_that_never_binds(context: &mut Context) -> Option<Rewrite> {
    let node = context.node;
    let range = |index| context.operand(index).filter(|fact| fact.is_integer()).map(|fact| fact.range);
    let is_constant = |index| node.input(index).is_some_and(|id| context.values.constant(id).is_some());
    let is_below = |a, b| range(a).zip(range(b)).is_some_and(|(a, b)| a.hi.value <= b.lo.value);
    match (node.op, node.inputs.len()) {
        (Op::Min, 2) => {
            context.just([(0, 1), (1, 0)].into_iter().find(|&(a, b)| is_constant(b) && is_below(a, b))?.0)
        }
        (Op::Max, 2) => {
            context.just([(0, 1), (1, 0)].into_iter().find(|&(a, b)| is_constant(b) && is_below(b, a))?.0)
        }
        (Op::Clip, _) => {
            let is_idle = |index| match index {
                1 => is_below(1, 0),
                _ => is_below(0, 2) && (node.input(1).is_none() || is_below(1, 2)),
            };
            let index = [1, 2]
                .into_iter()
                .find(|&index| is_idle(index) && !range(index).is_some_and(|r| r.fits(DType::I32)))?;
            let mut clip = node.clone();
            clip.inputs[index] = None;
            Some(Rewrite::Nodes(vec![clip]))
        }
        _ => None,
    }
}

fn cast_like(context: &mut Context) -> Option<Rewrite> {
    let to = context.operand(1).filter(|_| context.node.op == Op::CastLike)?.dtype?;
    let cast = Node { op: Op::Cast, inputs: vec![context.node.input(0)], ..context.node.clone() };
    Some(Rewrite::Nodes(vec![cast.with("to", Attribute::Int(to.code()))]))
}

fn cast_of_cast(context: &mut Context) -> Option<Rewrite> {
    let source =
        context.producer(0).filter(|first| first.op == Op::Cast && context.node.op == Op::Cast)?.input(0)?;
    let (fact, via, to) =
        (context.analysis.fact(source), context.operand(0)?.dtype?, context.result()?.dtype?);
    let from = fact.dtype?;
    let loses_nothing = match from.is_integer() {
        true => fact.range.fits(via),
        false => from.is_float() && via.is_float() && via.bits() > from.bits(),
    };
    (loses_nothing && (to.is_integer() || to.is_float()))
        .then(|| Rewrite::Nodes(vec![context.with_operand(0, source)]))
}

fn transpose_of_transpose(context: &mut Context) -> Option<Rewrite> {
    let first =
        context.producer(0).filter(|first| first.op == Op::Transpose && context.node.op == Op::Transpose)?;
    let (inner, outer) = (first.ints("perm")?, context.node.ints("perm")?);
    let perm =
        outer.iter().map(|&axis| inner.get(usize::try_from(axis).ok()?).copied()).collect::<Option<_>>()?;
    Some(Rewrite::Nodes(vec![context.with_operand(0, first.input(0)?).with("perm", Attribute::Ints(perm))]))
}

/// Spells a computed shape with 0 for "as in the input" and -1 for "the rest".
fn reshape_to_constant(context: &mut Context) -> Option<Rewrite> {
    let shape_operand = context
        .node
        .input(1)
        .filter(|&id| context.node.op == Op::Reshape && context.values.constant(id).is_none())?;
    let (input, result) = (context.operand(0)?.shape.as_ref()?, context.result()?.shape.as_ref()?);
    let spell = |(axis, dim): (usize, &Dim)| match dim.known() {
        Some(size @ 1..) => size as i64,
        _ if input.get(axis) == Some(dim) => 0,
        _ => -1,
    };
    let shape: Vec<_> = result.iter().enumerate().map(spell).collect();
    // Beside a 0, the rest could be of any size. A -1 that the model had itself is no new risk.
    let had_rest =
        context.operand(1)?.dims()?.iter().map(Dim::known).zip(&shape).any(|pair| pair == (Some(-1), &-1));
    let rest_is_defined =
        had_rest || result.iter().zip(&shape).all(|(dim, &spelt)| spelt == -1 || dim.is_at_least(1));
    if shape.iter().filter(|&&spelt| spelt == -1).count() > usize::from(rest_is_defined) {
        return None;
    }
    let constant = context.values.derive_constant(shape_operand, "constant", Tensor::vector(&shape));
    let mut reshape = context.with_operand(1, constant);
    reshape.attributes.remove("allowzero");
    Some(Rewrite::Nodes(vec![reshape]))
}

fn reshape_of_reshape(context: &mut Context) -> Option<Rewrite> {
    let first =
        context.producer(0).filter(|first| first.op.is(Kind::Reshapes) && context.node.op == Op::Reshape)?;
    let copies_a_size = context.operand(1)?.dims()?.iter().any(|dim| dim.range().contains(0));
    (!copies_a_size).then_some(Rewrite::Nodes(vec![context.with_operand(0, first.input(0)?)]))
}

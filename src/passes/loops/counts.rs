//! What follows from counting the turns of a loop.

use crate::analysis::Dim;
use crate::graph::{DType, Graph, Node, Op, ValueId};
use crate::operators::{axis_index, states};
use crate::rewrite::{Context, Rewrite};

/// A longer list of places would not be folded.
const MAX_WINDOW: i128 = 1 << 16;
/// FLOAT32 has every integer up to this.
const MAX_EXACT: i128 = 1 << 24;

/// `while i < n: i += step` gets a count in the place of its condition.
pub fn count_turns(b: &Context, node: &Node) -> Option<Rewrite> {
    let (body, condition) = (node.graph("body")?, node.input(1)?);
    let test = producer(body, body.outputs[0].value).filter(|test| test.op == Op::Less)?;
    let (first, step) = counter(b, node, test.input(0)?)?;
    let end = match b.fact(test.input(1)?).constant() {
        Some(tensor) => b.constant(tensor),
        None => test.input(1).filter(|end| !body.definitions().contains(end))?,
    };
    let (from, to) = (number(b, first)?, number(b, end)?);
    let starts_with_same_test = b.made_by(condition, Op::Less).is_some_and(|less| {
        less.operands().map(|id| number(b, id)).eq([Some(from.clone()), Some(to.clone())])
    });
    let is_true = b.fact(condition).range.exact() == Some(1);
    if !(starts_with_same_test || is_true) || !from.is_size() || !to.is_size() {
        return None;
    }
    let scalar = |id| b.cast(b.reshape(id, &[]), DType::I64);
    let integer = |value: i32| b.number(DType::I64, value.into());
    let distance = b.op(Op::Sub, [scalar(end), scalar(first)]);
    let steps = b.op(Op::Div, [b.op(Op::Add, [distance, integer(step - 1)]), integer(step)]);
    let mut turns = b.op(Op::Max, [steps, integer(is_true.into())]);
    let may_cut_short = |&limit: &ValueId| b.fact(limit).range.lo.value < b.fact(turns).range.hi.value;
    if let Some(limit) = node.input(0).filter(may_cut_short) {
        turns = b.op(Op::Min, [turns, scalar(limit)]);
    }
    let truth = b.reshape(b.number(DType::Bool, 1.0), &vec![1; b.rank(body.outputs[0].value)? as usize]);
    let mut counted = node.clone().with_input(0, turns).with_input(1, truth);
    counted.graph_mut("body")?.outputs[0].value = truth;
    Some(counted.into())
}

/// The first value and the step of the state whose next value this is, if it counts up.
fn counter(b: &Context, node: &Node, next: ValueId) -> Option<(ValueId, i32)> {
    let body = node.graph("body")?;
    let is_next = |index: usize| body.original(body.outputs[index].value) == body.original(next);
    let state = states(node).into_iter().find(|state| is_next(state.next))?;
    let sum = producer(body, next).filter(|sum| sum.op == Op::Add && sum.input(0) == Some(state.current))?;
    let step = i32::try_from(number(b, sum.input(1)?)?.known()?).ok().filter(|&step| step > 0)?;
    Some((node.input(state.initial)?, step))
}

/// A Slice such as `x[i:i + 2]` that stays inside `x` becomes a Gather, which shows that its size is fixed.
pub fn gather_windows(b: &Context, node: &Node) -> Option<Rewrite> {
    let (body, turns) = (node.graph("body")?, b.analysis().turns(node)?);
    let turn = number(b, body.inputs[0]).filter(|_| turns.known().is_none())?;
    // In any turn that runs, the count is the Loop's operand itself.
    let turns_left = count(b, node.input(0)?)?.plus(-1).sub(&turn);
    let (place, (axis, length)) = (body.nodes.iter().enumerate())
        .find_map(|(place, slice)| Some((place, window(b, slice, &turn, &turns_left)?)))?;
    let slice = &body.nodes[place];
    let start = slice.input(1)?;
    let offsets = b.count_to(b.number(DType::I64, length as f64), b.dtype(start)?);
    let places = b.value("places");
    let gather = Node::new(Op::Gather, [slice.input(0)?, places], slice.output(0)?).with("axis", axis.into());
    let mut node = node.clone();
    node.graph_mut("body")?
        .nodes
        .splice(place..=place, [Node::new(Op::Add, [start, offsets], places), gather]);
    Some(node.into())
}

/// The axis and the length of a Slice that moves on with each turn, and is still whole in the last.
fn window(b: &Context, slice: &Node, turn: &Dim, turns_left: &Dim) -> Option<(i64, i128)> {
    let operand = |index| number(b, slice.input(index)?);
    if slice.op != Op::Slice || slice.input(4).is_some() && operand(4)? != Dim::ONE {
        return None;
    }
    let (start, end, shape) = (operand(1)?, operand(2)?, b.fact(slice.input(0)?).shape.clone()?);
    let axis = axis_index(operand(3)?.known()?.try_into().ok()?, shape.len())?;
    let length = end.sub(&start).known().filter(|length| (1..=MAX_WINDOW).contains(length))?;
    let is_inside = start.sub(turn).is_at_least(0) && end.add(turns_left).is_at_most(&shape[axis]);
    let is_hidden = b.known_size(slice.output(0)?, axis as i64).is_none();
    (is_inside && is_hidden).then_some((axis as i64, length))
}

/// PyTorch computes the length of `range(start, end)` in floats, which keep a small integer as it is.
fn count(b: &Context, id: ValueId) -> Option<Dim> {
    let through_floats = || {
        let ceil = b.made_by(b.made_by(id, Op::Cast)?.input(0)?, Op::Ceil)?;
        let float = ceil.input(0).filter(|&float| b.fact(float).is(DType::F32))?;
        let exact = number(b, b.made_by(float, Op::Cast)?.input(0)?)?;
        (exact.is_at_least(-MAX_EXACT) && exact.range().hi.value <= MAX_EXACT).then_some(exact)
    };
    through_floats().or_else(|| number(b, id))
}

/// The only element of an integer tensor.
fn number(b: &Context, id: ValueId) -> Option<Dim> {
    let [dim] = b.fact(id).dims()?.try_into().ok()?;
    Some(dim)
}

fn producer(body: &Graph, id: ValueId) -> Option<&Node> {
    let id = body.original(id);
    body.nodes.iter().find(|node| node.output(0) == Some(id))
}

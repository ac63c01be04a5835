//! Loops in the forms that TensorRT takes.

use crate::graph::{DType, Node, Op, Output, Tensor, Type};
use crate::operators::{axis_index, states};
use crate::passes::Contract;
use crate::passes::loops::{join_rows, sole_update, stack_instead};
use crate::rewrite::{Context, Rewrite};

/// PyTorch writes every `for` with such a condition. TensorRT cannot tune a loop that has one, and
/// 8.5 crashes on some.
pub fn drop_idle_condition(b: &Context, node: &Node) -> Option<Rewrite> {
    let is_counted = node.input(0).is_some();
    (is_counted && b.analysis().has_idle_condition(node)).then(|| node.clone().with_input(1, None).into())
}

/// The parser only gives a body the condition if the loop has one. It is true in any turn that runs.
pub fn condition_as_constant(b: &Context, node: &Node) -> Option<Rewrite> {
    let body = node.graph("body")?;
    let condition = body.inputs[1];
    if node.input(1).is_some() || !body.use_counts().contains_key(&condition) {
        return None;
    }
    let shape = vec![1; b.rank(condition).unwrap_or(0) as usize];
    let (truth, mut node) = (b.constant(Tensor::from_ints(DType::Bool, shape, [1])), node.clone());
    node.graph_mut("body")?.replace_uses(&|id| if id == condition { truth } else { id });
    Some(node.into())
}

/// TensorRT refuses some bodies that read their iteration number, but takes a counter that the
/// loop carries like any other value.
pub fn carry_iteration_number(b: &Context, node: &Node, target: &Contract) -> Option<Rewrite> {
    let body = node.graph("body")?;
    let iteration = body.inputs[0];
    if !body.use_counts().contains_key(&iteration) {
        return None;
    }
    let dtype = if target.has_int64() { DType::I64 } else { DType::I32 };
    let extents = b.values()[iteration].declared.as_ref().and_then(Type::shape).unwrap_or_default().to_vec();
    let [zero, one] =
        [0, 1].map(|value| b.constant(Tensor::from_ints(dtype, vec![1; extents.len()], [value])));
    let [counter, wide, next, turns] = ["counter", "iteration", "next", "turns"].map(|role| b.value(role));
    let declared = Type::tensor(dtype, extents);
    b.declare(counter, declared.clone());

    let (mut node, carried) = (node.clone(), body.inputs.len() - 2);
    let body = node.graph_mut("body")?;
    body.replace_uses(&|id| if id == iteration { wide } else { id });
    body.nodes.splice(..0, [Node::cast(counter, DType::I64, wide), Node::new(Op::Add, [counter, one], next)]);
    body.inputs.push(counter);
    body.outputs.insert(1 + carried, Output { name: "next".into(), value: next, declared: Some(declared) });
    node.inputs.resize(2 + carried, None);
    node.inputs.push(Some(zero));
    node.outputs.insert(carried, Some(turns));
    Some(node.into())
}

/// A loop that only appends to a tensor stacks the parts instead, since what it carries must keep its shape.
pub fn stack_appended_parts(b: &Context, node: &Node) -> Option<Rewrite> {
    let body = node.graph("body")?;
    let (index, concat) = states(node).iter().enumerate().find_map(|(index, state)| {
        Some((
            index,
            sole_update(body, state).filter(|update| update.op == Op::Concat && update.inputs.len() == 2)?,
        ))
    })?;
    let (part, initial) = (concat.input(1)?, node.input(2 + index)?);
    let axis = axis_index(concat.int("axis")?, b.rank(part)? as usize)? as i64;
    let (stack, mut results) = stack_instead(b, node, index, part)?;
    results[index] = b.concat([initial, join_rows(b, stack, axis)?], axis);
    Some(Rewrite::Values(results))
}

/// A Slice such as `x[i:i + 1]` moves with the turn. A builder takes that for a shape that changes.
pub fn moving_slice_as_gather(b: &Context, node: &Node) -> Option<Rewrite> {
    let (x, start) = (node.input(0)?, node.input(1)?);
    let [axis] = b.fact(node.input(3)?).ints()?.try_into().ok()?;
    let first = b.fact(start).dims()?.pop()?;
    let is_plain = node.input(4).is_none_or(|steps| b.fact(steps).ints() == Some(vec![1]));
    if !b.is_in_subgraph() || first.is_size() || !first.is_at_least(0) || !is_plain {
        return None;
    }
    let length = b.known_size(node.output(0)?, axis).filter(|&length| length > 0)?;
    let places = b.op(Op::Add, [start, b.count_to(b.number(DType::I64, length as f64), b.dtype(start)?)]);
    Some(b.op_with(Op::Gather, [x, places], [("axis", axis.into())]).into())
}

/// Puts an Identity between an input and the Loop whose condition it is. Folding would undo that.
pub fn shield_condition(b: &Context, node: &Node) -> Option<Rewrite> {
    let condition = node.input(1).filter(|&condition| b.visible_inputs().any(|id| id == condition))?;
    Some(node.clone().with_input(1, b.op(Op::Identity, [condition])).into())
}

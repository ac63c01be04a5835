//! Loops in the forms that TensorRT takes.

use super::Lowered;
use crate::analysis::Builder;
use crate::graph::{DType, Node, Op, Output, Tensor, Type};
use crate::passes::Abilities;

/// Whether a Loop has a condition, and that is always true.
pub fn has_idle_condition(b: &Builder, node: &Node) -> bool {
    let (Some(body), Some(first)) = (node.graph("body"), node.input(1)) else { return false };
    let (is_true, next) = (|id| b.fact(id).range.exact() == Some(1), body.outputs[0].value);
    is_true(first) && (next == body.inputs[1] || is_true(next))
}

/// PyTorch writes every `for` with such a condition. TensorRT cannot tune a loop that has one, and
/// 8.5 crashes on some.
pub fn drop_idle_condition(b: &Builder, node: &Node, target: &Abilities) -> Option<Lowered> {
    let is_counted = node.op == Op::Loop && node.input(0).is_some();
    (is_counted && !target.follows_the_standard && has_idle_condition(b, node)).then(|| {
        let mut node = node.clone();
        node.inputs[1] = None;
        Lowered::Node(node)
    })
}

/// The parser only gives a body the condition if the loop has one. It is true in any turn that runs.
pub fn condition_as_constant(b: &Builder, node: &Node, target: &Abilities) -> Option<Lowered> {
    let is_affected = node.op == Op::Loop && node.input(1).is_none() && !target.follows_the_standard;
    let body = node.graph("body").filter(|_| is_affected)?;
    let condition = Some(body.inputs[1]).filter(|id| body.use_counts().contains_key(id))?;
    let shape = vec![1; b.rank(condition).unwrap_or(0) as usize];
    let (truth, mut node) = (b.constant(Tensor::from_ints(DType::Bool, shape, [1])), node.clone());
    node.graph_mut("body")?.replace_uses(&|id| if id == condition { truth } else { id });
    Some(Lowered::Node(node))
}

/// TensorRT refuses some bodies that read their iteration number, but takes a counter that the
/// loop carries like any other value.
pub fn carry_iteration_number(b: &Builder, node: &Node, target: &Abilities) -> Option<Lowered> {
    let body = node.graph("body").filter(|_| node.op == Op::Loop && !target.has_iteration_number)?;
    let iteration = Some(body.inputs[0]).filter(|id| body.use_counts().contains_key(id))?;
    let dtype = if target.has_int64 { DType::I64 } else { DType::I32 };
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
    Some(Lowered::Node(node))
}

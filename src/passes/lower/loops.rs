//! Loops in the forms that TensorRT takes.

use crate::analysis::Analysis;
use crate::graph::{DType, Node, Op, Output, Tensor, Type};
use crate::passes::Contract;
use crate::rewrite::{Context, Rewrite};

/// Whether a Loop has a condition, and that is always true.
pub fn has_idle_condition(node: &Node, analysis: &Analysis) -> bool {
    let (Some(body), Some(first)) = (node.graph("body"), node.input(1)) else { return false };
    let mut next = body.outputs[0].value;
    // A file cannot pass an input on without an Identity.
    for copy in body.nodes.iter().rev().filter(|node| node.op == Op::Identity) {
        if let Some(source) = copy.input(0).filter(|_| copy.output(0) == Some(next)) {
            next = source;
        }
    }
    let is_true = |id| analysis.fact(id).range.exact() == Some(1);
    is_true(first) && (next == body.inputs[1] || is_true(next))
}

/// PyTorch writes every `for` with such a condition. TensorRT cannot tune a loop that has one, and
/// 8.5 crashes on some.
pub fn drop_idle_condition(b: &Context, node: &Node) -> Option<Rewrite> {
    let is_counted = node.input(0).is_some();
    (is_counted && has_idle_condition(node, &b.analysis())).then(|| node.clone().with_input(1, None).into())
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

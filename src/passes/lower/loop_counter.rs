//! TensorRT refuses some bodies that read their iteration number, but takes a counter that the
//! loop carries like any other value.

use crate::graph::{DType, Node, Output, Tensor, Type, Values};
use crate::passes::Abilities;

pub fn carry_iteration_number(node: &mut Node, values: &mut Values, target: &Abilities) -> bool {
    let (is_loop, carried) = (node.kind() == "Loop", node.inputs.len().saturating_sub(2));
    let Some(body) = node.graph_mut("body").filter(|_| is_loop && !target.has_iteration_number) else {
        return false;
    };
    let iteration = body.inputs[0];
    if !body.use_counts().contains_key(&iteration) {
        return false;
    }
    let dtype = if target.has_int64 { DType::I64 } else { DType::I32 };
    let extents = values[iteration].declared.as_ref().and_then(Type::shape).unwrap_or_default().to_vec();
    let number = |value| Tensor::from_ints(dtype, vec![1; extents.len()], [value]);
    let (zero, one) = (
        values.derive_constant(iteration, "start", number(0)),
        values.derive_constant(iteration, "step", number(1)),
    );
    let [counter, wide, next, last] =
        ["counter", "int64", "next", "last"].map(|suffix| values.derive(iteration, suffix));
    let declared = Some(Type::tensor(dtype, extents));
    values[counter].declared = declared.clone();

    body.replace_uses(&|id| if id == iteration { wide } else { id });
    body.nodes.splice(..0, [Node::cast(counter, DType::I64, wide), Node::new("Add", [counter, one], next)]);
    body.inputs.push(counter);
    body.outputs.insert(1 + carried, Output { name: values[next].name.clone(), value: next, declared });
    node.inputs.resize(2 + carried, None);
    node.inputs.push(Some(zero));
    node.outputs.insert(carried, Some(last));
    true
}

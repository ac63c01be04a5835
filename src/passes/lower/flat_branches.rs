//! Results of an If whose size along one axis depends on the branch, as a cache's length does.

use crate::analysis::Dim;
use crate::graph::{Extent, Node, Op, Output, Type, ValueId};
use crate::rewrite::{Context, Rewrite};

const BRANCHES: [&str; 2] = ["then_branch", "else_branch"];

/// Such a result leaves both branches as a vector if another of its axes is dynamic, and gets its shape back outside.
pub fn flatten_result(b: &Context, node: &Node) -> Option<Rewrite> {
    let (index, shape) =
        (0..node.outputs.len()).find_map(|index| Some((index, shape_of(b, node, index)?)))?;
    let declared = Type::tensor(b.dtype(node.output(index)?)?, [Extent::Unknown]);
    let (mut choice, flat) = (node.clone(), b.ints(&[-1]));
    for name in BRANCHES {
        let (branch, vector) = (choice.graph_mut(name)?, b.value("vector"));
        let output = Output { name: "vector".into(), value: vector, declared: Some(declared.clone()) };
        let old = std::mem::replace(&mut branch.outputs[index], output);
        branch.nodes.push(Node::new(Op::Reshape, [old.value, flat], vector));
    }
    let mut results = b.all_results(choice);
    results[index] = b.op(Op::Reshape, [results[index], shape]);
    Some(Rewrite::Values(results))
}

/// The sizes on which the branches agree, and -1 for the other. No size may be 0, which would hide that one.
fn shape_of(b: &Context, node: &Node, index: usize) -> Option<ValueId> {
    let shape = |name| b.fact(node.graph(name)?.outputs.get(index)?.value).shape.clone();
    let (yes, no) = (shape(BRANCHES[0])?, shape(BRANCHES[1])?);
    let sizes: Vec<_> = yes.iter().zip(&no).map(|(yes, no)| (yes == no).then_some(yes)).collect();
    let shared = || sizes.iter().flatten();
    let is_exposed = shared().count() + 1 == sizes.len() && shared().any(|size| size.known().is_none());
    if yes.len() != no.len() || !is_exposed || !shared().all(|size| size.is_at_least(1)) {
        return None;
    }
    let sizes =
        sizes.iter().map(|size| size.map_or_else(|| Some(b.ints(&[-1])), |size| from_inputs(b, size)));
    Some(b.concat(sizes.collect::<Option<Vec<_>>>()?, 0))
}

/// A vector that holds a size, if that is fixed or an input has it.
fn from_inputs(b: &Context, size: &Dim) -> Option<ValueId> {
    if let Some(known) = size.known() {
        return Some(b.ints(&[known.try_into().ok()?]));
    }
    b.visible_inputs().find_map(|input| {
        let axis = b.fact(input).shape.as_ref()?.iter().position(|other| other == size)?;
        Some(b.unsqueeze(b.size(input, axis as i64), &[0]))
    })
}

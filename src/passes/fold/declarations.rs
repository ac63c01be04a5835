//! Brings the types that a model declares in line with what is inferred.

use crate::analysis::{Analysis, Dim, Fact};
use crate::graph::{Extent, Graph, Model, Node, Type, Values};

pub fn update(model: &mut Model, analysis: &Analysis) {
    // What can be inferred need not be declared, and so cannot go stale.
    for node in model.graph.all_nodes().into_iter().filter(|node| node.op.signature().is_some()) {
        for id in node.results().filter(|&id| analysis.fact(id).dtype.is_some()) {
            model.values[id].declared = None;
        }
    }
    declare_interface(model, analysis);
    correct_ranks(&mut model.graph, &mut model.values, analysis);
}

/// PyTorch declares a subgraph's ports by ONNX's inference, which gives the items of `unbind` an axis too many.
fn correct_ranks(graph: &mut Graph, values: &mut Values, analysis: &Analysis) {
    let correct = |declared: &mut Option<Type>, fact: &Fact| {
        let shapes = declared.as_ref().and_then(Type::shape).zip(fact.shape.as_ref());
        if shapes.is_some_and(|(declared, inferred)| declared.len() != inferred.len()) {
            refine(declared, fact, &[]);
        }
    };
    for subgraph in graph.nodes.iter_mut().flat_map(Node::subgraphs_mut) {
        subgraph.inputs.iter().for_each(|&id| correct(&mut values[id].declared, analysis.fact(id)));
        for output in &mut subgraph.outputs {
            correct(&mut output.declared, analysis.fact(output.value));
        }
        correct_ranks(subgraph, values, analysis);
    }
}

/// A dimension that every profile pins has been folded as a constant, so it is declared as one.
fn declare_interface(model: &mut Model, analysis: &Analysis) {
    let mut names = vec![];
    for &id in &model.graph.inputs {
        let (declared, fact) = (&mut model.values[id].declared, analysis.fact(id));
        refine(declared, fact, &[]);
        let extents = declared.as_ref().and_then(Type::shape).unwrap_or_default();
        let dims = fact.shape.iter().flatten().cloned().zip(extents.iter().cloned());
        names.extend(dims.filter(|(_, extent)| extent.fixed().is_none()));
    }
    for output in &mut model.graph.outputs {
        refine(&mut output.declared, analysis.fact(output.value), &names);
    }
}

fn refine(declared: &mut Option<Type>, fact: &Fact, inputs: &[(Dim, Extent)]) {
    let (Some(dtype), Some(shape), false) = (fact.dtype, &fact.shape, fact.is_container) else { return };
    let old = declared.as_ref().and_then(Type::shape).filter(|old| old.len() == shape.len());
    let extent = |(axis, dim): (usize, &Dim)| {
        let of_input = inputs.iter().find(|(input, _)| input == dim).map(|(_, extent)| extent);
        match (dim.known().and_then(|size| size.try_into().ok()), old.map(|old| &old[axis])) {
            (Some(size), _) => Extent::Fixed(size),
            (None, Some(named @ Extent::Named(_))) => named.clone(),
            (None, old) => of_input.or(old).cloned().unwrap_or(Extent::Unknown),
        }
    };
    *declared = Some(Type::tensor(dtype, shape.iter().enumerate().map(extent)));
}

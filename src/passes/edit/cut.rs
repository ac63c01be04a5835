//! Makes inner tensors into a model's inputs and outputs, and drops what is no longer needed.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::Edits;
use crate::analysis::{Analysis, Dim};
use crate::diagnostic::{Code, Error, Result, name_list, nearest_few};
use crate::graph::{Extent, Kind, Model, Names, Output, Tensor, Type, ValueId};
use crate::passes::remove_dead;
use crate::profile::{self, Envelope, Point, Profiles, Shapes};

/// Gives the shapes of what is left. The new inputs get those that they have inside the model.
pub fn cut(model: &mut Model, edits: &Edits, shapes: &Shapes) -> Result<Shapes> {
    if edits.inputs.is_empty() && edits.outputs.is_empty() {
        return Ok(shapes.clone());
    }
    let original = model.clone();
    let tensors = tensors_by_name(&original);
    let find = |flag, names: &[String]| -> Result<Vec<(String, ValueId)>> {
        let mut seen = FxHashSet::default();
        let distinct = names.iter().filter(|name| seen.insert(*name));
        distinct.map(|name| Ok((name.clone(), find_tensor(&original, &tensors, flag, name)?))).collect()
    };
    let (mut inputs, outputs) = (find("--inputs", &edits.inputs)?, find("--outputs", &edits.outputs)?);
    inputs.retain(|(_, id)| !original.graph.inputs.contains(id));

    let shapes_before = shapes.without(
        |name| inputs.iter().any(|(input, _)| input == name),
        |dimension| inputs.iter().any(|(input, _)| is_axis_of(input, dimension)),
    );
    let profiles = profile::bind(&original, &shapes_before, false, &mut vec![])?;
    let analysis = Analysis::of(&original, &Envelope::default());
    if !outputs.is_empty() {
        let output =
            |(name, value)| Output { name, value, declared: type_of(&original, &analysis, value, None) };
        model.graph.outputs = outputs.into_iter().map(output).collect();
    }
    if !inputs.is_empty() {
        fix_known_shapes(model, &Analysis::of(&original, &profiles.envelope()));
    }
    for (name, id) in &inputs {
        let declared = type_of(&original, &analysis, *id, Some(name)).ok_or_else(|| {
            Error::refused(
                Code::UnsupportedInterface,
                format!("the type of `{name}` is not known, so it cannot be an input"),
            )
        })?;
        let input = model.values.add(name);
        model.values[input].declared = Some(declared);
        model.graph.replace_uses(&|used| if used == *id { input } else { used });
        model.graph.inputs.push(input);
    }
    remove_dead(model);
    drop_unused_inputs(model, edits)?;

    let left = tensors_by_name(model);
    let is_gone = |name: &str| tensors.contains_key(name) && !left.contains_key(name);
    let is_gone_axis = |name: &str| has_axis(&original, name) && !has_axis(model, name);
    let mut shapes = shapes.without(is_gone, is_gone_axis);
    inherit_bounds(&mut shapes, &original, &profiles, &inputs);
    Ok(shapes)
}

/// Whether a dimension has the name that an open axis of a new input gets.
fn is_axis_of(input: &str, dimension: &str) -> bool {
    let axis = dimension.strip_prefix(input).and_then(|rest| rest.strip_prefix('_'));
    axis.is_some_and(|axis| axis.parse::<usize>().is_ok())
}

/// Those of the main graph, under the names that `kiln inspect --graph` shows.
fn tensors_by_name(model: &Model) -> BTreeMap<String, ValueId> {
    let names = Names::of(model);
    let results = model.graph.nodes.iter().flat_map(|node| node.results());
    let inner = model.graph.inputs.iter().copied().chain(results).map(|id| (names.get(id).into(), id));
    inner.chain(model.graph.outputs.iter().map(|output| (output.name.clone(), output.value))).collect()
}

fn find_tensor(
    model: &Model,
    tensors: &BTreeMap<String, ValueId>,
    flag: &str,
    name: &str,
) -> Result<ValueId> {
    if let Some(&id) = tensors.get(name) {
        return Ok(id);
    }
    let error = Error::refused(
        Code::UnknownName,
        format!("{flag} names `{name}`, which is no computed tensor of the main graph"),
    );
    Err(error.hint(match model.graph.nodes.iter().find(|node| node.name == name) {
        Some(node) => format!(
            "that is a node, which gives {}",
            name_list(node.results().map(|id| &model.values[id].name))
        ),
        None => format!(
            "the nearest names are {}",
            name_list(nearest_few(name, tensors.keys().map(String::as_str)))
        ),
    }))
}

/// An axis that equals one of an input keeps that name. Any other open one is named after `owner`, if there is one.
fn type_of(model: &Model, analysis: &Analysis, id: ValueId, owner: Option<&str>) -> Option<Type> {
    let fact = analysis.fact(id);
    let Some(dtype) = fact.dtype.filter(|_| !fact.is_container) else {
        return model.values[id].declared.clone();
    };
    let extent = |(axis, dim): (usize, &Dim)| match (dim.known(), analysis.input_dimension(model, dim), owner)
    {
        (Some(size), ..) => Extent::Fixed(size as u64),
        (None, Some(name), _) => Extent::Named(name.into()),
        (None, None, Some(owner)) => Extent::Named(format!("{owner}_{axis}")),
        (None, None, None) => Extent::Unknown,
    };
    Some(Type::Tensor {
        dtype,
        shape: fact.shape.as_ref().map(|shape| shape.iter().enumerate().map(extent).collect()),
    })
}

/// An input would otherwise stay for the sake of a shape that never changes.
fn fix_known_shapes(model: &mut Model, analysis: &Analysis) {
    let Model { graph, values, .. } = model;
    graph.nodes.retain(|node| {
        let known = node.output(0).filter(|_| node.op.is(Kind::ReadsShapeOnly)).and_then(|id| {
            let fact = analysis.fact(id);
            Some((id, Tensor::vector(&fact.ints()?).reshaped(fact.static_shape()?)?))
        });
        known.map(|(id, tensor)| (values[id].constant, values[id].declared) = (Some(tensor), None)).is_none()
    });
}

fn drop_unused_inputs(model: &mut Model, edits: &Edits) -> Result<()> {
    let uses = model.graph.use_counts();
    let is_idle =
        |name: &&String| !model.inputs().any(|(id, input)| input.name == **name && uses.contains_key(&id));
    if let Some(name) = edits.inputs.iter().find(is_idle) {
        return Err(Error::refused(
            Code::UnsupportedInterface,
            format!("--inputs names `{name}`, which no output needs"),
        )
        .hint("it lies behind the outputs, or before another of the inputs"));
    }
    model.graph.inputs.retain(|id| uses.contains_key(id));
    Ok(())
}

fn has_axis(model: &Model, name: &str) -> bool {
    let mut extents = model.inputs().filter_map(|(_, input)| input.declared.as_ref()?.shape()).flatten();
    extents.any(|extent| matches!(extent, Extent::Named(own) if own == name))
}

/// A new input that the user has not bounded takes the shapes that it has inside the model.
fn inherit_bounds(shapes: &mut Shapes, original: &Model, profiles: &Profiles, inputs: &[(String, ValueId)]) {
    if inputs.is_empty() {
        return;
    }
    for (index, spec) in shapes.profiles.iter_mut().enumerate() {
        let analyses = Point::ALL.map(|point| Analysis::of(original, &profiles.at(index, point)));
        for (name, id) in inputs {
            let is_bounded = spec.mentions(name, |dimension| is_axis_of(name, dimension));
            if let [Some(min), Some(opt), Some(max)] =
                analyses.each_ref().map(|at| at.fact(*id).static_shape())
                && !is_bounded
            {
                spec.bound_input(
                    name,
                    [min, opt, max].map(|shape| shape.into_iter().map(|size| size as i64).collect()),
                );
            }
        }
    }
}

//! Finds the stage that changed a result, and the place in the graph.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::data::Sample;
use crate::eval::Distance;
use crate::graph::{Model, Tensor, ValueId};
use crate::passes::reference_for;
use crate::pipeline::job::Stage;
use crate::pipeline::report::TensorError;

/// The elements that are kept of each tensor, evenly spread. All would not fit in memory.
const MAX_ELEMENTS: usize = 4096;
const MAX_LISTED: usize = 3;

struct Trace {
    /// The model as it ran.
    model: Model,
    output: Tensor,
    /// In the order in which they were computed: the shape and some of the elements.
    tensors: Vec<(ValueId, Vec<usize>, Tensor)>,
}

/// The last of `models` is known to be off. Gives the stage, and lines about the place.
pub fn find(
    models: &[(Stage, Model)],
    inputs: &Sample,
    output: &str,
    tolerance: f64,
    is_halved: bool,
) -> (Stage, Vec<String>) {
    let last = models[models.len() - 1].0;
    let Some(original) = trace(&models[0].1, inputs, output) else { return (last, vec![]) };
    let is_off = |trace: &Trace| {
        Distance::between(&trace.output, &original.output).is_some_and(|distance| distance.size() > tolerance)
    };
    let traces =
        models[1..].iter().filter_map(|(stage, model)| Some((*stage, trace(model, inputs, output)?)));
    // An error in one channel does not show in the norm, and then it is the last stage's.
    let Some((stage, changed)) = traces.into_iter().find(|(stage, trace)| is_off(trace) || *stage == last)
    else {
        return (last, vec![]);
    };
    let distances = changed.distances_from(&original);
    if stage == Stage::Lower && is_halved {
        return (stage, where_the_error_grows(&changed.model, &distances.into_iter().collect()));
    }
    let first = distances.into_iter().find(|(_, distance)| distance.size() > tolerance);
    let line = |(id, distance)| {
        format!("the first tensor that differs is `{}`: {distance}", changed.model.values[id].name)
    };
    (stage, first.map(line).into_iter().collect())
}

/// For the floats that both models have under one name. `None` if either cannot run.
pub fn of_each_tensor(original: &Model, changed: &Model, inputs: &Sample) -> Option<Vec<TensorError>> {
    let output = &original.graph.outputs.first()?.name;
    let (original, changed) = (trace(original, inputs, output)?, trace(changed, inputs, output)?);
    let error = |(id, distance): (ValueId, Distance)| {
        let relative_error = Some(distance.relative_error?).filter(|error| error.is_finite());
        Some(TensorError { tensor: changed.model.values[id].name.clone(), relative_error })
    };
    Some(changed.distances_from(&original).into_iter().filter_map(error).collect())
}

/// Rounding makes every tensor differ, so the first one says nothing.
fn where_the_error_grows(model: &Model, distances: &FxHashMap<ValueId, Distance>) -> Vec<String> {
    let (mut errors, mut steps) = (FxHashMap::<_, f64>::default(), vec![]);
    for node in model.graph.all_nodes() {
        let before = node.operands().filter_map(|id| errors.get(&id).copied()).fold(0.0, f64::max);
        for id in node.results() {
            let after = distances.get(&id).map_or(before, Distance::size);
            errors.insert(id, after);
            steps.extend((after > before).then_some((node, before, after)));
        }
    }
    steps.sort_by(|a, b| (b.2 - b.1).total_cmp(&(a.2 - a.1)));
    let line = |(node, before, after): (&crate::graph::Node, f64, f64)| {
        format!("the error grows from {before:.1e} to {after:.1e} in {}", node.describe(&model.values))
    };
    steps.into_iter().take(MAX_LISTED).map(line).collect()
}

impl Trace {
    /// For the tensors that the original has under the same name and with the same shape.
    fn distances_from(&self, original: &Self) -> Vec<(ValueId, Distance)> {
        let by_name: FxHashMap<_, _> = original
            .tensors
            .iter()
            .map(|(id, shape, tensor)| ((&original.model.values[*id].name, shape), tensor))
            .collect();
        let distance = |(id, shape, tensor): &(ValueId, Vec<usize>, Tensor)| {
            Some((*id, Distance::between(tensor, by_name.get(&(&self.model.values[*id].name, shape))?)?))
        };
        self.tensors.iter().filter_map(distance).collect()
    }
}

fn trace(model: &Model, inputs: &Sample, output: &str) -> Option<Trace> {
    let (reference, mut tensors, mut seen) = (reference_for(model).ok()?, vec![], FxHashSet::default());
    let mut outputs = reference.each_output(inputs, &mut |id, tensor| {
        let part = excerpt(tensor).filter(|_| seen.insert(id));
        tensors.extend(part.map(|part| (id, tensor.shape().into(), part)));
    });
    let index = model.graph.outputs.iter().position(|port| port.name == output)?;
    Some(Trace { model: reference.model().clone(), output: outputs.swap_remove(index).ok()?, tensors })
}

fn excerpt(tensor: &Tensor) -> Option<Tensor> {
    let width = Some(tensor.dtype().bits() / 8).filter(|&width| width > 0)?;
    // An odd step does not keep to one column.
    let elements: Vec<_> = tensor.data().chunks(width).step_by((tensor.len() / MAX_ELEMENTS) | 1).collect();
    Tensor::new(tensor.dtype(), vec![elements.len()], elements.concat().into())
}

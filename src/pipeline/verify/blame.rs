//! Finds the stage that changed a result, and the first tensor that it changed.

use rustc_hash::FxHashMap;

use crate::data::Sample;
use crate::eval::{self, Distance};
use crate::graph::{Model, Tensor};
use crate::passes::with_plain_operators;
use crate::pipeline::job::Stage;

/// The elements that are kept of each tensor, evenly spread. All would not fit in memory.
const MAX_ELEMENTS: usize = 4096;

struct Trace {
    output: Tensor,
    /// In the order in which they were computed: the name, the shape and some of the elements.
    tensors: Vec<(String, Vec<usize>, Tensor)>,
}

/// The last of `models` is known to be off. Gives a line about the tensor, if it finds one.
pub fn first_difference(
    models: &[(Stage, Model)],
    inputs: &Sample,
    output: &str,
    tolerance: f64,
) -> (Stage, Option<String>) {
    let is_off =
        |actual, right| Distance::between(actual, right).filter(|distance| distance.size() > tolerance);
    let last = models[models.len() - 1].0;
    let Some(original) = trace(&models[0].1, inputs, output) else { return (last, None) };
    let by_name: FxHashMap<_, _> =
        original.tensors.iter().map(|(name, shape, tensor)| ((name, shape), tensor)).collect();
    let traces: Vec<_> = models[1..]
        .iter()
        .filter_map(|(stage, model)| Some((*stage, trace(model, inputs, output)?)))
        .collect();
    let Some((stage, changed)) =
        traces.iter().find(|(_, trace)| is_off(&trace.output, &original.output).is_some())
    else {
        return (last, None);
    };
    let line = changed.tensors.iter().find_map(|(name, shape, tensor)| {
        Some(format!(
            "the first tensor that differs is `{name}`: {}",
            is_off(tensor, by_name.get(&(name, shape))?)?
        ))
    });
    (*stage, line)
}

fn trace(model: &Model, inputs: &Sample, output: &str) -> Option<Trace> {
    let (model, mut tensors, mut seen) =
        (with_plain_operators(model).ok()?, vec![], rustc_hash::FxHashSet::default());
    let outputs = eval::run(&model, inputs, &mut |id, tensor| {
        let is_first = seen.insert(id);
        tensors.extend(
            excerpt(tensor)
                .filter(|_| is_first)
                .map(|part| (model.values[id].name.clone(), tensor.shape().into(), part)),
        );
    });
    let index = model.graph.outputs.iter().position(|port| port.name == output)?;
    Some(Trace { output: outputs.ok()?.swap_remove(index), tensors })
}

fn excerpt(tensor: &Tensor) -> Option<Tensor> {
    let width = Some(tensor.dtype().bits() / 8).filter(|&width| width > 0)?;
    // An odd step does not keep to one column.
    let elements: Vec<_> = tensor.data().chunks(width).step_by((tensor.len() / MAX_ELEMENTS) | 1).collect();
    Tensor::new(tensor.dtype(), vec![elements.len()], elements.concat().into())
}

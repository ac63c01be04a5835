//! Finds the stretches of a model whose rounding errors grow too large on their way to the outputs.

use rustc_hash::FxHashSet;

use crate::data::Sample;
use crate::eval::Distance;
use crate::graph::{DType, Kind, Model, Tensor, ValueId};
use crate::passes::reference_for;

/// Each costs one run of the model.
const STRETCHES: usize = 12;

/// `halved` has the nodes that could be halved, in order, and `without` halves all but some of them.
/// `right` is what the FLOAT32 model gives for the sample.
pub fn too_sensitive(
    halved: &[ValueId],
    without: impl Fn(&FxHashSet<ValueId>) -> Model,
    (sample, right): (&Sample, &[Option<Tensor>]),
    half: DType,
) -> FxHashSet<ValueId> {
    // Half of what `--verify` allows, and once that is passed half again, since other inputs differ.
    let limit = if half == DType::F16 { 1e-2 } else { 5e-2 };
    let error = |kept: &FxHashSet<ValueId>| {
        let Ok(reference) = reference_for(&without(kept)) else { return f64::INFINITY };
        let outputs = reference.each_output(sample, &mut |_, _| {}).into_iter().zip(right);
        let errors = outputs.filter_map(|(actual, right)| {
            let right = right.as_ref().filter(|right| right.dtype().is_float())?;
            // A trial that fails, as on an index that rounding has moved, is as wrong as can be.
            actual.map_or(Some(f64::INFINITY), |actual| Some(Distance::between(&actual, right)?.size()))
        });
        errors.fold(0.0, f64::max)
    };
    let mut kept = FxHashSet::default();
    if halved.is_empty() || error(&kept) <= limit {
        return kept;
    }
    let error_of_only = |stretch: &[ValueId]| {
        error(&halved.iter().copied().filter(|id| stretch.binary_search(id).is_err()).collect())
    };
    let sorted = |stretch: &[ValueId]| {
        let mut stretch = stretch.to_vec();
        stretch.sort_unstable();
        (error_of_only(&stretch), stretch)
    };
    let mut stretches: Vec<_> = halved.chunks(halved.len().div_ceil(STRETCHES)).map(sorted).collect();
    stretches.sort_by(|a, b| a.0.total_cmp(&b.0));
    while let Some((_, worst)) = stretches.pop() {
        kept.extend(worst);
        // Errors of different stretches are independent, so their squares add up.
        let estimate = stretches.iter().map(|(error, _)| error * error).sum::<f64>().sqrt();
        if estimate <= limit && error(&kept) <= limit / 2.0 {
            break;
        }
    }
    kept
}

/// Where values are ranked or filtered, the least rounding may reorder an output, and harm nothing.
pub fn is_measurable(model: &Model) -> bool {
    !model.graph.all_nodes().iter().any(|node| node.op.is(Kind::Selects))
}

//! Measures how far rounding can move a model's outputs, by running it again with every float disturbed.

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::data::Sample;
use crate::eval::Reference;
use crate::graph::{Graph, Op, Tensor, ValueId};

/// Each seed runs with both signs, so that a near tie is broken the other way in one of the two.
const TRIALS: [(u64, f64); 4] = [(1, 1.0), (1, -1.0), (2, 1.0), (2, -1.0)];

/// For each trial, each output that it could compute. `amplitude` is the most that a value moves by, as a share
/// of itself.
pub fn disturbed_outputs(reference: &Reference, inputs: &Sample, amplitude: f64) -> Vec<Vec<Option<Tensor>>> {
    let ranked = ranked_values(&reference.model().graph);
    let trial = |&(seed, sign): &(u64, f64)| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut share = move || sign * amplitude * (2.0 * random.f64() - 1.0);
        let mut disturb = |id, tensor: &mut Tensor| {
            *tensor = disturbed(tensor, ranked.contains(&id), &mut share).unwrap_or_else(|| tensor.clone());
        };
        reference.each_output(inputs, &mut disturb).into_iter().map(Result::ok).collect()
    };
    TRIALS.par_iter().map(trial).collect()
}

/// Whole numbers stay, since they are sizes, masks and indices, and exact on any machine. But scores all move, so
/// that exact ties among them are broken.
fn disturbed(tensor: &Tensor, is_ranked: bool, share: &mut impl FnMut() -> f64) -> Option<Tensor> {
    let values = tensor.floats()?;
    let typical = || {
        let squares = values.clone().filter(|value| value.is_finite()).map(|value| value * value);
        (squares.sum::<f64>() / tensor.len() as f64).sqrt().max(f32::MIN_POSITIVE.into())
    };
    let step = is_ranked.then(typical);
    let moved = values.map(|value| match step {
        Some(step) => value + share() * step,
        None if value.is_finite() && value.fract() != 0.0 => value * (1.0 + share()),
        None => value,
    });
    Some(Tensor::from_floats(tensor.dtype(), tensor.shape().into(), moved))
}

/// The scores by which some node orders elements.
pub fn ranked_values(graph: &Graph) -> FxHashSet<ValueId> {
    let scores = graph.all_nodes().into_iter().filter_map(|node| match node.op {
        Op::ArgMax | Op::ArgMin | Op::Hardmax | Op::TopK => node.input(0),
        Op::NonMaxSuppression => node.input(1),
        _ => None,
    });
    scores.collect()
}

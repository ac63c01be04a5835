//! Measures how far rounding can move a model's outputs, by running it again with every float disturbed.

use fastrand::Rng;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::data::Sample;
use crate::eval::{Reference, from_singles, singles};
use crate::graph::{DType, Graph, Op, Tensor, ValueId};

/// Each seed runs with both signs, so that a near tie is broken the other way in one of the two.
const TRIALS: [(u64, f64); 4] = [(1, 1.0), (1, -1.0), (2, 1.0), (2, -1.0)];
/// The elements that one core disturbs at a time.
const BLOCK: usize = 1 << 16;

/// For each trial, each output that it could compute. `amplitude` is the most that a value moves by, as a share
/// of itself.
pub fn disturbed_outputs(reference: &Reference, inputs: &Sample, amplitude: f64) -> Vec<Vec<Option<Tensor>>> {
    let ranked = ranked_values(&reference.model().graph);
    let trial = |&(seed, sign): &(u64, f64)| {
        let mut random = Rng::with_seed(seed);
        let mut disturb = |id, tensor: &mut Tensor| {
            if tensor.dtype().is_float() {
                *tensor = disturbed(tensor, ranked.contains(&id), sign * amplitude, &mut random);
            }
        };
        reference.each_output(inputs, &mut disturb).into_iter().map(Result::ok).collect()
    };
    TRIALS.par_iter().map(trial).collect()
}

/// Whole numbers stay, since they are sizes, masks and indices, and exact on any machine. But scores all move, so
/// that exact ties among them are broken.
fn disturbed(tensor: &Tensor, is_ranked: bool, amplitude: f64, random: &mut Rng) -> Tensor {
    let values = || tensor.floats().into_iter().flatten();
    let typical = || {
        let squares = values().filter(|value| value.is_finite()).map(|value| value * value);
        (squares.sum::<f64>() / tensor.len() as f64).sqrt().max(f32::MIN_POSITIVE.into())
    };
    let step = is_ranked.then(typical);
    let moved = |value: f64, random: &mut Rng| {
        let share = amplitude * (2.0 * random.f64() - 1.0);
        let is_whole = value.abs() >= 2f64.powi(52) || value as i64 as f64 == value;
        match step {
            Some(step) => value + share * step,
            None if is_whole => value,
            None => value * (1.0 + share),
        }
    };
    if tensor.dtype() == DType::F64 {
        return Tensor::from_floats(DType::F64, tensor.shape().into(), values().map(|x| moved(x, random)));
    }
    let mut values = singles(tensor).into_owned();
    let blocks: Vec<_> = values.chunks_mut(BLOCK).map(|block| (block, random.fork())).collect();
    blocks.into_par_iter().for_each(|(block, mut random)| {
        block.iter_mut().for_each(|value| *value = moved((*value).into(), &mut random) as f32);
    });
    from_singles(tensor.shape(), values).converted(tensor.dtype())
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

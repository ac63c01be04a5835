//! Streams samples through a model, and keeps what quantizing needs to know of each activation.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::histogram::Histogram;
use super::smooth;
use crate::data::Case;
use crate::diagnostic::{Code, Error, Result};
use crate::eval::{Reference, finite_magnitude, greatest_magnitude, singles, vectorized};
use crate::graph::{DType, Kind, Model, Names, Op, Tensor, ValueId};
use crate::passes::reference_for;

/// The same channels stand out in every sample, so a few show which to smooth.
const RUNS_FOR_SMOOTHING: usize = 4;
/// How many elements of a tensor are counted for each sample of a batch. Few targets quantize those that no layer takes.
const COUNTED_FOR_LAYERS: usize = 1 << 15;
const COUNTED_FOR_OTHERS: usize = 1 << 12;
/// A longer first axis is more likely one of tokens.
const MAX_BATCH: usize = 32;

/// By the tensors' names, which outlast a trip through the cache.
#[derive(Default, Serialize, Deserialize)]
pub struct Statistics {
    pub seen: BTreeMap<String, Seen>,
    /// For the inputs of products in which some channels stand out.
    pub smoothed: BTreeMap<String, Smoothed>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Seen {
    pub magnitudes: Histogram,
    /// For the input of a layer, each channel's greatest magnitude and sum.
    pub peaks: Vec<f32>,
    sums: Vec<f64>,
    /// How many elements each of those sums has.
    count: u64,
}

/// A tensor with each channel divided by a factor.
#[derive(Default, Serialize, Deserialize)]
pub struct Smoothed {
    pub factors: Vec<f32>,
    pub seen: Seen,
}

struct Calibrator<'a> {
    reference: Reference,
    names: FxHashMap<ValueId, &'a str>,
    axes: FxHashMap<ValueId, i64>,
    for_layers: FxHashSet<ValueId>,
}

/// One tensor in one run.
struct Observation<'a> {
    name: &'a str,
    plain: Seen,
    smoothed: Option<Seen>,
}

/// Only as many samples as there are cores are in memory at a time. `progress` gets how many are done.
pub fn calibrate(
    model: &Model,
    mut cases: impl Iterator<Item = Result<Case>>,
    progress: &dyn Fn(usize),
) -> Result<Statistics> {
    let (names, nodes) = (Names::of(model), &model.graph.nodes);
    let values = nodes.iter().flat_map(|node| node.results()).chain(model.graph.inputs.iter().copied());
    let calibrator = Calibrator {
        reference: reference_for(model)?,
        names: values.map(|id| (id, names.get(id))).collect(),
        axes: channel_axes(model),
        for_layers: nodes
            .iter()
            .filter(|node| node.op.is(Kind::Layer))
            .flat_map(|node| node.operands())
            .collect(),
    };
    let first: Vec<_> = cases.by_ref().take(RUNS_FOR_SMOOTHING).collect::<Result<_>>()?;
    let mut statistics =
        Statistics { smoothed: calibrator.find_smoothing(model, &first)?, ..Statistics::default() };
    let (mut cases, mut done) = (first.into_iter().map(Ok).chain(cases), 0);
    loop {
        let batch: Vec<_> = cases.by_ref().take(rayon::current_num_threads()).collect::<Result<_>>()?;
        if batch.is_empty() {
            return Ok(statistics);
        }
        calibrator.add(&batch, &mut statistics)?;
        done += batch.len();
        progress(done);
    }
}

impl Calibrator<'_> {
    /// The factors have to be known first, so that one pass over the data measures both forms.
    fn find_smoothing(&self, model: &Model, cases: &[Case]) -> Result<BTreeMap<String, Smoothed>> {
        let (weights, mut glimpse) = (smooth::weights_by_input(model), Statistics::default());
        if !weights.is_empty() {
            self.add(cases, &mut glimpse)?;
        }
        let of_input = |(id, weights): (&ValueId, &Vec<&Tensor>)| {
            let name = *self.names.get(id)?;
            let factors = smooth::factors(&glimpse.seen.get(name)?.peaks, weights)?;
            Some((name.into(), Smoothed { factors, ..Smoothed::default() }))
        };
        Ok(weights.par_iter().filter_map(of_input).collect())
    }

    fn add(&self, cases: &[Case], statistics: &mut Statistics) -> Result<()> {
        let runs: Vec<_> =
            cases.par_iter().map(|case| self.observe(case, statistics)).collect::<Result<_>>()?;
        for Observation { name, plain, smoothed } in runs.into_iter().flatten() {
            statistics.seen.entry(name.into()).or_default().merge(plain);
            if let Some((all, smoothed)) = statistics.smoothed.get_mut(name).zip(smoothed) {
                all.seen.merge(smoothed);
            }
        }
        Ok(())
    }

    fn observe(&self, case: &Case, so_far: &Statistics) -> Result<Vec<Observation<'_>>> {
        let mut observations = vec![];
        let outputs = self.reference.each_output(&case.inputs, &mut |id, tensor| {
            let Some(&name) = self.names.get(&id).filter(|_| tensor.dtype() == DType::F32) else { return };
            let counted = if self.for_layers.contains(&id) { COUNTED_FOR_LAYERS } else { COUNTED_FOR_OTHERS };
            let seen = |tensor: &Tensor| Seen::of(tensor, self.axes.get(&id).copied(), counted);
            let smoothed =
                so_far.smoothed.get(name).map(|smoothed| seen(&smooth::evened(tensor, &smoothed.factors)));
            observations.push(Observation { name, plain: seen(tensor), smoothed });
        });
        // What kiln cannot run stays float, for want of a range.
        match outputs.into_iter().filter_map(Result::err).find(|error| error.code == Code::ModelCannotRun) {
            Some(fault) => {
                Err(Error::refused(Code::ModelCannotRun, format!("the model cannot run on {}", case.label))
                    .details([fault.message]))
            }
            None => Ok(observations),
        }
    }
}

/// For the input of each layer, the axis that the layer sums over, unless two layers differ in that.
fn channel_axes(model: &Model) -> FxHashMap<ValueId, i64> {
    let mut axes = FxHashMap::default();
    for node in &model.graph.nodes {
        let axis = match node.op {
            Op::Conv => 1,
            Op::MatMul => -1,
            Op::Gemm if !node.flag("transA") => -1,
            _ => continue,
        };
        axes.entry(node.input(0))
            .and_modify(|known| *known = Some(axis).filter(|_| *known == Some(axis)))
            .or_insert(Some(axis));
    }
    axes.into_iter().filter_map(|(id, axis)| id.zip(axis)).collect()
}

impl Seen {
    fn of(tensor: &Tensor, axis: Option<i64>, counted: usize) -> Self {
        let (values, shape) = (singles(tensor), tensor.shape());
        let batch = shape.first().map_or(1, |&size| size.clamp(1, MAX_BATCH));
        let mut seen = Self { magnitudes: Histogram::of(&values, batch * counted), ..Self::default() };
        let axis = axis.and_then(|axis| crate::operators::axis_index(axis, shape.len()));
        let Some(axis) = axis.filter(|_| !values.is_empty()) else { return seen };
        let channels = shape[axis];
        seen.count = (values.len() / channels) as u64;
        // Element by element over all that precedes the axis, which vector instructions can do. Then by channel.
        let period: usize = shape[axis..].iter().product();
        let (mut peaks, mut sums) = (vec![0f32; period], vec![0f32; period]);
        vectorized(
            #[inline(always)]
            || {
                for row in values.chunks(period) {
                    for ((peak, sum), &value) in peaks.iter_mut().zip(&mut sums).zip(row) {
                        *peak = peak.max(finite_magnitude(value));
                        *sum += finite_magnitude(value).copysign(value);
                    }
                }
            },
        );
        seen.peaks = peaks.chunks(period / channels).map(greatest_magnitude).collect();
        seen.sums = sums.chunks(period / channels).map(|run| ndarray::aview1(run).sum().into()).collect();
        seen
    }

    fn merge(&mut self, other: Self) {
        self.magnitudes.merge(other.magnitudes);
        if self.count == 0 {
            (self.peaks, self.sums, self.count) = (other.peaks, other.sums, other.count);
            return;
        }
        self.peaks.iter_mut().zip(other.peaks).for_each(|(own, other)| *own = own.max(other));
        self.sums.iter_mut().zip(other.sums).for_each(|(own, other)| *own += other);
        self.count += other.count;
    }

    pub fn means(&self) -> Vec<f64> {
        self.sums.iter().map(|sum| sum / self.count as f64).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::eval::from_singles;
    use crate::passes::Calibration;

    #[test]
    fn a_batch_is_counted_as_closely_as_its_samples_would_be() {
        let mut values = vec![1.0; 32 * COUNTED_FOR_OTHERS];
        values[1..30].fill(8.0);
        let seen = Seen::of(&from_singles(&[32, COUNTED_FOR_OTHERS], values), None, COUNTED_FOR_OTHERS);
        assert_eq!(seen.magnitudes.threshold(Calibration::Percentile), 8.0);
    }
}

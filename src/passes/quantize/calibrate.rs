//! Streams samples through a model, and keeps what quantizing needs to know of each activation.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::histogram::Histogram;
use crate::data::Case;
use crate::diagnostic::{Code, Error, Result};
use crate::eval::singles;
use crate::graph::{DType, Model, Names, Op, Tensor, ValueId};
use crate::passes::reference_for;

/// By the tensors' names, which outlast a trip through the cache.
#[derive(Default, Serialize, Deserialize)]
pub struct Statistics(pub BTreeMap<String, Seen>);

#[derive(Default, Serialize, Deserialize)]
pub struct Seen {
    pub magnitudes: Histogram,
    /// For the input of a layer, each channel's greatest magnitude and sum.
    pub peaks: Vec<f32>,
    sums: Vec<f64>,
    /// How many elements each of those sums has.
    count: u64,
}

/// Only as many samples as there are cores are in memory at a time. `progress` gets how many are done.
pub fn calibrate(
    model: &Model,
    mut cases: impl Iterator<Item = Result<Case>>,
    progress: &dyn Fn(usize),
) -> Result<Statistics> {
    let (reference, names, axes) = (reference_for(model)?, Names::of(model), channel_axes(model));
    let results = model.graph.nodes.iter().flat_map(|node| node.results());
    let watched: FxHashMap<_, _> =
        results.chain(model.graph.inputs.iter().copied()).map(|id| (id, names.get(id))).collect();
    let run = |case: &Case| {
        let mut seen = vec![];
        let outputs = reference.each_output(&case.inputs, &mut |id, tensor| {
            let name = watched.get(&id).filter(|_| tensor.dtype() == DType::F32);
            seen.extend(name.map(|name| (*name, Seen::of(tensor, axes.get(&id).copied()))));
        });
        // What kiln cannot run stays float, for want of a range.
        match outputs.into_iter().filter_map(Result::err).find(|error| error.code == Code::ModelCannotRun) {
            Some(fault) => {
                Err(Error::refused(Code::ModelCannotRun, format!("the model cannot run on {}", case.label))
                    .details([fault.message]))
            }
            None => Ok(seen),
        }
    };
    let (mut statistics, mut done) = (Statistics::default(), 0);
    loop {
        let batch: Vec<_> = cases.by_ref().take(rayon::current_num_threads()).collect::<Result<_>>()?;
        if batch.is_empty() {
            return Ok(statistics);
        }
        for (name, seen) in batch.par_iter().map(run).collect::<Result<Vec<_>>>()?.into_iter().flatten() {
            statistics.0.entry(name.into()).or_default().merge(seen);
        }
        done += batch.len();
        progress(done);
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
    fn of(tensor: &Tensor, axis: Option<i64>) -> Self {
        let (values, shape) = (singles(tensor), tensor.shape());
        let mut seen = Self { magnitudes: Histogram::of(&values), ..Self::default() };
        let axis = axis.and_then(|axis| crate::operators::axis_index(axis, shape.len()));
        let Some(axis) = axis.filter(|_| !values.is_empty()) else { return seen };
        let channels = shape[axis];
        (seen.peaks, seen.sums, seen.count) =
            (vec![0.0; channels], vec![0.0; channels], (values.len() / channels) as u64);
        for (run, channel) in values.chunks(shape[axis + 1..].iter().product()).zip((0..channels).cycle()) {
            for value in run.iter().filter(|value| value.is_finite()) {
                seen.peaks[channel] = seen.peaks[channel].max(value.abs());
                seen.sums[channel] += f64::from(*value);
            }
        }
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

//! Streams samples through a model, and gathers the statistics of its activations.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::histogram::Calibration;
use super::statistics::{Probe, Seen, Smoothed, Statistics};
use super::{equalize, smooth};
use crate::data::Case;
use crate::diagnostic::{Code, Error, Result};
use crate::eval::Reference;
use crate::graph::{DType, Kind, Model, Names, Op, Tensor, ValueId};
use crate::passes::{reference_for, rough_reference_for};

/// The same channels stand out in every sample, so a few show which to smooth.
const RUNS_FOR_SMOOTHING: usize = 4;
/// The cores wait for each other after so many runs each.
const RUNS_IN_A_ROW: usize = 6;
/// How many elements of a tensor are counted for each sample of a batch. Few targets quantize those that no layer takes.
const COUNTED_FOR_LAYERS: usize = 1 << 15;
const COUNTED_FOR_OTHERS: usize = 1 << 12;
/// How far a rough run may move the greatest magnitude of a tensor.
const MAX_ROUGHNESS: f32 = 0.03;

struct Calibrator<'a> {
    reference: Reference,
    probes: &'a FxHashMap<ValueId, (&'a str, Probe)>,
}

/// One tensor in one run.
struct Observation<'a> {
    name: &'a str,
    plain: Seen,
    smoothed: Option<Seen>,
}

/// Only a few samples for each core are in memory at a time. `progress` gets how many are done.
pub fn calibrate(
    model: &Model,
    mut cases: impl Iterator<Item = Result<Case>>,
    progress: &dyn Fn(usize),
) -> Result<Statistics> {
    let (names, streams) = (Names::of(model), equalize::streams(model));
    let first: Vec<_> = cases.by_ref().take(RUNS_FOR_SMOOTHING).collect::<Result<_>>()?;
    let probes = &probes(model, &names, &streams);
    let exact = Calibrator { reference: reference_for(model)?, probes };
    let rough = Calibrator { reference: rough_reference_for(model, &|_| true)?, probes };
    // Most models can spare the digits, but not one whose channels differ by more than 16 bits hold.
    let is_rough = first.first().is_some_and(|case| rough.sees_alike(&exact, case));
    let (calibrator, other) = if is_rough { (rough, exact) } else { (exact, rough) };
    drop(other);
    let smoothed = calibrator.find_smoothing(model, &streams, &first)?;
    let mut statistics = Statistics { smoothed, ..Statistics::default() };
    let (mut cases, mut done) = (first.into_iter().map(Ok).chain(cases), 0);
    loop {
        let batch: Vec<_> =
            cases.by_ref().take(RUNS_IN_A_ROW * rayon::current_num_threads()).collect::<Result<_>>()?;
        if batch.is_empty() {
            return Ok(statistics);
        }
        calibrator.add(&batch, &mut statistics)?;
        done += batch.len();
        progress(done);
    }
}

impl Calibrator<'_> {
    fn sees_alike(&self, exact: &Self, case: &Case) -> bool {
        let both = rayon::join(|| self.greatest_magnitudes(case), || exact.greatest_magnitudes(case));
        let (Ok(own), Ok(exact)) = both else { return false };
        own.iter().zip(exact).all(|(own, exact)| (own - exact).abs() <= MAX_ROUGHNESS * exact)
    }

    fn greatest_magnitudes(&self, case: &Case) -> Result<Vec<f32>> {
        let observations = self.observe(case, &Statistics::default())?;
        Ok(observations.iter().map(|seen| seen.plain.magnitudes.threshold(Calibration::Max)).collect())
    }

    /// The factors have to be known first, so that one pass over the data measures both forms.
    fn find_smoothing(
        &self,
        model: &Model,
        streams: &[equalize::Stream],
        cases: &[Case],
    ) -> Result<BTreeMap<String, Smoothed>> {
        let (weights, mut glimpse) = (smooth::weights_by_input(model), Statistics::default());
        if !weights.is_empty() || !streams.is_empty() {
            self.add(cases, &mut glimpse)?;
        }
        let name = |id: &ValueId| Some(self.probes.get(id)?.0);
        let peaks =
            |id: &ValueId| Some(&glimpse.seen.get(name(id)?)?.peaks[..]).filter(|peaks| !peaks.is_empty());
        let entry =
            |id: &ValueId, factors| Some((name(id)?.into(), Smoothed { factors, ..Smoothed::default() }));
        let of_input =
            |(id, weights): (&ValueId, &Vec<&Tensor>)| entry(id, smooth::factors(peaks(id)?, weights)?);
        let mut smoothed: BTreeMap<_, _> = weights.par_iter().filter_map(of_input).collect();
        for stream in streams {
            let Some(peaks) = stream.measured.iter().map(peaks).collect::<Option<Vec<_>>>() else { continue };
            let factors = equalize::factors(&peaks);
            smoothed.extend(stream.measured.iter().filter_map(|id| entry(id, factors.clone())));
        }
        Ok(smoothed)
    }

    fn add(&self, cases: &[Case], statistics: &mut Statistics) -> Result<()> {
        // In rows, since a core that waits inside a run would start another, and hold the tensors of both.
        let rows = cases.par_chunks(cases.len().div_ceil(rayon::current_num_threads()).max(1));
        let runs = rows.flat_map_iter(|row| row.iter().map(|case| self.observe(case, statistics)));
        let runs: Vec<_> = runs.collect::<Result<_>>()?;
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
            let Some(&(name, probe)) = self.probes.get(&id).filter(|_| tensor.dtype() == DType::F32) else {
                return;
            };
            let plain = probe.see(tensor);
            let smoothed =
                so_far.smoothed.get(name).and_then(|form| probe.see_divided(tensor, &plain, &form.factors));
            observations.push(Observation { name, plain, smoothed });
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

fn probes<'a>(
    model: &Model,
    names: &'a Names,
    streams: &[equalize::Stream],
) -> FxHashMap<ValueId, (&'a str, Probe)> {
    let (nodes, mut axes) = (&model.graph.nodes, channel_axes(model));
    axes.extend(streams.iter().flat_map(|stream| &stream.measured).map(|&id| (id, 1)));
    let layers = nodes.iter().filter(|node| node.op.is(Kind::Layer));
    let for_layers: FxHashSet<_> = layers.flat_map(|node| node.operands()).collect();
    let probe = |id| {
        let counted = if for_layers.contains(&id) { COUNTED_FOR_LAYERS } else { COUNTED_FOR_OTHERS };
        (id, (names.get(id), Probe { axis: axes.get(&id).copied(), counted }))
    };
    nodes
        .iter()
        .flat_map(|node| node.results())
        .chain(model.graph.inputs.iter().copied())
        .map(probe)
        .collect()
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

//! How far a quantized model is from the float one, on samples that calibration has not seen.

use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::data::Sample;
use crate::diagnostic::Result;
use crate::eval::singles;
use crate::graph::{DType, Kind, Model, Node, Op, Output, Tensor, ValueId};
use crate::passes::{remove_dead, rough_reference_for};

/// The relative error that is allowed unless the user says otherwise.
pub const DEFAULT_TOLERANCE: f64 = 0.15;
/// A given tolerance is meant for every input, and the samples are not the worst of those.
const MARGIN: f64 = 0.8;

pub struct Judge<'a> {
    samples: &'a [Sample],
    /// Each with the tolerance that the user has given for it.
    watched: Vec<(Watched, Option<f64>)>,
    /// For each sample, what the float model gives.
    right: Vec<Vec<Option<Tensor>>>,
}

#[derive(Clone, Copy)]
enum Watched {
    Output(usize),
    /// The scores that go into a ranking, whose order the least rounding may change.
    Inner(ValueId),
}

#[derive(Clone, Copy, Default)]
pub struct Score {
    /// Of the worst tensor, over all samples.
    pub relative_error: f64,
    /// The share of its tolerance that the worst tensor takes up.
    pub strain: f64,
    /// The share of the first tensor's rows whose greatest element is in the same place.
    pub top_1: Option<f64>,
}

/// What one model has shown on the samples so far.
#[derive(Default)]
pub struct Tally {
    samples: usize,
    /// For each watched tensor.
    deviations: Vec<Deviation>,
    /// Of the first tensor.
    rows: usize,
    agreeing_rows: usize,
}

#[derive(Clone, Default)]
struct Deviation {
    squares: [f64; 2],
    of_worst_sample: f64,
}

impl<'a> Judge<'a> {
    /// `None` if there are no samples, or no float to compare.
    pub fn new(
        model: &Model,
        samples: &'a [Sample],
        tolerance: &dyn Fn(&str) -> Option<f64>,
    ) -> Result<Option<Self>> {
        let (mut watched, mut ranked) = (vec![], FxHashSet::default());
        for node in &model.graph.nodes {
            let ranks = node.op.is(Kind::Selects) || matches!(node.op, Op::ArgMax | Op::ArgMin);
            let scores = node
                .operands()
                .filter(|id| ranks && !ranked.contains(id) && model.values.constant(*id).is_none());
            watched.extend(scores.map(|id| (Watched::Inner(id), tolerance(""))));
            if ranks || node.operands().any(|id| ranked.contains(&id)) {
                ranked.extend(node.results());
            }
        }
        let outputs =
            model.graph.outputs.iter().enumerate().filter(|(_, output)| !ranked.contains(&output.value));
        watched.splice(..0, outputs.map(|(index, output)| (Watched::Output(index), tolerance(&output.name))));
        let mut judge = Self { samples, watched, right: vec![] };
        // Never rough: that would lose the same small channels as 8 bits do, and so hide their loss.
        judge.right = judge.run(model.clone(), 0..samples.len(), &|_| false)?;
        Ok(judge.right.iter().flatten().any(Option::is_some).then_some(judge))
    }

    /// How many samples it takes to compare so many numbers.
    pub fn samples_with(&self, numbers: usize) -> usize {
        numbers.div_ceil(self.right[0].iter().flatten().map(Tensor::len).sum::<usize>().max(1))
    }

    /// On the first `count` samples, of which it runs those that the tally lacks. The model has the values of
    /// the float one under their old ids.
    pub fn score(&self, model: Model, count: usize, tally: &mut Tally) -> Result<Score> {
        let new = tally.samples..count.clamp(tally.samples, self.samples.len());
        // Rounding to 16 bits adds next to nothing to a layer that is rounded to 8.
        let dequantizers = model.graph.nodes.iter().filter(|node| node.op == Op::DequantizeLinear);
        let dequantized: FxHashSet<_> = dequantizers.flat_map(Node::results).collect();
        let is_quantized = |node: &Node| node.input(0).is_some_and(|x| dequantized.contains(&x));
        for (actual, right) in self.run(model, new.clone(), &is_quantized)?.iter().zip(&self.right[new]) {
            tally.add(actual, right);
        }
        let top_1 = (tally.rows > 0).then(|| tally.agreeing_rows as f64 / tally.rows as f64);
        let mut score = Score { top_1, ..Score::default() };
        for ((_, tolerance), deviation) in self.watched.iter().zip(&tally.deviations) {
            let error = relative(deviation.squares);
            let strain = match tolerance {
                Some(tolerance) => deviation.of_worst_sample / (MARGIN * tolerance),
                None => error / DEFAULT_TOLERANCE,
            };
            score.relative_error = score.relative_error.max(error);
            score.strain = score.strain.max(strain);
        }
        Ok(score)
    }

    fn run(
        &self,
        mut model: Model,
        samples: Range<usize>,
        is_rough: &dyn Fn(&Node) -> bool,
    ) -> Result<Vec<Vec<Option<Tensor>>>> {
        let output = |(watched, _): &(Watched, _)| match *watched {
            Watched::Output(index) => model.graph.outputs[index].clone(),
            Watched::Inner(value) => Output { name: model.values[value].name.clone(), value, declared: None },
        };
        model.graph.outputs = self.watched.iter().map(output).collect();
        remove_dead(&mut model);
        let reference = rough_reference_for(&model, is_rough)?;
        let floats = |sample: &Sample| {
            let outputs = reference.each_output(sample, &mut |_, _| {}).into_iter();
            outputs
                .map(|output| {
                    output.ok().filter(|tensor| tensor.dtype().is_float() && tensor.dtype() != DType::F64)
                })
                .collect()
        };
        Ok(self.samples[samples].par_iter().map(floats).collect())
    }
}

impl Tally {
    fn add(&mut self, actual: &[Option<Tensor>], right: &[Option<Tensor>]) {
        self.samples += 1;
        self.deviations.resize(right.len(), Deviation::default());
        for ((deviation, actual), right) in self.deviations.iter_mut().zip(actual).zip(right) {
            let Some(right) = right else { continue };
            let [error, size] = squares(actual.as_ref(), right);
            deviation.squares = [deviation.squares[0] + error, deviation.squares[1] + size];
            deviation.of_worst_sample = deviation.of_worst_sample.max(relative([error, size]));
        }
        for (actual, right) in winners(actual[0].as_ref()).into_iter().zip(winners(right[0].as_ref())) {
            self.rows += 1;
            self.agreeing_rows += usize::from(actual == right);
        }
    }
}

/// The sums of the squares of the difference, and of the right values.
fn squares(actual: Option<&Tensor>, right: &Tensor) -> [f64; 2] {
    let Some(actual) = actual.filter(|actual| actual.shape() == right.shape()) else {
        return [f64::INFINITY, 1.0];
    };
    let (actual, right) = (singles(actual), singles(right));
    let finite = actual.iter().zip(right.iter()).filter(|(_, right)| right.is_finite());
    finite.fold([0.0; 2], |[error, size], (&actual, &right)| {
        [error + f64::from(actual - right).powi(2), size + f64::from(right).powi(2)]
    })
}

fn relative([error, size]: [f64; 2]) -> f64 {
    (error / if size > 0.0 { size } else { 1.0 }).sqrt().min(f64::MAX)
}

/// The place of the greatest element in each row of the last axis.
fn winners(tensor: Option<&Tensor>) -> Vec<Option<usize>> {
    let Some((tensor, &classes @ 2..)) = tensor.and_then(|tensor| Some((tensor, tensor.shape().last()?)))
    else {
        return vec![];
    };
    singles(tensor)
        .chunks(classes)
        .map(|row| (0..classes).max_by(|&a, &b| row[a].total_cmp(&row[b])))
        .collect()
}

//! How far a quantized model is from the float one, on samples that calibration has not seen.

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::data::Sample;
use crate::diagnostic::Result;
use crate::eval::singles;
use crate::graph::{DType, Kind, Model, Op, Output, Tensor, ValueId};
use crate::passes::{reference_for, remove_dead};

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
        judge.right = judge.run(model.clone(), samples.len())?;
        Ok(judge.right.iter().flatten().any(Option::is_some).then_some(judge))
    }

    /// On the first `count` samples. The model has the values of the float one under their old ids.
    pub fn score(&self, model: Model, count: usize) -> Result<Score> {
        let (actual, mut score) = (self.run(model, count)?, Score::default());
        for (index, (_, tolerance)) in self.watched.iter().enumerate() {
            let pairs = actual
                .iter()
                .zip(&self.right)
                .filter_map(|(actual, right)| Some((actual[index].as_ref(), right[index].as_ref()?)));
            let squares: Vec<_> = pairs.clone().map(|(actual, right)| squares(actual, right)).collect();
            let error =
                relative(squares.iter().fold([0.0; 2], |sums, one| [sums[0] + one[0], sums[1] + one[1]]));
            let worst = squares.iter().copied().map(relative).fold(0.0, f64::max);
            score.relative_error = score.relative_error.max(error);
            score.strain = score
                .strain
                .max(tolerance.map_or(error / DEFAULT_TOLERANCE, |tolerance| worst / (MARGIN * tolerance)));
            if index == 0 {
                let rows: Vec<_> = pairs
                    .flat_map(|(actual, right)| winners(actual).into_iter().zip(winners(Some(right))))
                    .collect();
                score.top_1 = (!rows.is_empty())
                    .then(|| rows.iter().filter(|(a, b)| a == b).count() as f64 / rows.len() as f64);
            }
        }
        Ok(score)
    }

    fn run(&self, mut model: Model, count: usize) -> Result<Vec<Vec<Option<Tensor>>>> {
        let output = |(watched, _): &(Watched, _)| match *watched {
            Watched::Output(index) => model.graph.outputs[index].clone(),
            Watched::Inner(value) => Output { name: model.values[value].name.clone(), value, declared: None },
        };
        model.graph.outputs = self.watched.iter().map(output).collect();
        remove_dead(&mut model);
        let reference = reference_for(&model)?;
        let floats = |sample: &Sample| {
            let outputs = reference.each_output(sample, &mut |_, _| {}).into_iter();
            outputs
                .map(|output| {
                    output.ok().filter(|tensor| tensor.dtype().is_float() && tensor.dtype() != DType::F64)
                })
                .collect()
        };
        Ok(self.samples.par_iter().take(count).map(floats).collect())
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

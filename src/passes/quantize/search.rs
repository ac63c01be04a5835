//! Chooses the calibration that measures best, and then returns layers to float until the model is accurate.

use super::accuracy::{Judge, Score};
use super::histogram::Calibration;
use super::insert::{Purpose, Quantizer, Thresholds};
use crate::diagnostic::Result;

/// Ranking runs the model once for each layer, so it takes few samples.
const SAMPLES_FOR_RANKING: usize = 4;
const ALL_SAMPLES: usize = usize::MAX;

/// One way to quantize a model.
pub struct Candidate<'a> {
    pub quantizer: &'a Quantizer,
    /// `None` for the ranges of a calibration cache.
    pub method: Option<Calibration>,
    pub thresholds: Thresholds,
    /// Positions among the quantizer's layers.
    pub chosen: Vec<usize>,
    pub score: Option<Score>,
}

pub struct Search<'a> {
    pub judge: &'a Judge<'a>,
    pub progress: &'a dyn Fn(String),
}

impl Search<'_> {
    pub fn best<'c>(&self, candidates: Vec<Candidate<'c>>) -> Result<Candidate<'c>> {
        let (count, mut scored) = (candidates.len(), vec![]);
        for (index, candidate) in candidates.into_iter().enumerate() {
            (self.progress)(format!("measuring calibration {} of {count}", index + 1));
            let score = self.score(&candidate, &candidate.chosen, ALL_SAMPLES)?;
            scored.push((score.strain, Candidate { score: Some(score), ..candidate }));
        }
        Ok(scored.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is always a candidate").1)
    }

    /// Gives the error that each layer causes by itself, the worst first. Empty if the model is accurate as it is.
    pub fn make_accurate(&self, candidate: &mut Candidate) -> Result<Vec<(usize, f64)>> {
        if candidate.score.is_none_or(|score| score.strain <= 1.0) {
            return Ok(vec![]);
        }
        let mut ranking = vec![];
        for (index, &layer) in candidate.chosen.iter().enumerate() {
            (self.progress)(format!("ranking layer {} of {}", index + 1, candidate.chosen.len()));
            ranking.push((layer, self.score(candidate, &[layer], SAMPLES_FOR_RANKING)?));
        }
        ranking.sort_by(|a, b| b.1.strain.total_cmp(&a.1.strain));
        let order: Vec<_> = ranking.iter().map(|(layer, _)| *layer).collect();
        // Returning `too_few` layers to float fails, and returning `enough` passes. With all, nothing is off.
        let (mut too_few, mut enough, mut score) = (0, order.len(), None);
        while enough - too_few > 1 {
            let middle = too_few.midpoint(enough);
            (self.progress)(format!("trying {middle} layers in float"));
            match self.score(candidate, &order[middle..], ALL_SAMPLES)? {
                tried if tried.strain <= 1.0 => (enough, score) = (middle, Some(tried)),
                _ => too_few = middle,
            }
        }
        (candidate.chosen, candidate.score) = (order[enough..].into(), score);
        Ok(ranking.into_iter().map(|(layer, score)| (layer, score.relative_error)).collect())
    }

    fn score(&self, candidate: &Candidate, chosen: &[usize], samples: usize) -> Result<Score> {
        self.judge
            .score(candidate.quantizer.quantized(chosen, &candidate.thresholds, Purpose::Trial), samples)
    }
}

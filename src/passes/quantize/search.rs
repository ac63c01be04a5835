//! Chooses the calibration that measures best, and then returns layers to float until the model is accurate.

use super::accuracy::{Judge, Score, Tally};
use super::insert::{Purpose, Quantizer, Thresholds};
use crate::diagnostic::Result;
use crate::graph::Model;

/// Ranking runs the model once for each layer, so it takes few samples.
const SAMPLES_FOR_RANKING: usize = 4;
/// A first comparison takes as many samples as give so many numbers, within these limits.
const NUMBERS_OF_FIRST_ROUND: usize = 64;
const SAMPLES_OF_FIRST_ROUND: (usize, usize) = (4, 8);
const ALL_SAMPLES: usize = usize::MAX;

/// One way to quantize a model.
pub struct Candidate<'a> {
    pub quantizer: &'a Quantizer<'a>,
    pub thresholds: Thresholds<'a>,
    /// Positions among the quantizer's layers.
    pub chosen: Vec<usize>,
    pub score: Option<Score>,
}

/// A candidate with what it has shown so far.
type Entrant<'a> = (Candidate<'a>, Tally);

pub struct Search<'a> {
    pub judge: &'a Judge<'a>,
    pub progress: &'a dyn Fn(String),
}

impl Search<'_> {
    /// The first of the thresholds decides among the quantizers, and the winner then tries the others.
    pub fn best<'c>(
        &self,
        quantizers: &[&'c Quantizer],
        thresholds: &[Thresholds<'c>],
        chosen: &[usize],
    ) -> Result<Candidate<'c>> {
        let entrant = |quantizer, thresholds| {
            (Candidate { quantizer, thresholds, chosen: chosen.into(), score: None }, Tally::default())
        };
        let leader =
            self.race(quantizers.iter().map(|&quantizer| entrant(quantizer, thresholds[0])).collect())?;
        let rivals: Vec<_> =
            thresholds[1..].iter().map(|&other| entrant(leader.0.quantizer, other)).collect();
        let (best, mut tally) = self.race([leader].into_iter().chain(rivals).collect())?;
        (self.progress)("measuring the accuracy".into());
        let score = self.judge.score(best.trial(&best.chosen), ALL_SAMPLES, &mut tally)?;
        Ok(Candidate { score: Some(score), ..best })
    }

    /// Each round drops the worse half of the field, and doubles the samples for the others.
    fn race<'c>(&self, mut field: Vec<Entrant<'c>>) -> Result<Entrant<'c>> {
        let (least, most) = SAMPLES_OF_FIRST_ROUND;
        let mut samples = self.judge.samples_with(NUMBERS_OF_FIRST_ROUND).clamp(least, most);
        while field.len() > 1 {
            (self.progress)(format!("comparing {} calibrations", field.len()));
            for (candidate, tally) in &mut field {
                candidate.score =
                    Some(self.judge.score(candidate.trial(&candidate.chosen), samples, tally)?);
            }
            field.sort_by(|(a, _), (b, _)| a.strain().total_cmp(&b.strain()));
            field.truncate(field.len() / 2);
            samples *= 2;
        }
        Ok(field.pop().expect("there is always a candidate"))
    }

    /// Gives the error that each layer causes by itself, the worst first. Empty if the model is accurate as it is.
    pub fn make_accurate(&self, candidate: &mut Candidate) -> Result<Vec<(usize, f64)>> {
        if candidate.strain() <= 1.0 {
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
        self.judge.score(candidate.trial(chosen), samples, &mut Tally::default())
    }
}

impl Candidate<'_> {
    fn trial(&self, chosen: &[usize]) -> Model {
        self.quantizer.quantized(chosen, self.thresholds, Purpose::Trial)
    }

    /// 0 until it is measured.
    fn strain(&self) -> f64 {
        self.score.map_or(0.0, |score| score.strain)
    }
}

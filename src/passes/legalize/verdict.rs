//! Whether each INT64 tensor fits INT32.

use serde::{Deserialize, Serialize};

use super::explain;
use crate::analysis::{Analysis, Cause, Causes, Range};
use crate::graph::{DType, Model, ValueId};

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Fits,
    /// It may or may not fit, depending on these.
    Unknown(Vec<Cause>),
    /// What is known of its operands lets it reach this value.
    CanOverflow(i128),
}

impl Verdict {
    pub fn of(analysis: &Analysis, id: ValueId) -> Self {
        Self::of_range(analysis, analysis.fact(id).range, DType::I32)
    }

    pub fn of_range(analysis: &Analysis, range: Range, dtype: DType) -> Self {
        let causes = range.outside(dtype).fold(Causes::NONE, |causes, bound| causes | bound.causes);
        match range.outside(dtype).find(|bound| bound.causes.is_empty()) {
            Some(bound) => Self::CanOverflow(bound.value),
            None if causes.is_empty() => Self::Fits,
            None => Self::Unknown(analysis.causes(causes)),
        }
    }
}

/// The verdicts on a model's INT64 inputs and on the INT64 tensors that it uses.
/// Each comes after those that it is computed from.
pub struct Verdicts(Vec<(ValueId, Verdict)>);

impl Verdicts {
    pub fn of(model: &Model, analysis: &Analysis) -> Self {
        let uses = model.graph.use_counts();
        let constants = model.constants().into_iter().map(|(id, _)| id);
        let defined = model.graph.definitions().into_iter();
        let defined = defined.filter(|id| uses.contains_key(id) || model.graph.inputs.contains(id));
        let wide = constants.chain(defined).filter(|&id| analysis.fact(id).is(DType::I64));
        Self(wide.map(|id| (id, Verdict::of(analysis, id))).collect())
    }

    pub fn overflowing(&self) -> impl Iterator<Item = ValueId> {
        self.0.iter().filter(|(_, verdict)| matches!(verdict, Verdict::CanOverflow(_))).map(|(id, _)| *id)
    }

    pub fn survey(&self, model: &Model) -> Int64Survey {
        let mut survey = Int64Survey::default();
        for (id, verdict) in &self.0 {
            let tensor = |reason| Int64Tensor { name: model.values[*id].name.clone(), reason };
            match verdict {
                Verdict::Fits => survey.fit += 1,
                Verdict::CanOverflow(value) => survey.can_overflow.push(tensor(format!("can reach {value}"))),
                Verdict::Unknown(causes) => {
                    let reasons: Vec<_> = causes.iter().map(|cause| explain::doubt(model, cause).0).collect();
                    survey.unknown.push(tensor(reasons.join("; ")));
                }
            }
        }
        survey
    }
}

/// The tensors that are not proved to fit, by cause.
#[derive(Default)]
pub struct Unproved(pub Vec<(Cause, Vec<ValueId>)>);

impl Unproved {
    pub fn add(&mut self, id: ValueId, verdict: &Verdict) {
        let Verdict::Unknown(causes) = verdict else { return };
        for cause in causes {
            match self.0.iter_mut().find(|(known, _)| known == cause) {
                Some((_, tensors)) => tensors.push(id),
                None => self.0.push((cause.clone(), vec![id])),
            }
        }
    }

    pub fn extend(&mut self, verdicts: &Verdicts) {
        verdicts.0.iter().for_each(|(id, verdict)| self.add(*id, verdict));
    }
}

/// A model's INT64 tensors, by whether they fit INT32.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Int64Survey {
    /// How many are proved to fit.
    pub fit: usize,
    /// Those whose range rests on something that kiln was not told.
    pub unknown: Vec<Int64Tensor>,
    /// Those that known values can take outside INT32.
    pub can_overflow: Vec<Int64Tensor>,
}

/// An INT64 tensor that is not proved to fit INT32.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Int64Tensor {
    /// Its name in the model.
    pub name: String,
    /// Why it may not fit.
    pub reason: String,
}

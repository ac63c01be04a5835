//! The stage that rewrites what the target lacks, and sets the precision.

use serde::Serialize;

use super::pass::{Context, Pass};
use crate::data::Dataset;
use crate::diagnostic::{Code, Result, Warning};
use crate::graph::Model;
use crate::passes::{self, Contract, Kept, Precision, PrecisionOptions};
use crate::pipeline::samples;
use crate::profile::{Envelope, Profiles};
use crate::rewrite::RewriteLog;

/// So many nodes in FLOAT32 cost speed.
const MANY_KEPT: usize = 10;

#[derive(Serialize)]
pub struct Lower<'a> {
    #[serde(rename = "--precision")]
    precision: Precision,
    #[serde(rename = "--keep-fp32")]
    keep_fp32: &'a [String],
    envelope: Envelope,
    target: &'a Contract,
    /// `None` in FP32, where nothing is measured, so that new data or a new opt shape is still a hit.
    #[serde(flatten)]
    trial: Option<TrialInputs<'a>>,
}

/// What the model is run on, to find the nodes that must stay in FLOAT32.
#[derive(Serialize)]
struct TrialInputs<'a> {
    #[serde(rename = "the data", serialize_with = "samples::serialize_digest")]
    dataset: &'a Dataset,
    profiles: &'a Profiles,
}

impl<'a> Lower<'a> {
    pub fn of(Context { job, target, profiles, dataset, .. }: Context<'a>) -> Self {
        Self {
            precision: job.precision,
            keep_fp32: &job.keep_fp32,
            envelope: profiles.envelope().of_inputs_only(),
            target,
            trial: (job.precision != Precision::Fp32).then_some(TrialInputs { dataset, profiles }),
        }
    }
}

impl Pass for Lower<'_> {
    fn run(&self, model: &mut Model, log: &mut RewriteLog, warnings: &mut Vec<Warning>) -> Result<Kept> {
        passes::lower(model, &self.envelope, self.target, self.precision, log, warnings)?;
        let mut kept = Kept::default();
        if let Some(TrialInputs { dataset, profiles }) = self.trial {
            let options = PrecisionOptions {
                precision: self.precision,
                keep: self.keep_fp32.to_vec(),
                origins: std::mem::take(&mut log.origins),
            };
            let samples = |model: &Model| samples::to_measure(dataset, model, profiles);
            kept = passes::halve(model, &self.envelope, self.target, &options, samples, warnings)?;
            if dataset.is_empty() && kept.by_measurement >= MANY_KEPT {
                let message = format!(
                    "{} nodes stay in FP32 because of what seeded inputs showed",
                    kept.by_measurement
                );
                warnings.push(
                    Warning::new(Code::PrecisionBySeeds, message)
                        .hint("real inputs may need fewer; give some with --data"),
                );
            }
        }
        passes::finish_lowering(model, &self.envelope, self.target, log)?;
        Ok(kept)
    }
}

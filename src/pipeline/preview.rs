//! Runs the stages of a conversion up to `emit` in memory, to say what it would do. This runs in the worker.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::import::{BindProfiles, GivenShapes};
use super::job::{Job, Target};
use super::source::Source;
use super::stages::{self, Context};
use crate::data::Dataset;
use crate::diagnostic::{Error, Result, Warning};
use crate::graph::Model;
use crate::passes::Contract;
use crate::profile::Shapes;
use crate::rewrite::RewriteLog;
use crate::targets::contract_for;
use crate::targets::tidl::{self, Partition, TidlOptions};

/// What preparing a model for a target would do.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Preview {
    /// The version of this format. Keys may be added without a change to it.
    pub format_version: u32,
    /// The target's full name.
    pub target: String,
    /// How many nodes use each operator in the model as given.
    pub operators_before: BTreeMap<String, usize>,
    /// The same once it is prepared, or as far as that went.
    pub operators_after: BTreeMap<String, usize>,
    /// How often each rule fires.
    pub rewrites: BTreeMap<String, usize>,
    /// Those that a conversion would give.
    pub warnings: Vec<Warning>,
    /// Why a conversion would be refused.
    pub error: Option<Error>,
}

pub fn preview(path: &Path, shapes: &Shapes, target: &str) -> Result<Preview> {
    let (target, mut job) = (contract_for(target)?.with_refitting(false), Job::new(path, ""));
    let source = Source::open(path)?;
    job.shapes = source.complete(shapes)?;
    let (mut log, mut warnings) = (RewriteLog::default(), vec![]);
    let mut model = source.to_model(&job.shapes, &mut warnings)?;
    let operators_before = model.graph.operator_counts();
    let error = prepare(&mut model, &job, &target, &mut log, &mut warnings).err();
    Ok(Preview {
        format_version: 1,
        target: target.name,
        operators_before,
        operators_after: model.graph.operator_counts(),
        rewrites: log.counts.into_iter().map(|(rule, count)| (rule.into(), count)).collect(),
        warnings,
        error,
    })
}

pub fn predict(path: &Path, shapes: &Shapes, options: &TidlOptions) -> Result<Partition> {
    let mut job = Job::new(path, "");
    let source = Source::open(path)?;
    (job.target, job.shapes, job.tidl) = (Target::Tidl, source.complete(shapes)?, options.clone());
    let warnings = &mut vec![];
    let mut model = source.to_model(&job.shapes, warnings)?;
    prepare(&mut model, &job, &tidl::contract(), &mut RewriteLog::default(), warnings)?;
    Partition::of(&model, options, None)
}

fn prepare(
    model: &mut Model,
    job: &Job,
    target: &Contract,
    log: &mut RewriteLog,
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    let profiles =
        &BindProfiles { shapes: GivenShapes(&job.shapes), must_be_complete: false }.run(model, warnings)?;
    let dataset = &Dataset::open(&job.data)?;
    for stage in
        stages::planned(Context { job, target, profiles, dataset, measurements: Default::default() })?
    {
        stage.pass.run(model, log, warnings)?;
    }
    Ok(())
}

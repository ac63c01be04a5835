//! The check that every engine gets: its cached verdict, and what becomes of its failures.

use std::sync::atomic::AtomicUsize;

use serde::Serialize;
use serde_json::json;

use super::emitted::Engine;
use super::errand::{Errand, Verdict};
use crate::data::Dataset;
use crate::diagnostic::{Code, Result, Warning};
use crate::passes::Precision;
use crate::pipeline::graphs::{self, Prepared};
use crate::pipeline::job::Stage;
use crate::pipeline::keys::Key;
use crate::pipeline::report::{Event, Verification};
use crate::pipeline::run::{Run, Step};
use crate::pipeline::samples;
use crate::profile::Profiles;
use crate::store::Digest;
use crate::targets::tensorrt::Rounding;
use crate::worker::{Activity, Channel};

/// The name under which a worker waits for the check, whose own limit ends with a warning.
pub const WAITING_FOR_CHECK: &str = "check";
const STAGE: &str = Stage::Verify.name();

/// It leaves out the GPU, so that a machine without one finds the verdict of an engine that it fetches.
#[derive(Serialize)]
pub struct Unasked<'a> {
    pub graph: Digest,
    pub engine: Digest,
    pub plugins: &'a [Digest],
    pub rounding: Rounding,
    pub precision: Precision,
    pub profiles: &'a Profiles,
    #[serde(rename = "the data", serialize_with = "samples::serialize_digest")]
    pub dataset: &'a Dataset,
}

impl Unasked<'_> {
    pub fn key(&self) -> Key {
        Key::new("check", self)
    }
}

fn key_of(run: &Run, prepared: &Prepared, profiles: &Profiles, engine: Engine) -> Key {
    Unasked {
        graph: prepared.graph,
        engine: engine.blob,
        plugins: &engine.platform.plugins,
        rounding: run.job.builder.rounding(),
        precision: run.job.precision,
        profiles,
        dataset: &run.dataset,
    }
    .key()
}

/// Whether a refitted engine agrees on every input, whatever the job skips. `check` then finds the verdict.
pub fn clears(
    run: &Run,
    prepared: &Prepared,
    profiles: &Profiles,
    engine: Engine,
    verdict: Result<Verdict>,
) -> bool {
    let step = run.cached(
        Stage::Verify,
        &key_of(run, prepared, profiles, engine),
        |_| true,
        |_| Ok((verdict?, vec![])),
    );
    step.is_ok_and(|step| step.output.difference.is_none() && step.output.found.clears_the_engine())
}

pub fn check(run: &Run, prepared: &Prepared, profiles: &Profiles, engine: Engine) -> Result<Verification> {
    let unchecked = |why| Verification { not_run: vec![why], ..Verification::default() };
    let key = key_of(run, prepared, profiles, engine);
    Channel::enter(STAGE, Activity::Computing);
    if let Some(hit) = run.lookup(&key, |_| true) {
        return conclude(run, prepared, hit);
    }
    Channel::enter(STAGE, Activity::Vendor);
    if let Err(why) = engine.runner(run.job) {
        return Ok(unchecked(why));
    }
    let in_own_worker = |_: &mut Vec<Warning>| {
        graphs::write_file(&run.load(prepared.graph)?, run.scratch)?;
        let errand = Errand::of(run, profiles, engine, run.scratch);
        // The task is `Task::Check`, whose module imports this one.
        let wait = || errand.run(&json!({"Check": errand.check}), &AtomicUsize::new(0), Channel::phase);
        Ok((Channel::aside(WAITING_FOR_CHECK, wait)?, vec![]))
    };
    match run.cached(Stage::Verify, &key, |_| true, in_own_worker) {
        Ok(step) => conclude(run, prepared, step),
        Err(error) if error.code != Code::NotVerified => Err(error),
        Err(error) => {
            let found = unchecked(format!("the check could not be made: {}", error.message));
            let in_this_stage = |warning| Event::Warning(Warning { stage: Some(STAGE.into()), ..warning });
            found.warnings().for_each(|warning| Channel::event(&in_this_stage(warning)));
            Ok(found)
        }
    }
}

fn conclude(run: &Run, prepared: &Prepared, mut step: Step<Verdict>) -> Result<Verification> {
    Channel::event(&Event::Verified(step.output.found.clone()));
    step.output.difference.take().map_or(Ok(()), Err)?;
    step.warnings.extend(step.output.found.warnings());
    run.finish(Stage::Verify, &step, &prepared.interface);
    Ok(step.output.found)
}

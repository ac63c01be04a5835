//! The check that every engine gets: its time, its cached verdict, and what becomes of its failures.

use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use humantime::format_duration;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::check::Check;
use super::emitted::Engine;
use crate::data::Dataset;
use crate::diagnostic::{Code, Error, ErrorKind, Result, Warning};
use crate::passes::Precision;
use crate::pipeline::graphs::{self, Prepared};
use crate::pipeline::job::Stage;
use crate::pipeline::keys::Key;
use crate::pipeline::report::{Event, Verification};
use crate::pipeline::run::{Run, Step};
use crate::pipeline::{deliver, samples};
use crate::profile::Profiles;
use crate::store::{Digest, Store};
use crate::targets::tensorrt::Rounding;
use crate::worker::{self, Activity, Channel, Clock, Supervisor, Update};

/// The name under which a worker waits for the check, whose own limit ends with a warning.
pub const WAITING_FOR_CHECK: &str = "check";
const LEAST_BUDGET: Duration = Duration::from_secs(30);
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

/// A wrong engine is recorded too, or a machine that cannot run it would deliver it from the cache.
#[derive(Serialize, Deserialize)]
struct Verdict {
    found: Verification,
    difference: Option<Error>,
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

/// Whether the engine in the scratch folder agrees on every input, whatever the job skips. `check` then finds the verdict.
pub fn clears(run: &Run, prepared: &Prepared, profiles: &Profiles, engine: Engine) -> bool {
    let compute = |_: &mut Vec<Warning>| Ok((in_own_worker(run, prepared, profiles, engine)?, vec![]));
    let verdict = run.cached(Stage::Verify, &key_of(run, prepared, profiles, engine), |_| true, compute);
    verdict.is_ok_and(|step| step.output.difference.is_none() && step.output.found.clears_the_engine())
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
    match run.cached(
        Stage::Verify,
        &key,
        |_| true,
        |_| Ok((in_own_worker(run, prepared, profiles, engine)?, vec![])),
    ) {
        Ok(step) => conclude(run, prepared, step),
        Err(error) if error.code != Code::NotVerified => Err(error),
        Err(error) => {
            let found = unchecked(error.message);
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

/// An error with `Code::NotVerified` is this machine's trouble, which the next run may not have.
fn in_own_worker(run: &Run, prepared: &Prepared, profiles: &Profiles, engine: Engine) -> Result<Verdict> {
    let check = Check {
        job: run.job.clone().into(),
        flavor: engine.platform.release.flavor,
        engine: run.scratch.join(deliver::MAIN),
        graph: graphs::write_file(&run.load(prepared.graph)?, run.scratch)?,
        profiles: profiles.clone(),
        has_example: run.dataset.example.is_some(),
    };
    let budget = Duration::from_secs((engine.build_time / 4).as_secs())
        .max(LEAST_BUDGET)
        .min(run.job.timeouts.of(STAGE));
    let supervisor = Supervisor {
        program: &worker::own_program()?,
        stop: &AtomicUsize::new(0),
        log_folder: Store::log_folder(run.job.cache.as_deref()),
        log_copy: None,
        scratch: None,
    };
    let (mut found, mut phase) = (Verification::default(), String::from("starting"));
    let mut observe = |update: Update<Verification>| match update {
        Update::Event(so_far) => found = so_far,
        Update::Phase(name) => {
            name.clone_into(&mut phase);
            Channel::phase(name);
        }
        Update::Entered(..) => {}
    };
    let limit = |_: &str| budget;
    // The task is `Task::Check`, whose module imports this one.
    let task = json!({"Check": check});
    let wait =
        || supervisor.run::<_, ()>(&task, &mut Clock::start(STAGE, &limit, Duration::MAX), &mut observe);
    let Err(error) = Channel::aside(WAITING_FOR_CHECK, wait) else {
        return Ok(Verdict { found, difference: None });
    };
    match error.kind {
        ErrorKind::Mismatch => Ok(Verdict { found, difference: Some(error) }),
        ErrorKind::Builder if !error.message.contains("SIGKILL") => Err(error),
        ErrorKind::Timeout => {
            found.not_run.push(format!("the check ran out of its {} while {phase}", format_duration(budget)));
            Ok(Verdict { found, difference: None })
        }
        _ => {
            Err(Error::refused(Code::NotVerified, format!("the check could not be made: {}", error.message)))
        }
    }
}

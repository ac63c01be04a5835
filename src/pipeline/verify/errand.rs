//! Starts the worker of the unasked check, holds it to its time, and reads its end as a verdict.

use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use humantime::format_duration;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::check::{Check, WAITING_FOR_REFIT};
use super::emitted::Engine;
use crate::diagnostic::{Code, Error, ErrorKind, Result};
use crate::graph::Model;
use crate::pipeline::deliver;
use crate::pipeline::graphs::{self, Prepared};
use crate::pipeline::job::Stage;
use crate::pipeline::report::Verification;
use crate::pipeline::run::Run;
use crate::profile::Profiles;
use crate::store::Store;
use crate::worker::{self, Channel, Clock, Supervisor, Update};

const LEAST_BUDGET: Duration = Duration::from_secs(30);
const STAGE: &str = Stage::Verify.name();

/// A wrong engine is recorded too, or a machine that cannot run it would deliver it from the cache.
#[derive(Serialize, Deserialize)]
pub struct Verdict {
    pub found: Verification,
    pub difference: Option<Error>,
}

/// All that a check needs. It holds nothing of the store, so any thread can run it.
pub struct Errand {
    pub check: Check,
    model: Model,
    scratch: PathBuf,
    budget: Duration,
}

impl Errand {
    pub fn of(run: &Run, prepared: &Prepared, profiles: &Profiles, engine: Engine) -> Result<Self> {
        let check = Check {
            job: run.job.clone().into(),
            flavor: engine.platform.release.flavor,
            engine: run.scratch.join(deliver::MAIN),
            is_being_refitted: false,
            graph: run.scratch.join(graphs::FILE),
            profiles: profiles.clone(),
            has_example: run.dataset.example.is_some(),
        };
        let budget = Duration::from_secs((engine.build_time / 4).as_secs())
            .max(LEAST_BUDGET)
            .min(run.job.timeouts.of(STAGE));
        Ok(Self { check, model: run.load(prepared.graph)?, scratch: run.scratch.into(), budget })
    }

    /// An error with `Code::NotVerified` is this machine's trouble, which the next run may not have.
    pub fn run(self, stop: &AtomicUsize) -> Result<Verdict> {
        let Self { check, model, scratch, budget } = self;
        graphs::write_file(&model, &scratch)?;
        let supervisor = Supervisor {
            program: &worker::own_program()?,
            stop,
            log_folder: Store::log_folder(check.job.cache.as_deref()),
            log_copy: None,
            scratch: None,
        };
        let (mut found, mut phase) = (Verification::default(), String::from("starting"));
        let mut observe = |update: Update<Verification>| match update {
            Update::Event(so_far) => found = so_far,
            // The refit has phases of its own meanwhile.
            Update::Phase(_) if check.is_being_refitted => {}
            Update::Phase(name) => {
                name.clone_into(&mut phase);
                Channel::phase(name);
            }
            Update::Entered(..) => {}
        };
        let limit = |stage: &str| if stage == WAITING_FOR_REFIT { Duration::MAX } else { budget };
        let clock = &mut Clock::start(STAGE, &limit, Duration::MAX);
        // The task is `Task::Check`, whose module imports this one.
        let Err(error) = supervisor.run::<_, ()>(&json!({"Check": check}), clock, &mut observe) else {
            return Ok(Verdict { found, difference: None });
        };
        match error.kind {
            ErrorKind::Mismatch => Ok(Verdict { found, difference: Some(error) }),
            ErrorKind::Builder if !error.message.contains("SIGKILL") => Err(error),
            ErrorKind::Timeout => {
                found
                    .not_run
                    .push(format!("the check ran out of its {} while {phase}", format_duration(budget)));
                Ok(Verdict { found, difference: None })
            }
            _ => Err(Error::refused(
                Code::NotVerified,
                format!("the check could not be made: {}", error.message),
            )),
        }
    }
}

//! Starts the worker of the unasked check, holds it to its time, and reads its end as a verdict.

use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use humantime::format_duration;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::check::Check;
use super::emitted::Engine;
use crate::diagnostic::{Code, Error, ErrorKind, Result};
use crate::pipeline::deliver;
use crate::pipeline::graphs;
use crate::pipeline::job::Stage;
use crate::pipeline::report::Verification;
use crate::pipeline::run::Run;
use crate::profile::Profiles;
use crate::store::Store;
use crate::worker::{self, Clock, Supervisor, Update};

const LEAST_BUDGET: Duration = Duration::from_secs(30);
const STAGE: &str = Stage::Verify.name();

/// A wrong engine is recorded too, or a machine that cannot run it would deliver it from the cache.
#[derive(Serialize, Deserialize)]
pub struct Verdict {
    pub found: Verification,
    pub difference: Option<Error>,
}

/// It holds nothing of the store, so any thread can run it.
pub struct Errand {
    pub check: Check,
    budget: Duration,
}

impl Errand {
    /// The graph and the engine are to be in `folder`.
    pub fn of(run: &Run, profiles: &Profiles, engine: Engine, folder: &Path) -> Self {
        let check = Check {
            job: run.job.clone().into(),
            flavor: engine.platform.release.flavor,
            engine: folder.join(deliver::MAIN),
            graph: folder.join(graphs::FILE),
            profiles: profiles.clone(),
            has_example: run.dataset.example.is_some(),
        };
        let budget = Duration::from_secs((engine.build_time / 4).as_secs())
            .max(LEAST_BUDGET)
            .min(run.job.timeouts.of(STAGE));
        Self { check, budget }
    }

    /// `task` ends in the check. An error with `Code::NotVerified` is this machine's trouble, which the next
    /// run may not have.
    pub fn run(&self, task: &Value, stop: &AtomicUsize, show_phase: fn(&str)) -> Result<Verdict> {
        let (job, budget) = (&self.check.job, self.budget);
        let supervisor = Supervisor {
            program: &worker::own_program()?,
            stop,
            log_folder: Store::log_folder(job.cache.as_deref()),
            log_copy: None,
            scratch: None,
        };
        let (mut found, mut phase) = (Verification::default(), String::from("starting"));
        let mut observe = |update: Update<Verification>| match update {
            Update::Event(so_far) => found = so_far,
            Update::Phase(name) => {
                name.clone_into(&mut phase);
                show_phase(name);
            }
            Update::Entered(..) => {}
        };
        // What comes before the check counts toward the timeout of the stage that waits for it.
        let limit = |stage: &str| if stage == STAGE { budget } else { Duration::MAX };
        // So that only a refit can stall, and a check always has its whole budget.
        let clock = &mut Clock::start(STAGE, &limit, job.timeouts.stall.max(2 * budget));
        let Err(error) = supervisor.run::<_, ()>(task, clock, &mut observe) else {
            return Ok(Verdict { found, difference: None });
        };
        match error.kind {
            ErrorKind::Mismatch => Ok(Verdict { found, difference: Some(error) }),
            ErrorKind::Builder if !error.message.contains("SIGKILL") => Err(error),
            ErrorKind::Timeout if error.code == Code::TimedOut => {
                found
                    .not_run
                    .push(format!("the check ran out of its {} while {phase}", format_duration(budget)));
                Ok(Verdict { found, difference: None })
            }
            _ => Err(Error::refused(Code::NotVerified, error.message)),
        }
    }
}

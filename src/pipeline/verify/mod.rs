//! The `verify` stage. Every engine that can run here is checked unasked, and `--verify` is the strict form.

mod blame;
mod check;
mod emitted;
mod errand;
mod judge;
mod lineage;
mod noise;
mod session;
mod strict;
mod tensors;
#[cfg(test)]
mod tests;
mod unasked;
mod wide_tensors;

pub use check::Check;
pub use emitted::{Emitted, Engine};
pub use errand::{Errand, Verdict};
#[cfg(test)]
pub use strict::Verify;
pub use tensors::measure_for_the_page;
#[cfg(test)]
pub use unasked::Unasked;
pub use unasked::{WAITING_FOR_CHECK, clears};

use super::graphs::Prepared;
use super::job::{Job, Stage};
use super::report::{Event, Verification};
use super::run::Run;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::profile::Profiles;
use crate::worker::Channel;
use wide_tensors::Risk;

/// `graphs` has the output of each graph stage, from `import` on.
pub fn as_needed(
    run: &Run,
    graphs: &[(Stage, Prepared)],
    profiles: &Profiles,
    emitted: Emitted,
) -> Result<Verification> {
    let (job, (_, prepared)) = (run.job, &graphs[graphs.len() - 1]);
    let engine = match emitted {
        Emitted::Engine(engine) => Some(engine),
        _ => None,
    };
    let found = match (&job.verify, engine) {
        (Some(tolerances), _) => strict::verify(run, graphs, profiles, tolerances, emitted),
        (None, Some(engine)) if !job.skip.contains(&Stage::Verify) => {
            unasked::check(run, prepared, profiles, engine)
        }
        (None, _) => {
            Ok(Verification { not_run: vec!["the check was skipped".into()], ..Verification::default() })
        }
    };
    let risk = engine.and_then(|engine| Risk::of(job, graphs, engine));
    if let Some(risk) = risk.filter(|_| found.as_ref().is_ok_and(|found| !found.clears_the_engine())) {
        Channel::event(&Event::Warning(risk.warning()));
    }
    found.map_err(|error| explain(error, job, risk))
}

/// Names the likely cause of an engine that is wrong.
fn explain(error: Error, job: &Job, risk: Option<Risk>) -> Error {
    let is_the_engine_s = error.message.starts_with(&format!("`{}`", Stage::Emit.name()));
    if error.kind != ErrorKind::Mismatch || !is_the_engine_s {
        return error;
    }
    let error = match risk {
        Some(risk) => risk.explain(error),
        None => error,
    };
    if !job.builder.refit {
        return error;
    }
    error.hint("try it without --refit, with which a builder takes other kernels")
}

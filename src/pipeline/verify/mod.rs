//! `--verify`: holds the prepared graph and the engine against the imported graph, run on the CPU.

mod blame;
mod emitted;
mod session;
#[cfg(test)]
mod tests;
mod wide_tensors;

use serde::Serialize;

pub use emitted::Emitted;

use super::graphs::Prepared;
use super::job::{Stage, Tolerances};
use super::keys::Key;
use super::report::Event;
use super::run::Run;
use super::samples;
use crate::data::{Dataset, Sample};
use crate::diagnostic::{Code, Error, Result, Warning, name_list};
use crate::passes::Precision;
use crate::profile::Profiles;
use crate::store::Digest;
use crate::targets::tensorrt::{Gpu, Inference, Rounding, Toolchain};
use crate::worker::{Activity, Channel};
use session::{EngineRun, Session};
use wide_tensors::Risk;

const TIMED_RUNS: u32 = 100;

#[derive(Serialize)]
pub struct Verify<'a> {
    /// From `import` on, since a difference is traced to its stage.
    pub graphs: &'a [Digest],
    /// `None` unless it can run here.
    pub engine: Option<(Digest, &'a Gpu, Rounding)>,
    pub profiles: &'a Profiles,
    #[serde(rename = "the data", serialize_with = "samples::serialize_digest")]
    pub dataset: &'a Dataset,
    #[serde(rename = "the tolerances")]
    pub tolerances: &'a Tolerances,
    #[serde(rename = "--precision")]
    pub precision: Precision,
}

impl Verify<'_> {
    pub fn key(&self) -> Key {
        Key::new("verify", self)
    }
}

/// `graphs` has the output of each graph stage, from `import` on.
pub fn as_needed(
    run: &Run,
    graphs: &[(Stage, Prepared)],
    profiles: &Profiles,
    emitted: Emitted,
) -> Result<()> {
    let risk = Risk::of(run.job, graphs, &emitted);
    let is_due = risk.is_some_and(|risk| risk.can_be_checked) && !run.job.skip.contains(&Stage::Verify);
    let unasked = is_due.then(Tolerances::default);
    let tolerances = run.job.verify.as_ref().or(unasked.as_ref());
    let runs_engine = tolerances.is_some() && matches!(emitted, Emitted::Engine { .. });
    if let Some(risk) = risk.filter(|_| !runs_engine) {
        Channel::event(&Event::Warning(risk.warning()));
    }
    tolerances.map_or(Ok(()), |tolerances| verify(run, graphs, profiles, tolerances, emitted, risk))
}

fn verify(
    run: &Run,
    graphs: &[(Stage, Prepared)],
    profiles: &Profiles,
    tolerances: &Tolerances,
    emitted: Emitted,
    risk: Option<Risk>,
) -> Result<()> {
    let (job, (_, prepared)) = (run.job, &graphs[graphs.len() - 1]);
    let outputs = || prepared.interface.outputs.iter().map(|port| &port.name);
    if let Some(name) = tolerances.outputs.keys().find(|name| !outputs().any(|output| output == *name)) {
        return Err(Error::usage(
            Code::UnknownName,
            format!("--tolerance names `{name}`, which is no output"),
        )
        .hint(format!("those are {}", name_list(outputs()))));
    }
    Channel::enter(Stage::Verify.name(), Activity::Vendor);
    let (engine, not_run) = match emitted {
        Emitted::Graph => (None, None),
        Emitted::NotRunnable(why) => (None, Some(why)),
        Emitted::Foreign(_) => (None, Some("the engine was not run: it is another machine's".into())),
        Emitted::Engine { toolchain, blob } => match toolchain.gpu_to_run_on() {
            Ok(gpu) => (Some((toolchain, blob, gpu)), None),
            Err(unfit) => (None, Some(format!("the engine was not run: {}", unfit.message))),
        },
    };
    let key = Verify {
        graphs: &graphs.iter().map(|(_, prepared)| prepared.graph).collect::<Vec<_>>(),
        engine: engine.as_ref().map(|(_, blob, gpu)| (*blob, gpu, job.builder.rounding())),
        profiles,
        dataset: &run.dataset,
        tolerances,
        precision: job.precision,
    }
    .key();
    let compare = |_: &mut Vec<Warning>| {
        let models = graphs
            .iter()
            .map(|(stage, prepared)| Ok((*stage, run.load(prepared.graph)?)))
            .collect::<Result<Vec<_>>>()?;
        let on_gpu = engine.as_ref().map(|(toolchain, blob, _)| {
            |inputs: &Sample, profile, is_timed| run_engine(run, toolchain, *blob, inputs, profile, is_timed)
        });
        let engine = on_gpu.as_ref().map(|on_gpu| on_gpu as &EngineRun);
        let mut session = Session::new(&models, engine, tolerances, job.precision, job.builder.rounding());
        let outcome = samples::for_each(&run.dataset, &models[models.len() - 1].1, profiles, |case| {
            session.check(&case)
        });
        Channel::event(&Event::Verified(session.found.clone()));
        let outcome = outcome.map_err(|error| match risk {
            Some(risk) if session.has_faulted_engine() => risk.explain(error),
            _ => error,
        });
        outcome.and(session.conclude()).map(|found| (found, vec![]))
    };
    let mut step = run.cached(Stage::Verify, &key, |_| true, compare)?;
    step.output.not_run.extend(not_run);
    step.warnings.extend(
        step.output.not_run.iter().map(|why| Warning::new(Code::NotVerified, format!("not verified: {why}"))),
    );
    Channel::event(&Event::Verified(step.output.clone()));
    run.finish(Stage::Verify, &step, &prepared.interface);
    Ok(())
}

fn run_engine(
    run: &Run,
    toolchain: &Toolchain,
    blob: Digest,
    inputs: &Sample,
    profile: usize,
    is_timed: bool,
) -> Result<(Sample, Option<f64>)> {
    let engine = &run.store.get(blob).expect("the engine was just read or stored");
    let _turn = toolchain.take_turn(Stage::Verify.name());
    toolchain.load_plugins(&run.job.plugins)?;
    let repeats = if is_timed { TIMED_RUNS } else { 0 };
    let inferred = toolchain.run(&Inference { engine, inputs, profile: profile as u32, repeats })?;
    Channel::enter(Stage::Verify.name(), Activity::Computing);
    Ok((inferred.outputs, inferred.latency.map(|latency| latency.as_secs_f64() * 1e3)))
}

//! `--verify`: holds the prepared graph and the engine against the imported graph, run on the CPU.

mod blame;
mod session;
#[cfg(test)]
mod tests;
mod wide_tensors;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::keys::Key;
use super::report::Event;
use super::run::Run;
use super::stages::Prepared;
use super::{Stage, samples};
use crate::data::Sample;
use crate::diagnostic::{Code, Error, Result, Warning, name_list};
use crate::eval::Distance;
use crate::profile::Profiles;
use crate::store::Digest;
use crate::targets::tensorrt::{Inference, Release, Toolchain};
use crate::worker::{Activity, Channel};
use session::{EngineRun, Session};
use wide_tensors::Risk;

const TIMED_RUNS: u32 = 100;

/// How far an output may be from its reference: the relative error of floats, or the share of
/// integers that differ. The defaults go by the precision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tolerances {
    /// For the float outputs that are not in `outputs`.
    pub floats: Option<f64>,
    /// For single outputs, of either kind.
    pub outputs: BTreeMap<String, f64>,
}

/// What `--verify` compared, and what it could not.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verification {
    /// One for each subject and output.
    pub comparisons: Vec<Comparison>,
    /// The checks that did not run, each with its reason.
    pub not_run: Vec<String>,
    /// The engine's median, on the input at opt or the first of the data.
    pub latency_ms: Option<f64>,
}

/// One output of one form of the model, on all inputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Comparison {
    /// `prepared graph`, `engine` or `imported graph`.
    pub subject: String,
    /// `imported graph`, or `expected outputs` from the data.
    pub reference: String,
    /// Its name.
    pub output: String,
    /// The inputs that it was compared on.
    pub inputs: Vec<String>,
    /// On the worst of those.
    #[serde(flatten)]
    pub distance: Distance,
    /// The most that it may be off.
    pub tolerance: f64,
    /// Whether it is within that.
    pub passed: bool,
}

/// What `emit` made, as far as it can be run.
pub enum Emitted<'a> {
    /// The prepared graph itself.
    Graph,
    Engine {
        toolchain: &'a Toolchain,
        blob: Digest,
    },
    /// An engine that another machine has built.
    Foreign(Release),
    /// Something that does not run here, and why.
    Inert(String),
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
        Emitted::Inert(why) => (None, Some(why)),
        Emitted::Foreign(_) => (None, Some("the engine was not run: it is another machine's".into())),
        Emitted::Engine { toolchain, blob } => match toolchain.gpu_to_run_on() {
            Ok(gpu) => (Some((toolchain, blob, gpu)), None),
            Err(unfit) => (None, Some(format!("the engine was not run: {}", unfit.message))),
        },
    };
    let key = Key::Verify {
        graphs: &graphs.iter().map(|(_, prepared)| prepared.graph).collect::<Vec<_>>(),
        engine: engine.as_ref().map(|(_, blob, gpu)| (*blob, gpu, job.builder.rounding())),
        profiles,
        data: samples::digest(&run.dataset),
        tolerances,
        precision: job.precision,
    };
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

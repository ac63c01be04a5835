//! `--verify`: holds the prepared graph and the engine against the imported graph, run on the CPU.

use serde::Serialize;

use super::emitted::{Emitted, blame_the_builder};
use super::session::{Session, Standard};
use crate::data::{Case, Dataset};
use crate::diagnostic::{Code, Error, Result, Warning, name_list};
use crate::graph::Model;
use crate::passes::Precision;
use crate::pipeline::graphs::Prepared;
use crate::pipeline::job::{Stage, Tolerances};
use crate::pipeline::keys::Key;
use crate::pipeline::report::{Event, Verification};
use crate::pipeline::run::Run;
use crate::pipeline::samples;
use crate::profile::Profiles;
use crate::store::Digest;
use crate::targets::tensorrt::{Gpu, Loaded, Rounding, Toolchain};
use crate::worker::{Activity, Channel};

const TIMED_RUNS: u32 = 100;
const STAGE: &str = Stage::Verify.name();

#[derive(Serialize)]
pub struct Verify<'a> {
    /// From `import` on, since a difference is traced to its stage.
    pub graphs: &'a [Digest],
    /// With its plugins. `None` unless it can run here.
    pub engine: Option<(Digest, &'a [Digest], &'a Gpu, Rounding)>,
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

pub fn verify(
    run: &Run,
    graphs: &[(Stage, Prepared)],
    profiles: &Profiles,
    tolerances: &Tolerances,
    emitted: Emitted,
) -> Result<Verification> {
    let (job, (_, prepared)) = (run.job, &graphs[graphs.len() - 1]);
    let outputs = || prepared.interface.outputs.iter().map(|port| &port.name);
    if let Some(name) = tolerances.outputs.keys().find(|name| !outputs().any(|output| output == *name)) {
        return Err(Error::usage(
            Code::UnknownName,
            format!("--tolerance names `{name}`, which is no output"),
        )
        .hint(format!("those are {}", name_list(outputs()))));
    }
    Channel::enter(STAGE, Activity::Vendor);
    let (engine, not_run) = match emitted {
        Emitted::Graph => (None, None),
        Emitted::NotRunnable(why) => (None, Some(why)),
        Emitted::Engine(engine) => {
            engine.runner(job).map_or_else(|why| (None, Some(why)), |runner| (Some((engine, runner)), None))
        }
    };
    let standard =
        Standard { tolerances: Some(tolerances), precision: job.precision, rounding: job.builder.rounding() };
    let key = Verify {
        graphs: &graphs.iter().map(|(_, prepared)| prepared.graph).collect::<Vec<_>>(),
        engine: engine
            .as_ref()
            .map(|(engine, (_, gpu))| (engine.blob, &engine.platform.plugins[..], gpu, standard.rounding)),
        profiles,
        dataset: &run.dataset,
        tolerances,
        precision: job.precision,
    }
    .key();

    let compare = |_: &mut Vec<Warning>| {
        let models = graphs.iter().map(|(stage, prepared)| Ok((*stage, run.load(prepared.graph)?)));
        let models: Vec<_> = models.collect::<Result<_>>()?;
        let mut session = Session::new(&models, standard)?;
        let engine =
            engine.as_ref().map(|(engine, (toolchain, _))| load(run, toolchain, engine.blob)).transpose()?;
        let outcome = compare_all(run, &mut session, &models[models.len() - 1].1, profiles, engine.as_ref());
        Channel::event(&Event::Verified(session.found.clone()));
        outcome.and(require_comparisons(session.found)).map(|found| (found, vec![]))
    };
    let mut step = run.cached(Stage::Verify, &key, |_| true, compare)?;
    step.output.not_run.extend(not_run);
    step.warnings.extend(step.output.warnings());
    Channel::event(&Event::Verified(step.output.clone()));
    run.finish(Stage::Verify, &step, &prepared.interface);
    Ok(step.output)
}

fn load<'a>(run: &Run, toolchain: &'a Toolchain, blob: Digest) -> Result<(&'a Toolchain, Loaded)> {
    let bytes = run.store.get(blob).expect("the engine was just read or stored");
    Channel::enter(STAGE, Activity::Vendor);
    toolchain.load_plugins(&run.job.plugins)?;
    Ok((toolchain, toolchain.load(&bytes).map_err(blame_the_builder)?))
}

fn compare_all(
    run: &Run,
    session: &mut Session,
    model: &Model,
    profiles: &Profiles,
    engine: Option<&(&Toolchain, Loaded)>,
) -> Result<()> {
    let inputs = samples::Inputs::of(model, profiles)?;
    let mut cases = inputs.given_or_seeded(&run.dataset);
    loop {
        Channel::enter(STAGE, Activity::Computing);
        let batch: Vec<Case> = cases.by_ref().take(rayon::current_num_threads()).collect::<Result<_>>()?;
        if batch.is_empty() {
            return Ok(());
        }
        for (case, on_cpu) in batch.iter().zip(session.on_cpu(&batch)) {
            let engine = engine.filter(|_| on_cpu.fault().is_none());
            let outputs = engine.map(|(toolchain, engine)| {
                let is_timed = session.found.latency_ms.is_none();
                let _turn = is_timed.then(|| toolchain.take_turn(STAGE));
                Channel::enter(STAGE, Activity::Vendor);
                let repeats = if is_timed { TIMED_RUNS } else { 0 };
                let inferred =
                    engine.run(&case.inputs, case.profile as u32, repeats).map_err(blame_the_builder)?;
                session.found.latency_ms = session.found.latency_ms.or(inferred.percentile_ms(50));
                Channel::enter(STAGE, Activity::Computing);
                Ok(inferred.outputs)
            });
            session.check(case, on_cpu, outputs.transpose()?.as_ref())?;
        }
    }
}

pub fn require_comparisons(found: Verification) -> Result<Verification> {
    if found.comparisons.is_empty() {
        return Err(Error::refused(Code::NothingVerified, "--verify could compare nothing")
            .details(&found.not_run)
            .hint("with the expected outputs in --data, and a GPU, it compares the engine with those"));
    }
    Ok(found)
}

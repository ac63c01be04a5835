//! The stages of a conversion, in order. This runs in the worker.

use std::cell::Cell;
use std::path::Path;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::deliver::{self, Staged};
use super::keys::Key;
use super::report::Interface;
use super::run::{Run, Step};
use super::source::Source;
use super::{Job, Stage, engine, export, graphs};
use crate::analysis::check_profiles;
use crate::diagnostic::{Result, Warning};
use crate::graph::Model;

use crate::passes::{self, Abilities, Narrowing};
use crate::profile::{self, Profiles};
use crate::store::{Digest, Store};
use crate::targets::abilities_for;
use crate::targets::tensorrt::Toolchain;
use crate::worker::{Activity, Channel};

/// The output of a graph stage.
#[derive(Clone, Serialize, Deserialize)]
pub struct Prepared {
    pub graph: Digest,
    pub interface: Interface,
}

pub fn convert(job: &Job, scratch: &Path, overruns: usize) -> Result<Staged> {
    let lap = Cell::new(Instant::now());
    let (source, store) = (Source::open(&job.model)?, Store::new(job.cache.as_deref()));
    deliver::refuse_to_overwrite(job, source.files())?;
    let pieces = store.borrow(&source.pieces());
    let run = Run { job, scratch, overruns, source, store, is_wary: Cell::new(false), lap };
    let staged = match stages(&run, &pieces) {
        Err(_) if run.is_wary.get() => stages(&run, &pieces),
        result => result,
    };
    run.require_unchanged_source().and(staged)
}

fn stages(run: &Run, pieces: &[Digest]) -> Result<Staged> {
    let job = run.job;
    let (mut model, profiles) = import(run, pieces)?;
    let toolchain = load_toolchain(job)?;
    let target = match (&toolchain, &job.prepare_for) {
        (Some(toolchain), _) => toolchain.release.abilities(),
        (None, Some(name)) => abilities_for(name)?,
        (None, None) => Abilities::onnx(),
    };
    let target = Abilities { has_plugins: !job.plugins.is_empty(), ..target };

    let (envelope, graph) = (&profiles.envelope(), model.graph);
    let options = &Narrowing { int64: job.int64, target: target.clone(), io_types: job.parsed_io_types()? };
    pass(
        run,
        Stage::Legalize,
        &Key::Legalize { graph, envelope, options },
        &mut model,
        |model, warnings| passes::legalize(model, envelope, options, warnings),
    )?;

    let (envelope, graph) = (&envelope.clone().of_inputs_only(), model.graph);
    pass(run, Stage::Fold, &Key::Fold { graph, envelope }, &mut model, |model, _| {
        passes::fold(model, envelope);
        Ok(())
    })?;

    let (target, graph) = (&target, model.graph);
    pass(run, Stage::Lower, &Key::Lower { graph, envelope, target }, &mut model, |model, _| {
        passes::lower(model, envelope, target)
    })?;

    let unchecked = (job.skip.contains(&Stage::Legalize) && !target.has_int64)
        .then(|| Warning::new(format!("legalize is skipped, so {} clamps any INT64 unchecked", target.name)));
    let notices = unchecked.into_iter().collect();
    match toolchain {
        Some(toolchain) => engine::emit(run, &model, &profiles, &toolchain, notices),
        None => export::emit(run, &model, notices),
    }
}

/// Reads the model and checks the profiles. The check has an entry of its own, so that the later
/// stages depend on the profiles' outer bounds alone.
fn import(run: &Run, pieces: &[Digest]) -> Result<(Prepared, Profiles)> {
    let shapes = &run.job.shapes;
    let key = Key::Import { pieces, shapes: run.source.reads_shapes().then_some(shapes) };
    let mut step = graph_step(run, Stage::Import, &key, |warnings| run.source.to_model(shapes, warnings))?;
    let (graph, must_be_complete) = (step.output.graph, run.job.target.flavor().is_some());
    let checked = run.cached(
        Stage::Import,
        &Key::Profiles { graph, shapes, must_be_complete },
        |_| true,
        |warnings| {
            let model = run.load(graph)?;
            let profiles = profile::bind(&model, shapes, must_be_complete, warnings)?;
            check_profiles(&model, &profiles)?;
            Ok((profiles, vec![]))
        },
    )?;
    step.warnings.extend(checked.warnings);
    run.finish(Stage::Import, &step, &step.output.interface);
    Ok((step.output, checked.output))
}

/// Done before the passes, which need to know the release. Its time counts toward `emit`'s timeout.
fn load_toolchain(job: &Job) -> Result<Option<Toolchain>> {
    let Some(flavor) = job.target.flavor() else { return Ok(None) };
    Channel::enter(Stage::Emit.name(), Activity::Vendor);
    Toolchain::find(flavor, job.tensorrt.as_deref(), job.device).map(Some)
}

fn pass(
    run: &Run,
    stage: Stage,
    key: &Key,
    prepared: &mut Prepared,
    rewrite: impl FnOnce(&mut Model, &mut Vec<Warning>) -> Result<()>,
) -> Result<()> {
    if run.job.skip.contains(&stage) {
        return Ok(());
    }
    // Always from the stored form, so that a stage sees the same graph after a hit as after a miss.
    let step = graph_step(run, stage, key, |warnings| {
        let mut model = run.load(prepared.graph)?;
        rewrite(&mut model, warnings)?;
        Ok(model)
    })?;
    run.finish(stage, &step, &step.output.interface);
    *prepared = step.output;
    Ok(())
}

fn graph_step(
    run: &Run,
    stage: Stage,
    key: &Key,
    make: impl FnOnce(&mut Vec<Warning>) -> Result<Model>,
) -> Result<Step<Prepared>> {
    let is_usable =
        |prepared: &Prepared| !run.is_wary.get() || graphs::load(&run.store, prepared.graph).is_some();
    run.cached(stage, key, is_usable, |warnings| {
        let model = make(warnings)?;
        let (graph, blobs) = graphs::save(&run.store, &model)?;
        Ok((Prepared { graph, interface: Interface::of(&model) }, blobs))
    })
}

//! The stages of a conversion, in order. This runs in the worker.

use std::cell::Cell;
use std::path::Path;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::backend::Backend;
use super::deliver::{self, Staged};
use super::explain::Ingredients;
use super::keys::Key;
use super::report::{Event, Interface};
use super::run::{Run, Step};
use super::source::Source;
use super::verify::{self, Emitted};
use super::{Job, Stage, engine, export, graphs, samples, tidl};
use crate::analysis::check_profiles;
use crate::data::Dataset;
use crate::diagnostic::{Code, Result, Warning};
use crate::graph::Model;
use crate::passes::{self, Abilities, Halving, Kept, Mixture, Narrowing, Precision};
use crate::profile::{self, Profiles};
use crate::store::{Digest, Store};
use crate::worker::{Activity, Channel};

/// The output of a graph stage.
#[derive(Clone, Serialize, Deserialize)]
pub struct Prepared {
    pub graph: Digest,
    pub interface: Interface,
    pub kept: Kept,
    /// Kept here so that a cached build is judged without loading the graph.
    pub mixture: Mixture,
}

/// The output of each graph stage so far.
type Graphs = Vec<(Stage, Prepared)>;

pub fn convert(job: &Job, scratch: &Path, plain_folder: Option<&Path>, overruns: usize) -> Result<Staged> {
    Channel::enter(Stage::Import.name(), Activity::Computing);
    let (lap, mut store, mut notices) = (Cell::new(Instant::now()), Store::new(job.cache.as_deref()), vec![]);
    job.remote.iter().try_for_each(|remote| store.connect(remote, &mut notices))?;
    let (source, dataset) = (Source::open(&job.model)?, Dataset::open(&job.data)?);
    let read = deliver::files_read(job, &source, &dataset)?;
    let pieces = store.borrow(&source.pieces());
    let run =
        Run { job, scratch, overruns, plain_folder, source, dataset, store, is_wary: Cell::new(false), lap };
    let staged = match stages(&run, &pieces) {
        Err(_) if run.is_wary.get() => stages(&run, &pieces),
        result => result,
    };
    notices
        .into_iter()
        .chain(run.store.close(job.cache_max_bytes))
        .for_each(|warning| Channel::event(&Event::Warning(warning)));
    run.require_unchanged_source().and(staged).map(|staged| Staged { read, ..staged })
}

fn stages(run: &Run, pieces: &[Digest]) -> Result<Staged> {
    let (job, mut notices) = (run.job, vec![]);
    let (imported, profiles) = import(run, pieces)?;
    let backend = Backend::find(run, &mut notices)?;
    let ingredients = Ingredients::of(run, pieces, &backend);
    Channel::event(&Event::Changes(ingredients.changes(run)));

    let target = Abilities { has_plugins: !job.plugins.is_empty(), ..backend.abilities() };
    job.precision.require_in(&target)?;
    if job.skip.contains(&Stage::Legalize) && !target.has_int64 {
        notices.push(Warning::new(
            Code::Int64Clamped,
            format!("legalize is skipped, so {} clamps any INT64 unchecked", target.name),
        ));
    }
    let graphs = prepare(run, imported, &profiles, &target)?;
    let staged = emit_and_verify(run, &graphs, &profiles, &backend, notices)?;
    ingredients.save(run);
    Ok(staged)
}

fn prepare(run: &Run, imported: Prepared, profiles: &Profiles, target: &Abilities) -> Result<Graphs> {
    let (job, mut graphs) = (run.job, vec![(Stage::Import, imported)]);

    let envelope = &profiles.envelope();
    let options = &Narrowing { int64: job.int64, target: target.clone(), io_types: job.parsed_io_types()? };
    let key = |graph| Key::Legalize { graph, envelope, options };
    pass(run, Stage::Legalize, key, &mut graphs, |model, warnings| {
        passes::legalize(model, envelope, options, warnings).map(|()| Kept::default())
    })?;

    let envelope = &envelope.clone().of_inputs_only();
    pass(
        run,
        Stage::Fold,
        |graph| Key::Fold { graph, envelope },
        &mut graphs,
        |model, _| {
            passes::fold(model, envelope);
            Ok(Kept::default())
        },
    )?;

    let options = &Halving { precision: job.precision, keep: job.keep_fp32.clone() };
    let halving =
        (job.precision != Precision::Fp32).then(|| (options, profiles, samples::digest(&run.dataset)));
    let key = |graph| Key::Lower { graph, envelope, target, halving };
    pass(run, Stage::Lower, key, &mut graphs, |model, warnings| {
        passes::lower(model, envelope, target)?;
        let samples = |model: &Model| samples::to_measure(&run.dataset, model, profiles);
        let kept = passes::halve(model, envelope, target, options, samples, warnings)?;
        passes::spell_out_branches(model, target);
        Ok(kept)
    })?;
    Ok(graphs)
}

fn emit_and_verify(
    run: &Run,
    graphs: &Graphs,
    profiles: &Profiles,
    backend: &Backend,
    notices: Vec<Warning>,
) -> Result<Staged> {
    let (job, (_, prepared)) = (run.job, &graphs[graphs.len() - 1]);
    Channel::event(&Event::Kept(prepared.kept.nodes.clone()));
    let verify = |emitted| verify::as_needed(run, graphs, profiles, emitted);
    match backend {
        Backend::Onnx(_) => {
            export::emit(run, prepared, notices).and_then(|staged| verify(Emitted::Graph).map(|()| staged))
        }
        Backend::Tidl(compiler) => {
            let staged = tidl::emit(run, prepared, profiles, compiler.as_ref(), notices)?;
            verify(Emitted::Inert("TIDL's artifacts are only checked by its own emulation".into()))
                .map(|()| staged)
        }
        Backend::TensorRt(platform) => {
            job.triton
                .iter()
                .try_for_each(|model| model.check(&prepared.interface, profiles.most_batch()))?;
            let (mut staged, engine) = engine::emit(run, prepared, profiles, platform, notices)?;
            verify(match &platform.toolchain {
                Some(toolchain) => Emitted::Engine { toolchain, blob: engine.blob },
                None => Emitted::Foreign(platform.release),
            })?;
            if let Some(model) = &job.triton {
                let bytes = run.store.get(engine.blob).expect("the engine was just read or stored");
                staged.written = model.publish(&bytes, &engine.built, &prepared.interface)?;
            }
            Ok(staged)
        }
    }
}

/// Reads the model and checks the profiles. The check has an entry of its own, so that the later
/// stages depend on the profiles' outer bounds alone.
fn import(run: &Run, pieces: &[Digest]) -> Result<(Prepared, Profiles)> {
    let shapes = &run.job.shapes;
    let key = Key::Import { pieces, shapes: run.source.reads_shapes().then_some(shapes) };
    let mut step = graph_step(run, Stage::Import, &key, |warnings| {
        Ok((run.source.to_model(shapes, warnings)?, Kept::default()))
    })?;
    let (graph, must_be_complete) = (step.output.graph, run.job.target.is_engine());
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

/// `rewrite` gives what it has kept in FLOAT32.
fn pass<'a>(
    run: &Run,
    stage: Stage,
    key: impl FnOnce(Digest) -> Key<'a>,
    graphs: &mut Graphs,
    rewrite: impl FnOnce(&mut Model, &mut Vec<Warning>) -> Result<Kept>,
) -> Result<()> {
    if run.job.skip.contains(&stage) {
        return Ok(());
    }
    let graph = graphs[graphs.len() - 1].1.graph;
    // Always from the stored form, so that a stage sees the same graph after a hit as after a miss.
    let step = graph_step(run, stage, &key(graph), |warnings| {
        let mut model = run.load(graph)?;
        rewrite(&mut model, warnings).map(|kept| (model, kept))
    })?;
    run.finish(stage, &step, &step.output.interface);
    graphs.push((stage, step.output));
    Ok(())
}

fn graph_step(
    run: &Run,
    stage: Stage,
    key: &Key,
    make: impl FnOnce(&mut Vec<Warning>) -> Result<(Model, Kept)>,
) -> Result<Step<Prepared>> {
    let is_usable =
        |prepared: &Prepared| !run.is_wary.get() || graphs::load(&run.store, prepared.graph).is_some();
    run.cached(stage, key, is_usable, |warnings| {
        let (model, kept) = make(warnings)?;
        let (graph, blobs) = graphs::save(&run.store, &model)?;
        let (interface, mixture) = (Interface::of(&model), Mixture::of(&model));
        Ok((Prepared { graph, interface, kept, mixture }, blobs))
    })
}

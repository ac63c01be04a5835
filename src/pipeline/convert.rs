//! One conversion, from `import` to `verify`. This runs in the worker.

use std::cell::Cell;
use std::path::Path;
use std::time::Instant;

use super::backend::Backend;
use super::deliver::{self, Staged};
use super::explain::Explainer;
use super::graphs::Prepared;
use super::job::{Job, Stage};
use super::refit::Refitting;
use super::report::Event;
use super::run::Run;
use super::source::Source;
use super::stages::{self, Context, GraphStage, Measurements};
use super::verify::{self, Emitted};
use super::{edit, engine, export, import, manifest, tidl};

use crate::diagnostic::{Code, Result, Warning};
use crate::profile::Profiles;
use crate::rewrite::RewriteLog;
use crate::store::{Digest, Store};
use crate::worker::{Activity, Channel};

/// The output of each graph stage so far.
type Graphs = Vec<(Stage, Prepared)>;

pub fn convert(job: &Job, scratch: &Path, plain_folder: Option<&Path>, overruns: usize) -> Result<Staged> {
    Channel::enter(Stage::Import.name(), Activity::Computing);
    Backend::wake(job);
    let (lap, mut store, mut notices) = (Cell::new(Instant::now()), Store::new(job.cache.as_deref()), vec![]);
    job.remote.iter().try_for_each(|remote| store.connect(remote, &mut notices))?;
    let (source, mut dataset) = (Source::open(&job.model)?, job.open_dataset()?);
    let job = &Job { shapes: source.complete(&job.shapes)?, ..job.clone() };
    notices.extend(job.unused_normalization(&dataset));
    dataset.example = source.example();
    dataset.skipped.drain(..).for_each(|warning| Channel::event(&Event::Warning(warning)));
    let read = deliver::files_read(job, &source, &dataset)?;
    let pieces = store.borrow(&source.pieces());
    let explainer = Explainer::new(job, &store);
    let run = Run {
        job,
        scratch,
        overruns,
        plain_folder,
        source,
        dataset,
        plugin_files: Default::default(),
        store,
        unchanged: Cell::new(None),
        derived: Default::default(),
        explainer,
        has_missed: Cell::new(false),
        has_found_damage: Cell::new(false),
        lap,
    };
    let staged = match run_stages(&run, &pieces) {
        Err(_) if run.has_found_damage.get() => run_stages(&run, &pieces),
        result => result,
    };
    notices
        .into_iter()
        .chain(run.store.close(job.cache_max_bytes))
        .for_each(|warning| Channel::event(&Event::Warning(warning)));
    let linked =
        run.plugin_files.borrow().iter().skip(job.plugins.len()).map(|file| file.path.clone()).collect();
    run.require_unchanged_source()
        .and(staged)
        .map(|staged| Staged { read: [read, linked].concat(), ..staged })
}

fn run_stages(run: &Run, pieces: &[Digest]) -> Result<Staged> {
    let (first_stage, (imported, profiles)) = match run.job.edits.is_empty() {
        true => (Stage::Import, import::run(run, pieces)?),
        false => (Stage::Edit, edit::run(run, &import::without_profiles(run, pieces)?)?),
    };
    let (job, mut notices) = (&run.job.with_named_types(&imported.interface)?, vec![]);
    let backend = Backend::find(run, &mut notices)?;
    let target =
        backend.contract().with_loaded_plugins(!job.plugins.is_empty()).with_refitting(job.builder.refit);
    job.precision.require_in(&target)?;
    if job.skip.contains(&Stage::Legalize) && !target.has_int64() {
        notices.push(Warning::new(
            Code::Int64Clamped,
            format!("legalize is skipped, so {} clamps any INT64 unchecked", target.name),
        ));
    }
    if let Some(table) = stages::read_table(job)? {
        run.read(imported.graph, |model| table.require_of(model))?;
    }
    let refitting = match &backend {
        Backend::TensorRt(platform) if job.builder.refit => {
            Some(Refitting::start(run, platform, &profiles, imported.graph)?)
        }
        _ => None,
    };
    let measurements = Measurements(Some(run));
    let context = Context { job, target: &target, profiles: &profiles, dataset: &run.dataset, measurements };
    let graphs = prepare(run, (first_stage, imported), context)?;
    verify::measure_for_the_page(run, &graphs, &profiles)?;
    let staged = emit_and_verify(run, &graphs, &profiles, &backend, refitting.as_ref(), notices)?;
    run.explainer.save(&run.store);
    Ok(staged)
}

fn prepare(run: &Run, first: (Stage, Prepared), context: Context) -> Result<Graphs> {
    let mut graph = first.1.graph;
    let mut graphs = vec![first];
    let mut rewrites_left = run.job.max_rewrites;
    for GraphStage { name, key, pass } in stages::planned(context)? {
        let key = key.on_graph(graph).with("--max-rewrites", rewrites_left);
        let step = run.cached_graph(name, &key, |log, warnings| {
            *log = RewriteLog::with_limit(rewrites_left);
            // Always from the stored form, so that a stage sees the same graph after a hit as after a miss.
            let mut model = run.load(graph)?;
            let kept = pass.run(&mut model, log, warnings)?;
            warnings.extend(log.warning());
            Ok((model, kept))
        })?;
        run.finish(name, &step, &step.output.interface);
        Channel::event(&Event::Kept(step.output.kept.clone().into()));
        rewrites_left = rewrites_left.map(|left| left - step.rewrites.values().sum::<usize>());
        graph = step.output.graph;
        graphs.push((name, step.output));
    }
    Ok(graphs)
}

fn emit_and_verify(
    run: &Run,
    graphs: &Graphs,
    profiles: &Profiles,
    backend: &Backend,
    refitting: Option<&Refitting>,
    notices: Vec<Warning>,
) -> Result<Staged> {
    let (job, (_, prepared)) = (run.job, &graphs[graphs.len() - 1]);

    let verify = |emitted| verify::as_needed(run, graphs, profiles, emitted);
    match backend {
        Backend::Onnx(_) => {
            export::emit(run, prepared, notices).and_then(|staged| verify(Emitted::Graph).map(|_| staged))
        }
        Backend::Tidl(compiler) => {
            let staged = tidl::emit(run, prepared, profiles, compiler.as_ref(), notices)?;
            verify(Emitted::NotRunnable("TIDL's artifacts are only checked by its own emulation".into()))
                .map(|_| staged)
        }
        Backend::TensorRt(platform) => {
            job.triton.iter().try_for_each(|model| model.check(&prepared.interface, profiles))?;
            let start = Instant::now();
            let (mut staged, engine, manifest) =
                engine::emit(run, prepared, profiles, platform, refitting, notices)?;
            let found = verify(Emitted::Engine(verify::Engine {
                platform,
                blob: engine.blob,
                build_time: start.elapsed(),
            }))?;
            Channel::enter(Stage::Emit.name(), Activity::Computing);
            deliver::write(run.scratch, deliver::MANIFEST, [manifest::with_verdict(manifest, &found)])?;
            if let Some(model) = &job.triton {
                let bytes = run.store.get(engine.blob).expect("the engine was just read or stored");
                staged.written = model.publish(&bytes, &engine.built, &prepared.interface)?;
            }
            Ok(staged)
        }
    }
}

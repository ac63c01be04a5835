//! The state of one conversion inside its worker, and the way every step goes through the cache.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Instant;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::explain::Explainer;
use super::graphs::{self, Prepared};
use super::job::{Job, Stage};
use super::keys::Key;
use super::recipes::Derived;
use super::report::{Event, Finished, Interface, StageReport};
use super::source::Source;
use crate::data::Dataset;
use crate::diagnostic::{Code, Error, Result, Warning};
use crate::graph::Model;
use crate::mapped::MappedFile;
use crate::passes::{Kept, Mixture};
use crate::rewrite::RewriteLog;
use crate::store::{Digest, Store};
use crate::worker::{Activity, Channel};

pub struct Run<'a> {
    pub job: &'a Job,
    /// A folder beside the output, which the parent removes.
    pub scratch: &'a Path,
    /// How many levels of effort have run out of time in earlier workers of this conversion.
    pub overruns: usize,
    /// A folder with a short and plain path, for tools that need one.
    pub plain_folder: Option<&'a Path>,
    pub source: Source,
    pub dataset: Dataset,
    /// The plugins, and the libraries that they link to, once those are in a key.
    pub plugin_files: RefCell<Vec<MappedFile>>,
    pub store: Store,
    pub derived: Derived,
    /// The graph that was last loaded, if that was only to read it.
    pub unchanged: Cell<Option<(Digest, Model)>>,
    pub explainer: Explainer,
    /// Whether any step so far was not in the cache.
    pub has_missed: Cell<bool>,
    /// Set when a stored graph turns out to be damaged. Until then, a hit does not read its graph.
    pub has_found_damage: Cell<bool>,
    /// When the last stage finished.
    pub lap: Cell<Instant>,
}

/// What an entry holds. A hit replays the warnings.
#[derive(Serialize, Deserialize)]
struct Record<T> {
    output: T,
    warnings: Vec<Warning>,
}

/// The result of a step, from the cache or not.
pub struct Step<T> {
    pub output: T,
    pub warnings: Vec<Warning>,
    pub key: Digest,
    pub cached: bool,
    /// How often each rule fired, in a step whose output is a graph.
    pub rewrites: BTreeMap<String, usize>,
    /// How many nodes of that graph use each operator.
    pub operators: BTreeMap<String, usize>,
}

impl<T> Step<T> {
    pub fn new(output: T, warnings: Vec<Warning>, key: Digest, cached: bool) -> Self {
        Self { output, warnings, key, cached, rewrites: BTreeMap::new(), operators: BTreeMap::new() }
    }
}

impl Run<'_> {
    pub fn lookup<T: DeserializeOwned>(&self, key: &Key, is_usable: impl Fn(&T) -> bool) -> Option<Step<T>> {
        let key = key.digest();
        let Record { output, warnings } =
            self.store.lookup(key).filter(|record: &Record<T>| is_usable(&record.output))?;
        Some(Step::new(output, warnings, key, true))
    }

    /// Looks a key up, and on a miss computes it under its lock. `compute` also lists the blobs that
    /// its output refers to.
    pub fn cached<T: Serialize + DeserializeOwned>(
        &self,
        stage: Stage,
        key: &Key,
        is_usable: impl Fn(&T) -> bool,
        compute: impl FnOnce(&mut Vec<Warning>) -> Result<(T, Vec<Digest>)>,
    ) -> Result<Step<T>> {
        self.explainer.add(stage, key);
        Channel::enter(stage.name(), Activity::Computing);
        if let Some(hit) = self.lookup(key, &is_usable) {
            return Ok(hit);
        }
        let _lock = self.store.lock(key.digest(), || Channel::enter(stage.name(), Activity::Waiting))?;
        Channel::enter(stage.name(), Activity::Computing);
        if let Some(hit) = self.lookup(key, &is_usable) {
            return Ok(hit);
        }
        if stage == Stage::Emit && self.job.cache_only {
            let message = "the artifact is not in the cache, and may not be built here";
            let hint = "build it first, with the same model, options and toolchain, \
                        on a machine that writes to the cache";
            return Err(Error::toolchain(Code::NotInCache, message).hint(hint));
        }
        self.has_missed.set(true);
        let mut warnings = vec![];
        let (output, blobs) = compute(&mut warnings)?;
        self.require_unchanged_source()?;
        let (record, key) = (Record { output, warnings }, key.digest());
        self.store.publish(key, &record, blobs)?;
        Ok(Step::new(record.output, record.warnings, key, false))
    }

    /// The same, for a step whose output is a graph.
    pub fn cached_graph(
        &self,
        stage: Stage,
        key: &Key,
        make: impl FnOnce(&mut RewriteLog, &mut Vec<Warning>) -> Result<(Model, Kept)>,
    ) -> Result<Step<Prepared>> {
        let is_usable = |prepared: &Prepared| {
            !self.has_found_damage.get() || graphs::load(&self.store, &self.derived, prepared.graph).is_some()
        };
        let step = self.cached(stage, key, is_usable, |warnings| {
            let mut log = RewriteLog::default();
            let (model, kept) = make(&mut log, warnings)?;
            let (graph, blobs) = graphs::save(&self.store, &model)?;
            let (interface, mixture) = (Interface::of(&model), Mixture::of(&model));
            let rewrites = log.counts.into_iter().map(|(rule, count)| (rule.into(), count)).collect();
            let operators = model.graph.operator_counts();
            Ok((Prepared { graph, interface, kept, mixture, operators, rewrites }, blobs))
        })?;
        Ok(Step { rewrites: step.output.rewrites.clone(), operators: step.output.operators.clone(), ..step })
    }

    /// Tells the parent that a stage is done.
    pub fn finish<T>(&self, stage: Stage, step: &Step<T>, interface: &Interface) {
        let seconds = self.lap.replace(Instant::now()).elapsed().as_secs_f64();
        let warnings = step
            .warnings
            .iter()
            .map(|warning| Warning { stage: Some(stage.name().into()), ..warning.clone() });
        Channel::event(&Event::Finished(Finished {
            stage: StageReport {
                name: stage,
                key: step.key.to_string(),
                cached: step.cached,
                seconds,
                rewrites: step.rewrites.clone(),
                operators: step.operators.clone(),
            },
            interface: interface.clone(),
            warnings: warnings.collect(),
        }));
    }

    /// For a step that only reads the graph. The next one that loads it gets the same copy.
    pub fn read<T>(&self, graph: Digest, read: impl FnOnce(&Model) -> Result<T>) -> Result<T> {
        let model = self.load(graph)?;
        let result = read(&model);
        self.unchanged.set(Some((graph, model)));
        result
    }

    pub fn load(&self, graph: Digest) -> Result<Model> {
        if let Some((_, model)) = self.unchanged.take().filter(|(digest, _)| *digest == graph) {
            return Ok(model);
        }
        graphs::load(&self.store, &self.derived, graph).ok_or_else(|| self.damaged(graph))
    }

    /// Identifies a graph by its weights and not by their recipes, which another release or another format of the
    /// model would change. It has an entry, so that a hit computes no weight.
    pub fn content_digest(&self, graph: Digest) -> Result<Digest> {
        let key = Key::new("content", &json!({"graph": graph})).digest();
        if let Some(digest) = self.store.lookup(key) {
            return Ok(digest);
        }
        let digest = graphs::content_digest_of_saved(&self.store, &self.derived, graph);
        let digest = digest.ok_or_else(|| self.damaged(graph))?;
        self.require_unchanged_source()?;
        self.store.publish(key, &digest, vec![]).map(|()| digest)
    }

    fn damaged(&self, graph: Digest) -> Error {
        self.has_found_damage.set(true);
        Error::internal(format!("the graph {graph} cannot be read back"))
    }

    /// Weights are views of the source, so a write to it would put new bytes under old digests.
    pub fn require_unchanged_source(&self) -> Result<()> {
        let plugins = self.plugin_files.borrow();
        match self
            .source
            .files()
            .iter()
            .chain(&self.dataset.files)
            .chain(plugins.iter())
            .find(|file| !file.is_unchanged())
        {
            Some(file) => Err(Error::refused(
                Code::FileChanged,
                format!("`{}` changed during the conversion", file.path.display()),
            )
            .hint("convert it again once it is completely written")),
            None => Ok(()),
        }
    }
}

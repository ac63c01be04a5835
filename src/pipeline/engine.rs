//! `emit` for TensorRT: finds or builds the engine, with less effort if the time demands it.

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::deliver::{self, MAIN, MANIFEST, Staged};
use super::keys::Key;
use super::run::{Run, Step};
use super::stages::Prepared;
use super::timings::TimingCache;
use super::{Stage, manifest};
use crate::diagnostic::{Error, Result, Warning};
use crate::mapped::MappedFile;
use crate::onnx;
use crate::profile::Profiles;
use crate::store::Digest;
use crate::targets::tensorrt::{BuilderOptions, Built, Request, Toolchain};
use crate::worker::{Activity, Channel};

#[derive(Serialize, Deserialize)]
pub struct Engine {
    pub blob: Digest,
    pub built: Built,
}

struct Emitter<'a> {
    run: &'a Run<'a>,
    graph: Digest,
    profiles: &'a Profiles,
    toolchain: &'a Toolchain,
    plugins: Vec<Digest>,
}

pub fn emit(
    run: &Run,
    prepared: &Prepared,
    profiles: &Profiles,
    toolchain: &Toolchain,
    mut notices: Vec<Warning>,
) -> Result<Staged> {
    Channel::enter(Stage::Emit.name(), Activity::Computing);
    let plugins = run.job.plugins.iter().map(|path| plugin_digest(path)).collect::<Result<_>>()?;
    let emitter = Emitter { run, graph: prepared.graph, profiles, toolchain, plugins };
    let fallbacks = if run.job.retry_cheaper { run.job.builder.cheaper(toolchain.release) } else { vec![] };
    if run.job.retry_cheaper && fallbacks.is_empty() {
        notices.push(Warning::new(format!(
            "{} has no cheaper settings than these, so --retry-cheaper is ignored",
            toolchain.release
        )));
    }
    let efforts: Vec<_> =
        [&run.job.builder].into_iter().chain(fallbacks.iter().map(|e| &e.options)).collect();
    let index = emitter.first_affordable(&efforts)?;
    let mut step =
        emitter.find_or_build(efforts[index], (index < fallbacks.len()).then_some(index), &mut notices)?;

    let cheaper = index.checked_sub(1).map(|fallback| fallbacks[fallback].flags.clone());
    notices.extend(cheaper.iter().map(|flags| {
        Warning::new(format!("a full build did not fit the timeout, so this engine is built with {flags}"))
            .hint("it may be slower; a longer --timeout tries full effort again")
    }));
    let bytes = run.store.get(step.output.blob).expect("the engine was just read or stored");
    let manifest =
        manifest::write(run.job, &toolchain.identity, &step, efforts[index], cheaper.as_deref(), bytes.len());
    deliver::write(run.scratch, MANIFEST, &[manifest])?;
    deliver::write(run.scratch, MAIN, &[bytes])?;
    step.warnings.extend(toolchain.caveat().into_iter().chain(notices));
    run.finish(Stage::Emit, &step, &prepared.interface);
    Ok(Staged { sha256: step.output.blob, companion: Some(MANIFEST.into()), cheaper })
}

fn plugin_digest(path: &Path) -> Result<Digest> {
    let unreadable =
        |cause| Error::toolchain(format!("cannot read the plugin `{}`: {cause}", path.display()));
    Ok(Digest::of(&MappedFile::open(path).map_err(unreadable)?.bytes))
}

impl Emitter<'_> {
    fn key<'a>(&'a self, options: &'a BuilderOptions) -> Key<'a> {
        let Self { graph, profiles, toolchain, plugins, .. } = self;
        Key::Engine { graph: *graph, toolchain: &toolchain.identity, profiles, options, plugins }
    }

    fn is_whole(&self, engine: &Engine) -> bool {
        self.run.store.get(engine.blob).is_some()
    }

    /// The greatest effort whose engine exists, or that has not yet overrun a timeout as long as
    /// this one. Records the overruns of this conversion's earlier workers on the way.
    fn first_affordable(&self, efforts: &[&BuilderOptions]) -> Result<usize> {
        let (store, timeout) = (&self.run.store, self.run.job.timeouts.of(Stage::Emit.name()));
        let (_, with_fallback) = efforts.split_last().expect("the user's own settings come first");
        for (index, options) in with_fallback.iter().enumerate() {
            let key = self.key(options);
            let overrun = Key::Overrun { engine: key.digest() }.digest();
            if self.run.lookup(&key, |engine| self.is_whole(engine)).is_some() {
                return Ok(index);
            }
            if store.lookup(overrun).is_none_or(|failed: Duration| failed < timeout) {
                if index >= self.run.overruns {
                    return Ok(index);
                }
                store.publish(overrun, &timeout, vec![])?;
            }
        }
        Ok(with_fallback.len())
    }

    /// `notices` takes the warnings that concern this run alone, and that a hit must not replay.
    fn find_or_build(
        &self,
        options: &BuilderOptions,
        ration: Option<usize>,
        notices: &mut Vec<Warning>,
    ) -> Result<Step<Engine>> {
        let Self { run, profiles, toolchain, .. } = *self;
        let timing_cache = TimingCache::of(run, toolchain, notices);
        let build = |warnings: &mut Vec<Warning>| {
            let model = &run.load(self.graph)?;
            let (file, data) = onnx::encode_files(model, &Bytes::new(), "prepared.data");
            deliver::write(run.scratch, "prepared.onnx", &file.0)?;
            data.iter().try_for_each(|data| deliver::write(run.scratch, "prepared.data", &data.0))?;

            Channel::enter(Stage::Emit.name(), Activity::Vendor);
            Channel::ration(ration);
            let file = &run.scratch.join("prepared.onnx");
            let builder = toolchain
                .prepare(&Request { file, model, profiles, options, plugins: &run.job.plugins }, warnings)?;
            let timing = timing_cache.as_ref().and_then(|cache| Some((cache, builder.timings()?)));
            timing.iter().for_each(|(cache, timings)| cache.load_into(timings));
            let (bytes, built) = builder.build(timing.as_ref().map(|(_, timings)| timings), warnings)?;
            Channel::ration(None);
            timing.iter().try_for_each(|(cache, timings)| cache.save(timings, notices))?;
            Channel::enter(Stage::Emit.name(), Activity::Computing);
            let blob = run.store.put(&bytes)?;
            Ok((Engine { blob, built }, vec![blob]))
        };
        let step = run.cached(Stage::Emit, &self.key(options), |engine| self.is_whole(engine), build)?;
        timing_cache.filter(|_| step.cached).inspect(|cache| cache.create_file(notices));
        Ok(step)
    }
}

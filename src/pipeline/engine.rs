//! `emit` for TensorRT: finds or builds the engine, with less effort if the time demands it.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::backend::Platform;
use super::corrections::corrections;
use super::deliver::{self, MAIN, MANIFEST, Staged};
use super::graphs::{self, Prepared};
use super::job::Stage;
use super::keys::{self, Key};
use super::manifest::{self, EngineFacts, Origin};
use super::refit::{Parts, Refitting};
use super::report::{Event, Refit};
use super::run::{Run, Step};
use super::stored_engine::Engine;
use super::timings::TimingCache;
use crate::diagnostic::{Code, Result, Warning};

use crate::profile::Profiles;
use crate::store::Digest;
use crate::targets::tensorrt::{BuilderOptions, Flavor, Identity, Request, Toolchain, name_nodes};
use crate::worker::{Activity, Channel};

/// All that an engine depends on. The fields are those of a [stable key](Key::stable).
#[derive(Serialize)]
pub struct EmitEngine<'a> {
    pub graph: Digest,
    pub toolchain: &'a Identity,
    pub profiles: &'a Profiles,
    pub options: &'a BuilderOptions,
    pub plugins: &'a [Digest],
}

struct Emitter<'a> {
    run: &'a Run<'a>,
    prepared: &'a Prepared,
    /// What stands for that graph in the engine's key.
    content: Digest,
    profiles: &'a Profiles,
    platform: &'a Platform,
    refitting: Option<&'a Refitting<'a>>,
    corrections: Vec<&'static str>,
}

/// Also gives the manifest, which is not complete before the engine is checked.
pub fn emit(
    run: &Run,
    prepared: &Prepared,
    profiles: &Profiles,
    platform: &Platform,
    refitting: Option<&Refitting>,
    mut notices: Vec<Warning>,
) -> Result<(Staged, Engine, Value)> {
    Channel::enter(Stage::Emit.name(), Activity::Computing);
    // Ahead of the lookup, since a cache may hold such an engine.
    platform.release.require_safe_loops(&prepared.mixture.loops, &run.job.builder)?;
    let corrections = corrections(prepared, platform.release, &run.job.builder);
    // The ranges of floats only choose sample inputs, and so are in no engine's key.
    let (profiles_to_check, profiles) =
        (profiles, &Profiles { float_ranges: Default::default(), ..profiles.clone() });
    let content = run.content_digest(prepared.graph)?;
    let emitter = Emitter { run, prepared, content, profiles, platform, refitting, corrections };
    let no_refit = emitter.why_not_refittable();
    let options =
        &BuilderOptions { refit: run.job.builder.refit && no_refit.is_none(), ..run.job.builder.clone() };
    notices.extend(
        no_refit.map(|why| {
            Warning::new(Code::OptionIgnored, format!("the engine is not refittable, since {why}"))
        }),
    );
    let fallbacks = if run.job.retry_cheaper { options.cheaper(platform.release) } else { vec![] };
    if run.job.retry_cheaper && fallbacks.is_empty() {
        notices.push(Warning::new(
            Code::OptionIgnored,
            format!("{} has no cheaper settings than these, so --retry-cheaper is ignored", platform.release),
        ));
    }
    let efforts: Vec<_> = [options].into_iter().chain(fallbacks.iter().map(|e| &e.options)).collect();
    let index = emitter.first_affordable(&efforts)?;
    let mut step =
        emitter.find_or_build(efforts[index], (index < fallbacks.len()).then_some(index), &mut notices)?;

    let cheaper = index.checked_sub(1).map(|fallback| fallbacks[fallback].flags.clone());
    notices.extend(cheaper.iter().map(|flags| {
        Warning::new(
            Code::CheaperBuild,
            format!("a full build did not fit the timeout, so this engine is built with {flags}"),
        )
        .hint("it may be slower; a longer --timeout tries full effort again")
    }));
    let bytes = run.store.get(step.output.blob).expect("the engine was just read or stored");
    let facts = EngineFacts {
        key: step.key,
        sha256: step.output.blob,
        bytes: bytes.len(),
        built: &step.output.built,
        toolchain: &platform.identity,
        options: efforts[index],
        cheaper: cheaper.as_deref(),
    };
    let mut manifest = manifest::of_engine(
        Origin { job: run.job, source: &run.source, profiles: profiles_to_check },
        &facts,
    );
    if let Some(refit) =
        step.output.refit.clone().or(no_refit.map(|why| Refit { refitted: false, reason: Some(why.into()) }))
    {
        manifest["refit"] = json!(refit);
        Channel::event(&Event::Refit(refit));
    }

    let is_staged = !step.cached && step.output.refit.as_ref().is_some_and(|refit| refit.refitted);
    if !is_staged {
        deliver::write(run.scratch, MAIN, [bytes])?;
    }
    if run.job.triton.is_some() && platform.release.flavor == Flavor::Rtx {
        notices.push(Warning::new(
            Code::TritonIncompatible,
            "Triton's usual backend loads TensorRT's engines, and not those of TensorRT-RTX",
        ));
    }
    step.warnings.extend(platform.toolchain.iter().filter_map(Toolchain::caveat).chain(notices));
    run.finish(Stage::Emit, &step, &prepared.interface);
    Ok((
        Staged { companion: Some(MANIFEST.into()), cheaper, ..Staged::of(Some(step.output.blob)) },
        step.output,
        manifest,
    ))
}

impl EmitEngine<'_> {
    pub fn key(&self) -> Key {
        let Identity { name, version, library_bytes, platform, gpu } = self.toolchain;
        let flags = keys::ingredients_of(self.options).into_iter();
        Key::stable("Engine", self)
            .explained_by([
                ("the toolchain", json!(format!("{name} {version} on {platform}"))),
                ("the toolchain's libraries", json!(library_bytes)),
                ("the GPU", json!(gpu.as_ref().map(ToString::to_string))),
                ("the plugins", json!(self.plugins)),
            ])
            .explained_by(flags.map(|(name, value)| (format!("--{name}"), value)))
    }
}

/// The key of the longest timeout that the build of an engine has not fitted.
pub fn overrun_key(engine: &Key) -> Digest {
    Key::stable("Overrun", &json!({"engine": engine.digest()})).digest()
}

impl Emitter<'_> {
    fn key(&self, options: &BuilderOptions) -> Key {
        self.key_for(self.content, options)
    }

    fn key_for(&self, graph: Digest, options: &BuilderOptions) -> Key {
        let Self { profiles, platform, .. } = *self;
        let key = EmitEngine {
            graph,
            toolchain: &platform.identity,
            profiles,
            options,
            plugins: &platform.plugins,
        }
        .key();
        self.corrections.iter().fold(key, |key, name| key.with(name, true))
    }

    fn is_whole(&self, engine: &Engine) -> bool {
        self.run.store.get(engine.blob).is_some()
    }

    /// Without a GPU, TensorRT-RTX fails to build a refittable engine. One from the cache still serves.
    fn why_not_refittable(&self) -> Option<&'static str> {
        let Self { run, platform, .. } = *self;
        let lacks_gpu =
            || platform.toolchain.as_ref().is_none_or(|toolchain| toolchain.gpu_to_run_on().is_err());
        let is_cached = || run.lookup(&self.key(&run.job.builder), |engine| self.is_whole(engine)).is_some();
        (run.job.builder.refit && platform.release.flavor == Flavor::Rtx && lacks_gpu() && !is_cached())
            .then_some("refitting needs a GPU on TensorRT-RTX")
    }

    /// The greatest effort whose engine exists, or that has not yet overrun a timeout as long as
    /// this one. Records the overruns of this conversion's earlier workers on the way.
    fn first_affordable(&self, efforts: &[&BuilderOptions]) -> Result<usize> {
        let (store, timeout) = (&self.run.store, self.run.job.timeouts.of(Stage::Emit.name()));
        let (_, with_fallback) = efforts.split_last().expect("the user's own settings come first");
        for (index, options) in with_fallback.iter().enumerate() {
            let key = self.key(options);
            let overrun = overrun_key(&key);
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

    /// `attempt` numbers a build that has a cheaper one to fall back to.
    /// `notices` takes the warnings that concern this run alone, and that a hit must not replay.
    fn find_or_build(
        &self,
        options: &BuilderOptions,
        attempt: Option<usize>,
        notices: &mut Vec<Warning>,
    ) -> Result<Step<Engine>> {
        let Self { run, profiles, platform, .. } = *self;
        let timing_cache = TimingCache::of(run, platform, notices);
        let build = |warnings: &mut Vec<Warning>| {
            let toolchain = platform.toolchain.as_ref().expect("another machine's engines are only fetched");
            let model = &mut run.load(self.prepared.graph)?;
            let refitting = self.refitting.filter(|_| options.refit);
            let parts = refitting.map(|_| Parts::of(&run.store, model)).transpose()?;
            let second_key = |parts: &Parts| self.key_for(parts.structure, options);
            let mut refit = None;
            if let Some((refitting, parts)) = refitting.zip(parts.as_ref()) {
                match refitting.refit(&second_key(parts), self.prepared, parts)? {
                    Ok(engine) => return Ok((engine.clone(), vec![engine.blob])),
                    Err(reason) => refit = Some(Refit { refitted: false, reason: Some(reason) }),
                }
            }
            name_nodes(model);
            let file = &graphs::write_file(model, run.scratch)?;

            Channel::enter(Stage::Emit.name(), Activity::Vendor);
            let turn = platform.identity.gpu.as_ref().map(|_| toolchain.take_turn(Stage::Emit.name()));

            let builder = toolchain
                .prepare(&Request { file, model, profiles, options, plugins: &run.job.plugins }, warnings)?;
            let timing = timing_cache.as_ref().and_then(|cache| Some((cache, builder.timings()?)));
            timing.iter().for_each(|(cache, timings)| cache.load_into(timings));
            Channel::limit_attempt(attempt);
            let (bytes, built) = builder.build(timing.as_ref().map(|(_, timings)| timings), warnings)?;
            Channel::limit_attempt(None);
            drop(turn);
            timing.iter().try_for_each(|(cache, timings)| cache.save(timings, notices))?;
            Channel::enter(Stage::Emit.name(), Activity::Computing);
            let blob = run.store.put(&bytes)?;
            let engine = Engine { blob, built, refit };
            if let Some((refitting, parts)) = refitting.zip(parts.as_ref()) {
                refitting.offer(&second_key(parts), parts, &engine)?;
            }
            Ok((engine, vec![blob]))
        };
        let step = run.cached(Stage::Emit, &self.key(options), |engine| self.is_whole(engine), build)?;
        timing_cache.filter(|_| step.cached).inspect(|cache| cache.create_file(notices));
        Ok(step)
    }
}

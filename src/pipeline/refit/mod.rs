//! `--refit`: finds an earlier engine that differs in its weights alone, and has it refitted and checked.

mod attempt;
mod parts;
mod worker;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

pub use parts::Parts;
pub use worker::RefitTask;

use super::backend::Platform;
use super::graphs::Prepared;
use super::job::Stage;
use super::keys::Key;
use super::report::Refit;
use super::run::Run;
use super::stored_engine::Engine;
use super::verify;
use crate::diagnostic::Result;
use crate::profile::Profiles;
use crate::store::Digest;
use crate::worker::{Activity, Channel};
use attempt::Attempt;
use worker::Order;

/// A built engine under its second key.
#[derive(Serialize, Deserialize)]
struct Donor {
    engine: Engine,
    weights: BTreeMap<String, Digest>,
}

pub struct Refitting<'a> {
    run: &'a Run<'a>,
    platform: &'a Platform,
    profiles: &'a Profiles,
    /// The graph before any pass.
    imported: Digest,
    /// With the donor that is likely, which may turn out not to be the right one.
    head_start: RefCell<Option<Attempt>>,
}

impl<'a> Refitting<'a> {
    /// Loading a donor takes about as long as preparing the graph that tells which. So for a model that is
    /// new to the cache, the last donor of a model like it starts to load now.
    pub fn start(
        run: &'a Run,
        platform: &'a Platform,
        profiles: &'a Profiles,
        imported: Digest,
    ) -> Result<Self> {
        let refitting = Self { run, platform, profiles, imported, head_start: RefCell::new(None) };
        if !run.has_missed.get() || run.job.cache_only || run.job.precision.is_quantized() {
            return Ok(refitting);
        }
        if let Some(donor) = run.store.lookup(refitting.forecast_key()?) {
            refitting.head_start.replace(refitting.begin(donor)?);
        }
        Ok(refitting)
    }

    /// An earlier engine with the new weights, or else why there is none. Any doubt is such a reason.
    /// `key` is the one that an engine of the structure would have.
    pub fn refit(&self, key: &Key, prepared: &Prepared, parts: &Parts) -> Result<Result<Engine, String>> {
        let (run, head_start) = (self.run, self.head_start.take());
        let Some(donor) = run.store.lookup::<Donor>(donor_key(key)) else {
            return Ok(Err("the cache has no engine that differs in its weights alone".into()));
        };
        let attempt = match head_start.filter(|attempt| attempt.donor == donor.engine.blob) {
            Some(attempt) => Some(attempt),
            None => self.begin(donor.engine.blob)?,
        };
        let Some(mut attempt) = attempt else {
            return Ok(Err("refitting needs a GPU here that the engine runs on".into()));
        };
        Channel::enter(Stage::Emit.name(), Activity::Computing);
        Channel::phase("refitting the engine");
        let mut changed = parts.digests(&run.store);
        changed.retain(|name, digest| donor.weights.get(name) != Some(digest));
        let order = Order {
            weights: parts.weights.keys().cloned().collect(),
            changed: changed.into_keys().collect(),
        };
        let blob = match attempt.engine(&run.load(prepared.graph)?, &order)? {
            Ok(bytes) => run.store.put(&bytes)?,
            Err(reason) => return Ok(Err(reason)),
        };
        self.forecast(donor.engine.blob)?;
        let is_cleared = verify::clears(run, prepared, self.profiles, self.emitted(blob), attempt.verdict());
        Channel::enter(Stage::Emit.name(), Activity::Computing);
        if !is_cleared {
            return Ok(Err("the refitted engine did not pass its check beyond doubt".into()));
        }
        attempt.deliver(run.scratch)?;
        Ok(Ok(Engine {
            blob,
            built: donor.engine.built,
            refit: Some(Refit { refitted: true, reason: None }),
        }))
    }

    /// Makes an engine that was built in full the donor for its structure.
    pub fn offer(&self, key: &Key, parts: &Parts, engine: &Engine) -> Result<()> {
        let store = &self.run.store;
        let donor = Donor { engine: engine.clone(), weights: parts.digests(store) };
        self.run.require_unchanged_source()?;
        store.publish(donor_key(key), &donor, vec![engine.blob])?;
        self.forecast(engine.blob)
    }

    /// `None` if no GPU here runs the donor.
    fn begin(&self, donor: Digest) -> Result<Option<Attempt>> {
        Channel::enter(Stage::Emit.name(), Activity::Vendor);
        let engine = self.emitted(donor);
        engine.runner(self.run.job).ok().map(|_| Attempt::start(self.run, self.profiles, engine)).transpose()
    }

    fn emitted(&self, blob: Digest) -> verify::Engine<'a> {
        verify::Engine { platform: self.platform, blob, build_time: Duration::ZERO }
    }

    fn forecast(&self, donor: Digest) -> Result<()> {
        let (store, key) = (&self.run.store, self.forecast_key()?);
        if store.lookup(key) == Some(donor) {
            return Ok(());
        }
        store.publish(key, &donor, vec![])
    }

    /// It need not have all that an engine depends on, since a wrong forecast only costs time.
    fn forecast_key(&self) -> Result<Digest> {
        let Self { run, platform, profiles, .. } = *self;
        let likeness = json!({
            "outline": run.read(self.imported, |model| parts::outline(&run.store, model))?,
            "toolchain": platform.identity,
            "profiles": profiles,
            "options": run.job.builder,
            "precision": run.job.precision,
        });
        Ok(Key::new("forecast", &likeness).digest())
    }
}

fn donor_key(engine: &Key) -> Digest {
    Key::stable("Donor", &json!({"engine": engine.digest()})).digest()
}

//! The check of a refitted engine. It starts before that engine exists, since both take about as long.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::JoinHandle;

use bytes::Bytes;
use signal_hook::consts::SIGTERM;

use super::emitted::Engine;
use super::errand::{Errand, Verdict};
use super::unasked::{WAITING_FOR_CHECK, key_of};
use crate::diagnostic::{Error, Result};
use crate::pipeline::deliver;
use crate::pipeline::graphs::Prepared;
use crate::pipeline::job::Stage;
use crate::pipeline::run::Run;
use crate::profile::Profiles;
use crate::store::Digest;
use crate::worker::Channel;

/// Stopped when dropped.
pub struct EarlyCheck<'a> {
    run: &'a Run<'a>,
    prepared: &'a Prepared,
    profiles: &'a Profiles,
    donor: Engine<'a>,
    stop: Arc<AtomicUsize>,
    thread: Option<JoinHandle<Result<Verdict>>>,
}

impl<'a> EarlyCheck<'a> {
    pub fn start(
        run: &'a Run,
        prepared: &'a Prepared,
        profiles: &'a Profiles,
        donor: Engine<'a>,
    ) -> Result<Self> {
        let (mut errand, stop) = (Errand::of(run, prepared, profiles, donor)?, Arc::<AtomicUsize>::default());
        errand.check.is_being_refitted = true;
        // An earlier attempt of this conversion may have left an engine there.
        if errand.check.engine.exists() {
            fs_err::remove_file(&errand.check.engine).map_err(Error::output)?;
        }
        let own_stop = stop.clone();
        let thread = Some(std::thread::spawn(move || errand.run(&own_stop)));
        Ok(Self { run, prepared, profiles, donor, stop, thread })
    }

    /// Stores the engine, and gives its digest if it agrees on every input, whatever the job skips.
    /// The unasked check then finds the verdict in the cache.
    pub fn clear(mut self, engine: &Bytes) -> Result<Option<Digest>> {
        let run = self.run;
        deliver::place(&run.scratch.join(deliver::MAIN), engine, true)?;
        let blob = run.store.put(engine)?;
        let thread = self.thread.take().expect("only dropping takes it too");
        let verdict =
            Channel::aside(WAITING_FOR_CHECK, || thread.join()).unwrap_or_else(|panic| resume_unwind(panic));
        let key = key_of(run, self.prepared, self.profiles, Engine { blob, ..self.donor });
        let step = run.cached(Stage::Verify, &key, |_| true, |_| Ok((verdict?, vec![])));
        let is_cleared =
            step.is_ok_and(|step| step.output.difference.is_none() && step.output.found.clears_the_engine());
        Ok(is_cleared.then_some(blob))
    }
}

impl Drop for EarlyCheck<'_> {
    fn drop(&mut self) {
        self.stop.store(SIGTERM as usize, Ordering::Relaxed);
        // A full build follows, which needs the GPU and the scratch folder to itself.
        self.thread.take().map(JoinHandle::join);
    }
}

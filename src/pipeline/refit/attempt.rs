//! One refit, as the conversion sees it: a worker that runs alongside, and the folder that both share.

use std::panic::resume_unwind;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::JoinHandle;

use bytes::Bytes;
use serde_json::json;
use signal_hook::consts::SIGTERM;
use tempfile::TempDir;

use super::worker::{ORDER, Order, RefitTask, wait_until};
use crate::diagnostic::{Error, Result};
use crate::graph::Model;
use crate::pipeline::deliver::{self, MAIN};
use crate::pipeline::graphs;
use crate::pipeline::run::Run;
use crate::pipeline::verify::{Engine, Errand, Verdict, WAITING_FOR_CHECK};
use crate::profile::Profiles;
use crate::store::Digest;
use crate::worker::Channel;

/// Stopped when dropped.
pub struct Attempt {
    pub donor: Digest,
    folder: TempDir,
    stop: Arc<AtomicUsize>,
    supervisor: Option<JoinHandle<Result<Verdict>>>,
}

impl Attempt {
    pub fn start(run: &Run, profiles: &Profiles, donor: Engine) -> Result<Self> {
        let (folder, stop) =
            (tempfile::tempdir_in(run.scratch).map_err(Error::output)?, Arc::<AtomicUsize>::default());
        let errand = Errand::of(run, profiles, donor, folder.path());
        let task =
            RefitTask { check: errand.check.clone(), donor: donor.blob, order: folder.path().join(ORDER) };
        // The task is `Task::Refit`, whose module imports this one.
        let (task, own_stop) = (json!({"Refit": task}), stop.clone());
        let supervisor = Some(std::thread::spawn(move || errand.run(&task, &own_stop, |_| {})));
        Ok(Self { donor: donor.blob, folder, stop, supervisor })
    }

    /// Hands over the prepared graph, and waits for the engine or for the reason why there is none.
    pub fn engine(&mut self, model: &Model, order: &Order) -> Result<Result<Bytes, String>> {
        let folder = self.folder.path();
        graphs::write_file(model, folder)?;
        deliver::place(&folder.join(ORDER), json!(order).to_string().as_bytes(), true)?;
        let path = folder.join(MAIN);
        wait_until(|| path.exists() || self.supervisor.as_ref().is_none_or(JoinHandle::is_finished));
        if path.exists() {
            // Not mapped: the file becomes the staged output, which a second pass over a damaged cache writes again.
            return Ok(Ok(fs_err::read(&path).map_err(Error::output)?.into()));
        }
        Ok(Err(self.verdict().map_or_else(|error| error.message, |verdict| verdict.found.not_run.concat())))
    }

    /// Waits for the worker's end.
    pub fn verdict(&mut self) -> Result<Verdict> {
        let supervisor = self.supervisor.take().expect("there is one verdict");
        Channel::aside(WAITING_FOR_CHECK, || supervisor.join()).unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Moves the engine to where the conversion's output is staged.
    pub fn deliver(self, scratch: &Path) -> Result<()> {
        fs_err::rename(self.folder.path().join(MAIN), scratch.join(MAIN)).map_err(Error::output)
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.stop.store(SIGTERM as usize, Ordering::Relaxed);
        // A full build may follow, which needs the GPU to itself.
        self.supervisor.take().map(JoinHandle::join);
    }
}

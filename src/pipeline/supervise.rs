//! The library's entry points. Each hands a task to a worker, and holds it to its deadlines.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::report::Finished;
use super::{Inspection, Job, Progress, Report, Stage, Timeouts, deliver, inspect, stages};
use crate::diagnostic::{Error, Result};
use crate::profile::Shapes;
use crate::store::Store;
use crate::targets::tensorrt::{Installed, Setup};
use crate::worker::{self, Activity, Clock, Supervisor, Update};

/// Long enough to download 100 MB over a slow line.
const SETUP_TIMEOUT: Duration = Duration::from_hours(1);

static CAN_BE_WORKER: AtomicBool = AtomicBool::new(false);

#[derive(Serialize, Deserialize)]
enum Task {
    Convert { job: Box<Job>, scratch: PathBuf },
    Inspect { path: PathBuf, shapes: Shapes, with_graph: bool },
    Setup(Setup),
}

/// Lets this program serve as its own worker. Call it first thing in `main`.
///
/// In a process that kiln started as a worker, it does the work and never returns.
pub fn serve_as_worker() {
    fn answer(result: Result<impl Serialize>) -> Result<serde_json::Value> {
        serde_json::to_value(result?).map_err(|cause| Error::usage(cause.to_string()))
    }
    CAN_BE_WORKER.store(true, Ordering::Relaxed);
    worker::serve_if_worker(|task| match task {
        Task::Convert { job, scratch } => answer(stages::convert(&job, &scratch)),
        Task::Inspect { path, shapes, with_graph } => answer(inspect::inspect(&path, &shapes, with_graph)),
        Task::Setup(setup) => answer(setup.run()),
    });
}

/// Runs conversions, each in a worker process.
#[derive(Clone, Debug)]
pub struct Kiln {
    worker: PathBuf,
    stop: Arc<AtomicUsize>,
}

impl Kiln {
    /// Uses this program as the worker, which must have called [`serve_as_worker`].
    pub fn new() -> Result<Self> {
        if !CAN_BE_WORKER.load(Ordering::Relaxed) {
            return Err(Error::usage("kiln has no program to run its stages in")
                .hint("call modelkiln::serve_as_worker() first in main, or name a kiln binary with Kiln::with_worker"));
        }
        // This link still leads to the running program after an upgrade has replaced its file.
        let own = Path::new("/proc/self/exe");
        let worker = if own.exists() { Ok(own.into()) } else { std::env::current_exe() };
        worker
            .map(Self::with_worker)
            .map_err(|cause| Error::internal(format!("cannot find this program: {cause}")))
    }

    /// Uses a `kiln` binary as the worker. It must be built from the same sources as this library.
    pub fn with_worker(program: impl Into<PathBuf>) -> Self {
        Self { worker: program.into(), stop: Arc::default() }
    }

    /// Storing the number of a signal here stops the work, as if that signal had arrived.
    pub fn stop_flag(&self) -> Arc<AtomicUsize> {
        self.stop.clone()
    }

    /// Converts a model. A failure is in the report, along with the stages that came before it.
    pub fn convert(&self, job: &Job, mut observe: impl FnMut(Progress)) -> Report {
        let mut report = Report::empty();
        report.error = self.try_convert(job, &mut report, &mut observe).err();
        report
    }

    /// Describes a model, or reads the manifest of an engine.
    pub fn inspect(
        &self,
        path: &Path,
        shapes: &Shapes,
        with_graph: bool,
        timeouts: &Timeouts,
    ) -> Result<Inspection> {
        let task = Task::Inspect { path: path.into(), shapes: shapes.clone(), with_graph };
        self.run_once(&task, Stage::Import.name(), timeouts, &mut |_| {})
    }

    /// Installs TensorRT-RTX, unless it is there already.
    pub fn setup(&self, setup: &Setup, mut observe: impl FnMut(Progress)) -> Result<Installed> {
        let timeouts = Timeouts { each: Some(SETUP_TIMEOUT), ..Timeouts::default() };
        self.run_once(&Task::Setup(setup.clone()), "setup", &timeouts, &mut observe)
    }

    fn try_convert(&self, job: &Job, report: &mut Report, observe: &mut dyn FnMut(Progress)) -> Result<()> {
        let job = &job.checked()?;
        let scratch = deliver::scratch_folder(&job.output)?;
        let supervisor = self.supervisor(job.cache.as_deref(), Some(scratch.path()));
        let limit = |stage: &str| job.timeouts.of(stage);
        let mut clock = Clock::start(Stage::Import.name(), &limit, job.timeouts.stall);
        let task = Task::Convert { job: job.clone().into(), scratch: scratch.path().into() };
        let staged = supervisor.run(&task, &mut clock, &mut |update: Update<Finished>| match update {
            Update::Event(finished) => report.record(finished, observe),
            update => relay(&update, observe),
        })?;
        let staged = staged.expect("no ration was set");
        report.artifact = Some(deliver::publish(&staged, scratch.path(), &job.output)?);
        Ok(())
    }

    fn run_once<T: DeserializeOwned>(
        &self,
        task: &Task,
        stage: &str,
        timeouts: &Timeouts,
        observe: &mut dyn FnMut(Progress),
    ) -> Result<T> {
        let limit = |stage: &str| timeouts.of(stage);
        let mut clock = Clock::start(stage, &limit, timeouts.stall);
        let answer = self
            .supervisor(None, None)
            .run(task, &mut clock, &mut |update: Update<()>| relay(&update, observe))?;
        Ok(answer.expect("only a conversion sets itself a ration"))
    }

    fn supervisor<'a>(&'a self, cache: Option<&Path>, scratch: Option<&'a Path>) -> Supervisor<'a> {
        Supervisor { program: &self.worker, stop: &self.stop, log_folder: Store::log_folder(cache), scratch }
    }
}

fn relay<Event>(update: &Update<Event>, observe: &mut dyn FnMut(Progress)) {
    match *update {
        Update::Entered(stage, Activity::Waiting) => observe(Progress::Waiting(stage)),
        Update::Entered(stage, _) => observe(Progress::Working(stage)),
        Update::Phase(phase) => observe(Progress::Phase(phase)),
        Update::Event(_) => {}
    }
}

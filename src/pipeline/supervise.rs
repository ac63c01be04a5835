//! The library's entry points. Each hands a task to a worker, and holds it to its deadlines.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::build_log::BuildLog;
use super::cut::Cut;
use super::inference::{self, Inference, InferenceReport};
use super::inspect::{self, Inspection};
use super::job::{Job, Stage, Target, Timeouts};
use super::page;
use super::preview::{self, Preview};
use super::refit::RefitTask;
use super::report::{Event, Progress, Report};
use super::verify::{Check, WAITING_FOR_CHECK};
use super::{convert, deliver};
use crate::diagnostic::{Code, Error, ErrorKind, Result};
use crate::profile::Shapes;
use crate::store::{Store, TRANSFERS};
use crate::targets::tensorrt::{Checkup, Driver, Installation, Installed, Libraries, Setup};
use crate::targets::tidl::{Partition, TidlOptions};
use crate::worker::{self, Activity, Channel, Clock, Outcome, Supervisor, Update};

/// Long enough to download 100 MB over a slow line.
const SETUP_TIMEOUT: Duration = Duration::from_hours(1);

const DOCTOR: &str = "doctor";

static CAN_BE_WORKER: AtomicBool = AtomicBool::new(false);

#[derive(Serialize, Deserialize)]
pub(super) enum Task {
    Convert { job: Box<Job>, scratch: PathBuf, plain_folder: Option<PathBuf>, overruns: usize },
    Check(Check),
    Refit(RefitTask),
    Cut(Cut),
    Predict { path: PathBuf, shapes: Shapes, options: Box<TidlOptions> },
    Preview { path: PathBuf, shapes: Shapes, target: String },
    Inspect { path: PathBuf, shapes: Shapes, with_graph: bool },
    Setup(Setup),
    Run { inference: Inference, scratch: Option<PathBuf> },
    ProbeDriver,
    ProbeToolchain { libraries: Libraries, device: u32, scratch: Option<PathBuf> },
}

/// Lets this program serve as its own worker. Call it first thing in `main`.
///
/// In a process that kiln started as a worker, it does the work and never returns.
pub fn serve_as_worker() {
    fn answer(result: Result<impl Serialize>) -> Result<serde_json::Value> {
        serde_json::to_value(result?).map_err(|cause| Error::usage(Code::InvalidOption, cause.to_string()))
    }
    CAN_BE_WORKER.store(true, Ordering::Relaxed);
    worker::serve_if_worker(|task| match task {
        Task::Convert { job, scratch, plain_folder, overruns } => {
            answer(convert::convert(&job, &scratch, plain_folder.as_deref(), overruns))
        }
        Task::Check(check) => answer(check.run()),
        Task::Refit(refit) => answer(refit.run()),
        Task::Cut(cut) => answer(cut.run()),
        Task::Predict { path, shapes, options } => answer(preview::predict(&path, &shapes, &options)),
        Task::Preview { path, shapes, target } => answer(preview::preview(&path, &shapes, &target)),
        Task::Inspect { path, shapes, with_graph } => answer(inspect::inspect(&path, &shapes, with_graph)),
        Task::Setup(setup) => answer(setup.run()),
        Task::Run { inference, scratch } => answer(inference.run(scratch.as_deref())),
        Task::ProbeDriver => {
            Channel::enter(DOCTOR, Activity::Vendor);
            answer(Driver::probe())
        }
        Task::ProbeToolchain { libraries, device, scratch } => {
            Channel::enter(DOCTOR, Activity::Vendor);
            answer(Installation::probe(&libraries, device, scratch.as_deref()))
        }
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
            return Err(Error::usage(Code::WorkerUnavailable, "kiln has no program to run its stages in")
                .hint("call modelkiln::serve_as_worker() first in main, or name a kiln binary with Kiln::with_worker"));
        }
        worker::own_program().map(Self::with_worker)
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
        // A page that cannot be written is found out now, and not after the build.
        let page = job.page().map(|path| deliver::scratch_folder(path, false).map(|_| path)).transpose();
        report.error = page.clone().and_then(|_| self.try_convert(job, &mut report, &mut observe)).err();
        if let Ok(Some(path)) = page {
            let html = page::render(job, &report, self.layer_times(job, &report).as_ref());
            report.error = report.error.take().or(deliver::place(path, html.as_bytes(), true).err());
        }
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
        self.run_once(&task, Stage::Import.name(), timeouts.of(Stage::Import.name()), None, &mut |_| {})
    }

    /// Prepares a model for a target as `--for` names it, and says what that rewrites and refuses.
    pub fn preview(
        &self,
        path: &Path,
        shapes: &Shapes,
        target: &str,
        timeouts: &Timeouts,
    ) -> Result<Preview> {
        let task = Task::Preview { path: path.into(), shapes: shapes.clone(), target: target.into() };
        self.run_once(&task, Stage::Lower.name(), timeouts.of(Stage::Lower.name()), None, &mut |_| {})
    }

    /// Prepares a model for TIDL, and predicts what TI's compiler will offload. It needs no tools.
    pub fn predict(
        &self,
        path: &Path,
        shapes: &Shapes,
        options: &TidlOptions,
        timeouts: &Timeouts,
    ) -> Result<Partition> {
        options.check()?;
        let task =
            Task::Predict { path: path.into(), shapes: shapes.clone(), options: options.clone().into() };
        self.run_once(&task, Stage::Lower.name(), timeouts.of(Stage::Lower.name()), None, &mut |_| {})
    }

    /// Installs TensorRT-RTX, unless it is there already.
    pub fn setup(&self, setup: &Setup, mut observe: impl FnMut(Progress)) -> Result<Installed> {
        self.run_once(&Task::Setup(setup.clone()), "setup", SETUP_TIMEOUT, None, &mut observe)
    }

    /// Runs an engine on this machine's GPU.
    pub fn run(&self, inference: &Inference) -> Result<InferenceReport> {
        let scratch =
            inference.output.as_deref().map(|output| deliver::scratch_folder(output, false)).transpose()?;
        let scratch = scratch.as_ref().map(tempfile::TempDir::path);
        let task = Task::Run { inference: inference.clone(), scratch: scratch.map(PathBuf::from) };
        let report = self.run_once(&task, inference::STAGE, inference.timeout, scratch, &mut |_| {})?;
        if let Some((scratch, output)) = scratch.zip(inference.output.as_ref()) {
            fs_err::rename(scratch.join(deliver::MAIN), output).map_err(Error::output)?;
        }
        Ok(report)
    }

    /// Examines the driver, and every TensorRT in `folder` or else on this machine, each within
    /// `timeout`. With `self_test`, each builds a tiny engine and runs it on `device` if it can.
    pub fn doctor(
        &self,
        folder: Option<&Path>,
        device: u32,
        self_test: bool,
        timeout: Duration,
    ) -> Result<Checkup> {
        let driver = self.run_once(&Task::ProbeDriver, DOCTOR, timeout, None, &mut |_| {});
        let driver = driver.or_else(|error| as_finding(error).map(Driver::missing))?;
        let examine = |libraries: Libraries| {
            let scratch = self_test.then(tempfile::tempdir).transpose().map_err(Error::output)?;
            let scratch = scratch.as_ref().map(tempfile::TempDir::path);
            let task = Task::ProbeToolchain {
                libraries: libraries.clone(),
                device,
                scratch: scratch.map(PathBuf::from),
            };
            self.run_once(&task, DOCTOR, timeout, scratch, &mut |_| {})
                .or_else(|error| Ok(Installation::broken(&libraries, as_finding(error)?)))
        };
        let toolchains = Installation::search(folder).into_iter().map(examine).collect::<Result<_>>()?;
        Ok(Checkup::new(driver, toolchains))
    }

    /// `None` unless the engine has run here.
    fn layer_times(&self, job: &Job, report: &Report) -> Option<Result<InferenceReport>> {
        report.verification.as_ref()?.of_engine().next()?;
        Some(self.run(&Inference {
            per_layer: true,
            plugins: job.plugins.clone(),
            allow_host_code: job.builder.version_compatible,
            tensorrt: job.tensorrt.clone(),
            device: job.device,
            timeout: job.timeouts.of(Stage::Verify.name()),
            ..Inference::new(&report.artifact.as_ref()?.path, "")
        }))
    }

    fn try_convert(&self, job: &Job, report: &mut Report, observe: &mut dyn FnMut(Progress)) -> Result<()> {
        let job = &job.checked()?;
        let is_tidl = job.target == Target::Tidl;
        let scratch = deliver::scratch_folder(&job.output, is_tidl)?;
        let plain = is_tidl.then(|| tempfile::Builder::new().prefix("kiln").tempdir_in("/tmp"));
        let plain = plain.transpose().map_err(Error::output)?;
        let mut log = BuildLog::of(job)?;
        let supervisor = Supervisor {
            log_copy: log.file(),
            ..self.supervisor(job.cache.as_deref(), Some(scratch.path()))
        };
        // Transfers and the check keep to their own limits, and end with a warning before this one is reached.
        let limit = |stage: &str| match &job.remote {
            Some(remote) if stage == TRANSFERS => remote.timeout.saturating_add(Duration::from_mins(1)),
            _ if stage == WAITING_FOR_CHECK => {
                job.timeouts.of(Stage::Verify.name()).saturating_add(Duration::from_mins(1))
            }
            _ => job.timeouts.of(stage),
        };
        let mut clock = Clock::start(Stage::Import.name(), &limit, job.timeouts.stall);
        let mut overruns = 0;
        let staged = loop {
            let plain_folder = plain.as_ref().map(|folder| folder.path().into());
            let task = Task::Convert {
                job: job.clone().into(),
                scratch: scratch.path().into(),
                plain_folder,
                overruns,
            };
            let outcome = supervisor.run(&task, &mut clock, &mut |update: Update<Event>| match update {
                Update::Event(event) => report.record(event, observe),
                update => {
                    log.follow(&update);
                    relay(&update, observe);
                }
            });
            match outcome {
                Ok(Outcome::Answered(staged)) => break Ok(staged),
                Ok(Outcome::Overran(attempt)) => overruns = attempt + 1,
                Err(error) => break Err(error),
            }
            observe(Progress::Retrying);
        };
        let kept = log.keep(report);
        report.artifact =
            Some(deliver::publish(staged.and_then(|staged| kept.map(|()| staged))?, scratch.path(), job)?);
        Ok(())
    }

    pub(super) fn run_once<T: DeserializeOwned>(
        &self,
        task: &Task,
        stage: &str,
        timeout: Duration,
        scratch: Option<&Path>,
        observe: &mut dyn FnMut(Progress),
    ) -> Result<T> {
        let limit = |_: &str| timeout;
        let mut clock = Clock::start(stage, &limit, Duration::MAX);
        match self
            .supervisor(None, scratch)
            .run(task, &mut clock, &mut |update: Update<()>| relay(&update, observe))?
        {
            Outcome::Answered(answer) => Ok(answer),
            Outcome::Overran(_) => unreachable!("only a conversion limits its attempts"),
        }
    }

    fn supervisor<'a>(&'a self, cache: Option<&Path>, scratch: Option<&'a Path>) -> Supervisor<'a> {
        Supervisor {
            program: &self.worker,
            stop: &self.stop,
            log_folder: Store::log_folder(cache),
            log_copy: None,
            scratch,
        }
    }
}

/// Any failure of a probe is something that the doctor has found, but a signal ends the checkup.
fn as_finding(error: Error) -> Result<Error> {
    if matches!(error.kind, ErrorKind::Interrupted | ErrorKind::Terminated) { Err(error) } else { Ok(error) }
}

fn relay<T>(update: &Update<T>, observe: &mut dyn FnMut(Progress)) {
    match *update {
        Update::Entered(stage, Activity::Waiting) => observe(Progress::Waiting(stage)),
        Update::Entered(stage, _) => observe(Progress::Working(stage)),
        Update::Phase(phase) => observe(Progress::Phase(phase)),
        Update::Event(_) => {}
    }
}

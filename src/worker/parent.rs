//! The parent's side: it does no work of its own, so nothing can keep it from a deadline.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use humantime::format_duration;
use serde::Serialize;
use serde::de::DeserializeOwned;
use signal_hook::consts::{SIGABRT, SIGBUS, SIGINT, SIGKILL, SIGXFSZ};

use super::log::Log;
use super::process::{End, Process};
use super::{Activity, Message, Update};
use crate::diagnostic::{Code, Error, ErrorKind, Result};

const POLL: Duration = Duration::from_millis(20);
/// How long a builder has to heed a request to cancel.
const GRACE: Duration = Duration::from_millis(700);
/// How long the last lines of a dead worker may take to arrive.
const DRAIN: Duration = Duration::from_millis(200);

/// The time that each stage may take, and has taken. It runs on from one worker to the next.
pub struct Clock<'a> {
    limit: &'a dyn Fn(&str) -> Duration,
    stall_limit: Duration,
    /// By stage, and by whether the time went on waiting for a lock.
    spent: BTreeMap<(String, bool), Duration>,
    stage: String,
    activity: Activity,
    since: Instant,
}

impl<'a> Clock<'a> {
    pub fn start(stage: &str, limit: &'a dyn Fn(&str) -> Duration, stall_limit: Duration) -> Self {
        let (stage, spent) = (stage.into(), BTreeMap::new());
        Self { limit, stall_limit, spent, stage, activity: Activity::Computing, since: Instant::now() }
    }

    /// The time that the current stage has spent on the current kind of activity.
    fn spent(&self) -> Duration {
        self.spent.get(&self.account()).copied().unwrap_or_default() + self.since.elapsed()
    }

    fn remaining(&self) -> Duration {
        (self.limit)(&self.stage).saturating_sub(self.spent())
    }

    fn account(&self) -> (String, bool) {
        (self.stage.clone(), self.activity == Activity::Waiting)
    }

    fn switch(&mut self, stage: String, activity: Activity) {
        self.spent.insert(self.account(), self.spent());
        (self.stage, self.activity, self.since) = (stage, activity, Instant::now());
    }
}

pub struct Supervisor<'a> {
    pub program: &'a Path,
    /// The number of a signal that asks to stop, or zero.
    pub stop: &'a AtomicUsize,
    pub log_folder: PathBuf,
    /// A file to append the whole log to, whatever the outcome.
    pub log_copy: Option<PathBuf>,
    /// A folder for the worker to remove if its parent dies.
    pub scratch: Option<&'a Path>,
}

pub enum Outcome<Answer> {
    Answered(Answer),
    /// The worker was stopped because this attempt used up its share of time.
    Overran(usize),
}

enum Line {
    Message(String),
    Log(String),
}

/// One worker, as far as it has got.
struct Watch<'a, 'c> {
    process: Process,
    lines: Receiver<Line>,
    log: Log,
    clock: &'a mut Clock<'c>,
    phase: Option<String>,
    last_sign_of_life: Instant,
    /// An attempt, and the stage's remaining time at which it ends.
    attempt: Option<(usize, Duration)>,
}

impl Supervisor<'_> {
    pub fn run<Event: DeserializeOwned, Answer: DeserializeOwned>(
        &self,
        task: &impl Serialize,
        clock: &mut Clock,
        observe: &mut dyn FnMut(Update<Event>),
    ) -> Result<Outcome<Answer>> {
        let mut watch = self.start(task, clock)?;
        let error = loop {
            match watch.receive(POLL, observe) {
                Some(Ok(answer)) => {
                    // The log has a pipe of its own, and its last lines may still be in it.
                    self.log_copy.iter().for_each(|_| watch.drain_log());
                    return Ok(Outcome::Answered(answer));
                }
                Some(Err(error)) if matches!(error.kind, ErrorKind::Builder | ErrorKind::Internal) => {
                    break error.details(watch.finish_log(false));
                }
                Some(Err(error)) => break error,
                None => {}
            }
            if let signal @ 1.. = self.stop.load(Ordering::Relaxed) {
                watch.cancel();
                break match signal as i32 {
                    SIGINT => Error::new(ErrorKind::Interrupted, "interrupted").with_code(Code::Interrupted),
                    _ => Error::new(ErrorKind::Terminated, "terminated").with_code(Code::Terminated),
                };
            }
            if let Some(overdue) = watch.overdue() {
                watch.cancel();
                break watch.with_evidence(overdue);
            }
            if let Some((attempt, _)) = watch.attempt.filter(|&(_, end)| watch.clock.remaining() <= end) {
                watch.cancel();
                return Ok(Outcome::Overran(attempt));
            }
            if let Some(end) = watch.process.end() {
                match watch.last_words(observe) {
                    Some(Ok(answer)) => return Ok(Outcome::Answered(answer)),
                    Some(Err(error)) => break error,
                    None => {
                        break watch.shortage(&end).unwrap_or_else(|| watch.with_evidence(watch.crash(&end)));
                    }
                }
            }
        };
        Err(Error { stage: Some(watch.clock.stage.clone()), ..error })
    }

    fn start<'a, 'c>(&self, task: &impl Serialize, clock: &'a mut Clock<'c>) -> Result<Watch<'a, 'c>> {
        let task = serde_json::to_string(&(self.scratch, task))
            .map_err(|cause| Error::usage(Code::InvalidOption, cause.to_string()))?;
        let mut process = Process::spawn(self.program).map_err(|cause| {
            Error::usage(
                Code::WorkerUnavailable,
                format!("cannot start `{}` as a worker: {cause}", self.program.display()),
            )
        })?;
        // Bounded, so that a flood of log lines slows its writer and not the clock.
        let (sender, lines) = mpsc::sync_channel(1024);
        forward(process.child.stdout.take(), Line::Message, sender.clone());
        forward(process.child.stderr.take(), Line::Log, sender);
        // A worker that cannot take its task has died, and that is reported.
        process.child.stdin.iter_mut().for_each(|stdin| _ = writeln!(stdin, "{task}"));
        let log = Log::new(self.log_folder.clone(), self.log_copy.as_deref()).map_err(Error::output)?;
        Ok(Watch {
            process,
            lines,
            log,
            clock,
            phase: None,
            last_sign_of_life: Instant::now(),
            attempt: None,
        })
    }
}

fn forward(pipe: Option<impl Read + Send + 'static>, wrap: fn(String) -> Line, sender: SyncSender<Line>) {
    let lines =
        pipe.into_iter().flat_map(|pipe| BufReader::new(pipe).split(b'\n').map_while(std::io::Result::ok));
    let mut lines = lines.map(move |line| wrap(String::from_utf8_lossy(&line).into_owned()));
    std::thread::spawn(move || lines.try_for_each(|line| sender.send(line)));
}

impl Watch<'_, '_> {
    /// Takes in one line, and returns the answer if that is what it is.
    fn receive<Event: DeserializeOwned, Answer: DeserializeOwned>(
        &mut self,
        patience: Duration,
        observe: &mut dyn FnMut(Update<Event>),
    ) -> Option<Result<Answer>> {
        match self.lines.recv_timeout(patience) {
            Ok(line) => self.take_in(line, observe),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => {
                std::thread::sleep(patience);
                None
            }
        }
    }

    fn take_in<Event: DeserializeOwned, Answer: DeserializeOwned>(
        &mut self,
        line: Line,
        observe: &mut dyn FnMut(Update<Event>),
    ) -> Option<Result<Answer>> {
        self.last_sign_of_life = Instant::now();
        let message = match &line {
            Line::Message(text) => serde_json::from_str(text).map_err(|_| text),
            Line::Log(text) => Err(text),
        };
        match message {
            Ok(Message::Enter { stage, activity }) => {
                observe(Update::Entered(&stage, activity));
                self.process.may_have_strays |= activity == Activity::Vendor;
                self.clock.switch(stage, activity);
                self.phase = None;
            }
            Ok(Message::Phase(Some(phase))) => observe(Update::Phase(self.phase.insert(phase))),
            Ok(Message::Phase(None)) => {}
            Ok(Message::LimitAttempt(attempt)) => {
                self.attempt = attempt.zip(Some(self.clock.remaining() / 2))
            }
            Ok(Message::Event(event)) => observe(Update::Event(event)),
            Ok(Message::Done(answer)) => return Some(answer),
            Err(text) => self.log.push(text),
        }
        None
    }

    /// Reads what a dead worker had still to say.
    fn last_words<Event: DeserializeOwned, Answer: DeserializeOwned>(
        &mut self,
        observe: &mut dyn FnMut(Update<Event>),
    ) -> Option<Result<Answer>> {
        self.process.kill();
        self.lines_within(DRAIN).into_iter().find_map(|line| self.take_in(line, observe))
    }

    fn lines_within(&self, time: Duration) -> Vec<Line> {
        let end = Instant::now() + time;
        std::iter::from_fn(|| self.lines.recv_timeout(end.checked_duration_since(Instant::now())?).ok())
            .collect()
    }

    /// Gives a builder the chance to release its GPU in order, before it is killed.
    fn cancel(&mut self) {
        self.process.child.stdin.iter_mut().for_each(|stdin| _ = writeln!(stdin, "cancel"));
        let start = Instant::now();
        while self.clock.activity == Activity::Vendor
            && start.elapsed() < GRACE
            && self.process.end().is_none()
        {
            match self.lines.recv_timeout(POLL) {
                Ok(Line::Log(text)) => self.log.push(&text),
                Ok(Line::Message(text)) if text.starts_with(r#"{"Done""#) => break,
                _ => {}
            }
        }
    }

    fn overdue(&self) -> Option<Error> {
        let Clock { stage, activity, stall_limit, .. } = &*self.clock;
        let limit = (self.clock.limit)(stage);
        let longer = format!("allow more with --timeout {stage}=DURATION");
        let (code, message, hint) = match activity {
            Activity::Vendor if self.last_sign_of_life.elapsed() >= *stall_limit => (
                Code::BuilderStalled,
                format!(
                    "`{stage}` stalled: the builder gave no sign of life for {}",
                    format_duration(*stall_limit)
                ),
                "if it is only slow, allow more with --stall-timeout".into(),
            ),
            _ if self.clock.spent() < limit => return None,
            Activity::Waiting => (
                Code::LockTimedOut,
                format!(
                    "`{stage}` waited {} for another run with the same key or GPU",
                    format_duration(limit)
                ),
                longer,
            ),
            Activity::Computing => {
                (Code::TimedOut, format!("`{stage}` timed out after {}", format_duration(limit)), longer)
            }
            Activity::Vendor => (
                Code::TimedOut,
                format!("`{stage}` timed out after {}", format_duration(limit)),
                format!("{longer}, or ask for less with --opt-level, --max-tactics or --retry-cheaper"),
            ),
        };
        Some(Error::new(ErrorKind::Timeout, message).with_code(code).hint(hint))
    }

    /// An end that the machine or the model is to blame for, and neither kiln nor a builder.
    fn shortage(&self, end: &End) -> Option<Error> {
        let stage = &self.clock.stage;
        Some(match (end, self.clock.activity) {
            (End::Signal(SIGXFSZ), _) => {
                Error::output(format!("`{stage}` wrote past the limit on a file's size"))
                    .hint("raise it with ulimit -f")
            }
            (End::Signal(SIGBUS), Activity::Computing) => Error::refused(
                Code::FileChanged,
                format!("a file was cut short, or lost, while `{stage}` read it"),
            )
            .hint("convert the model again once it is completely written"),
            (End::Signal(SIGABRT), Activity::Computing) if self.log.tells_of_failed_allocation => {
                Error::refused(Code::OutOfMemory, format!("`{stage}` ran out of memory"))
                    .hint("give it more, unless the model is small: then it asks for more than is sensible")
            }
            _ => return None,
        })
    }

    fn crash(&self, end: &End) -> Error {
        let how = match *end {
            End::Signal(SIGKILL) => "was killed by SIGKILL, most likely for lack of memory".into(),
            End::Signal(number) => match signal_hook::low_level::signal_name(number) {
                Some(name) => format!("crashed with {name}"),
                None => format!("crashed with signal {number}"),
            },
            End::Exit(code) => format!("exited with status {code}"),
        };
        let error = match self.clock.activity {
            Activity::Vendor => Error::builder(Code::BuilderCrashed, format!("the builder {how}")).hint(
                "try another version or other settings; `kiln reduce` makes a small model to report it with",
            ),
            _ => Error::internal(format!("the worker for `{}` {how}", self.clock.stage)),
        };
        if matches!(end, End::Signal(SIGKILL)) {
            error.hint("give it more memory, or lower --workspace")
        } else {
            error
        }
    }

    fn with_evidence(&mut self, error: Error) -> Error {
        let phase = self.phase.as_ref().map(|phase| format!("in the phase: {phase}"));
        error.details(phase).details(self.finish_log(true))
    }

    fn finish_log(&mut self, with_tail: bool) -> Vec<String> {
        self.drain_log();
        self.log.keep(with_tail)
    }

    fn drain_log(&mut self) {
        self.process.kill();
        for line in self.lines_within(DRAIN) {
            if let Line::Log(text) = line {
                self.log.push(&text);
            }
        }
    }
}

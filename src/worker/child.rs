//! The worker's side.

use std::fs::File;
use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Activity, FAMILY_VARIABLE, Message, WORKER_ARGUMENT, process};
use crate::diagnostic::{Code, Error, Result};

static CANCELLED: AtomicBool = AtomicBool::new(false);
/// The private pipe to the parent. It is global because a vendor's callbacks write to it too.
static PIPE: Mutex<Option<File>> = Mutex::new(None);

static CURRENT: Mutex<Option<(String, Activity)>> = Mutex::new(None);

/// Whether the parent has asked for the work to stop. It kills the worker shortly afterwards.
pub fn is_cancelled() -> bool {
    CANCELLED.load(Ordering::Relaxed)
}

/// A worker's line to its parent.
pub struct Channel;

impl Channel {
    pub fn enter(stage: &str, activity: Activity) {
        *CURRENT.lock().expect("no sender panics") = Some((stage.into(), activity));
        send(&Message::<(), ()>::Enter { stage: stage.into(), activity });
    }

    /// Does some work under another name, whose time the current stage does not pay for.
    pub fn aside<T>(name: &str, work: impl FnOnce() -> T) -> T {
        let current = CURRENT.lock().expect("no sender panics").clone();
        Self::enter(name, Activity::Computing);
        let result = work();
        current.inspect(|(stage, activity)| Self::enter(stage, *activity));
        result
    }

    pub fn phase(name: &str) {
        send(&Message::<(), ()>::Phase(Some(name.into())));
    }

    pub fn heartbeat() {
        send(&Message::<(), ()>::Phase(None));
    }

    /// Starts a numbered attempt that may take half of the time left, or with `None` ends it.
    pub fn limit_attempt(attempt: Option<usize>) {
        send(&Message::<(), ()>::LimitAttempt(attempt));
    }

    pub fn event(event: &impl Serialize) {
        send(&Message::<_, ()>::Event(event));
    }
}

/// In a process that was started as a worker, does the task and exits. Otherwise returns at once.
pub fn serve_if_worker<Task: DeserializeOwned, Answer: Serialize>(work: impl FnOnce(Task) -> Result<Answer>) {
    let Some(argument) = std::env::args_os().nth(1) else { return };
    if !argument.as_encoded_bytes().starts_with(b"--kiln-worker=") {
        return;
    }
    let answer = connect()
        .map_err(|cause| Error::internal(format!("the worker cannot start: {cause}")))
        .and_then(|line| {
            if argument != WORKER_ARGUMENT {
                return Err(Error::usage(Code::WorkerUnavailable, "the worker is another build of kiln")
                    .hint("name a kiln binary built from the same sources"));
            }
            let (scratch, task) =
                serde_json::from_str(&line).map_err(|cause| Error::internal(cause.to_string()))?;
            std::thread::spawn(move || watch_parent(scratch));
            work(task)
        });
    send(&Message::<(), _>::Done(answer));
    // The parent kills the worker now. Exiting would run a vendor's destructors, which may hang.
    loop {
        std::thread::sleep(Duration::from_secs(1));
        process::kill_family(rustix::process::getpid(), None);
    }
}

/// Takes standard output for messages, so that whatever a library prints goes to the log instead.
fn connect() -> io::Result<String> {
    let pipe = rustix::io::fcntl_dupfd_cloexec(io::stdout(), 3)?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    *PIPE.lock().expect("no sender panics") = Some(pipe.into());
    let mut task = String::new();
    io::stdin().read_line(&mut task)?;
    Ok(task)
}

/// A further line asks to cancel. The end of input means that the parent is gone, even by SIGKILL.
fn watch_parent(scratch: Option<PathBuf>) {
    io::stdin()
        .lock()
        .lines()
        .map_while(io::Result::ok)
        .for_each(|_| CANCELLED.store(true, Ordering::Relaxed));
    if let Some(scratch) = scratch {
        let _ = std::fs::remove_dir_all(scratch);
    }
    process::kill_family(rustix::process::getpid(), std::env::var(FAMILY_VARIABLE).ok().as_deref());
}

fn send<Event: Serialize, Answer: Serialize>(message: &Message<Event, Answer>) {
    let line = serde_json::to_string(message).expect("messages are plain data") + "\n";
    if let Some(pipe) = PIPE.lock().expect("no sender panics").as_mut() {
        // Without a parent there is nobody to tell, and `watch_parent` ends this process.
        let _ = pipe.write_all(line.as_bytes());
    }
}

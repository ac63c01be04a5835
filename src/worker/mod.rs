//! Runs work in a child process that can be killed at a deadline.
//!
//! The parent writes one line of JSON, the task, to the child's standard input and keeps that pipe
//! open. The child answers with a line of JSON for each [`Message`]. All else that it prints is its
//! log. The child leads a process group, and kills it when the pipe closes.

mod child;
mod log;
mod parent;
mod process;

use serde::{Deserialize, Serialize};

pub use child::{Channel, is_cancelled, serve_if_worker};
pub use parent::{Clock, Outcome, Supervisor};
pub use process::own_program;

use crate::diagnostic::Result;

/// The first argument of a worker. It holds the identity of the sources, which define the protocol.
const WORKER_ARGUMENT: &str = concat!("--kiln-worker=", env!("KILN_SOURCE_HASH"));
/// Set in a worker to a value that all its descendants inherit, and no other process has.
const FAMILY_VARIABLE: &str = "KILN_WORKER_FAMILY";

/// What a worker is doing, which decides the limits that it is held to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Activity {
    /// Running kiln's own code.
    Computing,
    /// Waiting for another process's lock, which is timed apart.
    Waiting,
    /// Running a vendor's code, which must also keep showing signs of life.
    Vendor,
}

#[derive(Serialize, Deserialize)]
enum Message<Event, Answer> {
    Enter {
        stage: String,
        activity: Activity,
    },
    /// Names what the vendor's code is doing. Without a name, only says that it is still doing it.
    Phase(Option<String>),
    /// Starts a numbered attempt that may take half of the stage's remaining time, or ends it.
    LimitAttempt(Option<usize>),
    Event(Event),
    Done(Result<Answer>),
}

/// What a worker tells its parent along the way.
pub enum Update<'a, Event> {
    Entered(&'a str, Activity),
    Phase(&'a str),
    Event(Event),
}

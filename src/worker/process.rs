//! Starting a worker, and ending it with all its descendants.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid};

use super::{FAMILY_VARIABLE, WORKER_ARGUMENT};
use crate::diagnostic::{Error, Result};

/// A process that is stuck in a driver may not die for a long time, and is not waited for.
const MAX_REAP_TIME: Duration = Duration::from_millis(500);

/// Killed when dropped.
pub struct Process {
    pub child: Child,
    family: String,
    /// Only a vendor's code starts processes that may leave the group.
    pub may_have_strays: bool,
}

/// How a process ended.
pub enum End {
    Signal(i32),
    Exit(i32),
}

pub fn own_program() -> Result<PathBuf> {
    // This link still leads to the running program after an upgrade has replaced its file.
    let own = Path::new("/proc/self/exe");
    let program = if own.exists() { Ok(own.into()) } else { std::env::current_exe() };
    program.map_err(|cause| Error::internal(format!("cannot find this program: {cause}")))
}

impl Process {
    pub fn spawn(program: &Path) -> io::Result<Self> {
        let family = new_family();
        let mut command = Command::new(program);
        command.arg0("kiln").arg(WORKER_ARGUMENT).env(FAMILY_VARIABLE, &family).process_group(0);
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        Ok(Self { child, family, may_have_strays: false })
    }

    /// Does not reap the process, so its number still names its group.
    pub fn end(&self) -> Option<End> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = waitid(WaitId::Pid(Pid::from_child(&self.child)), options).ok()??;
        status.terminating_signal().map(End::Signal).or(status.exit_status().map(End::Exit))
    }

    pub fn kill(&self) {
        kill_family(Pid::from_child(&self.child), self.may_have_strays.then_some(&self.family));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        let start = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && start.elapsed() < MAX_REAP_TIME {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

/// The time tells apart processes that get the same number. It cannot tell apart threads, which
/// do read the same nanosecond, so the workers are counted too.
fn new_family() -> String {
    static WORKERS: AtomicU64 = AtomicU64::new(0);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    format!("{}-{}-{}", std::process::id(), now.as_nanos(), WORKERS.fetch_add(1, Ordering::Relaxed))
}

/// Kills a process group, and every process of the family that has left it.
pub fn kill_family(leader: Pid, family: Option<&str>) {
    if let Some(family) = family {
        let mark = format!("{FAMILY_VARIABLE}={family}");
        let member = |entry: io::Result<std::fs::DirEntry>| {
            let path = entry.ok()?.path();
            let pid =
                Pid::from_raw(path.file_name()?.to_str()?.parse().ok()?).filter(|&pid| pid != leader)?;
            let environment = std::fs::read(path.join("environ")).ok()?;
            environment.split(|&byte| byte == 0).any(|variable| variable == mark.as_bytes()).then_some(pid)
        };
        for pid in std::fs::read_dir("/proc").into_iter().flatten().filter_map(member) {
            let _ = kill_process(pid, Signal::KILL);
        }
    }
    let _ = kill_process_group(leader, Signal::KILL);
}

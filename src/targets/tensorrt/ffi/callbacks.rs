//! The objects through which TensorRT calls back: its logger, its progress monitor and its profiler.
//!
//! None has any state of its own, so each is just a pointer to a vtable.

use std::ffi::c_char;
use std::io::Write;
use std::sync::{Mutex, OnceLock, PoisonError};

use super::{Abi, Pointer, from_c};
use crate::worker::{Channel, is_cancelled};

#[derive(Clone, Copy, PartialEq)]
pub enum Severity {
    Error,
    Warning,
}

/// A builder may repeat itself for every layer, and the log file has them all.
const MAX_KEPT: usize = 16;

static KEPT: Mutex<Vec<(Severity, String)>> = Mutex::new(vec![]);
static PHASES: Mutex<Vec<String>> = Mutex::new(vec![]);
/// The nodes that the parser has begun and not finished, the outermost first.
static OPEN_NODES: Mutex<Vec<String>> = Mutex::new(vec![]);
static LAYER_TIMES: Mutex<Vec<(String, f32)>> = Mutex::new(vec![]);
static OBSERVER: OnceLock<fn(&str)> = OnceLock::new();

/// Passes on each line that TensorRT logs from now on.
pub fn observe_log(observer: fn(&str)) {
    OBSERVER.get_or_init(|| observer);
}

/// The node at which the parser has stopped. On 8.x, only its log names one inside a subgraph.
pub(super) fn unfinished_node() -> Option<String> {
    let open = OPEN_NODES.lock().unwrap_or_else(PoisonError::into_inner);
    Some(open.last()?.rsplit_once(" [")?.0.into())
}

/// The parser logs `Parsing node: NAME [OP]` before a node, and `NAME [OP] outputs: ` after it.
fn follow_parser(open: &mut Vec<String>, line: &str) {
    if let Some((_, node)) = line.split_once("Parsing node: ") {
        open.push(node.into());
    } else if line.contains("] outputs:") {
        open.pop();
    }
}

/// The distinct lines of one severity since the last call.
pub fn take_log(severity: Severity) -> Vec<String> {
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    kept.extract_if(.., |(of, _)| *of == severity).map(|(_, line)| line).collect()
}

/// `IVersionedInterface`'s answer about itself.
#[repr(C)]
pub(super) struct InterfaceInfo(pub *const c_char, pub i32, pub i32);

/// The methods that every `IVersionedInterface` starts with.
pub(super) fn versioned_methods(info: extern "C" fn(Pointer) -> InterfaceInfo) -> [*const (); 4] {
    [language as _, info as _, destroy as _, destroy as _]
}

/// From TensorRT 11 and RTX 1.5 a logger is a versioned interface, and `log` has moved.
pub(super) fn logger(abi: &Abi) -> Pointer {
    extern "C" fn info(_: Pointer) -> InterfaceInfo {
        InterfaceInfo(c"ILogger".as_ptr(), 1, 0)
    }
    match abi.get("ILogger::versioned") {
        Some(1) => object(&[&versioned_methods(info)[..], &[log as _]].concat()),
        _ => object(&[log as _, destroy as _, destroy as _]),
    }
}

pub(super) fn progress_monitor() -> Pointer {
    extern "C" fn info(_: Pointer) -> InterfaceInfo {
        InterfaceInfo(c"IProgressMonitor".as_ptr(), 1, 0)
    }
    object(
        &[&versioned_methods(info)[..], &[phase_start as _, step_complete as _, phase_finish as _]].concat(),
    )
}

/// It became a versioned interface along with the logger.
pub(super) fn profiler(abi: &Abi) -> Pointer {
    extern "C" fn info(_: Pointer) -> InterfaceInfo {
        InterfaceInfo(c"IProfiler".as_ptr(), 1, 0)
    }
    extern "C" fn report(_: Pointer, layer: *const c_char, ms: f32) {
        LAYER_TIMES.lock().unwrap_or_else(PoisonError::into_inner).push((from_c(layer), ms));
    }
    match abi.get("IProfiler::reportLayerTime") {
        Some(0) => object(&[report as _, destroy as _, destroy as _]),
        _ => object(&[&versioned_methods(info)[..], &[report as _]].concat()),
    }
}

/// What the profiler has heard since the last call: each layer's milliseconds, once for each run.
pub fn take_layer_times() -> Vec<(String, f32)> {
    std::mem::take(&mut LAYER_TIMES.lock().unwrap_or_else(PoisonError::into_inner))
}

fn object(methods: &[*const ()]) -> Pointer {
    Box::into_raw(Box::new(vtable(methods))).cast()
}

pub(super) fn vtable(methods: &[*const ()]) -> *const *const () {
    // Before a vtable's methods stand its offset to the top, and its type information.
    [&[std::ptr::null(); 2], methods].concat().leak()[2..].as_ptr()
}

/// `APILanguage::kCPP`.
extern "C" fn language(_: Pointer) -> i32 {
    0
}

extern "C" fn destroy(_: Pointer) {}

/// Even verbose lines go to the log: they are the only sign of life that 8.x gives.
extern "C" fn log(_: Pointer, level: i32, message: *const c_char) {
    let message = from_c(message).trim().to_owned();
    let (tag, severity) = match level {
        0 | 1 => ('E', Some(Severity::Error)),
        2 => ('W', Some(Severity::Warning)),
        3 => ('I', None),
        _ => ('V', None),
    };
    let line = format!("[{tag}] {message}\n");
    let _ = std::io::stderr().write_all(line.as_bytes());
    OBSERVER.get().inspect(|observe| observe(&line));
    follow_parser(&mut OPEN_NODES.lock().unwrap_or_else(PoisonError::into_inner), &message);
    if let Some(line) = severity.map(|severity| (severity, message)) {
        let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
        if !kept.contains(&line) && kept.iter().filter(|(of, _)| *of == line.0).count() < MAX_KEPT {
            kept.push(line);
        }
    }
}

extern "C" fn phase_start(_: Pointer, name: *const c_char, _parent: *const c_char, _steps: i32) {
    change_phases(|phases| phases.push(from_c(name)));
}

extern "C" fn step_complete(_: Pointer, _name: *const c_char, _step: i32) -> bool {
    Channel::heartbeat();
    !is_cancelled()
}

extern "C" fn phase_finish(_: Pointer, name: *const c_char) {
    change_phases(|phases| phases.retain(|phase| *phase != from_c(name)));
}

fn change_phases(change: impl FnOnce(&mut Vec<String>)) {
    let mut phases = PHASES.lock().unwrap_or_else(PoisonError::into_inner);
    change(&mut phases);
    Channel::phase(&if phases.is_empty() { "building".into() } else { phases.join(" > ") });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_tells_which_nodes_are_unfinished() {
        let mut open = vec![];
        let mut after = |line| {
            follow_parser(&mut open, line);
            open.join(" > ")
        };
        assert_eq!(after("Parsing node: choice [If]"), "choice [If]");
        assert_eq!(after("Parsing node: inner [Abs]"), "choice [If] > inner [Abs]");
        assert_eq!(after("inner [Abs] inputs: [x -> (2)[FLOAT]],"), "choice [If] > inner [Abs]");
        assert_eq!(after("inner [Abs] outputs: [y -> (2)[FLOAT]],"), "choice [If]");
    }
}

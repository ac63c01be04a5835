//! Builders that hang or crash, and signals.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::stand_in::BUILD;
use crate::support::{Done, Project, misses, wait_until};

/// A limit of one second, and the two seconds that kiln promises to need at most after it.
const LIMIT_AND_MARGIN: Duration = Duration::from_secs(3);

fn times_out(project: &Project, event: &str, options: &str) -> Done {
    let (running, start) = (project.start_until(event, options), Instant::now());
    let done = running.wait().exits(124);
    assert!(start.elapsed() < LIMIT_AND_MARGIN, "{:?}", start.elapsed());
    assert_nothing_is_left(project);
    done
}

fn assert_nothing_is_left(project: &Project) {
    let is_gone = |pid: &i32| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status"));
        status.ok().is_none_or(|status| status.contains("zombie"))
    };
    wait_until(|| {
        ["load", "build", "stray"].iter().flat_map(|event| project.events(event)).all(|pid| is_gone(&pid))
    });
    assert_eq!(project.files_in(""), ["cache", "journal", "model.onnx"]);
}

#[test]
fn a_timeout_names_the_stage_the_phase_and_the_log_and_keeps_finished_stages() {
    let mut project = Project::with_stand_in("silent ignore-sigterm fork");
    let done = times_out(&project, "stray", "--timeout emit=1s")
        .says("`emit` timed out after 1s")
        .says("in the phase: Timing tactics")
        .says("| [V] Trying tactic 0x1");
    let log = done.stderr.lines().find_map(|line| line.strip_prefix("  the full log is ")).unwrap();
    assert_eq!(project.text(log), "[V] Trying tactic 0x1\n");
    assert_eq!(misses(&project.set("STAND_IN", "").convert("-o model.engine")), "emit");
}

#[test]
fn a_builder_is_asked_to_cancel_before_it_is_killed() {
    let project = Project::with_stand_in("endless");
    times_out(&project, "build", "--timeout emit=1s");
    assert_eq!(project.events("cancelled"), project.events("build"));
}

#[test]
fn a_silent_builder_stalls() {
    times_out(&Project::with_stand_in("silent"), "build", "--stall-timeout 1s")
        .says("no sign of life for 1s");
}

#[test]
fn log_lines_and_steps_are_signs_of_life_but_do_not_extend_the_timeout() {
    for faults in ["chatter", "endless"] {
        let options = "--stall-timeout 700ms --timeout emit=1s";
        times_out(&Project::with_stand_in(faults), "build", options).says("timed out after 1s");
    }
}

#[test]
fn loading_a_library_or_probing_a_gpu_may_hang_too() {
    times_out(&Project::with_stand_in("stuck-loading"), "load", "--timeout emit=1s").says("loading TensorRT");
    let mut project = Project::with_stand_in("");
    project.set("STAND_IN_GPU", "stuck");
    project.kiln(&format!("{BUILD} --timeout emit=1s")).exits(124).says("in the phase: probing the GPU");
}

#[test]
fn kiln_s_own_stages_have_deadlines() {
    let links: String = (1..20_000).map(|i| format!("v{i} = Relu(v{});", i - 1)).collect();
    let project = Project::of(&format!("input v0: float32[2]; {links} output v19999"));
    let report = project.kiln("convert model.onnx -o out.onnx --timeout fold=1ms --json").exits(124).json();
    assert_eq!(
        (report["error"]["stage"].as_str(), misses(&report).as_str()),
        (Some("fold"), "import legalize")
    );
}

#[test]
fn no_child_outlives_kiln() {
    for (signal, code) in [(Signal::INT, Some(130)), (Signal::TERM, Some(143)), (Signal::KILL, None)] {
        let project = Project::with_stand_in("silent ignore-sigterm fork");
        let running = project.start_until("stray", "");
        kill_process(Pid::from_child(&running.0), signal).unwrap();
        assert_eq!(running.wait().code, code);
        assert_nothing_is_left(&project);
    }
}

#[test]
fn a_crash_is_a_report() {
    for (fault, cause) in [("abort", "SIGABRT"), ("segfault", "SIGSEGV"), ("out-of-memory", "lack of memory")]
    {
        let project = Project::with_stand_in(&format!("{fault} fork"));
        let done = project.kiln(BUILD).exits(4).says(cause);
        done.says("in the phase: Timing tactics").says("| [V] Trying tactic 0x1").says("the full log is");
        assert_nothing_is_left(&project);
    }
}

#[test]
fn a_failed_build_gives_the_builder_s_reason_and_leaves_the_older_engine() {
    let project = Project::with_stand_in("fail");
    project.write("model.engine", "older");
    project.kiln(BUILD).exits(4).says("Could not find any implementation");
    assert_eq!(project.text("model.engine"), "older");
}

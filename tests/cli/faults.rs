//! Kills, full disks, read-only caches and crowds. Whatever happens, the next run is right.

use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Project, misses, skip};

const CONVERT: &str = "convert model.onnx -o out.onnx";

/// Folding gives it a megabyte of new weights to store.
fn project() -> (Project, Vec<u8>) {
    let layer = |n| {
        format!("const w{n} = float32[128, 128] {{{n}, 0.5}}; t{n} = Neg(w{n}); x{n}1 = MatMul(x{n}, t{n})\n")
    };
    let names = (0..16).map(|count| "1".repeat(count + 1));
    let project = Project::of(&format!(
        "input x1: float32[1, 128]\n{} output x{}",
        names.map(layer).collect::<String>(),
        "1".repeat(17)
    ));
    project.convert("-o out.onnx --no-cache");
    let right = project.read("out.onnx");
    (project, right)
}

/// Runs commands where they may mount file systems.
fn with_mounts(project: &Project, script: &str) -> Option<crate::support::Done> {
    let shell = "unshare --map-root-user --mount sh";
    if project.shell(shell, "mount -t tmpfs none .").code != Some(0) {
        skip("user namespaces");
        return None;
    }
    Some(project.shell(shell, script))
}

#[test]
fn a_kill_at_any_moment_leaves_the_whole_output_or_none() {
    let ((project, right), start) = (project(), Instant::now());
    project.convert("-o out.onnx");
    let (whole_run, mut random, mut killed) = (start.elapsed(), fastrand::Rng::with_seed(1), 0);
    for round in 0..30 {
        std::fs::remove_dir_all(project.path("cache")).unwrap();
        std::fs::remove_file(project.path("out.onnx")).unwrap();
        let run = project.start(CONVERT);
        std::thread::sleep(whole_run.mul_f64(random.f64()));
        let workers =
            std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", run.0.id())).unwrap_or_default();
        let workers = workers.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?));
        // In turn: kiln, its worker, and both.
        let victims = (round % 3 != 1)
            .then(|| Pid::from_child(&run.0))
            .into_iter()
            .chain(workers.filter(|_| round % 3 != 0));
        victims.for_each(|pid| _ = kill_process(pid, Signal::KILL));
        killed += usize::from(run.wait().code != Some(0));
        assert!(std::fs::read(project.path("out.onnx")).ok().is_none_or(|left| left == right));
        project.kiln(CONVERT).exits(0);
        assert!(project.read("out.onnx") == right);
        project.kiln("cache verify").exits(0);
    }
    assert!(killed > 0);
}

#[test]
fn a_full_disk_is_exit_6_and_spoils_nothing() {
    let (project, right) = project();
    for (options, words) in
        [("--cache-dir small", "cannot write to the cache"), ("-o small/out.onnx", "small/")]
    {
        let script = format!(
            "mkdir -p small; mount -t tmpfs -o size=256k none small; cp /dev/null small/out.onnx
             $KILN {CONVERT} {options}; echo exit $?; test ! -s small/out.onnx || exit 9
             mount -o remount,size=16m small; $KILN {CONVERT} {options} && cat small/out.onnx >> again"
        );
        let Some(done) = with_mounts(&project, &script) else { return };
        done.exits(0).says("No space left on device").says(words).says("exit 6");
    }
    assert!(project.read("out.onnx") == right && project.read("again") == right);
    project.shell("sh", &format!("ulimit -f 100; $KILN {CONVERT}")).exits(6).says("ulimit -f");
}

#[test]
fn a_read_only_cache_serves_hits_and_says_so_on_a_miss() {
    let (project, right) = project();
    project.convert("-o out.onnx");
    let read_only =
        |command: &str| with_mounts(&project, &format!("mount --bind -o ro cache cache && $KILN {command}"));
    let Some(hit) = read_only("convert model.onnx -o hit.onnx --json") else { return };
    assert_eq!(misses(&hit.exits(0).json()), "");
    assert!(project.read("hit.onnx") == right);
    read_only(&format!("{CONVERT} --int64 keep"))
        .unwrap()
        .exits(6)
        .says("Read-only file system")
        .says("--no-cache");
}

#[test]
fn sixteen_processes_share_a_store_while_it_is_pruned() {
    let (project, right) = project();
    let start = |n| project.start(&format!("convert model.onnx -o {n}.onnx --json"));
    let finish = |(n, run): (usize, crate::support::Running)| {
        let report = run.wait().exits(0).json();
        assert!(project.read(&format!("{n}.onnx")) == right);
        misses(&report)
    };
    let runs: Vec<_> = (0..16).map(start).collect();
    let computed: String = runs.into_iter().enumerate().map(finish).collect();
    assert_eq!(["legalize", "fold", "lower", "emit"].map(|stage| computed.matches(stage).count()), [1; 4]);

    let mut runs: Vec<_> = (0..16).map(start).collect();
    while runs.iter_mut().any(|run| run.0.try_wait().unwrap().is_none()) {
        project.kiln("cache prune --max-size 0").exits(0);
    }
    runs.into_iter().enumerate().map(finish).for_each(drop);
}

//! The builder's options, cheaper retries and timing caches.

use crate::stand_in::BUILD;
use crate::support::{Project, misses};

fn engine(project: &Project, options: &str) -> String {
    project.convert(&format!("-o model.engine {options}"));
    project.text("model.engine")
}

#[test]
fn options_reach_the_builder() {
    let project = Project::with_stand_in("");
    for (options, settings) in [
        ("--opt-level 1 --workspace 1M", "level=1 workspace=1048576 "),
        ("--tactic-sources -CUDNN,-cublas", "sources=26 "),
        ("--tactic-sources CUBLAS_LT", "sources=2 "),
        ("--no-tf32 --version-compatible", "off=6 on=13 "),
        ("--hardware-compatibility ampere+", "hardware=1 "),
        ("--dla-core 0", "dla=0 on=3 "),
    ] {
        let engine = engine(&project, options);
        assert!(engine.contains(settings), "{options}: {engine}");
    }
}

#[test]
fn a_missing_budget_option_is_a_warning_and_a_missing_demand_an_error() {
    let project = Project::with_stand_in("");
    project.kiln(&format!("{BUILD} --max-tactics 4")).exits(0).says("TensorRT 10.3 has no --max-tactics");
    for demand in ["--dla-core 1", "--compute-capability 8.9"] {
        project.kiln(&format!("{BUILD} {demand}")).exits(3).says(demand.split(' ').next().unwrap());
    }
}

#[test]
fn an_overrun_falls_back_and_is_remembered_until_the_timeout_grows() {
    let mut project = Project::with_stand_in("costly");
    let report = project.convert("-o model.engine --retry-cheaper --timeout emit=4s");
    assert!(project.text("model.engine").contains("level=0"));
    assert_eq!(project.events("build").len(), 3);
    let manifest = project.json("model.engine.json");
    assert_eq!([&report["artifact"]["cheaper"], &manifest["cheaper"]], ["--opt-level 0"; 2]);
    assert_eq!(manifest["options"]["opt-level"], 0);

    let again = project.convert("-o model.engine --retry-cheaper --timeout emit=4s");
    assert_eq!((misses(&again).as_str(), &again["warnings"]), ("", &report["warnings"]));
    let asked_for = project.convert("-o model.engine --opt-level 0");
    assert_eq!((misses(&asked_for).as_str(), asked_for["artifact"]["cheaper"].is_null()), ("", true));

    project.set("STAND_IN", "");
    assert!(engine(&project, "--retry-cheaper --timeout emit=5s").contains("level=3"));
    assert!(engine(&project, "--retry-cheaper --timeout emit=4s").contains("level=3"));
}

#[test]
fn retries_share_one_deadline() {
    let project = Project::with_stand_in("endless");
    project.kiln(&format!("{BUILD} --retry-cheaper --timeout emit=3s")).exits(124).says("timed out after 3s");
    assert_eq!(project.events("build").len(), 3);
}

#[test]
fn timings_are_kept_for_each_gpu() {
    let mut project = Project::with_stand_in("");
    assert!(engine(project.set("STAND_IN_TACTIC", "a"), "--workspace 1").ends_with("timings="));
    assert!(engine(project.set("STAND_IN_TACTIC", "b"), "--workspace 2").ends_with("timings=a"));
    assert!(engine(&project, "--workspace 3").ends_with("timings=ab"));
    assert!(engine(project.set("STAND_IN_GPU", "89"), "--workspace 3").ends_with("timings="));
}

#[test]
fn concurrent_builds_merge_their_timings() {
    let mut project = Project::with_stand_in("slow");
    let builds = [(1, "a"), (2, "b")].map(|(size, tactic)| {
        project
            .set("STAND_IN_TACTIC", tactic)
            .start(&format!("convert model.onnx -o {size}.engine --workspace {size}"))
    });
    builds.into_iter().for_each(|build| drop(build.wait().exits(0)));
    let engine = engine(&project, "");
    assert!(engine.ends_with("=ab") || engine.ends_with("=ba"), "{engine}");
}

#[test]
fn a_user_s_timing_cache_is_read_and_updated_but_another_file_is_never_replaced() {
    let mut project = Project::with_stand_in("");
    project.write("mine.cache", "#z");
    assert!(engine(project.set("STAND_IN_TACTIC", "a"), "--timing-cache mine.cache").ends_with("timings=z"));
    assert_eq!(project.text("mine.cache"), "#za");
    project.write("notes.txt", "notes");
    project
        .kiln(&format!("{BUILD} --workspace 1 --timing-cache notes.txt"))
        .exits(0)
        .says("is left as it was");
    assert_eq!(project.text("notes.txt"), "notes");
}

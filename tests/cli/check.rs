//! The check that every engine gets. The stand-in's engine gives its positive inputs back, whatever the model.

use serde_json::json;

use crate::engines::{RTX, with_rtx};
use crate::stand_in::BUILD;
use crate::support::{DENSE, Project, misses};

const RIGHT: &str = "y = Abs(x)";
const WRONG: &str = "y = Neg(x)";

pub fn project(faults: &str, nodes: &str) -> Project {
    let project = Project::with_stand_in(&format!("runtime {faults}"));
    let model = format!("input x: float32[4]; {nodes}; output y");
    project.write("model.onnx", modelkiln::text_to_onnx(&model).unwrap());
    project
}

#[test]
fn a_right_engine_is_loaded_once_and_its_verdict_is_kept() {
    let project = project("", RIGHT);
    project.kiln(BUILD).exits(0).says("`y` agrees").says("engine against prepared graph");
    let manifest = project.json("model.engine.json");
    assert_eq!(manifest["check"]["verdict"], "agrees");
    assert_eq!(manifest["check"]["comparisons"][0]["inputs"].as_array().unwrap().len(), 3);

    let again = project.convert("-o model.engine");
    assert_eq!((misses(&again).as_str(), &again["stages"][5]["name"]), ("", &json!("verify")));
    assert_eq!((project.json("model.engine.json"), project.events("deserialize").len()), (manifest, 1));
}

#[test]
fn a_wrong_engine_is_withheld_on_every_machine_unless_the_check_is_skipped() {
    let project = project("", WRONG);
    project.kiln(BUILD).exits(5).says("`emit` changes the output `y`").says("kiln reduce");
    project.write("builder.json", project.kiln("doctor --json").exits(0).stdout);
    project.kiln(&format!("{BUILD} --platform builder.json")).exits(5);
    assert!(!project.path("model.engine").exists());

    project.kiln(&format!("{BUILD} --skip verify")).exits(0);
    assert_eq!(project.json("model.engine.json")["check"]["verdict"], "unchecked");
    assert_eq!(project.events("build").len(), 1);
}

#[test]
fn a_wrong_engine_that_is_refittable_gets_the_hint_to_build_a_plain_one() {
    project("", WRONG).kiln(&format!("{BUILD} --refit")).exits(5).says("without --refit");
}

#[test]
fn a_verdict_travels_through_the_shared_cache() {
    let project = project("", RIGHT);
    project.convert("-o model.engine --remote-cache shared");
    project.write("builder.json", project.kiln("doctor --json").exits(0).stdout);
    project.convert("-o other.engine --cache-dir other --remote-cache shared --platform builder.json");
    assert_eq!(project.json("other.engine.json")["check"]["verdict"], "agrees");
}

#[test]
fn an_engine_that_does_not_load_or_run_is_the_builder_s_fault() {
    for (fault, words) in [("unloadable", "Serialization assertion"), ("unrunnable", "illegal memory access")]
    {
        for options in ["", "--verify"] {
            let project = project(fault, RIGHT);
            project.kiln(&format!("{BUILD} {options}")).exits(4).says(words);
            assert!(!project.path("model.engine").exists());
        }
    }
}

#[test]
fn an_engine_that_hangs_is_delivered_with_a_warning() {
    let project = project("stuck-running", RIGHT);
    let done = project.kiln(&format!("{BUILD} --no-cache --timeout verify=3s")).exits(0);
    done.says("the check ran out of its 3s while running the engine");
    assert_eq!(project.json("model.engine.json")["check"]["verdict"], "unchecked");
    assert_eq!(project.events("build").len(), 1);
}

#[test]
fn an_engine_that_was_built_without_a_gpu_is_marked_unchecked() {
    let project = with_rtx(DENSE);
    let report = project.convert(RTX);
    if report["verification"].is_null() {
        let check = &project.json("model.engine.json")["check"];
        assert_eq!(check["verdict"], "unchecked");
        assert_eq!(check["comparisons"], serde_json::json!([]));
    }
}

#[test]
fn a_wrong_engine_is_reduced_with_the_values_that_show_it() {
    let nodes = "const two = float32[] {2}; a = Abs(x); b = Sub(a, two); c = Abs(b); d = Abs(c); y = Abs(d)";
    let project = project("", nodes);
    project.kiln("reduce model.onnx -o small.onnx").exits(0);
    let report = project.text("small.onnx.txt");
    assert!(report.contains("--data=small.onnx.samples") && report.contains("exit code"), "{report}");
    assert_eq!(project.files_in("small.onnx.samples"), ["0.npz", "1.npz", "2.npz"]);
}

#[test]
fn seeded_runs_are_timed_as_a_whole_and_by_layer() {
    let project = project("static-input", RIGHT);
    project.kiln(BUILD).exits(0);
    let report = project.kiln("run model.engine --per-layer --json").exits(0).json();
    let times =
        ["min", "p50", "p90", "p99", "max"].map(|name| report["percentiles_ms"][name].as_f64().unwrap());
    assert!(times.is_sorted() && report["latency_ms"] == times[1], "{report}");
    let slowest = json!({"name": "conv + relu", "ms": 0.75, "precision": "FP16", "nodes": ["conv", "relu"]});
    assert_eq!(report["layers"][0], slowest);
    project.kiln("run model.engine --per-layer").exits(0).says("75.0%  FP16       conv, relu");
}

#[test]
fn the_page_and_inspect_show_what_the_check_found() {
    let project = project("static-input", RIGHT);
    project.kiln(&format!("{BUILD} --report page.html")).exits(0);
    let page = project.text("page.html");
    assert!(
        ["engine against prepared graph", "The slowest layers", "conv + relu", "0.750 ms"]
            .iter()
            .all(|text| page.contains(text)),
        "{page}"
    );
    project.kiln("inspect model.engine").exits(0).says("precision: fp32\ncheck: agrees");
}

#[test]
fn a_seeded_run_of_a_dynamic_engine_needs_its_manifest() {
    let project = project("", RIGHT);
    project.kiln(BUILD).exits(0);
    project.kiln("run model.engine").exits(1).says("give --data");
    let mut manifest = project.json("model.engine.json");
    manifest["profiles"] = json!([{"x": {"min": [1], "opt": [7], "max": [9]}}]);
    project.write("model.engine.json", manifest.to_string());
    assert_eq!(project.kiln("run model.engine --json").exits(0).json()["outputs"][0]["shape"], json!([7]));
}

#[test]
fn the_log_is_kept_after_a_success_and_a_failure_and_a_hit_leaves_it() {
    for (fault, code) in [("", 0), ("fail", 4), ("segfault", 4)] {
        let project = Project::with_stand_in(fault);
        for _ in 0..2 {
            project.kiln(&format!("{BUILD} --log logs/build.log")).exits(code);
            assert!(project.text("logs/build.log").contains("[V] Trying tactic 0x1"), "{fault}");
        }
    }
}

#[test]
fn the_log_replaces_no_other_file() {
    let project = Project::with_stand_in("");
    let model = project.read("model.onnx");
    for file in ["model.onnx", "model.engine", "./model.engine.json"] {
        project.kiln(&format!("{BUILD} --log {file}")).exits(2);
    }
    assert_eq!(project.read("model.onnx"), model);
}

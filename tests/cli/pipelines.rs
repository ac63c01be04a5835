//! `kiln build`, and the examples in `pipelines/`.

use std::process::Command;

use serde_json::{Value, json};

use crate::stand_in::compile;
use crate::support::{DENSE, Project, fixture, lasting_folder, tool};

const TWO: &str = "[defaults]\nopt-level = 2\n\n[model.a]\nsource = '../model.onnx'\noutput = 'out/a.engine'\n\n\
                   [model.b]\nsource = 'b.onnx'\noutput = 'out/b.engine'\nopt-level = 1\n";
const BUILD: &str = "build ci/models.toml";

fn project(faults: &str, file: &str) -> Project {
    let project = Project::with_stand_in(faults);
    std::fs::create_dir(project.path("ci")).unwrap();
    project.write("ci/b.onnx", modelkiln::text_to_onnx(&DENSE.replace("0.5", "0.25")).unwrap());
    project.write("ci/models.toml", file);
    project
}

#[test]
fn only_the_model_that_changed_is_built_and_explain_says_why() {
    let project = project("", TWO);
    project
        .kiln(&format!("{BUILD} --explain"))
        .exits(0)
        .says("a: this output has not been built")
        .says("b      built");
    assert_eq!(
        ["a", "b"]
            .map(|name| project.json(&format!("ci/out/{name}.engine.json"))["options"]["opt-level"].clone()),
        [2, 1]
    );
    project.patch("ci/b.onnx", &2f32.to_le_bytes(), &3f32.to_le_bytes());
    project
        .kiln(&format!("{BUILD} --explain"))
        .exits(0)
        .says("a: nothing has changed")
        .says("b: the model changed")
        .says("a      cached");
    assert_eq!(project.events("build").len(), 3);
    project.write("ci/models.toml", TWO.replace("opt-level = 2", "opt-level = 3"));
    project.kiln(&format!("{BUILD} a --explain")).exits(0).says("a: --opt-level changed from 2 to 3");
    project.kiln(&format!("{BUILD} --cache-dir empty --cache-only")).exits(3);
}

#[test]
fn a_failure_stops_the_rest_unless_told_to_keep_going() {
    let project = project("", TWO);
    project.write("model.onnx", "");
    project.kiln(&format!("{BUILD} -j1")).exits(1).says("error: a: ").says("b      not started");
    let report = project.kiln(&format!("{BUILD} -j1 --keep-going --json")).exits(1).json();
    assert_eq!(report["error"]["message"], "1 of 2 models failed: `a`");
    assert_eq!(report["models"][1]["report"]["artifact"]["path"], "ci/out/b.engine");
}

#[test]
fn builds_on_one_gpu_take_turns_across_processes() {
    let project = project("slow", TWO);
    let other = project.start("convert model.onnx -o c.engine --cache-dir elsewhere");
    project.kiln(&format!("{BUILD} -j2")).exits(0);
    other.wait().exits(0);
    let journal = project.text("journal");
    let events: Vec<_> = journal.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(events, ["build", "built"].repeat(3));
}

#[test]
fn of_two_builds_that_start_at_the_same_instant_neither_ends_the_other() {
    let stopped_clock = lasting_folder("stand-in").join("clock.so");
    compile("stand_in/clock.c", &stopped_clock, &[]);
    let mut project = project("slow", TWO);
    project.set("LD_PRELOAD", stopped_clock).kiln(&format!("{BUILD} -j2")).exits(0);
    assert_eq!(project.events("built").len(), 2);
}

#[test]
fn timing_an_engine_waits_for_a_build_on_its_gpu() {
    let project = Project::with_stand_in("silent");
    project.write("other.engine", "ftrt");
    project.write("data.npz", std::fs::read(fixture("torchscript/pads.npz")).unwrap());
    let _build = project.start_until("build", "");
    project.kiln("run other.engine --data data.npz --repeat 1 --timeout 2s").exits(124).says("waited 2s");
}

#[test]
fn a_fault_in_the_file_has_its_line() {
    let faults = [
        (
            "opt-level = 1",
            "opt-levle = 1",
            "models.toml:11: `opt-levle` is not a key here\nhint: the nearest is `opt-level`",
        ),
        ("opt-level = 1", "workspace = 'lots'", "models.toml:11: invalid value 'lots'"),
        ("opt-level = 1", "dim = { n = '1:2' }", "models.toml:11: `n=1:2` is not a dimension"),
        ("opt-level = 1", "verify = 'yes'", "models.toml:11: `verify` takes true or false"),
        (
            "[defaults]",
            "[default]",
            "models.toml:1: `default` is not a key here\nhint: the nearest is `defaults`",
        ),
        ("[defaults]", "format-version = 2\n[defaults]", "from a newer kiln"),
        ("source = 'b.onnx'", "", "models.toml:8: this model has no `source`"),
        ("'b.onnx'", "b.onnx", "models.toml:9: "),
        ("out/b", "out/a", "`a` and `b` have the same output"),
    ];
    for (old, new, words) in faults {
        project("", &TWO.replace(old, new)).kiln(BUILD).exits(2).says(words);
    }
    project("", TWO).kiln(&format!("{BUILD} c")).exits(2).says("it has `a`, `b`");
}

#[test]
fn a_file_from_windows_lists_the_same() {
    let project = project("", TWO);
    let list =
        |options| project.kiln(&format!("{BUILD} --list --json {options}")).exits(0).json()["models"].clone();
    let b = json!({"name": "b", "source": "ci/b.onnx", "output": "ci/out/b.engine", "target": "tensorrt"});
    assert_eq!(list("--shard 1/2"), json!([b]));
    let (all, text) =
        (list(""), format!("\u{feff}{}", TWO.replace('\n', "\r\n").replace("opt-level", "opt_level")));
    for bytes in [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        project.write("ci/models.toml", bytes);
        assert_eq!(list(""), all);
    }
}

#[test]
fn the_example_builds_real_engines() {
    let project = crate::engines::with_rtx(DENSE);
    std::fs::create_dir(project.path("ci")).unwrap();
    for name in ["models.toml", "classifier.onnx"] {
        project.write(&format!("ci/{name}"), std::fs::read(fixture("../pipelines").join(name)).unwrap());
    }
    project.kiln(BUILD).exits(0);
    let profiles = project.json("target/demo/batched.engine.json")["profiles"].clone();
    assert_eq!(
        profiles
            .as_array()
            .unwrap()
            .iter()
            .map(|profile| profile["tokens"]["max"].clone())
            .collect::<Value>(),
        json!([[8, 64], [64, 16]])
    );
}

#[test]
fn the_workflows_pass_actionlint() {
    let Some(actionlint) = tool("actionlint") else { return };
    let workflows = ["../pipelines/github-actions.yml", "../.github/workflows/release.yml"].map(fixture);
    let output = Command::new(actionlint).args(workflows).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

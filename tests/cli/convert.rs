//! Options, reports, exit codes and `inspect`.

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::{DENSE, HASH, Project, misses};

#[test]
fn the_report_describes_the_artifact() {
    let project = Project::of(HASH);
    let report = project.convert("-o out/small.onnx --for tensorrt-8.5 --range token=0..9");
    assert_eq!(report["inputs"], json!([{"name": "token", "dtype": "int32", "shape": ["n"]}]));
    assert_eq!(report["artifact"]["path"], "out/small.onnx");
    assert_eq!(report["artifact"]["sha256"], hex::encode(Sha256::digest(project.read("out/small.onnx"))));
    assert_eq!((&report["error"], &report["format_version"]), (&json!(null), &json!(1)));
}

#[test]
fn a_refusal_is_reported_and_leaves_the_older_output() {
    let project = Project::of(HASH);
    project.write("out.onnx", "older");
    let done =
        project.kiln("convert model.onnx -o out.onnx --for tensorrt-8.5 --range token=0..50000 --json");
    let report = done.exits(1).says("error: `mixed` does not fit INT32").json();
    assert_eq!((&report["error"]["stage"], &report["artifact"]), (&json!("legalize"), &json!(null)));
    assert!(report["error"]["hint"].as_str().unwrap().contains("up to 2147"));
    assert_eq!(project.text("out.onnx"), "older");
    assert_eq!(project.files_in(""), ["cache", "model.onnx", "out.onnx"]);
}

#[test]
fn each_failure_has_its_exit_code_and_a_report() {
    let project = Project::of(HASH);
    project.write("pointer.onnx", "version https://git-lfs.github.com/spec/v1\n");
    for (arguments, code, words) in [
        ("absent.onnx -o out.onnx", 1, "cannot read `absent.onnx`"),
        ("pointer.onnx -o out.onnx", 1, "git lfs pull"),
        ("model.onnx -o out.engine", 1, "add --dim n=MIN:OPT:MAX"),
        ("model.onnx -o out.onnx --shapes tokens:4", 1, "its inputs are `token`"),
        ("model.onnx -o out.onnx --colour", 2, "--colour"),
        ("model.onnx -o out.onnx --for tensorrt-7", 2, "kiln knows TensorRT 8.5"),
        ("model.onnx -o out.engine --target onnx", 2, "under an engine's name"),
        ("model.onnx -o ./model.onnx", 2, "which is part of the model"),
        ("model.onnx -o out.engine --dim n=4", 3, "there is no TensorRT"),
        ("model.onnx -o model.onnx/out.onnx", 6, "cannot write"),
        ("model.onnx -o out.onnx --cache-dir model.onnx", 6, "cannot write to the cache"),
    ] {
        let report = project.kiln(&format!("convert {arguments} --json")).exits(code).says(words).json();
        assert!(report["error"]["message"].is_string(), "{arguments}");
    }
}

#[test]
fn a_log_gets_one_plain_line_for_each_stage() {
    let project = Project::of(DENSE);
    project.convert("-o out.onnx");
    let done = project.kiln("convert model.onnx -o out.onnx").exits(0);
    let lines = ["import", "legalize", "fold", "lower", "emit"].map(|stage| format!("{stage:8}   cached\n"));
    assert_eq!((done.stdout.as_str(), done.stderr), ("", lines.concat() + "wrote out.onnx\n"));
}

#[test]
fn stages_can_be_skipped() {
    let report = Project::of(HASH).convert("-o out.onnx --for tensorrt-8.5 --skip legalize,fold");
    assert_eq!(misses(&report), "import lower emit");
    assert!(report["warnings"].to_string().contains("clamps any INT64 unchecked"));
}

#[test]
fn inspect_gives_verdicts_under_the_ranges() {
    let project = Project::of(HASH);
    project.kiln("inspect model.onnx").exits(0).says("the input `token` has no range").says("Mul  1");
    let summary = project.kiln("inspect model.onnx --range token=0..50000 --json").exits(0).json();
    assert_eq!(
        summary["int64"]["can_overflow"],
        json!([{"name": "mixed", "reason": "can reach 50000150000"}])
    );
    project.kiln("inspect model.onnx --graph").exits(0).says("mixed: int64[n] = Mul(token, multiplier)");
}

#[test]
fn a_graph_is_shown_with_the_shapes_that_the_profile_gives() {
    let project = Project::of(
        "input x: float32[n, 3]; twice = Concat(x, x) axis=0; y = Transpose(x); output twice; output y",
    );
    project
        .kiln("inspect model.onnx --graph --dim n=1:2:4")
        .exits(0)
        .says("twice: float32[2..8, 3]")
        .says("y: float32[3, n]");
    project.kiln("inspect model.onnx --graph --dim n=5").exits(0).says("twice: float32[10, 3]");
}

#[test]
fn an_exporter_s_name_for_a_dimension_comes_with_a_flag_that_works() {
    let project = Project::of("input x: float32[s77, H_H]; y = Relu(x); output y");
    project.patch("model.onnx", b"H_H", b"2*h");
    let convert = "convert model.onnx -o out.onnx";
    project.kiln(&format!("{convert} --dim h=1:2:4")).exits(1).says("--dim '2*h=2:4:8' or --dim s77=1:2:4");
    project.kiln(&format!("{convert} --dim 2*h=2:4:8 --dim s77=1:2:4")).exits(0);
}

//! Engines from NVIDIA's real TensorRT-RTX, which `kiln setup` downloads on the first run.

use std::path::PathBuf;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::support::{DENSE, HASH, Project, fixture, lasting_folder, misses};

pub const RTX: &str = "-o model.engine --target tensorrt-rtx";

static OLDEST: LazyLock<PathBuf> = LazyLock::new(|| install("1.4"));
static NEWEST: LazyLock<PathBuf> = LazyLock::new(|| install("1.7"));

fn install(release: &str) -> PathBuf {
    let (folder, project) = (lasting_folder(&format!("rtx-{release}")), Project::of(DENSE));
    std::os::unix::fs::symlink(&folder, project.path("rtx")).unwrap();
    project
        .kiln(&format!("setup tensorrt-rtx --release {release} --dir rtx"))
        .exits(0)
        .says("NVIDIA Software License");
    folder
}

pub fn with_rtx(model: &str) -> Project {
    let mut project = Project::of(model);
    project.set("KILN_TENSORRT", &*NEWEST);
    project
}

fn flags(case: &Value) -> String {
    let entries = |key: &str| case[key].as_object().into_iter().flatten();
    let joined = |sizes: &Value, by| {
        sizes.as_array().unwrap().iter().map(Value::to_string).collect::<Vec<_>>().join(by)
    };
    let shapes = entries("shapes").flat_map(|(name, bounds)| {
        ["min", "opt", "max"].map(|point| format!(" --{point}-shapes {name}:{}", joined(&bounds[point], "x")))
    });
    shapes
        .chain(entries("ranges").map(|(name, ends)| format!(" --range {name}={}", joined(ends, ".."))))
        .collect()
}

/// Of the cases that TensorRT 8.5 must refuse, those that only need INT64 build here.
fn build_every_case(library: &PathBuf, version: &str) {
    for folder in std::fs::read_dir(fixture("cases")).unwrap().flatten().map(|entry| entry.path()) {
        let mut project = Project::of(DENSE);
        std::os::unix::fs::symlink(&folder, project.path("case")).unwrap();
        project.set("KILN_TENSORRT", library);
        let done =
            project.kiln(&format!("convert case/model.onnx {RTX}{}", flags(&project.json("case/case.json"))));
        if folder.ends_with("named_dim_conflict") || folder.ends_with("reshape_invalid_at_max") {
            done.exits(1);
            continue;
        }
        if version == "1.4." && folder.ends_with("quantized_weights") {
            // This release has no INT8 kernels.
            done.exits(4).says("could not build the engine");
            continue;
        }
        assert_eq!(done.code, Some(0), "{}: {}", folder.display(), done.stderr);
        assert!(project.read("model.engine").starts_with(b"vtrt"));
        assert!(
            project.json("model.engine.json")["toolchain"]["version"].as_str().unwrap().starts_with(version)
        );
    }
}

#[test]
fn every_case_builds_on_the_newest_release() {
    build_every_case(&NEWEST, "1.7.");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "this release has no wheel for Arm")]
fn every_case_builds_on_the_oldest_release() {
    build_every_case(&OLDEST, "1.4.");
}

#[test]
fn the_manifest_has_the_real_bindings_and_every_profile() {
    let project = with_rtx(HASH);
    let options = format!("{RTX} --range token=0..50000 --dim n=1:2:4 --profile 1 --dim n=8:8:64");
    assert_eq!(project.convert(&options)["warnings"], json!([]));
    let manifest = project.json("model.engine.json");
    assert_eq!(manifest["inputs"], json!([{"name": "token", "dtype": "int64", "shape": [-1]}]));
    assert_eq!(manifest["outputs"][0]["dtype"], "int64");
    assert_eq!(
        manifest["profiles"],
        json!([{"token": {"min": [1], "opt": [2], "max": [4]}}, {"token": {"min": [8], "opt": [8], "max": [64]}}])
    );
    assert_eq!(misses(&project.convert(&options)), "");
    project.kiln("inspect model.engine").exits(0).says("built by: TensorRT-RTX 1.7").says("profile 1:");
    project.write("model.engine", "vtrt, but another");
    project.kiln("inspect model.engine").exits(1).says("is not the engine that");
}

#[test]
fn a_shape_tensor_gets_values_in_its_profile() {
    let project = with_rtx(
        "input x: float32[1, 1]; input size: int64[2]; y = Expand(x, size); output y: float32[?, ?]",
    );
    project.convert(&format!("{RTX} --range size=2..8"));
    assert_eq!(
        project.json("model.engine.json")["profiles"][0]["size"],
        json!({"min": [2, 2], "opt": [5, 5], "max": [8, 8]})
    );
}

#[test]
fn an_archive_of_pytorch_1_2_builds() {
    let project = with_rtx(DENSE);
    project.write("model.pt", std::fs::read(fixture("torchscript/torch1.2_cuda/model.pt")).unwrap());
    project
        .kiln(&format!("convert model.pt {RTX} --min-shapes input:1x4x18x2 --max-shapes input:4x32x18x2"))
        .exits(0);
    assert_eq!(project.json("model.engine.json")["inputs"][0]["shape"], json!([-1, -1, 18, 2]));
}

#[test]
fn a_compute_capability_changes_the_engine() {
    let project = with_rtx(DENSE);
    let digest = |options| project.convert(&format!("{RTX} {options}"))["artifact"]["sha256"].clone();
    assert_ne!(digest(""), digest("--compute-capability 8.9"));
}

#[test]
fn a_missing_plugin_is_named() {
    let project = with_rtx("opset acme 1; input x: float32[2]; y = acme::Blur(x); output y: float32[2]");
    project.kiln(&format!("convert model.onnx {RTX}")).exits(4).says("Blur `y`").says("--plugin LIB");
}

#[test]
fn a_parser_error_names_its_node() {
    let project = with_rtx("input x: float32[2, 2]; a = Relu(x); y = Det(a); output y: float32[]");
    project
        .kiln(&format!("convert model.onnx {RTX} --skip lower"))
        .exits(4)
        .says("Det `y`: its parser lacks");
}

#[test]
fn a_parser_error_in_a_subgraph_names_the_node_inside() {
    let project = with_rtx(
        "input x: float32[1, 1, 4]; input c: bool[]; a = Relu(x)
        y = If(c) then_branch={
          pooled = LpPool(a) kernel_shape=[1] p=3; output pooled
        } else_branch={
          other = Neg(a); output other
        }
        output y",
    );
    let done = project.kiln(&format!("convert model.onnx {RTX} --skip lower")).exits(4);
    done.says("LpPool `pooled` in If `y`: Only L1 and L2");
}

#[test]
fn a_build_refuses_what_for_refuses() {
    let project = with_rtx("input x: float32[2, 2]; y = NonZero(x); output y");
    let error = |options| {
        project.kiln(&format!("convert model.onnx --json {options}")).exits(1).json()["error"].take()
    };
    assert_eq!(error(RTX), error("-o model.out.onnx --for tensorrt-rtx"));
}

#[test]
fn the_self_test_builds_an_engine() {
    with_rtx(DENSE).kiln("doctor --self-test").exits(0).says("built an engine");
}

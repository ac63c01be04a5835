//! `--refit`. The stand-in lists the one weight `w`, and its engine gives its positive inputs back whatever that is.

use serde_json::{Value, json};

use crate::check::project;
use crate::engines::{RTX, with_rtx};
use crate::support::{DENSE, Project};

const ONES: &str = "const w = float32[4] {1, 1, 1, 1.001}; const b = float32[4] {0, 0, 0, 0.001}";
const NODES: &str = "a = Abs(x); m = Mul(a, w); y = Add(m, b)";

fn convert(project: &Project, graph: &str, options: &str) -> Value {
    project.write(
        "model.onnx",
        modelkiln::text_to_onnx(&format!("input x: float32[4]; {graph}; output y")).unwrap(),
    );
    project.convert(&format!("-o model.engine --refit {options}"))["refit"].clone()
}

fn built_once(options: &str) -> Project {
    let project = project("", "y = Abs(x)");
    assert_eq!(convert(&project, &format!("{ONES}; {NODES}"), options)["refitted"], false);
    project
}

#[test]
fn a_fresh_runner_sets_new_weights_in_another_s_engine_and_checks_it() {
    let project = built_once("--remote-cache shared");
    let retrained = format!("{}; {NODES}", ONES.replace("{1, 1,", "{1.002, 1,"));
    let refit = convert(&project, &retrained, "--remote-cache shared --cache-dir other");
    assert_eq!(refit, json!({"refitted": true, "reason": null}));
    assert_eq!(project.read("model.engine"), b"ftrt w=1.002 of 4");
    let manifest = project.json("model.engine.json");
    assert_eq!((&manifest["refit"], &manifest["check"]["verdict"]), (&refit, &json!("agrees")));
    assert_eq!(convert(&project, &retrained, "--cache-dir other"), refit);
    assert_eq!([project.events("build").len(), project.events("refit").len()], [1, 1]);
}

#[test]
fn a_weight_that_is_not_listed_or_a_doubtful_check_means_a_full_build() {
    for (old, new, reason) in
        [("{0, 0,", "{0.001, 0,", "does not list `b`"), ("{1, 1,", "{2, 1,", "did not pass its check")]
    {
        let project = built_once("");
        let refit = convert(&project, &format!("{}; {NODES}", ONES.replace(old, new)), "--skip verify");
        assert!(refit["reason"].as_str().unwrap().contains(reason), "{refit}");
        assert_eq!(project.events("build").len(), 2);
    }
}

#[test]
fn a_refitter_that_crashes_or_a_lost_donor_means_a_full_build() {
    let retrained = format!("{}; {NODES}", ONES.replace("{1, 1,", "{1.002, 1,"));
    let mut crashing = built_once("");
    crashing.set("STAND_IN", "runtime refitter-dies");
    let lost = built_once("");
    let engine = lost.json("model.engine.json")["engine"]["sha256"].clone();
    lost.write(&format!("cache/store-v1/blobs/{}", engine.as_str().unwrap()), "damaged");
    for (project, reason) in [(crashing, "crashed with SIGABRT"), (lost, "missing from the cache")] {
        let refit = convert(&project, &retrained, "");
        assert!(refit["reason"].as_str().unwrap().contains(reason), "{refit}");
        assert_eq!(project.events("build").len(), 2);
    }
}

#[test]
fn a_refitter_that_stalls_means_a_full_build() {
    let mut project = built_once("");
    project.set("STAND_IN", "runtime refitter-sticks");
    let retrained = format!("{}; {NODES}", ONES.replace("{1, 1,", "{1.002, 1,"));
    let refit = convert(&project, &retrained, "--skip verify --timeout verify=2s --stall-timeout 4s");
    assert!(refit["reason"].as_str().unwrap().contains("stalled"), "{refit}");
    assert_eq!(project.events("build").len(), 2);
}

#[test]
fn a_wrong_forecast_of_the_donor_still_refits_the_right_one() {
    // Both import alike, but equal tensors are merged.
    let model = |w: &str, b: &str| {
        format!(
            "const w = float32[4] {{{w}, 1, 1, 1.001}}; const b = float32[4] {{{b}, 1, 1, 1.001}}; \
             a = Abs(x); m = Mul(a, w); y = Div(m, b)"
        )
    };
    let project = project("", "y = Abs(x)");
    for (w, b, is_refitted) in [("1", "1.001", false), ("1", "1", false), ("1.002", "1.001", true)] {
        assert_eq!(convert(&project, &model(w, b), "")["refitted"], is_refitted);
    }
    assert_eq!(project.read("model.engine"), b"ftrt w=1.002 of 4");
    assert_eq!(project.events("build").len(), 2);
}

#[test]
fn the_weights_of_a_norm_are_no_part_of_the_structure() {
    let project = project("", "y = Abs(x)");
    let normed = |gain| format!("const g = float32[4] {{{gain}, 2, 3, 4}}; y = LayerNormalization(x, g)");
    convert(&project, &normed(1), "--skip verify");
    let refit = convert(&project, &normed(5), "--skip verify");
    assert!(refit["reason"].as_str().unwrap().contains("does not list `g`"), "{refit}");
}

#[test]
fn weights_that_change_the_structure_mean_a_full_build() {
    let branch = "const w = float32[4] {1, 1, 1, 2}; const c = float32[] {FIRST}; const z = float32[] {0}; g = Greater(c, z)
        a = Mul(x, w); n = Neg(a); y = Where(g, a, n)";
    let equal = "const w = float32[4] {1, 2, 3, 4}; const v = float32[4] {FIRST, 2, 3, 4}; a = Mul(x, w); s = Sin(a); y = Add(s, v)";
    let kept = "const w = float32[4] {FIRST, 2, 3, 4}; a = Mul(x, w); t = Tanh(a); y = Relu(t)";
    for (graph, second, options) in [(branch, "-1", ""), (equal, "5", ""), (kept, "1e6", "--fp16")] {
        let project = project("", "y = Abs(x)");
        for first in ["1", second] {
            let refit =
                convert(&project, &graph.replace("FIRST", first), &format!("--skip verify {options}"));
            assert!(
                refit["reason"].as_str().unwrap().contains("differs in its weights alone"),
                "{graph}: {refit}"
            );
        }
    }
}

#[test]
fn a_library_that_a_plugin_links_to_is_in_the_key() {
    let project = project("", "y = Abs(x)");
    let compile = |source: &str, arguments: &str| {
        project.write("source.c", source);
        let mut compiler = std::process::Command::new("cc");
        compiler
            .current_dir(project.path(""))
            .args(["-shared", "-fPIC", "source.c"])
            .args(arguments.split(' '));
        assert!(compiler.status().unwrap().success());
    };
    compile("int kernel(void) { return 1; }", "-o libkernel.so");
    compile(
        "int kernel(void); int run(void) { return kernel(); }",
        "-o plugin.so -L. -lkernel -Wl,-rpath,$ORIGIN",
    );
    for (result, builds) in [(1, 1), (1, 1), (2, 2)] {
        compile(&format!("int kernel(void) {{ return {result}; }}"), "-o libkernel.so");
        project.convert("-o model.engine --plugin plugin.so");
        assert_eq!(project.events("build").len(), builds);
    }
}

#[test]
fn tensorrt_rtx_builds_in_full_without_a_gpu() {
    let mut project = with_rtx(DENSE);
    project.set("CUDA_VISIBLE_DEVICES", "");
    let report = project.convert(&format!("{RTX} --refit"));
    assert_eq!(
        report["refit"],
        json!({"refitted": false, "reason": "refitting needs a GPU on TensorRT-RTX"})
    );
}

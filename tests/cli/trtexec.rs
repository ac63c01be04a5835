//! trtexec's flags, and the options of `convert` that they stand for.

use serde_json::{Value, json};

use crate::engines::{RTX, with_rtx};
use crate::stand_in::BUILD;
use crate::support::{DENSE, Project, misses};

const MIXED_PORTS: &str = "
    input x: float32[4]; input index: int32[2]
    y = Gather(x, index); next = Neg(index)
    output y: float32[2]; output next: int32[2]";

fn types(ports: &Value) -> Vec<&str> {
    ports.as_array().unwrap().iter().map(|port| port["dtype"].as_str().unwrap()).collect()
}

#[test]
fn settings_reach_the_builder_the_key_and_the_manifest() {
    let project = Project::with_stand_in("");
    project.kiln(BUILD).exits(0);
    for (flag, setting, option) in [
        ("--sparsity=enable", "on=7 ", json!({"sparsity": true})),
        ("--maxAuxStreams=0", "streams=0 ", json!({"max-aux-streams": 0})),
        ("--profilingVerbosity=detailed", "verbosity=2 ", json!({"profiling-verbosity": "detailed"})),
        ("--nvtxMode=none", "verbosity=1 ", json!({"profiling-verbosity": "none"})),
    ] {
        assert_eq!(misses(&project.convert(&format!("-o model.engine {flag}"))), "emit");
        assert!(project.text("model.engine").contains(setting), "{flag}");
        assert_eq!(project.json("model.engine.json")["options"], option);
    }
}

#[test]
fn flags_that_ask_for_the_default_hit_the_same_engine() {
    let project = Project::with_stand_in("");
    project.kiln(BUILD).exits(0);
    let flags = "--sparsity=disable --maxAuxStreams=-1 --maxTactics=-1 --profilingVerbosity=layer_names_only \
                 --precisionConstraints=none --layerPrecisions=*:fp32 --inputIOFormats=fp32:chw \
                 --outputIOFormats=chw --runtimePlatform=SameAsBuild --verbose";
    assert_eq!(misses(&project.convert(&format!("-o model.engine {flags}"))), "");
}

#[test]
fn a_pipeline_file_has_them_as_keys() {
    let project = Project::with_stand_in("");
    let flags = "--fp16 --sparsity=enable --maxAuxStreams=2 --profilingVerbosity=detailed \
                 --precisionConstraints=prefer --layerPrecisions=y:fp32 --inputIOFormats=fp16:chw";
    project.kiln(&format!("{BUILD} {flags}")).exits(0);
    let keys = "source = 'model.onnx'\noutput = 'm.engine'\nfp16 = true\nsparsity = 'enable'\nmax-aux-streams = 2\n\
                profiling-verbosity = 'detailed'\nprecision-constraints = 'prefer'\nlayer-precisions = ['y:fp32']\n\
                input-io-formats = 'fp16:chw'";
    project.write("models.toml", format!("[model.m]\n{keys}"));
    project.kiln("build models.toml --cache-only").exits(0);
}

#[test]
fn formats_give_an_engine_s_bindings_their_types() {
    let project = with_rtx(MIXED_PORTS);
    project.convert(&format!("{RTX} --inputIOFormats=fp16:chw --outputIOFormats=fp16:chw,int64:chw"));
    let manifest = project.json("model.engine.json");
    assert_eq!(types(&manifest["inputs"]), ["float16", "int32"]);
    assert_eq!(types(&manifest["outputs"]), ["float16", "int64"]);
}

#[test]
fn a_named_type_wins_over_a_format() {
    let report =
        Project::of(MIXED_PORTS).convert("-o out.onnx --inputIOFormats=fp16:chw --io-type x=float32");
    assert_eq!(types(&report["inputs"]), ["float32", "int32"]);
}

#[test]
fn layer_precisions_pin_layers_as_strictly_as_asked() {
    let project = Project::with_stand_in("layers");
    let model = "input x: float32[4]; h = Abs(x); a = Exp(h); b = Neg(a); c = Tanh(b); y = Exp(c); output y";
    project.write("model.onnx", modelkiln::text_to_onnx(model).unwrap());
    for (mode, flag) in [("obey", 9), ("prefer", 10)] {
        let flags = format!("--useDLACore=0 --layerPrecisions=*:fp16,b:fp32 --precisionConstraints={mode}");
        project.kiln(&format!("{BUILD} {flags}")).exits(0).says("implies --fp16");
        assert!(project.text("model.engine").contains(&format!(" on=0 on={flag} pinned=2 ")), "{mode}");
    }
}

#[test]
fn a_dla_without_fp16_gets_a_warning() {
    Project::with_stand_in("").kiln(&format!("{BUILD} --dla-core 0")).exits(0).says("falls back to the GPU");
}

#[test]
fn the_real_builder_takes_the_settings_and_shows_its_log() {
    let project = with_rtx(DENSE);
    let build = |flags| project.kiln(&format!("convert model.onnx {RTX} {flags}")).exits(0);
    assert!(!build("").stderr.contains("[V]"));
    let plain = project.read("model.engine");
    let done = build("--verbose --profilingVerbosity=detailed --sparsity=enable --maxAuxStreams=0");
    assert!(!done.says("[V] Parsing node").stderr.contains("is ignored"));
    assert_ne!(project.read("model.engine"), plain);
}

//! `--precision` and `--verify`.

use sha2::{Digest, Sha256};

use crate::check;
use crate::engines::{RTX, with_rtx};
use crate::stand_in::BUILD;
use crate::support::{DENSE, Project, misses};

#[test]
fn a_real_fp16_engine_is_built_and_what_was_not_run_is_said() {
    let project = with_rtx(DENSE);
    let report = project.convert(&format!("{RTX} --fp16 --verify"));
    assert_eq!(project.json("model.engine.json")["outputs"][0]["dtype"], "float32");
    let (found, error) =
        (&report["verification"], &report["verification"]["comparisons"][0]["relative_error"]);
    assert!((1e-5..2e-3).contains(&error.as_f64().unwrap()), "{found}");
    if found["latency_ms"].is_null() {
        assert!(report["warnings"].to_string().contains("not verified: the engine was not run"), "{report}");
    }
    let again = project.convert(&format!("{RTX} --precision FP16 --verify"));
    assert_eq!((misses(&again).as_str(), &again["verification"]), ("", found));
    assert_eq!(misses(&project.convert(&format!("{RTX} --precision bf16"))), "lower emit");
}

#[test]
fn a_real_engine_has_a_recurrent_layer_in_fp32_behind_halved_ones() {
    let project = with_rtx(
        "input x: float32[7, 3, 8]; const w = float32[8, 8] {0.5, -0.25, 1}
        const gates = float32[1, 32, 8] {0.25, -0.5, 0.125}
        a = MatMul(x, w); b = Relu(a); c = Transpose(b) perm=[1, 0, 2]
        y = LSTM(c, gates, gates) hidden_size=8; output y",
    );
    let report = project.convert(&format!("{RTX} --bf16"));
    let kept: Vec<_> = report["kept_fp32"].as_array().unwrap().iter().map(|kept| &kept["node"]).collect();
    assert_eq!(kept, ["b", "y"]);
    project.convert(&format!("{RTX} --bf16 --keep-fp32 c"));
}

#[test]
fn a_difference_leaves_no_artifact() {
    let project = Project::of(DENSE);
    let convert =
        |options| project.kiln(&format!("convert model.onnx -o out.onnx --fp16 --verify {options}"));
    convert("--tolerance y=1e-6").exits(5).says("`lower` changes the output `y`").says("--keep-fp32");
    assert!(!project.path("out.onnx").exists());
    convert("--tolerance z=1").exits(2).says("those are `y`");
    convert("--tolerance 1e-6 --keep-fp32 MatMul").exits(0).says("kept in FP32: `y` (--keep-fp32)");
}

/// Makes the cache answer for `fold` with the graph of another model, as a faulty pass would.
#[test]
fn a_planted_rewrite_is_blamed_on_its_stage() {
    let model =
        |op| format!("input x: float32[4]; a = Exp(x); b = {op}(a); c = Tanh(b); y = Identity(c); output y");
    let project = Project::of(&model("Abs"));
    let fold_key = || project.convert("-o out.onnx")["stages"][2]["key"].as_str().unwrap().to_owned();
    let wrong = project.text(&format!("cache/store-v1/entries/{}", fold_key()));
    project.write("model.onnx", modelkiln::text_to_onnx(&model("Neg")).unwrap());
    let (key, (_, record)) = (fold_key(), wrong.split_once('\n').unwrap());
    let checksum = hex::encode(Sha256::digest(format!("{key}{record}")));
    project.write(&format!("cache/store-v1/entries/{key}"), format!("{checksum}\n{record}"));
    let verified = project.kiln("convert model.onnx -o new.onnx --verify").exits(5);
    verified.says("`fold` changes the output `y`").says("the first tensor that differs is `b`");
}

#[test]
fn a_gpu_or_a_release_without_the_precision_is_refused_before_the_build() {
    let mut project = Project::with_stand_in("");
    project.set("STAND_IN_GPU", "75");
    project.kiln(&format!("{BUILD} --bf16")).exits(3).says("compute capability 7.5 has no fast BF16");
    project.kiln("convert model.onnx -o out.onnx --for tensorrt-8.6 --bf16").exits(3).says("has no BF16");
    assert!(project.events("build").is_empty());
}

/// A DLA takes no strongly typed network, and so is built for as TensorRT 8 is.
#[test]
fn a_builder_that_chooses_precisions_is_held_to_the_fp32_nodes() {
    let project = Project::with_stand_in("layers");
    let model = "input x: float32[4]; h = Abs(x); a = Exp(h); b = Neg(a); c = Tanh(b); y = Exp(c); output y";
    project.write("model.onnx", modelkiln::text_to_onnx(model).unwrap());
    project
        .kiln(&format!("{BUILD} --fp16 --keep-fp32 b --dla-core 0"))
        .exits(0)
        .says("never been run on a DLA");
    let (fp16, obey) = (0, 9);
    assert!(
        project.text("model.engine").contains(&format!(" on={fp16} on={obey} pinned=2 pinned=1 timings")),
        "{}",
        project.text("model.engine")
    );
}

#[test]
fn a_loop_only_carries_fp32_among_halves_in_a_strongly_typed_network() {
    let project = Project::with_stand_in("layers");
    let model = "input x: float32[4]; const turns = int64[] {3}; a = Abs(x); b = Exp(a)
        y = Loop(turns, _, b) body={
          input i: int64[]; input go: bool[]; input h: float32[4]
          next = Tanh(h); output go; output next
        }
        output y";
    project.write("model.onnx", modelkiln::text_to_onnx(model).unwrap());
    project.kiln(&format!("{BUILD} --fp16 --keep-fp32 Tanh --dla-core 0")).exits(1).says("loops: `y`");
    // Likewise if the model comes with both types.
    project.kiln("convert model.onnx -o mixed.onnx --fp16 --keep-fp32 Tanh").exits(0);
    project
        .kiln(&format!("{BUILD} --dla-core 0").replace("model.onnx", "mixed.onnx"))
        .exits(1)
        .says("loops: `y`");
    assert!(project.events("build").is_empty());
    for options in ["--fp16 --keep-fp32 Tanh", "--fp16 --dla-core 0", "--dla-core 0", "--plain-fp16"] {
        project.kiln(&format!("{BUILD} {options}")).exits(0);
    }
}

#[test]
fn tensors_beyond_fp16_are_named_until_a_check_clears_an_engine_without_strong_typing() {
    let loud =
        |end| format!("const big = float32[] {{1e6}}; a = Abs(x); b = Abs(a); loud = Mul(b, big); {end}");
    let (weakly, caveat) = (format!("{BUILD} --fp16 --dla-core 0"), "that do not fit it: `loud`");
    let right = check::project("layers", &loud("y = Div(loud, big)"));
    assert!(!right.kiln(&weakly).exits(0).stderr.contains(caveat));
    right.kiln(&format!("{weakly} --skip verify")).exits(0).says(caveat);
    right.kiln(&format!("{weakly} --skip verify --verify")).exits(2);
    // Another machine's engine is not run, so --verify cannot clear it.
    right.write("builder.json", right.kiln("doctor --json").exits(0).stdout);
    right.kiln(&format!("{weakly} --platform builder.json --verify")).exits(0).says(caveat);
    check::project("layers", &loud("y = Neg(loud)")).kiln(&weakly).exits(5).says(caveat);
}

#[test]
fn lost_accuracy_is_blamed_on_the_node_that_loses_it() {
    let project = Project::of(
        "input x: float32[64]; const big = float32[] {30}; a = Exp(x); b = Tanh(a); lifted = Add(b, big)
         lowered = Sub(lifted, big); y = Tanh(lowered); output y",
    );
    let done = project.kiln("convert model.onnx -o out.onnx --fp16 --verify --tolerance 1e-3").exits(5);
    let first = done.stderr.lines().find(|line| line.contains("the error grows")).unwrap();
    assert!(first.ends_with("in Sub `lowered`"), "{}", done.stderr);
}

#[test]
fn the_range_of_a_float_input_is_what_fp16_is_tried_on() {
    let project = Project::of("input x: float32[64]; a = Abs(x); b = Mul(a, a); y = Sqrt(b); output y");
    let kept =
        |range| project.convert(&format!("-o out.onnx --fp16 --verify {range}"))["kept_fp32"].to_string();
    assert_eq!(kept(""), "[]");
    assert!(kept("--range x=0..1000").contains("a tensor is large"));
    assert!(kept("--range x=-999.5..0.5").contains("a tensor is large"));
}

#[test]
fn many_nodes_that_seeded_inputs_keep_in_fp32_call_for_data() {
    let nodes: String = (0..12).map(|index| format!("t{} = Add(t{index}, x);", index + 1)).collect();
    let project = Project::of(&format!("input x: float32[8]; t0 = Abs(x); {nodes} output t12"));
    project
        .kiln("convert model.onnx -o out.onnx --fp16 --range x=0..9000")
        .exits(0)
        .says("give some with --data");
}

#[test]
fn a_pattern_retypes_the_tensors_of_its_kind() {
    let project = Project::of(
        "input past.0: float32[2]; input past.1: float32[2]; input past.length: int32[2]
         a = Cast(past.length) to=1; y = Sum(past.0, past.1, a); output y",
    );
    let report = project.convert("-o out.onnx --io-type past.*=fp16 --io-type past.1=float32");
    let types: Vec<_> = report["inputs"].as_array().unwrap().iter().map(|port| &port["dtype"]).collect();
    assert_eq!(types, ["float16", "float32", "int32"]);
    project.kiln("convert model.onnx -o out.onnx --io-type present*=fp16").exits(1).says("matches no input");
}

#[test]
fn a_model_that_comes_with_both_types_gets_a_warning_without_strong_typing() {
    let project = Project::with_stand_in("layers");
    let is_warned = |nodes: &str, options: &str| {
        let model = format!("input x: float32[4]; h = Cast(x) to=10; a = Exp(h); {nodes}; output y");
        project.write("model.onnx", modelkiln::text_to_onnx(&model).unwrap());
        let report = project.convert(&format!("-o model.engine {options}"));
        report["warnings"].to_string().contains("may round the FP32 tensors")
    };
    let mixed = "b = Cast(a) to=1; y = Exp(b)";
    assert!(is_warned(mixed, "--dla-core 0"));
    assert!(is_warned(mixed, "--dla-core 0"), "from the cache too");
    assert!(!is_warned(mixed, ""));
    assert!(!is_warned("y = Cast(a) to=1", "--dla-core 0"));
}

#[test]
fn the_plain_flag_pins_nothing_and_needs_a_release_that_has_it() {
    let project = Project::with_stand_in("layers");
    project.kiln(&format!("{BUILD} --plain-fp16")).exits(0).says("even if that overflows");
    assert!(project.text("model.engine").contains(" on=0 timings"), "{}", project.text("model.engine"));
    let on_rtx = format!("convert model.onnx {RTX} --plain-fp16");
    with_rtx(DENSE).kiln(&on_rtx).exits(3).says("cannot meet --plain-fp16");
}

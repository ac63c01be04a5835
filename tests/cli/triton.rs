//! `--triton-repo`, with the bindings of real engines.

use crate::engines::{RTX, with_rtx};
use crate::support::misses;

const MODEL: &str = "input x: float32[n, 4]; input ids: int64[n]; y = Relu(x); z = Neg(ids); output y: float32[n, 4]; output z: int64[n]";
const CONFIG: &str = "repo/model/config.pbtxt";

#[test]
fn a_new_config_has_the_bindings_and_passes_its_own_check() {
    let project = with_rtx(MODEL);
    let options = format!("{RTX} --dim n=1:2:8 --triton-repo repo");
    project.convert(&options);
    let config = r#"name: "model"
platform: "tensorrt_plan"
max_batch_size: 8
input { name: "x" data_type: TYPE_FP32 dims: [4] }
input { name: "ids" data_type: TYPE_INT64 dims: [1] reshape { shape: [] } }
output { name: "y" data_type: TYPE_FP32 dims: [4] }
output { name: "z" data_type: TYPE_INT64 dims: [1] reshape { shape: [] } }
"#;
    assert_eq!(project.text(CONFIG), config);
    assert_eq!(project.read("repo/model/1/model.plan"), project.read("model.engine"));
    assert_eq!(misses(&project.convert(&format!("{options} --triton-version 2"))), "");
    project.convert(&format!("{RTX} --dim n=3 --triton-repo repo --triton-name fixed"));
    assert!(
        project
            .text("repo/fixed/config.pbtxt")
            .contains("max_batch_size: 0\ninput { name: \"x\" data_type: TYPE_FP32 dims: [3, 4] }")
    );
}

#[test]
fn names_stay_text_in_a_config() {
    let project = with_rtx("input x____: float32[4]; y = Relu(x____); output y: float32[4]");
    (0..2).for_each(|_| project.patch("model.onnx", b"x____", br#"x"}\#"#));
    (0..2).for_each(|_| drop(project.convert(&format!("{RTX} --triton-repo repo"))));
    assert!(project.text(CONFIG).contains(r#"input { name: "x\"}\\#" data_type"#));
}

#[test]
fn an_existing_config_is_checked_before_the_build_and_never_written() {
    let project = with_rtx(MODEL);
    std::fs::create_dir_all(project.path("repo/model")).unwrap();
    let own = "# ours\nmax_batch_size: 16\ninput [\n { name: \"x\", dims: [ 5 ] },\n { name: \"ids\" data_type: TYPE_INT32 }\n]\n\
               output { name: \"w\" }\ndynamic_batching { }\n";
    project.write(CONFIG, own);
    let convert = format!("convert model.onnx {RTX} --dim n=1:2:8 --triton-repo repo --json");
    let refused = project.kiln(&convert).exits(1).says("its max_batch_size is 16, but the profile allows 8");
    let refused = refused
        .says("`x` is [-1, 5] there, but [-1, 4]")
        .says("`ids` is TYPE_INT32 there, but int64")
        .says("no output `w`");
    assert!(!misses(&refused.json()).contains("emit"));
    let mended = own.replace("16", "8").replace('5', "4").replace("INT32", "INT64").replace("\"w\"", "\"y\"");
    project.write(CONFIG, &mended);
    project.kiln(&convert).exits(0);
    assert_eq!(project.text(CONFIG), mended);
}

#[test]
fn every_profile_is_served_and_batches_stop_at_a_gap() {
    let project = with_rtx(MODEL);
    let profiles = "--profile 0 --dim n=1:2:4 --profile 1 --dim n=5:8:8 --profile 2 --dim n=16";
    let convert = format!("convert model.onnx {RTX} {profiles} --triton-repo repo");
    (0..2).for_each(|_| drop(project.kiln(&convert).exits(0)));
    let config = project.text(CONFIG);
    assert!(
        config.contains("max_batch_size: 8\n")
            && config.ends_with("instance_group { profile: [\"0\", \"1\", \"2\"] }\n")
    );
    project.write(CONFIG, "max_batch_size: 8");
    project.kiln(&convert).exits(1).says("the profile allows 4");
    project.write(CONFIG, "instance_group { profile: \"3\" }");
    project.kiln(&convert).exits(1).says("it names profile 3");
}

#[test]
fn a_config_that_triton_takes_is_taken() {
    let project = with_rtx("input x: float32[1, 4]; y = Relu(x); output y: float32[1, 4]");
    std::fs::create_dir_all(project.path("repo/model")).unwrap();
    for config in [
        r#"max_batch_size: 1 input { name: "x" dims: [4] }"#,
        r#"input { name: "x" dims: [-1, -1] }"#,
        r#"max_batch_size: 1 input { name: "x" dims: [-1, 2] allow_ragged_batch: true }"#,
    ] {
        project.write(CONFIG, config);
        project.convert(&format!("{RTX} --triton-repo repo"));
    }
}

#[test]
fn a_scalar_is_refused_before_the_build() {
    let project = with_rtx("input x: float32[4]; y = ReduceSum(x) keepdims=0; output y: float32[]");
    project
        .kiln(&format!("convert model.onnx {RTX} --triton-repo repo"))
        .exits(1)
        .says("`y`, which is a scalar");
}

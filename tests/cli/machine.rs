//! Toolchains and GPUs that are missing or unfit.

use crate::stand_in::{BUILD, compile};
use crate::support::{DENSE, Project};

#[test]
fn one_kind_of_tensorrt_never_stands_in_for_the_other() {
    let done = Project::with_stand_in("").kiln(&format!("{BUILD} --target tensorrt-rtx")).exits(3);
    done.says("there is no TensorRT-RTX").says("its engines differ").says("kiln setup tensorrt-rtx");
}

#[test]
fn an_unknown_abi_is_refused_by_name() {
    let mut project = Project::with_stand_in("");
    project.set("STAND_IN_VERSION", "120100");
    project.kiln(BUILD).exits(3).says("kiln does not know the ABI of TensorRT 12.1");
}

#[test]
fn a_release_that_was_never_run_says_so_on_a_hit_too() {
    let project = Project::with_stand_in("");
    for _ in 0..2 {
        project.kiln(BUILD).exits(0).says("TensorRT 10.3 was checked against its headers");
    }
}

#[test]
fn an_unfit_gpu_is_refused_before_the_build() {
    let mut project = Project::with_stand_in("");
    project
        .kiln(&format!("{BUILD} --device 1"))
        .exits(3)
        .says("there is no GPU 1")
        .says("GPU 0 is Stand-in GPU");
    project.set("STAND_IN_GPU", "61");
    project
        .kiln(BUILD)
        .exits(3)
        .says("needs compute capability 7.0, but the GPU is Stand-in GPU (compute capability 6.1)");
    assert!(project.events("build").is_empty());
}

#[test]
fn doctor_lists_toolchains_and_gpus() {
    let checkup = Project::with_stand_in("").kiln("doctor --json").exits(0).json();
    assert_eq!(checkup["driver"]["gpus"][0]["compute_capability"], serde_json::json!([8, 6]));
    assert_eq!(checkup["toolchains"][0]["version"], "10.3.0");
    assert_eq!(checkup["toolchains"][0]["has_been_run"], false);
}

#[test]
fn doctor_survives_a_library_that_hangs() {
    let done = Project::with_stand_in("stuck-loading").kiln("doctor --timeout 1s").exits(3);
    done.says("GPU 0: Stand-in GPU").says("timed out after 1s");
}

#[test]
fn doctor_names_a_missing_dependency_and_its_remedy() {
    let project = Project::of(DENSE);
    let cudnn = project.path("libcudnn.so.8");
    compile("stand_in/cuda.c", &cudnn, &["-Wl,-soname,libcudnn.so.8"]);
    compile(
        "stand_in/tensorrt.c",
        &project.path("libnvinfer.so.10"),
        &["-Wl,--no-as-needed", cudnn.to_str().unwrap()],
    );
    std::fs::remove_file(cudnn).unwrap();
    project.kiln("doctor --tensorrt .").exits(3).says("install cuDNN that has libcudnn.so.8");
}

#[test]
fn setup_refuses_a_wheel_that_is_not_the_pinned_one() {
    let project = Project::of(DENSE);
    project.kiln("setup tensorrt-rtx --wheel model.onnx --dir rtx").exits(3).says("expected SHA-256");
    assert!(project.files_in("rtx").is_empty());
}

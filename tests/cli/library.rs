//! Plugins, host code and the libraries beside TensorRT's own.

use std::io::Write;

use serde_json::json;

use crate::check;
use crate::engines::{RTX, with_rtx};
use crate::stand_in::{BUILD, compile};
use crate::support::{DENSE, Project};

const RUN: &str = "run model.engine --data in.npz";
const ROI_ALIGN: &str = "
    input x: float32[1, 1, 4, 4]; input boxes: float32[1, 4]; const image = int64[1] {0}
    y = RoiAlign(x, boxes, image); output y";

/// Writes `in.npz`, with these values as `x`.
fn write_input(project: &Project, values: &[f32]) {
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({},)}}", values.len());
    let start = [b"\x93NUMPY\x01\x00\x76\x00".as_slice(), format!("{header:117}\n").as_bytes()].concat();
    let mut archive = zip::ZipWriter::new(std::fs::File::create(project.path("in.npz")).unwrap());
    archive.start_file("x.npy", zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(&start).unwrap();
    values.iter().for_each(|value| archive.write_all(&value.to_le_bytes()).unwrap());
    archive.finish().unwrap();
}

/// A project whose TensorRT is in `sdk/lib`, which is not on the loader's path. Each of `others` is a
/// further library there, with its soname.
fn with_sdk(faults: &str, others: &[(&str, &str)]) -> Project {
    let mut project = Project::with_stand_in(faults);
    let folder = project.path("sdk/lib");
    std::fs::create_dir_all(&folder).unwrap();
    compile("stand_in/tensorrt.c", &folder.join("libnvinfer.so.10"), &[]);
    std::os::unix::fs::symlink("libnvinfer.so.10", folder.join("libnvonnxparser.so.10")).unwrap();
    for (name, soname) in others {
        compile("stand_in/plugins.c", &folder.join(name), &[&format!("-Wl,-soname,{soname}")]);
    }
    project.set("KILN_TENSORRT", "sdk");
    project
}

#[test]
fn an_output_s_size_may_depend_on_the_data() {
    let project = check::project("", "y = Abs(x)");
    project.kiln(BUILD).exits(0);
    for (values, count) in [([1.0, -2.0, 3.0], 2), ([-1.0; 3], 0)] {
        write_input(&project, &values);
        let report = project.kiln(&format!("{RUN} --json")).exits(0).json();
        assert_eq!(report["outputs"][0]["shape"], json!([count]));
    }
}

#[test]
fn a_version_compatible_engine_runs_only_with_the_flag() {
    let project = check::project("", "y = Abs(x)");
    write_input(&project, &[1.0]);
    project.kiln(&format!("{BUILD} --version-compatible")).exits(0);
    project.kiln(RUN).exits(1).says("--allow-host-code");
    project.kiln(&format!("{RUN} --allow-host-code")).exits(0);
}

#[test]
fn verify_runs_the_version_compatible_engine_that_was_asked_for() {
    let project = Project::with_stand_in("runtime");
    write_input(&project, &[1.0, 2.0]);
    project
        .write("model.onnx", modelkiln::text_to_onnx("input x: float32[2]; y = Abs(x); output y").unwrap());
    let report = project.convert("-o model.engine --version-compatible --verify --data in.npz");
    assert!(report["verification"]["latency_ms"].is_number(), "{report}");
}

#[test]
fn a_missing_lean_runtime_is_the_toolchain_s_fault() {
    let done = with_rtx(DENSE).kiln(&format!("convert model.onnx {RTX} --version-compatible"));
    done.exits(3).says("lacks libnvinfer_lean");
}

#[test]
fn listed_plugins_reach_the_builder_and_the_runtime() {
    let project = check::project("plugin", "y = Abs(x)");
    write_input(&project, &[1.0]);
    compile("stand_in/plugins.c", &project.path("listed.so"), &[]);
    for command in [BUILD, RUN] {
        assert_ne!(project.kiln(command).says("A plugin is missing").code, Some(0));
        project.kiln(&format!("{command} --plugin listed.so")).exits(0);
    }
}

#[test]
fn the_real_registry_asks_a_library_for_its_plugins() {
    let project = with_rtx(DENSE);
    compile("stand_in/plugins.c", &project.path("listed.so"), &[]);
    project.convert(&format!("{RTX} --dynamicPlugins=listed.so"));
    assert!(project.path("asked-for-creators").exists());
}

#[test]
fn an_sdk_off_the_loader_s_path_finds_its_builder_resource() {
    with_sdk("resource", &[]).kiln(BUILD).exits(3).says("libnvinfer_builder_resource.so.10.3.0");
    let resource = ("libnvinfer_builder_resource.so.10.3.0", "do_not_link_against_nvinfer_builder_resource");
    with_sdk("resource", &[resource]).kiln(BUILD).exits(0);
}

#[test]
fn only_a_version_compatible_engine_carries_the_parser_s_plugins() {
    let name = "libnvinfer_vc_plugin.so.10";
    let project = with_sdk("vc-library", &[(name, name)]);
    for (option, is_embedded) in [("", false), ("--version-compatible", true)] {
        project.kiln(&format!("{BUILD} {option}")).exits(0);
        assert_eq!(project.text("model.engine").contains("embedded=1"), is_embedded);
    }
}

#[test]
fn only_a_version_compatible_engine_needs_their_library() {
    let name = "libnvinfer_plugin.so.10";
    let project = with_sdk("vc-library", &[(name, name)]);
    project.write("model.onnx", modelkiln::text_to_onnx(ROI_ALIGN).unwrap());
    let build = format!("{BUILD} --skip lower");
    project.kiln(&build).exits(0);
    project.kiln(&format!("{build} --version-compatible")).exits(3).says("needs libnvinfer_vc_plugin.so.10");
}

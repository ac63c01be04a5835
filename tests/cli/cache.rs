//! What hits, and what misses.

use rustix::process::{Pid, Signal, kill_process};
use sha2::{Digest, Sha256};

use crate::stand_in::BUILD;
use crate::support::{DENSE, HASH, Project, fixture, misses};

const ALL: &str = "import legalize fold lower emit";

#[test]
fn a_repeat_hits_every_stage_with_the_same_warnings_and_bytes() {
    let project = Project::of(HASH);
    let [first, second] =
        ["a", "b"].map(|name| project.convert(&format!("-o {name}.onnx --for tensorrt-8.5")));
    assert_eq!([misses(&first), misses(&second)], [ALL, ""]);
    assert!(first["warnings"].to_string().contains("--range token=LO..HI"));
    assert_eq!(first["warnings"], second["warnings"]);
    assert_eq!(project.read("a.onnx"), project.read("b.onnx"));
}

#[test]
fn a_report_has_the_digest_although_the_run_before_had_no_use_for_one() {
    let project = Project::of(DENSE);
    project.kiln("convert model.onnx -o a.onnx").exits(0);
    let report = project.convert("-o b.onnx");
    assert_eq!(misses(&report), "");
    assert_eq!(report["artifact"]["sha256"], hex::encode(Sha256::digest(project.read("b.onnx"))));
}

#[test]
fn derived_weights_are_written_on_one_core_and_take_no_room_in_the_cache() {
    let values: Vec<_> = (0..512 * 512).map(|index| (index % 7 - 3).to_string()).collect();
    let model = format!(
        "input x: float32[1, 512]; const w = float32[512, 512] {{{}}}; t = Transpose(w); y = MatMul(x, t); output y",
        values.join(", ")
    );
    let mut project = Project::of(&model);
    project.set("RAYON_NUM_THREADS", "1");
    let [first, second] =
        ["a", "b"].map(|name| project.convert(&format!("-o {name}.onnx --fp16 --timeout emit=1m")));
    assert_eq!([misses(&first), misses(&second)], [ALL, ""]);
    assert_eq!(project.read("a.onnx").len() / values.len(), 2);
    assert!(project.read("a.onnx") == project.read("b.onnx"));
    for blob in project.files_in("cache/store-v1/blobs") {
        assert!(project.read(&format!("cache/store-v1/blobs/{blob}")).len() < 4096);
    }
}

#[test]
fn a_moved_model_hits() {
    let project = Project::of(DENSE);
    project.convert("-o a.onnx");
    std::fs::rename(project.path("model.onnx"), project.path("moved.onnx")).unwrap();
    assert_eq!(misses(&project.kiln("convert moved.onnx -o b.onnx --json").exits(0).json()), "");
    assert_eq!(project.read("a.onnx"), project.read("b.onnx"));
}

#[test]
fn a_changed_weight_misses() {
    let project = Project::of(DENSE);
    project.convert("-o out.onnx");
    project.patch("model.onnx", &2f32.to_le_bytes(), &3f32.to_le_bytes());
    assert_eq!(misses(&project.convert("-o out.onnx")), ALL);
}

#[test]
fn a_changed_weight_in_external_data_misses() {
    let project = Project::of(DENSE);
    for entry in std::fs::read_dir(fixture("cases/external_data")).unwrap().flatten() {
        std::fs::copy(entry.path(), project.path("").join(entry.file_name())).unwrap();
    }
    project.convert("-o out.onnx");
    let mut weights = project.read("weights.bin");
    weights[0] ^= 1;
    project.write("weights.bin", weights);
    assert_eq!(misses(&project.convert("-o out.onnx")), ALL);
}

#[test]
fn a_builder_option_a_plugin_or_another_gpu_reruns_only_emit() {
    let mut project = Project::with_stand_in("");
    assert_eq!(misses(&project.convert("-o model.engine")), ALL);
    assert_eq!(misses(&project.convert("-o model.engine --opt-level 1")), "emit");
    assert_eq!(misses(&project.set("STAND_IN_GPU", "89").convert("-o model.engine")), "emit");
    for (flag, expected) in [("-O1", "lower emit"), ("-O1", ""), ("-O0", "emit")] {
        crate::stand_in::compile("stand_in/cuda.c", &project.path("plugin.so"), &[flag]);
        assert_eq!(misses(&project.convert("-o model.engine --plugin plugin.so")), expected);
    }
}

#[test]
fn a_doc_string_or_a_timeout_does_not_rebuild_the_engine() {
    let project = Project::with_stand_in("");
    project.convert("-o model.engine");
    project.write("model.onnx", [&project.read("model.onnx")[..], b"\x32\x05notes"].concat());
    assert_eq!(misses(&project.convert("-o model.engine --timeout 1h")), "import");
    project.convert("-o out.onnx");
    assert!(project.text("out.onnx").contains("notes"));
}

#[test]
fn concurrent_runs_of_one_key_build_once() {
    let project = Project::with_stand_in("slow");
    let runs: Vec<_> = (0..4).map(|n| project.start(&format!("convert model.onnx -o {n}.engine"))).collect();
    runs.into_iter().for_each(|run| drop(run.wait().exits(0)));
    assert_eq!(project.events("build").len(), 1);
    assert_eq!(project.read("0.engine"), project.read("3.engine"));
}

#[test]
fn waiting_for_a_lock_is_bounded_and_a_killed_holder_blocks_nobody() {
    let mut project = Project::with_stand_in("silent");
    let holder = project.start_until("build", "");
    project.set("STAND_IN", "");
    project.kiln(&format!("{BUILD} --timeout emit=1s")).exits(124).says("waited 1s for another run");
    let waiter = project.start(BUILD);
    kill_process(Pid::from_child(&holder.0), Signal::KILL).unwrap();
    holder.wait();
    waiter.wait().exits(0);
}

#[test]
fn any_damaged_file_costs_only_time() {
    let project = Project::of(&DENSE.replace("y = MatMul(x, weight)", "t = Neg(weight); y = MatMul(x, t)"));
    project.convert("-o whole.onnx");
    for shelf in ["cache/store-v1/blobs", "cache/store-v1/entries"] {
        for name in project.files_in(shelf) {
            project.write(&format!("{shelf}/{name}"), "damaged");
            project.convert("-o again.onnx");
            assert_eq!(project.read("again.onnx"), project.read("whole.onnx"));
        }
    }
}

#[test]
fn no_cache_writes_none() {
    let project = Project::of(DENSE);
    assert_eq!(misses(&project.convert("-o out.onnx --no-cache")), ALL);
    assert_eq!(project.files_in(""), ["model.onnx", "out.onnx"]);
}

#[test]
fn the_cache_is_counted_verified_and_cleaned() {
    let project = Project::of(DENSE);
    project.convert("-o out.onnx");
    assert_eq!(project.kiln("cache stats --json").exits(0).json()["entries"], 6);
    project.kiln("cache verify").exits(0);
    project
        .write(&format!("cache/store-v1/blobs/{}", project.files_in("cache/store-v1/blobs")[0]), "damaged");
    project.kiln("cache verify").exits(1).says("had damaged files");
    assert_eq!(project.kiln("cache clean --json").exits(0).json()["bytes"], 0);
}

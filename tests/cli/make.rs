//! `pipelines/kiln.mk` and `--depfile`, under the real GNU Make.

use std::time::{Duration, SystemTime};

use crate::support::{DENSE, Done, KILN, Project, fixture};

fn project(faults: &str) -> Project {
    let project = Project::with_stand_in(faults);
    project.write("other.onnx", modelkiln::text_to_onnx(&DENSE.replace("0.5", "0.25")).unwrap());
    project.write("traced.pt", std::fs::read(fixture("torchscript/torch1.7_cuda/model.pt")).unwrap());
    project.write("kiln.mk", include_str!("../../pipelines/kiln.mk"));
    let goals = "KILN_OUT = out\ninclude kiln.mk\nall: out/model.engine out/other.engine out/traced.engine\n";
    project.write("Makefile", format!("{goals}out/traced.engine: KILN_FLAGS += --shapes input:1x4x18x2\nout/other.engine: KILN_FLAGS += $(OTHER)\n"));
    project
}

fn make(project: &Project, arguments: &str) -> Done {
    project.start_program("make", &format!("KILN={KILN} {arguments}")).wait()
}

fn conversions(done: Done) -> usize {
    done.exits(0).stdout.matches(" convert ").count()
}

/// Makes every other file older, which needs no waiting and no file from the future.
fn touch(project: &Project, name: &str) {
    for entry in walkdir::WalkDir::new(project.path(""))
        .into_iter()
        .flatten()
        .filter(|entry| entry.path() != project.path(name))
    {
        let file = std::fs::File::open(entry.path()).unwrap();
        file.set_modified(file.metadata().unwrap().modified().unwrap() - Duration::from_mins(1)).unwrap();
    }
    std::fs::File::open(project.path(name))
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_secs(1))
        .unwrap();
}

#[test]
fn only_what_has_changed_is_made_again() {
    let mut project = project("");
    assert_eq!(conversions(make(&project, "-j3")), 3);
    make(&project, "-q").exits(0);

    touch(&project, "model.onnx");
    assert_eq!((conversions(make(&project, "")), project.events("build").len()), (1, 3));
    make(&project, "-q").exits(0);

    assert_eq!((conversions(make(&project, "OTHER=--opt-level=1")), project.events("build").len()), (1, 4));
    make(&project, "-q OTHER=--opt-level=1").exits(0);
    assert_eq!((conversions(make(&project, "")), project.events("build").len()), (1, 4));

    for (variable, value) in [("STAND_IN_GPU", "89"), ("STAND_IN_VERSION", "100200")] {
        project.set(variable, value);
        assert_eq!(conversions(make(&project, "-j3")), 3);
    }
    assert_eq!(project.events("build").len(), 10);
}

#[test]
fn a_failed_build_is_never_taken_for_finished() {
    let mut project = project("segfault");
    make(&project, "out/other.engine").exits(2);
    assert_eq!(project.files_in("out"), [""; 0]);
    project.set("STAND_IN", "");
    make(&project, "out/other.engine").exits(0);
    project.set("STAND_IN", "segfault");
    make(&project, "out/other.engine OTHER=--opt-level=1").exits(2);
    make(&project, "-q out/other.engine OTHER=--opt-level=1").exits(1);
}

#[test]
fn every_file_that_was_read_is_a_prerequisite_whatever_its_name() {
    let project = project("");
    let odd = [
        "a b.npz",
        "$(x)$y.npz",
        "#1.npz",
        "c:d.npz",
        "e=f.npz",
        "100%.npz",
        "[g]*?.npz",
        "h|i.npz",
        "é'.npz",
    ];
    std::fs::create_dir(project.path("data")).unwrap();
    odd.iter().for_each(|name| project.write(&format!("data/{name}"), ""));
    for name in ["model.onnx", "weights.bin"] {
        project.write(name, std::fs::read(fixture(&format!("cases/external_data/{name}"))).unwrap());
    }
    crate::stand_in::compile("stand_in/cuda.c", &project.path("plugin.so"), &[]);
    project.write(
        "Makefile",
        "KILN_FLAGS = --data data --plugin plugin.so\nall: model.engine\ninclude kiln.mk\n",
    );
    assert_eq!(conversions(make(&project, "")), 1);
    for name in odd.map(|name| format!("data/{name}")).iter().map(String::as_str).chain([
        "weights.bin",
        "plugin.so",
        "data",
    ]) {
        make(&project, "-q").exits(0);
        touch(&project, name);
        assert_eq!(conversions(make(&project, "")), 1, "{name}");
    }
    odd[1..].iter().for_each(|name| std::fs::remove_file(project.path(&format!("data/{name}"))).unwrap());
    assert_eq!(conversions(make(&project, "")), 1);
    project.write("data/a;b.npz", "");
    make(&project, "-B").exits(2).says("Make has no way to name `data/a;b.npz`");
}

#[test]
fn a_line_for_trtexec_works_as_typed() {
    let project = crate::engines::with_rtx("input x: float32[n, 4]; y = Relu(x); output y: float32[n, 4]");
    let line = "--onnx=model.onnx --saveEngine=e.trt --fp16 --explicitBatch --minShapes=x:1x4 --optShapes=x:2x4 --maxShapes=x:8x4 \
                --shapes=x:3x4 --memPoolSize=workspace:1024 --builderOptimizationLevel=2 --skipInference --target=tensorrt-rtx";
    project.kiln(&format!("convert {line} --iterations=10")).exits(0).says("--iterations is ignored");
    let manifest = project.json("e.trt.json");
    assert_eq!(
        manifest["profiles"][0]["x"],
        serde_json::json!({"min": [1, 4], "opt": [2, 4], "max": [8, 4]})
    );
    assert_eq!(
        (&manifest["precision"], &manifest["options"]["workspace"]),
        (&"fp16".into(), &(1 << 30).into())
    );
    project.kiln(&format!("convert {line} --int8 --calib=table")).exits(1).says("cannot read `table`");
    project
        .kiln(&format!("convert {line} --tilingOptimizationLevel=3"))
        .exits(2)
        .says("--tilingOptimizationLevel");
}

//! Projects whose TensorRT and GPU are the stand-ins in `tests/stand_in`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{DENSE, Project, Running, fixture, lasting_folder, wait_until};

pub const BUILD: &str = "convert model.onnx -o model.engine";

static LIBRARIES: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = lasting_folder("stand-in");
    compile("stand_in/tensorrt.c", &folder.join("libnvinfer.so.10"), &[]);
    compile("stand_in/cuda.c", &folder.join("libcuda.so.1"), &[]);
    // Fails if the link is there from an earlier run.
    let _ = std::os::unix::fs::symlink("libnvinfer.so.10", folder.join("libnvonnxparser.so.10"));
    folder
});

pub fn compile(source: &str, library: &Path, flags: &[&str]) {
    let mut compiler = Command::new("cc");
    compiler
        .args(["-shared", "-fPIC", "-Wall", "-Werror", "-o"])
        .args([library, &fixture(source)])
        .args(flags)
        .arg("-ldl");
    assert!(compiler.status().unwrap().success());
}

impl Project {
    pub fn with_stand_in(faults: &str) -> Self {
        let mut project = Self::of(DENSE);
        project.set("KILN_TENSORRT", &*LIBRARIES).set("LD_LIBRARY_PATH", &*LIBRARIES);
        project.set("STAND_IN", faults).set("STAND_IN_JOURNAL", "journal");
        project
    }

    /// The processes in which the stand-in has noted an event.
    pub fn events(&self, event: &str) -> Vec<i32> {
        self.text("journal")
            .lines()
            .filter_map(|line| line.strip_prefix(event)?.trim().parse().ok())
            .collect()
    }

    /// Returns once the stand-in has noted `event`.
    pub fn start_until(&self, event: &str, options: &str) -> Running {
        let running = self.start(&format!("{BUILD} {options}"));
        wait_until(|| !self.events(event).is_empty());
        running
    }
}

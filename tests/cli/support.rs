//! A folder to work in, and ways to run kiln there.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const KILN: &str = env!("CARGO_BIN_EXE_kiln");

/// Needs no profile. Its weight is large enough to be stored apart from the graph.
pub const DENSE: &str = "
    input x: float32[1, 32]
    const weight = float32[32, 32] {0.5, -1.25, 2}
    y = MatMul(x, weight)
    output y: float32[1, 32]";

/// Overflows INT32 for tokens above 2147.
pub const HASH: &str = "
    input token: int64[n]
    const multiplier = int64[] {1000003}
    mixed = Mul(token, multiplier)
    output mixed: int64[n]";

pub struct Project {
    folder: TempDir,
    environment: Vec<(&'static str, String)>,
}

pub struct Running(pub Child);

#[derive(Debug)]
pub struct Done {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    /// A folder with `model.onnx` in it.
    pub fn of(model: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("kiln é ").tempdir().unwrap();
        let project = Self { folder, environment: vec![] };
        project.write("model.onnx", modelkiln::text_to_onnx(model).unwrap());
        project
    }

    pub fn set(&mut self, variable: &'static str, value: impl AsRef<Path>) -> &mut Self {
        self.environment.push((variable, value.as_ref().display().to_string()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// Empty if there is no such file.
    pub fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.path(name)).unwrap_or_default()).into()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    pub fn files_in(&self, folder: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Replaces the first occurrence of some bytes in a file.
    pub fn patch(&self, name: &str, old: &[u8], new: &[u8]) {
        let mut bytes = self.read(name);
        let start = bytes.windows(old.len()).position(|window| window == old).unwrap();
        bytes.splice(start..start + old.len(), new.iter().copied());
        self.write(name, bytes);
    }

    pub fn start(&self, arguments: &str) -> Running {
        self.start_program(KILN, arguments)
    }

    pub fn start_program(&self, program: &str, arguments: &str) -> Running {
        self.spawn(Command::new(program).args(arguments.split_whitespace()))
    }

    /// Runs a script in which `$KILN` is kiln.
    pub fn shell(&self, shell: &str, script: &str) -> Done {
        let mut words = shell.split_whitespace();
        self.spawn(Command::new(words.next().unwrap()).args(words).args(["-c", script]).env("KILN", KILN))
            .wait()
    }

    fn spawn(&self, command: &mut Command) -> Running {
        let is_foreign =
            |name: &String| ["AWS_", "KILN_", "MAKE", "TIDL_"].iter().any(|prefix| name.starts_with(prefix));
        std::env::vars()
            .map(|(name, _)| name)
            .filter(is_foreign)
            .for_each(|name| _ = command.env_remove(name));
        command.env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1");
        command.current_dir(self.folder.path());
        command.env("KILN_CACHE_DIR", "cache").env("KILN_TENSORRT", "none").envs(self.environment.clone());
        Running(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    pub fn kiln(&self, arguments: &str) -> Done {
        self.start(arguments).wait()
    }

    /// Converts `model.onnx`, and gives the report.
    #[track_caller]
    pub fn convert(&self, options: &str) -> Value {
        self.kiln(&format!("convert model.onnx --json {options}")).exits(0).json()
    }
}

impl Drop for Project {
    /// The stand-in's GPU is named after the folder, so nothing else will use its lock.
    fn drop(&mut self) {
        let folder = self.folder.path().as_os_str().as_encoded_bytes();
        let uuid = hex::encode(&folder[folder.len().saturating_sub(16)..]);
        let _ = std::fs::remove_file(format!("/tmp/kiln-gpu-{uuid}.lock"));
    }
}

impl Running {
    pub fn wait(self) -> Done {
        let output = self.0.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Done { code: output.status.code(), stdout, stderr }
    }
}

impl Done {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let said = format!("{}{}", self.stdout, self.stderr);
        assert!(said.contains(words), "no `{words}` in:\n{said}");
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// The stages of a report that were not in the cache.
pub fn misses(report: &Value) -> String {
    let stages = report["stages"].as_array().unwrap().iter().filter(|stage| stage["cached"] == false);
    stages.map(|stage| stage["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn wait_until(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_mins(1), "it never came about");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A file under `tests/`.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(name)
}

/// A folder that lasts from one test run to the next.
pub fn lasting_folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

/// A program that `make test` installs if it can. Without it a test is skipped, except in CI.
pub fn tool(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = [fixture("../target/tools/bin")].into_iter().chain(std::env::split_paths(&path));
    let found = folders.map(|folder| folder.join(name)).find(|program| program.is_file());
    if found.is_none() {
        assert!(std::env::var_os("KILN_REQUIRE_TOOLS").is_none(), "{name} is not installed");
        skip(&format!("{name}, which `make test` installs with micromamba"));
    }
    found
}

pub fn skip(needs: &str) {
    // The harness would swallow `eprintln!`.
    _ = writeln!(std::io::stderr(), "SKIPPED: this test needs {needs}");
}

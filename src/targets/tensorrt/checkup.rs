//! What `kiln doctor` finds out. Each function here runs in a worker of its own, since a library
//! may hang or crash, and two releases cannot share a process.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::discover::{self, Libraries};
use super::ffi::{Cuda, Library};
use super::{BuilderOptions, Gpu, Identity, Request, Toolchain, machine};
use crate::diagnostic::{Code, Error, Result};
use crate::graph::{DType, Tensor, text};
use crate::onnx;
use crate::profile::{self, Shapes};

const TINY_MODEL: &str = "
    input x: float32[1, 2]
    const w = float32[2, 2] {1, -2, 3, -4}
    product = MatMul(x, w); y = Relu(product)
    output y: float32[1, 2]";
const TINY_INPUT: [f64; 2] = [2.0, 1.0];
const TINY_OUTPUT: [f64; 2] = [5.0, 0.0];

/// The toolchains and GPUs of a machine. Serialized, this is what `--json` prints.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checkup {
    /// The version of this format. Keys may be added without a change to it.
    pub format_version: u32,
    /// The system and the processor, as in `linux-x86_64`.
    pub platform: String,
    /// NVIDIA's driver.
    pub driver: Driver,
    /// Every installation of TensorRT that was found, in the order in which kiln prefers them.
    pub toolchains: Vec<Installation>,
}

/// NVIDIA's driver, and the GPUs that it sees.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Driver {
    /// The newest CUDA version that it runs.
    pub cuda: Option<String>,
    /// In the order of `--device`.
    pub gpus: Vec<Gpu>,
    /// Why there are none.
    pub problem: Option<Error>,
}

/// An installation of TensorRT or TensorRT-RTX.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Installation {
    /// Which of the two.
    pub name: String,
    /// Its main library.
    pub library: PathBuf,
    /// `None` if it did not load.
    pub version: Option<String>,
    /// Whether kiln has been run with this release, and not only checked against its headers.
    pub has_been_run: bool,
    /// What the self-test did, if it was asked for and passed.
    pub self_test: Option<String>,
    /// Why it cannot build here.
    pub problem: Option<Error>,
    /// What the keys of its engines hold, for `--platform`.
    #[serde(default)]
    pub(crate) identity: Option<Identity>,
}

impl Checkup {
    pub(crate) fn new(driver: Driver, toolchains: Vec<Installation>) -> Self {
        Self { format_version: 1, platform: machine::platform(), driver, toolchains }
    }
}

impl Driver {
    pub(crate) fn probe() -> Result<Self> {
        let cuda = Cuda::get()?;
        Ok(Self { cuda: Some(machine::dotted(cuda.version()?)), gpus: cuda.gpus()?, problem: None })
    }

    pub(crate) fn missing(problem: Error) -> Self {
        Self { problem: Some(problem), ..Self::default() }
    }
}

impl Installation {
    pub(crate) fn search(folder: Option<&Path>) -> Vec<Libraries> {
        discover::all(folder)
    }

    pub(crate) fn broken(libraries: &Libraries, problem: Error) -> Self {
        let (name, library) = (libraries.flavor.to_string(), libraries.core.clone());
        Self {
            name,
            library,
            version: None,
            has_been_run: false,
            self_test: None,
            problem: Some(problem),
            identity: None,
        }
    }

    /// With a `scratch` folder, also builds a tiny engine and runs it.
    pub(crate) fn probe(libraries: &Libraries, device: u32, scratch: Option<&Path>) -> Result<Self> {
        let library = Library::load(libraries)?;
        let (version, has_been_run) = (Some(library.version.clone()), library.release.has_been_run());
        let toolchain = Toolchain::around(library, libraries, device);
        let identity = toolchain.as_ref().ok().map(|toolchain| toolchain.identity.clone());
        let outcome = toolchain.and_then(|toolchain| {
            toolchain.occupy_gpu()?;
            scratch.map(|scratch| self_test(&toolchain, scratch)).transpose()
        });
        let (name, library) = (libraries.flavor.to_string(), libraries.core.clone());
        let (self_test, problem) =
            outcome.map_or_else(|problem| (None, Some(problem)), |tested| (tested, None));
        Ok(Self { name, library, version, has_been_run, self_test, problem, identity })
    }
}

fn self_test(toolchain: &Toolchain, scratch: &Path) -> Result<String> {
    let (model, file) = (&text::parse(TINY_MODEL).map_err(Error::internal)?, &scratch.join("tiny.onnx"));
    fs_err::write(file, onnx::encode_as_is(model, &mut |_| None).concat()).map_err(Error::output)?;
    let profiles = &profile::bind(model, &Shapes::default(), true, &mut vec![])?;
    // Jetsons and pip installs may lack parts of cuDNN, which this model has no use for.
    let options = &BuilderOptions { tactic_sources: vec!["-CUDNN".into()], ..BuilderOptions::default() };
    let builder =
        toolchain.prepare(&Request { file, model, profiles, options, plugins: &[] }, &mut vec![])?;
    let (engine, _) = builder.build(None, &mut vec![])?;
    if let Err(unfit) = toolchain.gpu_to_run_on() {
        return Ok(format!("built an engine, but did not run it: {}", unfit.message));
    }
    let row = |values| Tensor::from_floats(DType::F32, vec![1, 2], values);
    let inputs = &vec![("x".into(), row(TINY_INPUT))];
    match toolchain.load(&engine)?.run(inputs, 0, 0)?.outputs.pop() {
        Some((_, y)) if y == row(TINY_OUTPUT) => {
            Ok("built an engine and ran it, with the right result".into())
        }
        _ => Err(Error::builder(Code::ToolchainBroken, "a tiny engine gave a wrong result")),
    }
}

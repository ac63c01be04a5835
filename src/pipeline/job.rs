//! What to convert, and how.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::data::SampleData;
use crate::diagnostic::{Code, Error, Result};
use crate::graph::DType;
use crate::passes::{Calibration, Edits, Int64, Precision};
use crate::profile::Shapes;
use crate::store::{Cache, RemoteCache};
use crate::targets::tensorrt::BuilderOptions;
use crate::targets::tidl::TidlOptions;

/// One conversion of one model.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Job {
    /// The ONNX, `.pt2` or TorchScript file.
    pub model: PathBuf,
    /// Where the artifact goes. It appears whole or not at all.
    pub output: PathBuf,
    /// The kind of artifact.
    pub target: Target,
    /// For [`Target::Onnx`], what to prepare the model for, such as `tensorrt-8.5`.
    pub prepare_for: Option<String>,
    /// Profiles and value ranges.
    pub shapes: Shapes,
    /// Other inputs and outputs than the model has.
    #[serde(default)]
    pub edits: Edits,
    /// What becomes of INT64 tensors.
    pub int64: Int64,
    /// New types for inputs and outputs, such as `int32`, by name or by a pattern with `*`.
    pub io_types: BTreeMap<String, String>,
    /// New types for all inputs, in their order, or one type for all. `io_types` wins over these.
    #[serde(default)]
    pub input_types: Vec<String>,
    /// Likewise for the outputs.
    #[serde(default)]
    pub output_types: Vec<String>,
    /// The type to compute in. Inputs and outputs keep theirs.
    pub precision: Precision,
    /// Patterns for the nodes, tensors and operators to leave in FLOAT32.
    pub keep_fp32: Vec<String>,
    /// For [`Precision::Int8`] and [`Precision::Fp8`].
    #[serde(default)]
    pub quantization: QuantizationOptions,
    /// Sample inputs.
    pub data: SampleData,
    /// Compare the result with the original model, within these limits.
    pub verify: Option<Tolerances>,
    /// Stages to leave out. `Verify` stands for the check that every engine gets unasked.
    pub skip: BTreeSet<Stage>,
    /// Apply no rewrite after this many, to find a wrong one by bisection.
    pub max_rewrites: Option<usize>,
    /// Options for TensorRT's builder.
    pub builder: BuilderOptions,
    /// If the build overruns half of the time left, start again with cheaper options.
    pub retry_cheaper: bool,
    /// A timing cache to import and update, beside the one in the store.
    pub timing_cache: Option<PathBuf>,
    /// Pass on TensorRT's log as [`Progress::Log`](crate::Progress::Log).
    #[serde(default)]
    pub verbose: bool,
    /// Where to keep the builder's whole log, after a success too.
    #[serde(default)]
    pub log: Option<PathBuf>,
    /// Where to write one self-contained page of HTML about the conversion, after a failure too.
    #[serde(default)]
    pub report: Option<PathBuf>,
    /// Libraries with TensorRT plugins.
    pub plugins: Vec<PathBuf>,
    /// The folder with TensorRT's libraries. With `None`, kiln searches for them.
    pub tensorrt: Option<PathBuf>,
    /// The GPU to build on.
    pub device: u32,
    /// Options for TI's chips.
    pub tidl: TidlOptions,
    /// The cache's folder, or `None` for no cache.
    pub cache: Option<PathBuf>,
    /// Beyond this, the cache loses its least recently used entries. Default: 20 GiB.
    pub cache_max_bytes: u64,
    /// A cache behind that one.
    pub remote: Option<RemoteCache>,
    /// Fail if the artifact would have to be built.
    pub cache_only: bool,
    /// A saved [`Checkup`](crate::Checkup) of the machine whose engine is to be fetched.
    pub platform: Option<PathBuf>,
    /// Where to write a Make rule that lists every file read.
    pub depfile: Option<PathBuf>,
    /// Where to put the engine for Triton as well.
    pub triton: Option<TritonModel>,
    /// Leave an ONNX file's [`Artifact::sha256`](crate::Artifact::sha256) empty. Hashing takes longer than writing.
    #[serde(default)]
    pub skip_sha256: bool,
    /// How long each stage may take.
    pub timeouts: Timeouts,
}

/// A kind of artifact.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[non_exhaustive]
pub enum Target {
    /// A TensorRT engine for the GPU in this machine.
    #[value(name = "tensorrt")]
    #[serde(rename = "tensorrt")]
    TensorRt,
    /// A TensorRT-RTX engine, which is built without a GPU.
    #[value(name = "tensorrt-rtx")]
    #[serde(rename = "tensorrt-rtx")]
    TensorRtRtx,
    /// A folder for a board with one of TI's TDA4 or AM6xA chips.
    #[serde(rename = "tidl")]
    Tidl,
    /// The prepared model as ONNX.
    #[serde(rename = "onnx")]
    Onnx,
}

/// A step of a conversion, with a cache entry and a timeout of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stage {
    /// Reads the model, and checks the profiles against it.
    Import,
    /// Narrows INT64 and FLOAT64.
    Legalize,
    /// Folds constants and shape arithmetic.
    Fold,
    /// Rewrites what the target lacks, and sets the precision.
    Lower,
    /// Builds the artifact.
    Emit,
    /// Compares it with the original model.
    Verify,
    /// Between `Fold` and `Lower`, if the precision asks for it: calibrates, and puts layers in 8 bits.
    Quantize,
    /// After `Import`, if the job has [`Edits`].
    Edit,
}

/// Limits on time. None of them is part of a key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Timeouts {
    /// For a stage that is not in `stages`. Default: 2 h for `emit`, and 10 min for the others.
    pub each: Option<Duration>,
    /// For single stages.
    pub stages: BTreeMap<Stage, Duration>,
    /// How long the builder may go without progress or a log line. Default: 15 min.
    pub stall: Duration,
}

/// How far an output may be from its reference: the relative error of floats, or the share of
/// integers that differ. The defaults go by the precision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tolerances {
    /// For the float outputs that are not in `outputs`.
    pub floats: Option<f64>,
    /// For single outputs, of either kind.
    pub outputs: BTreeMap<String, f64>,
}

/// How a model is quantized.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct QuantizationOptions {
    /// Default: whichever measures best.
    pub calibration: Option<Calibration>,
    /// A calibration cache of TensorRT's to take the ranges from, in place of the data.
    pub cache_file: Option<PathBuf>,
    /// Patterns for the nodes, tensors and operators to leave unquantized.
    pub keep_float: Vec<String>,
    /// Layers return to float until the outputs are within these.
    pub tolerances: Tolerances,
}

/// A model in a Triton repository.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TritonModel {
    /// The repository's folder.
    pub repository: PathBuf,
    /// The model's folder in it.
    pub name: String,
    /// The version's folder in that. Default: 1.
    pub version: u32,
}

impl Job {
    /// A job with the command line's defaults: ONNX if `output` ends in `.onnx` and else a TensorRT
    /// engine, cached in the user's cache folder.
    pub fn new(model: impl Into<PathBuf>, output: impl Into<PathBuf>) -> Self {
        let output = output.into();
        Self {
            model: model.into(),
            target: if has_extension(&output, &["onnx"]) { Target::Onnx } else { Target::TensorRt },
            output,
            prepare_for: None,
            shapes: Shapes::default(),
            edits: Edits::default(),
            int64: Int64::Auto,
            io_types: BTreeMap::new(),
            input_types: vec![],
            output_types: vec![],
            precision: Precision::Fp32,
            keep_fp32: vec![],
            quantization: QuantizationOptions::default(),
            data: SampleData::default(),
            verify: None,
            skip: BTreeSet::new(),
            max_rewrites: None,
            builder: BuilderOptions::default(),
            retry_cheaper: false,
            timing_cache: None,
            verbose: false,
            log: None,
            report: None,
            plugins: vec![],
            tensorrt: None,
            device: 0,
            tidl: TidlOptions::default(),
            cache: Cache::for_user().ok().map(|cache| cache.folder().into()),
            cache_max_bytes: 20 << 30,
            remote: None,
            cache_only: false,
            platform: None,
            depfile: None,
            triton: None,
            skip_sha256: false,
            timeouts: Timeouts::default(),
        }
    }

    pub(crate) fn parsed_io_types(&self) -> Result<BTreeMap<String, DType>> {
        self.io_types.iter().map(|(name, dtype)| Ok((name.clone(), parse_dtype(dtype)?))).collect()
    }
}

pub(super) fn parse_dtype(text: &str) -> Result<DType> {
    text.parse().map_err(|cause| Error::usage(Code::InvalidOption, cause))
}

pub(super) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|actual| extensions.iter().any(|extension| actual.eq_ignore_ascii_case(extension)))
}

impl Target {
    pub(crate) fn is_engine(self) -> bool {
        matches!(self, Self::TensorRt | Self::TensorRtRtx)
    }
}

impl Stage {
    pub(crate) const ALL: [Self; 8] = [
        Self::Import,
        Self::Edit,
        Self::Legalize,
        Self::Fold,
        Self::Quantize,
        Self::Lower,
        Self::Emit,
        Self::Verify,
    ];

    /// Whether it can be skipped.
    pub fn is_optional(self) -> bool {
        matches!(self, Self::Legalize | Self::Fold | Self::Lower | Self::Verify)
    }

    /// The stage's name in reports and on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Import => "import",
            Self::Edit => "edit",
            Self::Legalize => "legalize",
            Self::Fold => "fold",
            Self::Quantize => "quantize",
            Self::Lower => "lower",
            Self::Emit => "emit",
            Self::Verify => "verify",
        }
    }
}

impl TritonModel {
    /// Its first version.
    pub fn new(repository: impl Into<PathBuf>, name: impl Into<String>) -> Self {
        Self { repository: repository.into(), name: name.into(), version: 1 }
    }
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { each: None, stages: BTreeMap::new(), stall: Duration::from_mins(15) }
    }
}

impl Timeouts {
    pub(crate) fn of(&self, name: &str) -> Duration {
        let default =
            if name == Stage::Emit.name() { Duration::from_hours(2) } else { Duration::from_mins(10) };
        let own = self.stages.iter().find(|(stage, _)| stage.name() == name).map(|(_, &limit)| limit);
        own.or(self.each).unwrap_or(default)
    }
}

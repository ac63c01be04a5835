//! What to convert, and how.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::diagnostic::{Error, Result};
use crate::graph::DType;
use crate::passes::Int64;
use crate::profile::Shapes;
use crate::store::Cache;
use crate::targets::abilities_for;
use crate::targets::tensorrt::{BuilderOptions, Flavor};

/// One conversion of one model.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Job {
    /// The ONNX or TorchScript file.
    pub model: PathBuf,
    /// Where the artifact goes. It appears whole or not at all.
    pub output: PathBuf,
    /// The kind of artifact.
    pub target: Target,
    /// For [`Target::Onnx`], what to prepare the model for, such as `tensorrt-8.5`.
    pub prepare_for: Option<String>,
    /// Profiles and value ranges.
    pub shapes: Shapes,
    /// What becomes of INT64 tensors.
    pub int64: Int64,
    /// New types for inputs and outputs, such as `int32`, by name.
    pub io_types: BTreeMap<String, String>,
    /// Graph stages to leave out.
    pub skip: BTreeSet<Stage>,
    /// Options for TensorRT's builder.
    pub builder: BuilderOptions,
    /// If the build overruns half of the time left, start again with cheaper options.
    pub retry_cheaper: bool,
    /// A timing cache to import and update, beside the one in the store.
    pub timing_cache: Option<PathBuf>,
    /// Libraries with TensorRT plugins.
    pub plugins: Vec<PathBuf>,
    /// The folder with TensorRT's libraries. With `None`, kiln searches for them.
    pub tensorrt: Option<PathBuf>,
    /// The GPU to build on.
    pub device: u32,
    /// The cache's folder, or `None` for no cache.
    pub cache: Option<PathBuf>,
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
    /// Rewrites what the target lacks.
    Lower,
    /// Builds the engine, or writes ONNX.
    Emit,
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
            int64: Int64::Auto,
            io_types: BTreeMap::new(),
            skip: BTreeSet::new(),
            builder: BuilderOptions::default(),
            retry_cheaper: false,
            timing_cache: None,
            plugins: vec![],
            tensorrt: None,
            device: 0,
            cache: Cache::for_user().ok().map(|cache| cache.folder().into()),
            timeouts: Timeouts::default(),
        }
    }

    /// Refuses options that contradict each other, before any work is done.
    pub(crate) fn checked(&self) -> Result<Self> {
        let is_onnx = self.target == Target::Onnx;
        let skips = |stage| self.skip.contains(&stage);
        let contradictions = [
            (
                self.prepare_for.is_some() && !is_onnx,
                "--for goes with --target onnx; an engine is prepared for its own builder",
            ),
            (
                is_onnx && has_extension(&self.output, &["engine", "plan", "trt"]),
                "--target onnx would write ONNX under an engine's name",
            ),
            (
                !is_onnx && has_extension(&self.output, &["onnx"]),
                "an engine cannot be written under an ONNX name",
            ),
            (skips(Stage::Import) || skips(Stage::Emit), "only legalize, fold and lower can be skipped"),
            (
                skips(Stage::Legalize) && !self.io_types.is_empty(),
                "--io-type needs legalize, which is skipped",
            ),
            (
                skips(Stage::Legalize) && self.int64 == Int64::Strict,
                "--int64 strict needs legalize, which is skipped",
            ),
        ];
        if let Some((_, complaint)) = contradictions.into_iter().find(|(holds, _)| *holds) {
            return Err(Error::usage(complaint));
        }
        self.prepare_for.as_deref().map(abilities_for).transpose()?;
        self.parsed_io_types()?;
        Ok(Self { builder: self.builder.clone().normalized()?, ..self.clone() })
    }

    pub(crate) fn parsed_io_types(&self) -> Result<BTreeMap<String, DType>> {
        self.io_types
            .iter()
            .map(|(name, dtype)| Ok((name.clone(), dtype.parse().map_err(Error::usage)?)))
            .collect()
    }
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|actual| extensions.iter().any(|extension| actual.eq_ignore_ascii_case(extension)))
}

impl Target {
    pub(crate) fn flavor(self) -> Option<Flavor> {
        match self {
            Self::TensorRt => Some(Flavor::TensorRt),
            Self::TensorRtRtx => Some(Flavor::Rtx),
            Self::Onnx => None,
        }
    }
}

impl Stage {
    /// The stage's name in reports and on the command line.
    pub fn name(self) -> &'static str {
        ["import", "legalize", "fold", "lower", "emit"][self as usize]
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

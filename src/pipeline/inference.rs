//! Runs an engine on data from a file, or on seeded inputs. This runs in the worker.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::deliver::{self, MAIN};
use super::manifest;
use super::report::Port;
use super::seeded_run;
use crate::data::{self, Sample};
use crate::diagnostic::{Code, Error, Result, Warning};
use crate::graph::{Extent, Tensor};
use crate::mapped::MappedFile;
use crate::targets::tensorrt::{Flavor, LayerTime, Toolchain};
use crate::worker::{Activity, Channel};

pub const STAGE: &str = "run";
const PERCENTILES: [(&str, usize); 5] = [("min", 0), ("p50", 50), ("p90", 90), ("p99", 99), ("max", 100)];
const LEAST_PROFILED_RUNS: u32 = 10;

/// One run of an engine.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Inference {
    /// The engine's file.
    pub engine: PathBuf,
    /// An `.npz` file with an array for each input. With an empty path, the inputs are seeded ones at opt.
    pub data: PathBuf,
    /// Where to save the outputs, as `.npz`.
    pub output: Option<PathBuf>,
    /// The optimization profile to use.
    pub profile: u32,
    /// How many further runs to time.
    pub repeats: u32,
    /// Also time each layer.
    #[serde(default)]
    pub per_layer: bool,
    /// Libraries with the engine's plugins.
    pub plugins: Vec<PathBuf>,
    /// Run the code for the CPU that a version-compatible engine holds. It can do all that a program can.
    #[serde(default)]
    pub allow_host_code: bool,
    /// The folder with TensorRT's libraries. With `None`, kiln searches for them.
    pub tensorrt: Option<PathBuf>,
    /// The GPU to run on.
    pub device: u32,
    /// How long all of it may take.
    pub timeout: Duration,
}

/// What came of an [`Inference`]. Serialized, this is what `--json` prints.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InferenceReport {
    /// The version of this format. Keys may be added without a change to it.
    pub format_version: u32,
    /// With the shapes that they had.
    pub outputs: Vec<Port>,
    /// The median of the timed runs, from launch until the GPU is done. Copies are not included.
    pub latency_ms: Option<f64>,
    /// The same at `min`, `p50`, `p90`, `p99` and `max`. Empty if no run was timed.
    #[serde(default)]
    pub percentiles_ms: BTreeMap<String, f64>,
    /// The slowest first. Empty unless they were asked for.
    #[serde(default)]
    pub layers: Vec<LayerTime>,
    /// About data outside the ranges that the engine was built for.
    pub warnings: Vec<Warning>,
}

impl Inference {
    /// A single run on the first GPU, whose outputs are not saved.
    pub fn new(engine: impl Into<PathBuf>, data: impl Into<PathBuf>) -> Self {
        let (engine, data, timeout) = (engine.into(), data.into(), Duration::from_mins(10));
        Self {
            engine,
            data,
            output: None,
            profile: 0,
            repeats: 0,
            per_layer: false,
            plugins: vec![],
            allow_host_code: false,
            tensorrt: None,
            device: 0,
            timeout,
        }
    }

    /// Leaves the outputs in `scratch`, if there is one.
    pub(super) fn run(&self, scratch: Option<&Path>) -> Result<InferenceReport> {
        let engine = MappedFile::open(&self.engine).map_err(|cause| {
            Error::refused(Code::UnreadableFile, format!("cannot read `{}`: {cause}", self.engine.display()))
        })?;
        let flavor = Flavor::of_engine(&engine.bytes).ok_or_else(|| {
            Error::refused(
                Code::UnknownFormat,
                format!("`{}` is not a TensorRT engine", self.engine.display()),
            )
            .hint("`kiln convert` builds one from a model")
        })?;
        let manifest = manifest::find(&self.engine)?.unwrap_or_default();
        let given = (self.data != Path::new("")).then(|| data::read_npz(&self.data)).transpose()?;
        let warnings = given.iter().flat_map(|inputs| outside_ranges(inputs, &manifest)).collect();

        Channel::enter(STAGE, Activity::Vendor);
        let toolchain = Toolchain::find(flavor, self.tensorrt.as_deref(), self.device)?
            .allowing_host_code(self.allow_host_code);
        toolchain.load_plugins(&self.plugins)?;
        let Self { profile, repeats, per_layer, .. } = *self;
        let _turn = (repeats > 0 || per_layer).then(|| toolchain.take_turn(STAGE));
        let engine = toolchain.load(&engine.bytes)?;
        let inputs =
            &given.map_or_else(|| seeded_run::inputs(&engine.inputs()?, &manifest, profile as usize), Ok)?;
        let inferred = engine.run(inputs, profile, repeats)?;
        scratch
            .iter()
            .try_for_each(|scratch| deliver::write(scratch, MAIN, [data::write_npz(&inferred.outputs)?]))?;
        let percentile =
            |(name, percent): (&str, usize)| Some((name.into(), inferred.percentile_ms(percent)?));
        let layers = per_layer.then(|| engine.time_layers(inputs, profile, repeats.max(LEAST_PROFILED_RUNS)));
        Ok(InferenceReport {
            format_version: 1,
            outputs: inferred.outputs.iter().map(port).collect(),
            latency_ms: inferred.percentile_ms(50),
            percentiles_ms: PERCENTILES.into_iter().filter_map(percentile).collect(),
            layers: layers.transpose()?.unwrap_or_default(),
            warnings,
        })
    }
}

/// An engine cannot check the ranges that its INT32 arithmetic was proved for.
fn outside_ranges(inputs: &Sample, manifest: &serde_json::Value) -> Vec<Warning> {
    let warning = |(name, tensor): &(String, Tensor)| {
        let (lo, hi): (i64, i64) = serde_json::from_value(manifest["ranges"][name].clone()).ok()?;
        let value = tensor.ints()?.find(|value| !(lo.into()..=hi.into()).contains(value))?;
        Some(Warning::new(
            Code::DataOutOfRange,
            format!("`{name}` holds {value}, but the engine is only right for {lo}..{hi}"),
        ))
    };
    inputs.iter().filter_map(warning).collect()
}

fn port((name, tensor): &(String, Tensor)) -> Port {
    let shape = tensor.shape().iter().map(|&size| Extent::Fixed(size as u64)).collect();
    Port { name: name.clone(), dtype: tensor.dtype().to_string(), shape: Some(shape) }
}

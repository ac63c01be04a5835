//! What a conversion tells its caller, along the way and at the end.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::job::Stage;

use crate::diagnostic::{Code, Error, Warning};
use crate::eval::Distance;
use crate::graph::{Extent, Model, Type};
use crate::passes::{Int64Tensor, Kept, KeptNode, Quantization};
use crate::targets::tidl::{Compilation, Partition};

const FORMAT_VERSION: u32 = 1;

/// The outcome of a conversion. Serialized, this is what `--json` prints.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of this format. Keys may be added without a change to it.
    pub format_version: u32,
    /// The stages that finished.
    pub stages: Vec<StageReport>,
    /// The artifact's inputs. After a failure, those of the last stage that finished.
    pub inputs: Vec<Port>,
    /// Likewise its outputs.
    pub outputs: Vec<Port>,
    /// The same whether a stage ran or came from the cache.
    pub warnings: Vec<Warning>,
    /// `None` on failure.
    pub artifact: Option<Artifact>,
    /// `None` on success.
    pub error: Option<Error>,
    /// What has changed since this output was last built. `None` if it has not been, with this cache.
    pub changes: Option<Vec<String>>,
    /// The nodes that a lower precision was not applied to.
    pub kept_fp32: Vec<KeptNode>,
    /// The tensors that stay INT64, on a target that has it, because they are not proved to fit INT32.
    pub kept_int64: Vec<Int64Tensor>,
    /// In the order of the graph. Only measured for a lower precision, and only for a [`Job::report`](crate::Job::report).
    pub tensor_errors: Vec<TensorError>,
    /// What the `quantize` stage has done, if it has calibrated.
    pub quantization: Option<Quantization>,
    /// For an engine built with `--refit`.
    pub refit: Option<Refit>,
    /// For TIDL.
    pub offload: Option<Offload>,
    /// What the check of the engine, or `--verify`, compared.
    pub verification: Option<Verification>,
}

/// How far a tensor of the prepared graph is from the original's, on one input.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TensorError {
    /// Its name.
    pub tensor: String,
    /// `None` if it is not finite.
    pub relative_error: Option<f64>,
}

/// What `--refit` came to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Refit {
    /// Whether the engine is an earlier one with new weights.
    pub refitted: bool,
    /// Why it was built in full.
    pub reason: Option<String>,
}

/// How much of a model runs on TI's accelerator.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Offload {
    /// By kiln.
    pub predicted: Partition,
    /// `None` unless TI's compiler has run.
    pub compiled: Option<Compilation>,
}

/// What the `verify` stage compared, and what it could not.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verification {
    /// One for each subject and output.
    pub comparisons: Vec<Comparison>,
    /// The checks that did not run, each with its reason.
    pub not_run: Vec<String>,
    /// The engine's median, on the input at opt or the first of the data.
    pub latency_ms: Option<f64>,
}

/// One output of one form of the model, on all inputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Comparison {
    /// `prepared graph`, `engine` or `imported graph`.
    pub subject: String,
    /// `imported graph`, `expected outputs` from the data, or for the unasked check `prepared graph`.
    pub reference: String,
    /// Its name.
    pub output: String,
    /// The inputs that it was compared on.
    pub inputs: Vec<String>,
    /// On the worst of those.
    #[serde(flatten)]
    pub distance: Distance,
    /// The most that it may be off.
    pub tolerance: f64,
    /// Whether it is within that.
    pub passed: bool,
}

/// A stage that finished.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StageReport {
    /// Which one.
    pub name: Stage,
    /// The SHA-256 of all that its result depends on.
    pub key: String,
    /// Whether the result was in the cache.
    pub cached: bool,
    /// How long it took.
    pub seconds: f64,
    /// How often each rewrite rule fired. The rules and their names may change between releases.
    #[serde(default)]
    pub rewrites: BTreeMap<String, usize>,
    /// How many nodes use each operator afterwards. Empty unless the stage gives a graph.
    #[serde(default)]
    pub operators: BTreeMap<String, usize>,
}

/// An input or an output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Port {
    /// Its name in the model.
    pub name: String,
    /// An element type such as `float32`, or a container such as `sequence(float32)`.
    pub dtype: String,
    /// `None` if even the rank is open.
    pub shape: Option<Vec<Extent>>,
}

/// The file that a conversion wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Artifact {
    /// As given in the job.
    pub path: PathBuf,
    /// Of that file, or of the manifest in that folder, which has those of the other files. Empty for an ONNX
    /// file with [`Job::skip_sha256`](crate::Job::skip_sha256).
    pub sha256: String,
    /// Files written beside it: an engine's manifest, external data, a depfile, Triton's files.
    pub companions: Vec<PathBuf>,
    /// The options that `--retry-cheaper` fell back to, as flags. `None` for a build at full effort.
    pub cheaper: Option<String>,
}

/// News of work in progress.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// Work on the named stage starts or resumes.
    Working(&'a str),
    /// The named stage waits for another process, which has the same key or the GPU.
    Waiting(&'a str),
    /// What the builder is doing.
    Phase(&'a str),
    /// The build has overrun its share of the timeout, and starts again with cheaper options.
    Retrying,
    /// A stage is done.
    Finished(&'a StageReport),
    /// Raised by the stage that just finished.
    Warning(&'a Warning),
    /// A line of TensorRT's log, for a job that is [`verbose`](crate::Job::verbose).
    Log(&'a str),
}

/// A model's inputs and outputs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Interface {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

/// What a worker adds to the report.
#[derive(Serialize, Deserialize)]
pub enum Event {
    Finished(Finished),
    /// One that belongs to no stage.
    Warning(Warning),
    Changes(Vec<String>),
    Kept(Box<Kept>),
    TensorErrors(Vec<TensorError>),
    Refit(Refit),
    Offload(Offload),
    Verified(Verification),
    Log(String),
}

/// A stage is done.
#[derive(Serialize, Deserialize)]
pub struct Finished {
    pub stage: StageReport,
    pub interface: Interface,
    pub warnings: Vec<Warning>,
}

impl Report {
    /// The report of a conversion that failed before it began.
    pub fn of_error(error: Error) -> Self {
        Self { error: Some(error), ..Self::empty() }
    }

    pub(crate) fn empty() -> Self {
        let (stages, inputs, outputs, warnings) = Default::default();
        Self {
            format_version: FORMAT_VERSION,
            stages,
            inputs,
            outputs,
            warnings,
            artifact: None,
            error: None,
            changes: None,
            kept_fp32: vec![],
            kept_int64: vec![],
            tensor_errors: vec![],
            quantization: None,
            refit: None,
            offload: None,
            verification: None,
        }
    }

    pub(crate) fn record(&mut self, event: Event, observe: &mut dyn FnMut(Progress)) {
        match event {
            Event::Finished(finished) => self.record_stage(finished, observe),
            Event::Warning(warning) => {
                observe(Progress::Warning(&warning));
                self.warnings.push(warning);
            }
            Event::Changes(changes) => self.changes = Some(changes),
            Event::Kept(kept) => self.record_kept(*kept),
            Event::TensorErrors(errors) => self.tensor_errors = errors,
            Event::Refit(refit) => self.refit = Some(refit),
            Event::Offload(offload) => self.offload = Some(offload),
            Event::Verified(verification) => self.verification = Some(verification),
            Event::Log(text) => text.lines().for_each(|line| observe(Progress::Log(line))),
        }
    }

    /// Each stage fills in one part at most.
    fn record_kept(&mut self, Kept { nodes, quantization, int64, .. }: Kept) {
        self.quantization = quantization.or(self.quantization.take());
        if !nodes.is_empty() {
            self.kept_fp32 = nodes;
        }
        if !int64.is_empty() {
            self.kept_int64 = int64;
        }
    }

    /// A stage may finish twice: after damage is found in the cache, or in a second worker.
    fn record_stage(&mut self, finished: Finished, observe: &mut dyn FnMut(Progress)) {
        let Finished { stage, interface, warnings } = finished;
        (self.inputs, self.outputs) = (interface.inputs, interface.outputs);
        match self.stages.iter_mut().find(|known| known.name == stage.name) {
            Some(_) if stage.cached => {}
            Some(known) => *known = stage,
            None => {
                observe(Progress::Finished(&stage));
                warnings.iter().for_each(|warning| observe(Progress::Warning(warning)));
                self.stages.push(stage);
                self.warnings.extend(warnings);
            }
        }
    }
}

impl Verification {
    pub(crate) fn of_engine(&self) -> impl Iterator<Item = &Comparison> {
        self.comparisons.iter().filter(|comparison| comparison.subject == "engine")
    }

    /// Whether the engine has run, and every output has agreed on every input.
    pub(crate) fn clears_the_engine(&self) -> bool {
        self.not_run.is_empty() && self.of_engine().next().is_some()
    }

    /// A model with dozens of outputs may have as many reasons, and the report has them all.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = Warning> {
        const MAX_SHOWN: usize = 4;
        let hidden = self.not_run.len().saturating_sub(MAX_SHOWN);
        let rest = (hidden > 0).then(|| format!("{hidden} more, which --json lists"));
        let reasons = self.not_run.iter().take(MAX_SHOWN).cloned().chain(rest);
        reasons.map(|why| Warning::new(Code::NotVerified, format!("not verified: {why}")))
    }
}

impl Interface {
    pub fn of(model: &Model) -> Self {
        let port = |name: &String, declared: &Option<Type>| Port {
            name: name.clone(),
            dtype: declared
                .as_ref()
                .map_or("unknown".into(), |t| t.dtype().map_or(t.to_string(), |dtype| dtype.to_string())),
            shape: declared.as_ref().and_then(Type::shape).map(Vec::from),
        };
        Self {
            inputs: model.inputs().map(|(_, input)| port(&input.name, &input.declared)).collect(),
            outputs: model.graph.outputs.iter().map(|output| port(&output.name, &output.declared)).collect(),
        }
    }
}

//! `kiln convert`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgMatches, Args, Command};
use modelkiln::{
    BuilderOptions, Calibration, Error, HardwareCompatibility, Int64, Job, Precision, ProfilingVerbosity,
    Report, Stage, Target, Tolerances, TritonModel,
};

use super::caching::Caching;
use super::edits::EditOptions;
use super::machine::Machine;
use super::samples::Samples;
use super::shapes::ShapeOptions;
use super::tidl::Tidl;
use super::{findings, formats, layers, progress, terminal, values};

#[derive(Args)]
pub struct Convert {
    /// The model: ONNX, a .pt2 from torch.export, or TorchScript
    model: PathBuf,
    /// Where to write the artifact; an engine's manifest goes to OUT.json, and TIDL's is a folder
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// What to produce [default: onnx if OUT ends in .onnx, else tensorrt]
    #[arg(long, ignore_case = true)]
    pub target: Option<Target>,
    /// With --target onnx: prepare as for tensorrt-8.5, tensorrt-10.3, tensorrt-rtx, tidl and so on
    #[arg(long = "for", value_name = "TARGET")]
    prepare_for: Option<String>,
    /// What becomes of INT64 tensors
    #[arg(long, default_value = "auto", value_name = "MODE", ignore_case = true)]
    int64: Int64,
    /// Change the type of an input or output, with a Cast inside; * in NAME stands for any text
    #[arg(long, value_name = "NAME=TYPE", value_parser = values::assignment)]
    io_type: Vec<(String, String)>,
    /// The types of all inputs, as in fp16:chw,int32:chw, or one for all
    #[arg(long, value_name = "TYPE:chw,...", value_delimiter = ',', alias = "inputIOFormats")]
    input_io_formats: Vec<String>,
    /// The same for the outputs
    #[arg(long, value_name = "TYPE:chw,...", value_delimiter = ',', alias = "outputIOFormats")]
    output_io_formats: Vec<String>,
    /// The precision to compute in; fp32 leaves the model's floats as they are, and int8 and fp8 calibrate on --data
    #[arg(long, default_value = "fp32", ignore_case = true, overrides_with_all = ["fp16", "bf16"])]
    precision: Precision,
    /// The same as --precision fp16
    #[arg(long, overrides_with = "bf16")]
    fp16: bool,
    /// The same as --precision bf16
    #[arg(long)]
    bf16: bool,
    /// Leave these in FP32: a node, a tensor or an operator, with * for any text
    #[arg(long, value_name = "PATTERN")]
    keep_fp32: Vec<String>,
    /// The same in trtexec's form, as in *:fp16,head*:fp32
    #[arg(long, value_name = "PATTERN:TYPE,...", value_delimiter = ',', aliases = ["layerPrecisions", "layerOutputTypes"])]
    layer_precisions: Vec<String>,
    /// How the ranges of activations are chosen [default: whichever measures best]
    #[arg(long, value_name = "METHOD", ignore_case = true)]
    calibration: Option<Calibration>,
    /// Take those ranges from a calibration cache of TensorRT's
    #[arg(long, value_name = "FILE")]
    calib: Option<PathBuf>,
    /// Leave these unquantized: a node, a tensor or an operator, with * for any text
    #[arg(long, value_name = "PATTERN")]
    keep_float: Vec<String>,
    /// Compare the result strictly with the original model, and exit with 5 if it differs
    #[arg(long)]
    verify: bool,
    /// For --verify and for quantizing, the most relative error, or share of integers that differ [default: by the precision]
    #[arg(long, value_name = "[OUTPUT=]ERROR", value_parser = values::tolerance)]
    tolerance: Vec<(Option<String>, f64)>,
    /// Leave out legalize, fold, lower, or verify, the check that every engine gets
    #[arg(long, value_name = "STAGE,...", value_delimiter = ',', value_parser = values::optional_stage)]
    skip: Vec<Stage>,
    /// Apply no rewrite after this many, to find a wrong one by bisection
    #[arg(long, value_name = "N")]
    max_rewrites: Option<usize>,
    /// The limit for every stage, or for one [default: 2h for emit, 10m for the others]
    #[arg(long, value_name = "[STAGE=]DURATION", value_parser = values::timeout)]
    timeout: Vec<values::Timeout>,
    /// How long the builder may go without progress or a log line [default: 15m]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    stall_timeout: Option<Duration>,
    /// Write a Make rule that lists every file read
    #[arg(long, value_name = "PATH")]
    depfile: Option<PathBuf>,
    /// Say what has changed since OUT was last built
    #[arg(long)]
    explain: bool,
    /// Print the report on standard output, on failure too
    #[arg(long)]
    pub json: bool,
    /// Show only warnings and errors
    #[arg(short, long)]
    pub quiet: bool,
    /// Show TensorRT's whole log as it builds
    #[arg(short, long)]
    verbose: bool,
    /// Keep the builder's whole log in this file, after a success too
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Write one self-contained page about the conversion, after a failure too
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    #[command(flatten)]
    shapes: ShapeOptions,
    #[command(flatten)]
    edits: EditOptions,
    #[command(flatten)]
    samples: Samples,
    #[command(flatten)]
    caching: Caching,
    #[command(flatten)]
    tensorrt: TensorRtOptions,
    #[command(flatten)]
    tidl: Tidl,
}

#[derive(Args)]
#[command(next_help_heading = "TensorRT")]
struct TensorRtOptions {
    #[command(flatten)]
    machine: Machine,
    /// Load a library of plugins
    #[arg(long, value_name = "LIB")]
    plugin: Vec<PathBuf>,
    /// How hard the builder searches, from 0 to 5
    #[arg(long, value_name = "LEVEL")]
    opt_level: Option<u8>,
    /// The most tactics to time for each choice
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_tactics: Option<u32>,
    /// How many runs of each tactic to average
    #[arg(long, value_name = "N", alias = "avgTiming", value_parser = clap::value_parser!(u32).range(1..))]
    timing_iterations: Option<u32>,
    /// Sources to add or remove, as in -CUDNN,+CUBLAS; names without a sign replace the defaults
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true)]
    tactic_sources: Vec<String>,
    /// The most scratch memory for a layer, as in 2G; a bare number is in MiB
    #[arg(long, value_name = "SIZE", value_parser = values::workspace)]
    workspace: Option<u64>,
    /// On TensorRT 8.5, use the builder for dynamic shapes that is the default from 8.6
    #[arg(long)]
    faster_dynamic_shapes: bool,
    /// Use sparse kernels for weights that have two zeros in every four
    #[arg(long, value_name = "MODE", default_value = "disable", value_parser = ["disable", "enable"])]
    sparsity: String,
    /// The most streams for running layers side by side, beside the engine's own; 0 saves memory
    #[arg(long, value_name = "N", alias = "maxAuxStreams")]
    max_aux_streams: Option<u32>,
    /// What the engine keeps about its layers, for profilers
    #[arg(long, value_name = "LEVEL", default_value = "layer-names-only", ignore_case = true, aliases = ["profilingVerbosity", "nvtxMode"])]
    profiling_verbosity: ProfilingVerbosity,
    /// Without strong typing, prefer lets the builder break an FP32 pin; none is the same as obey
    #[arg(long, value_name = "MODE", default_value = "obey", value_parser = ["obey", "prefer", "none"], alias = "precisionConstraints")]
    precision_constraints: String,
    /// If the build overruns half of the time left, start again with cheaper settings
    #[arg(long)]
    retry_cheaper: bool,
    /// Build a refittable engine, and refit a cached one when only weights have changed
    #[arg(long)]
    refit: bool,
    /// A timing cache to import and update, beside the stored one
    #[arg(long, value_name = "FILE", alias = "timingCacheFile")]
    timing_cache: Option<PathBuf>,
    /// Compute FP32 in full, without rounding products to TF32
    #[arg(long, alias = "noTF32")]
    no_tf32: bool,
    /// To compare with --fp16: only set the builder's flag, with no check for overflow
    #[arg(long, conflicts_with_all = ["precision", "fp16", "bf16"])]
    plain_fp16: bool,
    /// Build for this DLA core, with the GPU for the layers that it lacks
    #[arg(long, value_name = "N")]
    dla_core: Option<u32>,
    /// Make the engine run on other GPUs too
    #[arg(long, value_name = "LEVEL", ignore_case = true)]
    hardware_compatibility: Option<HardwareCompatibility>,
    /// Make the engine run on later releases of the same major version
    #[arg(long)]
    version_compatible: bool,
    /// For TensorRT-RTX, the GPUs to build for, as in 8.6,8.9
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = values::compute_capability)]
    compute_capability: Vec<u32>,
    /// Also put the engine into this Triton model repository, with a config.pbtxt
    #[arg(long, value_name = "DIR")]
    triton_repo: Option<PathBuf>,
    /// The model's name there [default: that of OUT, without its extension]
    #[arg(long, value_name = "NAME", requires = "triton_repo")]
    triton_name: Option<String>,
    /// Its version there [default: 1]
    #[arg(long, value_name = "N", requires = "triton_repo")]
    triton_version: Option<u32>,
}

impl Convert {
    /// The options on their own, for those who take them from elsewhere than the command line.
    pub fn command() -> Command {
        Self::augment_args(Command::new("convert").no_binary_name(true).args_override_self(true))
    }

    pub fn run(self, matches: &ArgMatches) -> Result<(), Error> {
        let convert = |mut job: Job| {
            // Only the JSON shows it.
            job.skip_sha256 = !self.json;
            let mut display = progress::Display::new(Stage::Import.name(), self.quiet);
            Ok(super::kiln()?.convert(&job, |progress| display.show(progress)))
        };
        let report = self.job(matches).and_then(convert).unwrap_or_else(Report::of_error);
        let explanation = self.explain.then(|| findings::explanation(&report)).into_iter().flatten();
        explanation
            .chain(findings::all(&report).into_iter().filter(|_| !self.quiet))
            .for_each(terminal::note);
        if let Some(artifact) = report.artifact.as_ref().filter(|_| !self.quiet) {
            terminal::note(format_args!("wrote {}", artifact.path.display()));
        }
        if self.json {
            terminal::print_json(&report);
        }
        report.error.map_or(Ok(()), Err)
    }

    pub fn job(&self, matches: &ArgMatches) -> Result<Job, Error> {
        let mut job = Job::new(&self.model, &self.output);
        job.target = self.target.unwrap_or(job.target);
        job.prepare_for.clone_from(&self.prepare_for);
        job.shapes = self.shapes.resolve(matches)?;
        job.edits = self.edits.resolve();
        job.int64 = self.int64;
        job.io_types.extend(self.io_type.iter().cloned());
        job.precision = match () {
            () if self.fp16 => Precision::Fp16,
            () if self.bf16 => Precision::Bf16,
            () => self.precision,
        };
        job.keep_fp32.clone_from(&self.keep_fp32);
        job.keep_fp32.extend(layers::kept_in_fp32(
            &self.layer_precisions,
            job.precision,
            self.tensorrt.plain_fp16,
        )?);
        job.input_types = formats::types(&self.input_io_formats)?;
        job.output_types = formats::types(&self.output_io_formats)?;
        job.verbose = self.verbose;
        job.log.clone_from(&self.log);
        job.report.clone_from(&self.report);
        job.data = self.samples.resolve();
        job.verify = self.verify.then(|| self.tolerances());
        job.quantization.calibration = self.calibration;
        job.quantization.cache_file.clone_from(&self.calib);
        job.quantization.keep_float.clone_from(&self.keep_float);
        if !self.verify || matches!(job.precision, Precision::Int8 | Precision::Fp8) {
            job.quantization.tolerances = self.tolerances();
        }
        job.skip.extend(&self.skip);
        job.max_rewrites = self.max_rewrites;
        job.builder = self.tensorrt.builder_options();
        job.plugins.clone_from(&self.tensorrt.plugin);
        job.tensorrt = self.tensorrt.machine.tensorrt();
        job.device = self.tensorrt.machine.device;
        job.retry_cheaper = self.tensorrt.retry_cheaper;
        job.timing_cache.clone_from(&self.tensorrt.timing_cache);
        job.triton = self.tensorrt.triton(&job);
        job.tidl = self.tidl.options();
        job.depfile.clone_from(&self.depfile);
        self.caching.apply(&mut job)?;
        job.timeouts = values::timeouts(&self.timeout);
        job.timeouts.stall = self.stall_timeout.unwrap_or(job.timeouts.stall);
        Ok(job)
    }

    fn tolerances(&self) -> Tolerances {
        let mut tolerances = Tolerances::default();
        for (output, error) in &self.tolerance {
            match output {
                Some(name) => _ = tolerances.outputs.insert(name.clone(), *error),
                None => tolerances.floats = Some(*error),
            }
        }
        tolerances
    }
}

impl TensorRtOptions {
    fn triton(&self, job: &Job) -> Option<TritonModel> {
        let stem = job.output.file_stem().unwrap_or_default().to_string_lossy();
        let mut model =
            TritonModel::new(self.triton_repo.as_ref()?, self.triton_name.as_deref().unwrap_or(&stem));
        model.version = self.triton_version.unwrap_or(model.version);
        Some(model)
    }

    fn builder_options(&self) -> BuilderOptions {
        let mut options = BuilderOptions::default();
        options.opt_level = self.opt_level;
        options.max_tactics = self.max_tactics;
        options.tactic_sources.clone_from(&self.tactic_sources);
        options.timing_iterations = self.timing_iterations;
        options.workspace = self.workspace;
        options.faster_dynamic_shapes = self.faster_dynamic_shapes;
        options.no_tf32 = self.no_tf32;
        options.refit = self.refit;
        options.plain_fp16 = self.plain_fp16;
        options.dla_core = self.dla_core;
        options.hardware_compatibility = self.hardware_compatibility;
        options.version_compatible = self.version_compatible;
        options.compute_capabilities.clone_from(&self.compute_capability);
        options.sparsity = self.sparsity == "enable";
        options.max_aux_streams = self.max_aux_streams;
        options.profiling_verbosity = self.profiling_verbosity;
        options.prefer_precision_constraints = self.precision_constraints == "prefer";
        options
    }
}

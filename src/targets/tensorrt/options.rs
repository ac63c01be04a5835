//! The builder's options, and what they come to on the release that is loaded.

use serde::{Deserialize, Serialize};

use super::Release;
use super::ffi::{Config, Setting};
use crate::diagnostic::{Code, Error, Result, Warning, join};

const TACTIC_SOURCES: [&str; 5] =
    ["CUBLAS", "CUBLAS_LT", "CUDNN", "EDGE_MASK_CONVOLUTIONS", "JIT_CONVOLUTIONS"];

/// Options of TensorRT's builder. Each is part of the engine's key, and of no other stage's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct BuilderOptions {
    /// How hard the builder searches, from 0 to 5.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opt_level: Option<u8>,
    /// The most tactics to time for each choice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tactics: Option<u32>,
    /// How many runs of each tactic to average.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timing_iterations: Option<u32>,
    /// Sources to add (`+CUDNN`) or remove (`-CUDNN`). Names without a sign replace the defaults.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tactic_sources: Vec<String>,
    /// The most scratch memory that a layer may use, in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<u64>,
    /// On TensorRT 8.5, use the builder for dynamic shapes that became the default in 8.6.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub faster_dynamic_shapes: bool,
    /// Compute FP32 in full, where TensorRT would round the operands of products to TF32.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_tf32: bool,
    /// Let the builder choose FP16 for any layer, with no check for overflow. It is there to compare with.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub plain_fp16: bool,
    /// Build for this DLA core, with the GPU for the layers that it lacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dla_core: Option<u32>,
    /// Make the engine run on other GPUs too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hardware_compatibility: Option<HardwareCompatibility>,
    /// Make the engine run on later TensorRT releases of the same major version.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub version_compatible: bool,
    /// For TensorRT-RTX, the compute capabilities to build for, such as 89 for 8.9.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub compute_capabilities: Vec<u32>,
    /// Let the builder use sparse kernels for weights that have two zeros in every four.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sparsity: bool,
    /// The most streams on which the engine may run layers side by side, beside its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_aux_streams: Option<u32>,
    /// How much the engine says of its layers to profilers and inspectors.
    #[serde(skip_serializing_if = "ProfilingVerbosity::is_default")]
    pub profiling_verbosity: ProfilingVerbosity,
    /// Without strong typing, let the builder break an FP32 pin that it has no kernel for, with a warning.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub prefer_precision_constraints: bool,
    /// Build a refittable engine, and refit a cached one when only weights have changed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub refit: bool,
}

/// What an engine keeps about its layers. The aliases are trtexec's spellings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ProfilingVerbosity {
    /// Nothing.
    None,
    /// Their names.
    #[default]
    #[value(aliases = ["layer_names_only", "default"])]
    LayerNamesOnly,
    /// Also their types, formats and tactics.
    #[value(alias = "verbose")]
    Detailed,
}

impl ProfilingVerbosity {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }

    fn setting(self) -> Option<Setting<'static>> {
        match self {
            Self::None => Some(Setting::Verbosity("kNONE")),
            Self::LayerNamesOnly => None,
            Self::Detailed => Some(Setting::Verbosity("kDETAILED")),
        }
    }
}

/// The GPUs that an engine runs on, beyond the model that it was built on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum HardwareCompatibility {
    /// Any of compute capability 8.0 or later.
    #[value(name = "ampere+")]
    #[serde(rename = "ampere+")]
    AmperePlus = 1,
    /// Any of the same compute capability.
    SameComputeCapability = 2,
}

impl BuilderOptions {
    /// Checks what does not depend on the release, and spells each tactic source one way.
    pub(crate) fn normalized(mut self) -> Result<Self> {
        for source in &mut self.tactic_sources {
            *source = source.trim().to_ascii_uppercase().replace("CUBLASLT", "CUBLAS_LT");
            if !TACTIC_SOURCES.contains(&source.trim_start_matches(['+', '-'])) {
                return Err(Error::usage(Code::InvalidOption, format!("`{source}` is not a tactic source"))
                    .hint(format!(
                        "use {}, each with + to add it or - to remove it",
                        join(TACTIC_SOURCES, ", ")
                    )));
            }
        }
        self.compute_capabilities.sort_unstable();
        self.compute_capabilities.dedup();
        match self.opt_level {
            Some(level @ 6..) => {
                Err(Error::usage(Code::InvalidOption, format!("there is no optimization level {level}"))
                    .hint("use 0 to 5"))
            }
            _ => Ok(self),
        }
    }

    /// An option that only concerns speed, memory or profiling is dropped with a warning where the release
    /// lacks it. One that decides where the engine can run is an error there.
    pub(super) fn apply(&self, config: &Config, release: Release, warnings: &mut Vec<Warning>) -> Result<()> {
        let mut ignored = |option: &str| {
            warnings.push(Warning::new(
                Code::OptionIgnored,
                format!("{release} has no {option}, so it is ignored"),
            ))
        };
        let budget = [
            ("--opt-level", self.opt_level.map(|level| Setting::OptimizationLevel(level.into()))),
            ("--max-tactics", self.max_tactics.map(Setting::MaxTactics)),
            ("--timing-iterations", self.timing_iterations.map(Setting::TimingIterations)),
            ("--workspace", self.workspace.map(Setting::Workspace)),
            (
                "--faster-dynamic-shapes",
                self.faster_dynamic_shapes.then_some(Setting::Preview("kFASTER_DYNAMIC_SHAPES_0805")),
            ),
            ("--sparsity", self.sparsity.then_some(Setting::Flag("kSPARSE_WEIGHTS", true))),
            ("--max-aux-streams", self.max_aux_streams.map(Setting::MaxAuxStreams)),
            ("--profiling-verbosity", self.profiling_verbosity.setting()),
        ];
        for (option, _) in
            budget.into_iter().filter(|(_, setting)| setting.is_some_and(|setting| !config.set(setting)))
        {
            ignored(option);
        }
        if !self.tactic_sources.is_empty() {
            let replaces = self.tactic_sources.iter().any(|source| !source.starts_with(['+', '-']));
            let mut mask = if replaces { 0 } else { config.tactic_sources() };
            for source in &self.tactic_sources {
                let name = source.trim_start_matches(['+', '-']);
                match (config.abi().get(&format!("TacticSource::k{name}")), source.starts_with('-')) {
                    (Some(bit), true) => mask &= !(1 << bit),
                    (Some(bit), false) => mask |= 1 << bit,
                    (None, _) => ignored(&format!("tactic source {name}")),
                }
            }
            config.set(Setting::TacticSources(mask));
        }

        warnings.extend(self.plain_fp16.then(|| {
            Warning::new(
                Code::Fp16OverflowRisk,
                "with --plain-fp16, the builder uses FP16 wherever it is faster, even if that overflows",
            )
            .hint("use --fp16 for an engine to deploy")
        }));

        let has_level =
            |level| level == HardwareCompatibility::AmperePlus || (release.major, release.minor) >= (10, 9);
        let demands = [
            ("--refit", self.refit.then(|| config.set(Setting::Flag("kREFIT", true)))),
            ("--plain-fp16", self.plain_fp16.then(|| config.set(Setting::Flag("kFP16", true)))),
            ("--no-tf32", self.no_tf32.then(|| config.set(Setting::Flag("kTF32", false)))),
            (
                "--version-compatible",
                self.version_compatible.then(|| config.set(Setting::Flag("kVERSION_COMPATIBLE", true))),
            ),
            (
                "--hardware-compatibility",
                self.hardware_compatibility.map(|l| has_level(l) && config.set(Setting::Hardware(l as u32))),
            ),
            ("--dla-core", self.dla_core.map(|core| config.set(Setting::Dla(core)))),
            (
                "--compute-capability",
                Some(&self.compute_capabilities)
                    .filter(|c| !c.is_empty())
                    .map(|c| config.set(Setting::Capabilities(c))),
            ),
        ];
        match demands.into_iter().find(|(_, is_met)| *is_met == Some(false)) {
            Some((option, _)) => Err(Error::toolchain(
                Code::ToolchainMismatch,
                format!("{release} cannot meet {option} as given, on this machine"),
            )),
            None => Ok(()),
        }
    }
}

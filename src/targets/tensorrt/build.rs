//! Builds an engine from a prepared ONNX file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::ffi::{self, Builder, Network, Setting, Severity};
use super::{BuilderOptions, Flavor, Release, Timings, Toolchain, precision};
use crate::diagnostic::{Code, Error, Result, Warning, name_list, shell_word};
use crate::graph::{DType, Model, Op};
use crate::profile::{InputProfile, Profiles, Triple};
use crate::worker::Channel;

pub struct Request<'a> {
    /// `model`, written out.
    pub file: &'a Path,
    pub model: &'a Model,
    pub profiles: &'a Profiles,
    pub options: &'a BuilderOptions,
    pub plugins: &'a [PathBuf],
}

/// An engine's interface, as TensorRT sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Built {
    pub inputs: Vec<Binding>,
    pub outputs: Vec<Binding>,
    /// What the builder was given for each dynamic input: sizes, or values for a shape tensor.
    pub profiles: Vec<BTreeMap<String, ProfileBounds>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Binding {
    pub name: String,
    pub dtype: String,
    /// -1 where it is dynamic.
    pub shape: Vec<i64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_shape_tensor: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProfileBounds {
    pub min: Vec<i64>,
    pub opt: Vec<i64>,
    pub max: Vec<i64>,
}

impl Binding {
    fn needs_bounds(&self) -> bool {
        self.is_shape_tensor || self.shape.contains(&-1)
    }
}

impl Release {
    /// Whether an engine whose sizes depend on data only loads with a profile, even an empty one.
    pub fn needs_empty_profile(self) -> bool {
        self.flavor == Flavor::TensorRt && self.major == 8
    }
}

/// A model that is parsed and configured, with all but the slow part done.
pub struct Build<'a> {
    release: Release,
    builder: Builder<'a>,
    network: Network<'a>,
    config: ffi::Config,
    interface: Built,
}

impl Build<'_> {
    pub fn timings(&self) -> Option<Timings> {
        Timings::new(self.config)
    }

    pub fn build(self, timings: Option<&Timings>, warnings: &mut Vec<Warning>) -> Result<(Bytes, Built)> {
        Channel::phase("building");
        timings.inspect(|timings| _ = timings.attach());
        // An error line alone means nothing: builds that succeed log some too.
        let engine = self.builder.build(&self.network, &self.config).ok_or_else(|| {
            Error::builder(Code::BuildFailed, format!("{} could not build the engine", self.release))
                .details(ffi::take_log(Severity::Error))
                .hint("--target onnx with --for writes the model that it was given")
        })?;
        let lines = ffi::take_log(Severity::Warning).into_iter().filter(|line| !is_noise(line));
        warnings.extend(
            lines.map(|line| Warning::new(Code::BuilderWarning, format!("{}: {line}", self.release.flavor))),
        );
        Ok((engine, self.interface))
    }
}

impl Toolchain {
    pub fn prepare(&self, request: &Request, warnings: &mut Vec<Warning>) -> Result<Build<'_>> {
        Channel::phase("creating the builder");
        self.load_plugins(request.plugins)?;
        let builder = self.library.builder().ok_or_else(|| {
            Error::toolchain(Code::ToolchainBroken, format!("{} cannot start its builder", self.release))
                .details(ffi::take_log(Severity::Error))
                .hint("`kiln doctor` checks the libraries and the driver")
        })?;
        let config = builder.config();
        request.options.apply(&config, self.release, warnings)?;

        let is_quantized = request.model.graph.all_nodes().iter().any(|node| node.op == Op::DequantizeLinear);
        Channel::phase("parsing the model");
        let is_strongly_typed = self.release.is_strongly_typed(request.options);
        if is_quantized && !is_strongly_typed {
            // Only a permission: the model's own Quantize and Dequantize nodes say what is INT8.
            config.set(Setting::Flag("kINT8", true));
        }
        let network = builder.network(is_strongly_typed);
        network.parse(request.file).map_err(|faults| self.refusal(request.model, &faults))?;
        if !is_strongly_typed {
            precision::follow_types(request, &config, &network, self.release, warnings)?;
        }
        let (inputs, outputs) = (network.inputs(), network.outputs());
        warnings.extend(changed_bindings(request.model, inputs.iter().chain(&outputs)));
        let bound = |profile: &Vec<InputProfile>| {
            self.add_profile(&builder, &config, &inputs, profile, request.profiles)
        };
        let profiles = request.profiles.each.iter().map(bound).collect::<Result<_>>()?;
        if self.only_data_decides_sizes(&network) {
            // As from trtexec, such an engine gets a profile although no input needs one.
            if request.profiles.each.len() <= 1 {
                config.add_profile(&builder.profile());
            }
            // Else its one profile would limit it to one context. From 10, all contexts share theirs.
            if self.release.needs_empty_profile() {
                config.set(Setting::Preview("kPROFILE_SHARING_0806"));
            }
        }
        Ok(Build {
            release: self.release,
            builder,
            network,
            config,
            interface: Built { inputs, outputs, profiles },
        })
    }

    /// As after NonZero or NonMaxSuppression in a model whose inputs are static.
    fn only_data_decides_sizes(&self, network: &Network) -> bool {
        let has_dynamic_output = || network.outputs().iter().any(|output| output.shape.contains(&-1));
        let has_dynamic_layer = || network.layers().iter().any(ffi::Layer::has_dynamic_output);
        !network.inputs().iter().any(Binding::needs_bounds)
            && if self.release.needs_empty_profile() { has_dynamic_layer() } else { has_dynamic_output() }
    }

    fn add_profile(
        &self,
        builder: &Builder,
        config: &ffi::Config,
        inputs: &[Binding],
        profile: &[InputProfile],
        all: &Profiles,
    ) -> Result<BTreeMap<String, ProfileBounds>> {
        let (handle, mut given) = (builder.profile(), BTreeMap::new());
        let rejected = || {
            Error::builder(Code::BuildFailed, format!("{} rejects the profile", self.release))
                .details(ffi::take_log(Severity::Error))
        };
        for input in inputs.iter().filter(|input| input.needs_bounds()) {
            let triples = bounds(input, profile, all)?;
            let [min, opt, max] =
                [0, 1, 2].map(|point| triples.iter().map(|triple| triple[point]).collect::<Vec<_>>());
            if !handle.set(&input.name, input.is_shape_tensor, [&min, &opt, &max]) {
                return Err(rejected().details([format!("`{}` spans {min:?} to {max:?}", input.name)]));
            }
            given.insert(input.name.clone(), ProfileBounds { min, opt, max });
        }
        // A static model needs no profile, but callers that select the nth must find one.
        let is_needed = !given.is_empty() || all.each.len() > 1;
        if is_needed && !config.add_profile(&handle) { Err(rejected()) } else { Ok(given) }
    }

    fn refusal(&self, model: &Model, faults: &[ffi::ParserFault]) -> Error {
        let node = |fault: &ffi::ParserFault| model.graph.nodes.get(fault.node?);
        let line = |fault: &ffi::ParserFault| match node(fault) {
            Some(node) if lacks_plugin(fault) => {
                format!(
                    "{}: the operator {} is neither built in nor a loaded plugin",
                    node.describe(&model.values),
                    node.op
                )
            }
            Some(node) => format!("{}: {}", node.describe(&model.values), fault.description),
            None => fault.description.clone(),
        };
        let lines = if faults.is_empty() {
            ffi::take_log(Severity::Error)
        } else {
            faults.iter().map(line).collect()
        };
        let error = Error::builder(Code::ParserRejected, format!("{} cannot parse the model", self.release))
            .details(lines.iter().take(12));
        if !faults.iter().any(lacks_plugin) {
            return error;
        }
        // Older parsers stop at the first, and each further one would cost the user another try.
        let is_named = |op: &str| faults.iter().filter_map(node).any(|node| node.op.name() == op);
        let custom = model.graph.all_nodes().into_iter().filter(|node| !node.op.domain().is_empty());
        let others: BTreeSet<_> = custom.map(|node| node.op.name()).filter(|op| !is_named(op)).collect();
        error
            .details(
                (!others.is_empty())
                    .then(|| format!("also from outside the standard: {}", name_list(others))),
            )
            .hint("load a plugin for it with --plugin LIB, or export the model without it")
    }
}

fn lacks_plugin(fault: &ffi::ParserFault) -> bool {
    fault.description.contains("Plugin not found")
}

/// TensorRT has the last word on which inputs are shape tensors.
fn bounds(input: &Binding, profile: &[InputProfile], all: &Profiles) -> Result<Vec<Triple>> {
    let (name, bound) = (&input.name, profile.iter().find(|bound| bound.name == input.name));
    let bounds = match input.is_shape_tensor {
        true => bound.and_then(|bound| bound.values.clone()).or_else(|| {
            let (&(lo, hi), count) =
                (all.ranges.get(name)?, usize::try_from(input.shape.iter().product::<i64>()).ok()?);
            Some(vec![[lo, lo.midpoint(hi), hi]; count])
        }),
        false => bound.and_then(|bound| bound.axes.clone()?.into_iter().collect()),
    };
    bounds.ok_or_else(|| {
        Error::refused(
            Code::MissingBounds,
            format!("TensorRT needs bounds for `{name}`, whose values decide a shape"),
        )
        .hint(format!("give it a fixed size, and add --range {}", shell_word(&format!("{name}=LO..HI"))))
    })
}

/// Callers fill buffers by the model's names and types, so any difference must be heard of.
fn changed_bindings<'a>(model: &Model, bindings: impl Iterator<Item = &'a Binding> + Clone) -> Vec<Warning> {
    let inputs = model.inputs().map(|(_, input)| (&input.name, &input.declared));
    let ports = inputs.chain(model.graph.outputs.iter().map(|output| (&output.name, &output.declared)));
    let change = |(name, declared): (&String, &Option<crate::graph::Type>)| {
        let dtype = declared.as_ref().and_then(|declared| declared.dtype()).map(DType::name);
        match bindings.clone().find(|binding| binding.name == *name) {
            Some(binding) if dtype.is_none_or(|dtype| dtype == binding.dtype) => None,
            Some(binding) => Some(Warning::new(
                Code::BindingChanged,
                format!("TensorRT binds `{name}` as {}, not {}", binding.dtype, dtype?),
            )),
            None => {
                Some(Warning::new(Code::BindingChanged, format!("the engine has no binding named `{name}`")))
            }
        }
    };
    ports.filter_map(change).collect()
}

/// Warnings that say nothing about this engine, or that kiln has already settled.
fn is_noise(line: &str) -> bool {
    const NOISE: &[&str] = &[
        "Make sure input",
        "Make sure output",
        "has been generated with INT64 weights",
        "DataType is determined at build time",
        "kFASTER_DYNAMIC_SHAPES_0805 can help",
        // These frame the lines that say which weights overflow or vanish in FP16, and those stay.
        "encountered issues when converting weights",
        "If this is not the desired behavior",
        "Check verbose logs for the list of affected weights",
        "Detected subnormal FP16 values",
        "Myelin graph with multiple dynamic values",
    ];
    // The last of those goes on with a line for each dimension: its name, or a formula.
    NOISE.iter().any(|noise| line.contains(noise)) || !line.contains(' ') || line.starts_with('(')
}

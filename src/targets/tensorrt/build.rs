//! Builds an engine from a prepared ONNX file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::ffi::{self, Builder, Network, Parser, Setting, Severity};
use super::{BuilderOptions, Flavor, Release, Timings, Toolchain, failure, precision};
use crate::diagnostic::{Code, Error, Result, Warning, shell_word};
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
    model: &'a Model,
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
        let engine = self
            .builder
            .build(&self.network, &self.config)
            .ok_or_else(|| failure::of_builder(self.release, self.model, &ffi::take_log(Severity::Error)))?;
        let lines = ffi::take_log(Severity::Warning)
            .into_iter()
            .filter(|line| !is_noise(line) && !failure::is_irrelevant(self.release, line));
        warnings.extend(
            lines.map(|line| Warning::new(Code::BuilderWarning, format!("{}: {line}", self.release.flavor))),
        );
        Ok((engine, self.interface))
    }
}

impl Toolchain {
    pub fn prepare<'a>(&'a self, request: &Request<'a>, warnings: &mut Vec<Warning>) -> Result<Build<'a>> {
        Channel::phase("creating the builder");
        self.occupy_gpu()?;
        self.load_plugins(request.plugins)?;
        let builder = self.library.builder().ok_or_else(|| {
            Error::toolchain(Code::ToolchainBroken, format!("{} cannot start its builder", self.release))
                .details(ffi::take_log(Severity::Error))
                .hint("`kiln doctor` checks the libraries and the driver")
        })?;
        self.register_plugins(&builder, warnings);
        let config = builder.config();
        request.options.apply(&config, self.release, warnings)?;

        let is_quantized = has(request.model, Op::DequantizeLinear);
        Channel::phase("parsing the model");
        let is_strongly_typed = self.release.is_strongly_typed(request.options);
        if is_quantized && !is_strongly_typed {
            // Only a permission: the model's own Quantize and Dequantize nodes say what is INT8.
            config.set(Setting::Flag("kINT8", true));
        }
        let network = builder.network(is_strongly_typed);
        let parser = self.parse(request, &network)?;
        if request.options.version_compatible {
            self.library.expose_lean_runtime();
            self.embed_plugins(&parser, &builder, &config)?;
        }
        warnings.extend(precision::idle_dla(request));
        if !is_strongly_typed {
            precision::follow_types(request, &config, &network, self.release, warnings)?;
        }
        let (inputs, outputs) = (network.inputs(), network.outputs());
        warnings.extend(changed_bindings(request.model, inputs.iter().chain(&outputs)));
        let bound = |profile: &Vec<InputProfile>| {
            self.add_profile(&builder, &config, &inputs, profile, request.profiles)
        };
        let profiles = request.profiles.each.iter().map(bound).collect::<Result<_>>()?;
        self.add_empty_profile(&builder, &config, &network, request.profiles);
        Ok(Build {
            release: self.release,
            model: request.model,
            builder,
            network,
            config,
            interface: Built { inputs, outputs, profiles },
        })
    }

    /// As from trtexec, an engine gets a profile if its sizes depend on data, as after a NonZero,
    /// although no input needs one.
    fn add_empty_profile(&self, builder: &Builder, config: &ffi::Config, network: &Network, all: &Profiles) {
        let has_dynamic_size = || match self.release.needs_empty_profile() {
            true => network.layers().iter().any(ffi::Layer::has_dynamic_output),
            false => network.outputs().iter().any(|output| output.shape.contains(&-1)),
        };
        if network.inputs().iter().any(Binding::needs_bounds) || !has_dynamic_size() {
            return;
        }
        if all.each.len() <= 1 {
            config.add_profile(&builder.profile());
        }
        // Else its one profile would limit it to one context. From 10, all contexts share theirs.
        if self.release.needs_empty_profile() {
            config.set(Setting::Preview("kPROFILE_SHARING_0806"));
        }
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
                .details(failure::relevant(self.release, &ffi::take_log(Severity::Error)))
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

    fn parse(&self, request: &Request, network: &Network) -> Result<Parser> {
        let Request { file, model, .. } = *request;
        let failure = |faults: Vec<_>| {
            failure::of_parser(self.release, model, &faults, &ffi::take_log(Severity::Error))
        };
        let parser = network.parser().ok_or_else(|| failure(vec![]))?;
        if has(model, Op::RoiAlign) {
            self.library.stand_in_for_vc_plugins();
        }
        parser.parse(file).map_err(failure).map(|()| parser)
    }
}

fn has(model: &Model, op: Op) -> bool {
    model.graph.all_nodes().iter().any(|node| node.op == op)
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

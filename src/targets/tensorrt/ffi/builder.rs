//! The builder, and the objects that it hands out.

use std::ffi::c_char;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::{Abi, Dims, Library, Object, Parser, Pointer, call, callbacks, from_c, plugins, to_c};
use crate::graph::DType;
use crate::targets::tensorrt::Binding;

const DATA_TYPES: [(&str, DType); 9] = [
    ("DataType::kFLOAT", DType::F32),
    ("DataType::kHALF", DType::F16),
    ("DataType::kINT8", DType::I8),
    ("DataType::kINT32", DType::I32),
    ("DataType::kBOOL", DType::Bool),
    ("DataType::kUINT8", DType::U8),
    ("DataType::kFP8", DType::F8E4M3Fn),
    ("DataType::kBF16", DType::BF16),
    ("DataType::kINT64", DType::I64),
];

/// Timings from another kind of GPU would choose the wrong tactics.
const IGNORE_MISMATCH: bool = false;

pub struct Builder<'a>(Object, &'a Library);
pub struct Network<'a>(Object, &'a Library);
pub struct Profile(Object);
pub struct Layer(Object);

#[derive(Clone, Copy)]
pub struct TimingCache(Object);

#[derive(Clone, Copy)]
pub struct Config {
    config: Object,
    builder: Object,
}

#[derive(Clone, Copy)]
pub enum Setting<'a> {
    /// A member of `BuilderFlag`, and whether it is on.
    Flag(&'a str, bool),
    /// A member of `PreviewFeature`, to turn on.
    Preview(&'a str),
    OptimizationLevel(u32),
    MaxTactics(u32),
    TimingIterations(u32),
    TacticSources(u32),
    Workspace(u64),
    MaxAuxStreams(u32),
    /// A member of `ProfilingVerbosity`.
    Verbosity(&'a str),
    Hardware(u32),
    Dla(u32),
    Capabilities(&'a [u32]),
}

impl Library {
    pub fn builder(&self) -> Option<Builder<'_>> {
        self.expose_companions();
        Some(Builder(self.create("createInferBuilder_INTERNAL")?, self))
    }
}

impl<'a> Builder<'a> {
    pub fn config(&self) -> Config {
        let config = self.made(call!(self.0, "VBuilder::createBuilderConfig", () -> Pointer));
        if config.abi.has("VBuilderConfig::setProgressMonitor") {
            call!(config, "VBuilderConfig::setProgressMonitor", (callbacks::progress_monitor() => Pointer));
        }
        Config { config, builder: self.0 }
    }

    /// For a library that lists its plugins. False if none was registered.
    pub fn register_plugins(&self, library: &Path) -> bool {
        plugins::register(self.0, "VBuilder::getPluginRegistry", library)
    }

    /// In a strongly typed network the model's types decide precision, and not the builder.
    pub fn network(&self, is_strongly_typed: bool) -> Network<'a> {
        let bit = |flag| self.0.abi.get(&format!("NetworkDefinitionCreationFlag::{flag}"));
        let bit = bit("kSTRONGLY_TYPED").filter(|_| is_strongly_typed).or(bit("kEXPLICIT_BATCH"));
        Network(
            self.made(
                call!(self.0, "VBuilder::createNetworkV2", (bit.map_or(0, |bit| 1 << bit) => u32) -> Pointer),
            ),
            self.1,
        )
    }

    pub fn profile(&self) -> Profile {
        Profile(self.made(call!(self.0, "VBuilder::createOptimizationProfile", () -> Pointer)))
    }

    pub fn build(&self, network: &Network, config: &Config) -> Option<Bytes> {
        let plan = call!(self.0, "VBuilder::buildSerializedNetwork", (network.0.pointer => Pointer, config.config.pointer => Pointer) -> Pointer);
        Some(self.0.wrap(plan)?.host_memory()).filter(|engine| !engine.is_empty())
    }

    fn made(&self, pointer: Pointer) -> Object {
        self.0.wrap(pointer).expect("TensorRT ran out of memory for a small object")
    }
}

impl Config {
    pub fn abi(&self) -> &'static Abi {
        self.config.abi
    }

    /// False if the release lacks the setting, or rejects it.
    pub fn set(&self, setting: Setting) -> bool {
        let config = self.config;
        let set = |method, value: u32| {
            config.abi.has(method).then(|| call!(config, method, (value => u32))).is_some()
        };
        match setting {
            Setting::Flag(name, is_on) => {
                let method = if is_on { "VBuilderConfig::setFlag" } else { "VBuilderConfig::clearFlag" };
                config.abi.get(&format!("BuilderFlag::{name}")).is_some_and(|flag| set(method, flag))
            }
            Setting::Preview(name) => {
                let enable = |feature| call!(config, "VBuilderConfig::setPreviewFeature", (feature => u32, true => bool));
                config.abi.get(&format!("PreviewFeature::{name}")).map(enable).is_some()
            }
            Setting::OptimizationLevel(level) => set("VBuilderConfig::setBuilderOptimizationLevel", level),
            Setting::MaxTactics(count) => set("VBuilderConfig::setMaxNbTactics", count.min(i32::MAX as u32)),
            Setting::TimingIterations(count) => {
                set("VBuilderConfig::setAvgTimingIterations", count.min(i32::MAX as u32))
            }
            Setting::MaxAuxStreams(count) => {
                set("VBuilderConfig::setMaxAuxStreams", count.min(i32::MAX as u32))
            }
            Setting::Verbosity(name) => (config.abi.get(&format!("ProfilingVerbosity::{name}")))
                .is_some_and(|level| set("VBuilderConfig::setProfilingVerbosity", level)),
            Setting::Hardware(level) => set("VBuilderConfig::setHardwareCompatibilityLevel", level),
            Setting::TacticSources(mask) => {
                call!(config, "VBuilderConfig::setTacticSources", (mask => u32) -> bool)
            }
            Setting::Workspace(bytes) => {
                const WORKSPACE: i32 = 0;
                call!(config, "VBuilderConfig::setMemoryPoolLimit", (WORKSPACE => i32, bytes as usize => usize));
                true
            }
            Setting::Dla(core) => {
                const DLA: u32 = 1;
                i64::from(core) < call!(self.builder, "VBuilder::getNbDLACores", () -> i32).into()
                    && set("VBuilderConfig::setDefaultDeviceType", DLA)
                    && set("VBuilderConfig::setDLACore", core)
                    && self.set(Setting::Flag("kGPU_FALLBACK", true))
            }
            Setting::Capabilities(list) => {
                let add = |(index, &capability)| call!(config, "VBuilderConfig::setComputeCapability", (capability => u32, index as i32 => i32) -> bool);
                config.abi.has("VBuilderConfig::setNbComputeCapabilities")
                    && call!(config, "VBuilderConfig::setNbComputeCapabilities", (list.len() as i32 => i32) -> bool)
                    && list.iter().enumerate().all(add)
            }
        }
    }

    /// Puts these libraries into the engine.
    pub fn embed_plugins(&self, libraries: &[PathBuf]) {
        let path = |library: &PathBuf| to_c(library.as_os_str().as_encoded_bytes()).into_raw().cast_const();
        let paths = libraries.iter().map(path).collect::<Vec<_>>().leak();
        call!(self.config, "VBuilderConfig::setPluginsToSerialize", (paths.as_ptr() => *const *const c_char, paths.len() as i32 => i32));
    }

    pub fn tactic_sources(&self) -> u32 {
        call!(self.config, "VBuilderConfig::getTacticSources", () -> u32)
    }

    pub fn add_profile(&self, profile: &Profile) -> bool {
        call!(self.config, "VBuilderConfig::addOptimizationProfile", (profile.0.pointer => Pointer) -> i32)
            >= 0
    }

    /// An empty cache for no bytes. `None` for bytes that are not a cache.
    pub fn timing_cache(&self, bytes: &[u8]) -> Option<TimingCache> {
        let data = if bytes.is_empty() { std::ptr::null() } else { bytes.as_ptr() };
        let cache = call!(self.config, "VBuilderConfig::createTimingCache", (data => *const u8, bytes.len() => usize) -> Pointer);
        self.config.wrap(cache).map(TimingCache)
    }

    pub fn use_timing_cache(&self, cache: TimingCache) -> bool {
        call!(self.config, "VBuilderConfig::setTimingCache", (cache.0.pointer => Pointer, IGNORE_MISMATCH => bool) -> bool)
    }
}

impl TimingCache {
    pub fn combine(self, other: Self) -> bool {
        call!(self.0, "VTimingCache::combine", (other.0.pointer => Pointer, IGNORE_MISMATCH => bool) -> bool)
    }

    pub fn serialize(self) -> Option<Bytes> {
        Some(self.0.wrap(call!(self.0, "VTimingCache::serialize", () -> Pointer))?.host_memory())
    }
}

impl Profile {
    /// Sets an input's min, opt and max: its values if it is a shape tensor, and else its sizes.
    pub fn set(&self, input: &str, is_shape_tensor: bool, points: [&[i64]; 3]) -> bool {
        let (profile, name) = (self.0, to_c(input));
        let (name, set_dimensions) = (name.as_ptr(), "VOptimizationProfile::setDimensions");
        let set = |(point, numbers): (i32, &[i64])| {
            let count = numbers.len() as i32;
            Some(match is_shape_tensor {
                true if profile.abi.has("VOptimizationProfile::setShapeValuesV2") => call!(
                    profile,
                    "VOptimizationProfile::setShapeValuesV2",
                    (name => *const c_char, point => i32, numbers.as_ptr() => *const i64, count => i32) -> bool
                ),
                true => {
                    let narrow: Vec<i32> =
                        numbers.iter().map(|&number| number.try_into().ok()).collect::<Option<_>>()?;
                    call!(
                        profile,
                        "VOptimizationProfile::setShapeValues",
                        (name => *const c_char, point => i32, narrow.as_ptr() => *const i32, count => i32) -> bool
                    )
                }
                false if profile.has_wide_dims() => {
                    call!(profile, set_dimensions, (name => *const c_char, point => i32, &Dims::new(numbers)? => &Dims<i64>) -> bool)
                }
                // 8.x takes the dimensions by value.
                false => {
                    call!(profile, set_dimensions, (name => *const c_char, point => i32, Dims::new(numbers)? => Dims<i32>) -> bool)
                }
            })
        };
        (0..).zip(points).all(|point| set(point) == Some(true))
    }
}

impl Network<'_> {
    pub fn parser(&self) -> Option<Parser> {
        self.1.parser(self.0)
    }

    pub fn inputs(&self) -> Vec<Binding> {
        self.bindings("VNetworkDefinition::getNbInputs", "VNetworkDefinition::getInput")
    }

    pub fn outputs(&self) -> Vec<Binding> {
        self.bindings("VNetworkDefinition::getNbOutputs", "VNetworkDefinition::getOutput")
    }

    /// In the order in which the parser added them.
    pub fn layers(&self) -> Vec<Layer> {
        let layer =
            |index| self.0.wrap(call!(self.0, "VNetworkDefinition::getLayer", (index => i32) -> Pointer));
        (0..call!(self.0, "VNetworkDefinition::getNbLayers", () -> i32))
            .filter_map(layer)
            .map(Layer)
            .collect()
    }

    fn bindings(&self, count: &str, get: &str) -> Vec<Binding> {
        let tensors = (0..call!(self.0, count, () -> i32))
            .filter_map(|index| self.0.wrap(call!(self.0, get, (index => i32) -> Pointer)));
        let binding = |tensor: Object| Binding {
            name: name(tensor),
            dtype: dtype(tensor.abi, call!(tensor, "VTensor::getType", () -> u32))
                .map_or("unknown", DType::name)
                .into(),
            shape: shape(tensor),
            is_shape_tensor: call!(tensor, "VTensor::isShapeTensor", () -> bool),
        };
        tensors.map(binding).collect()
    }
}

impl Layer {
    pub fn inputs(&self) -> Vec<String> {
        self.tensors("VLayer::getNbInputs", "VLayer::getInput").map(name).collect()
    }

    pub fn has_dynamic_output(&self) -> bool {
        self.tensors("VLayer::getNbOutputs", "VLayer::getOutput").any(|tensor| shape(tensor).contains(&-1))
    }

    /// `None` unless all are FLOAT32.
    pub fn float_outputs(&self) -> Option<Vec<String>> {
        let is_float = |tensor: Object| {
            dtype(tensor.abi, call!(tensor, "VTensor::getType", () -> u32)) == Some(DType::F32)
        };
        self.tensors("VLayer::getNbOutputs", "VLayer::getOutput")
            .map(|tensor| is_float(tensor).then(|| name(tensor)))
            .collect()
    }

    /// Makes it compute and give FLOAT32.
    pub fn pin(&self) {
        let Some(float) = self.0.abi.get("DataType::kFLOAT") else { return };
        call!(self.0, "VLayer::setPrecision", (float => u32));
        for index in 0..call!(self.0, "VLayer::getNbOutputs", () -> i32) {
            call!(self.0, "VLayer::setOutputType", (index => i32, float => u32));
        }
    }

    fn tensors(&self, count: &str, get: &str) -> impl Iterator<Item = Object> {
        (0..call!(self.0, count, () -> i32))
            .filter_map(move |index| self.0.wrap(call!(self.0, get, (index => i32) -> Pointer)))
    }
}

fn name(tensor: Object) -> String {
    from_c(call!(tensor, "VTensor::getName", () -> *const c_char))
}

fn shape(tensor: Object) -> Vec<i64> {
    match tensor.has_wide_dims() {
        true => call!(tensor, "VTensor::getDimensions", () -> Dims<i64>).to_vec(),
        false => call!(tensor, "VTensor::getDimensions", () -> Dims<i32>).to_vec(),
    }
}

pub(super) fn dtype(abi: &Abi, code: u32) -> Option<DType> {
    DATA_TYPES.iter().find(|(name, _)| abi.get(name) == Some(code)).map(|&(_, dtype)| dtype)
}

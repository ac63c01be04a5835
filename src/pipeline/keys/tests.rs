//! One test for each ingredient: a change to it gives new keys to the steps that read it, and to no other.

use super::*;
use crate::graph::DType;
use crate::graph::text::parse;
use crate::passes::Int64;
use crate::profile::testing::{profiles, shapes};
use crate::targets::tensorrt::{Gpu, HardwareCompatibility};

struct Ingredients {
    sources: &'static str,
    engine_version: u32,
    pieces: Vec<Digest>,
    graph: Digest,
    metadata: Digest,
    shapes: &'static str,
    must_be_complete: bool,
    narrowing: Narrowing,
    toolchain: Identity,
    options: BuilderOptions,
    plugins: Vec<Digest>,
    halving: Halving,
    data: Option<Digest>,
    tolerances: Tolerances,
    bundle: BTreeMap<String, Digest>,
    tools: Option<Digest>,
}

impl Ingredients {
    fn new() -> Self {
        Self {
            sources: "sources",
            engine_version: 1,
            pieces: vec![Digest::of(b"header"), Digest::of(b"weight")],
            graph: Digest::of(b"graph"),
            metadata: Digest::of(b"metadata"),
            shapes: "--dim n=1:2:4 --range x=0..9",
            must_be_complete: true,
            narrowing: Narrowing { int64: Int64::Auto, target: Abilities::onnx(), io_types: [].into() },
            toolchain: Identity {
                name: "TensorRT".into(),
                version: "10.3.0.26".into(),
                library_bytes: [100, 10],
                platform: "linux-x86_64".into(),
                gpu: Some(Gpu { name: "NVIDIA A10".into(), compute_capability: (8, 6) }),
            },
            options: BuilderOptions::default(),
            plugins: vec![Digest::of(b"plugin")],
            halving: Halving { precision: Precision::Fp16, keep: vec![] },
            data: None,
            tolerances: Tolerances::default(),
            bundle: [("calibration".into(), Digest::of(b"frame"))].into(),
            tools: Some(Digest::of(b"tools")),
        }
    }

    fn keys(&self) -> [(&'static str, Digest); 10] {
        let Self { graph, metadata, must_be_complete, data, tools, .. } = *self;
        let Self { narrowing, toolchain, options, plugins, halving, tolerances, bundle, .. } = self;
        let engine = toolchain.gpu.as_ref().map(|gpu| (Digest::of(b"engine"), gpu, options.rounding()));
        let precision = halving.precision;
        let profiles = &profiles(&parse("input x: int64[n]; output x").unwrap(), self.shapes);
        let (shapes, envelope) = (&shapes(self.shapes).unwrap(), &profiles.envelope());
        [
            ("import", Key::Import { pieces: &self.pieces, shapes: None }),
            ("profiles", Key::Profiles { graph, shapes, must_be_complete }),
            ("legalize", Key::Legalize { graph, envelope, options: narrowing }),
            ("fold", Key::Fold { graph, envelope }),
            ("lower", Key::Lower { graph, envelope, target: &narrowing.target, halving: None }),
            ("onnx", Key::Onnx { graph, metadata }),
            ("engine", Key::Engine { graph, toolchain, profiles, options, plugins }),
            (
                "halve",
                Key::Lower {
                    graph,
                    envelope,
                    target: &narrowing.target,
                    halving: Some((halving, profiles, data)),
                },
            ),
            ("verify", Key::Verify { graphs: &[graph], engine, profiles, data, tolerances, precision }),
            ("tidl", Key::Tidl { bundle, tools }),
        ]
        .map(|(name, key)| (name, key.digest_for(self.sources, self.engine_version)))
    }
}

fn steps_that_miss_after(change: fn(&mut Ingredients)) -> String {
    let mut changed = Ingredients::new();
    change(&mut changed);
    let pairs = changed.keys().into_iter().zip(Ingredients::new().keys());
    pairs.filter(|(new, old)| new != old).map(|((name, _), _)| name).collect::<Vec<_>>().join(" ")
}

macro_rules! ingredients {
    ($($name:ident: $change:expr => $steps:literal;)*) => {$(
        #[test]
        fn $name() {
            assert_eq!(steps_that_miss_after($change), $steps);
        }
    )*};
}

ingredients! {
    kiln_s_sources: |i| i.sources = "edited" => "import profiles legalize fold lower onnx halve verify";
    the_version_of_emit: |i| i.engine_version = 2 => "engine tidl";
    a_weight: |i| i.pieces[1] = Digest::of(b"trained") => "import";
    the_input_graph: |i| i.graph = Digest::of(b"other") => "profiles legalize fold lower onnx engine halve verify";
    a_doc_string: |i| i.metadata = Digest::of(b"other") => "onnx";
    the_opt_shape: |i| i.shapes = "--dim n=1:3:4 --range x=0..9" => "profiles engine halve verify";
    a_second_profile: |i| i.shapes = "--dim n=1:2:4 --range x=0..9 --profile 1 --dim n=2" => "profiles engine halve verify";
    the_max_shape: |i| i.shapes = "--dim n=1:2:8 --range x=0..9" => "profiles legalize fold lower engine halve verify";
    a_range: |i| i.shapes = "--dim n=1:2:4 --range x=0..8" => "profiles legalize fold lower engine halve verify";
    the_need_for_bounds: |i| i.must_be_complete = false => "profiles";
    the_int64_mode: |i| i.narrowing.int64 = Int64::Strict => "legalize";
    an_io_type: |i| i.narrowing.io_types = [("x".into(), DType::I32)].into() => "legalize";
    the_target_s_abilities: |i| i.narrowing.target.has_int64 = false => "legalize lower halve";
    not_the_target_s_name: |i| i.narrowing.target.name = "other".into() => "";
    the_precision: |i| i.halving.precision = Precision::Bf16 => "halve verify";
    a_kept_node: |i| i.halving.keep = vec!["head*".into()] => "halve";
    the_data: |i| i.data = Some(Digest::of(b"samples")) => "halve verify";
    a_tolerance: |i| i.tolerances.floats = Some(0.1) => "verify";
    a_file_of_the_bundle: |i| i.bundle = [("calibration".into(), Digest::of(b"other"))].into() => "tidl";
    ti_s_tools: |i| i.tools = None => "tidl";
    the_toolchain: |i| i.toolchain.name = "TensorRT-RTX".into() => "engine";
    its_build_number: |i| i.toolchain.version = "10.3.0.30".into() => "engine";
    its_libraries: |i| i.toolchain.library_bytes[1] += 1 => "engine";
    the_platform: |i| i.toolchain.platform = "linux-aarch64".into() => "engine";
    the_gpu_model: |i| i.toolchain.gpu.as_mut().unwrap().name = "NVIDIA A40".into() => "engine verify";
    its_compute_capability: |i| i.toolchain.gpu.as_mut().unwrap().compute_capability = (8, 9) => "engine verify";
    a_plugin_s_bytes: |i| i.plugins[0] = Digest::of(b"rebuilt") => "engine";
    the_optimization_level: |i| i.options.opt_level = Some(0) => "engine";
    the_most_tactics: |i| i.options.max_tactics = Some(4) => "engine";
    the_timing_iterations: |i| i.options.timing_iterations = Some(4) => "engine";
    the_tactic_sources: |i| i.options.tactic_sources = vec!["-CUDNN".into()] => "engine";
    the_workspace: |i| i.options.workspace = Some(1 << 30) => "engine";
    faster_dynamic_shapes: |i| i.options.faster_dynamic_shapes = true => "engine";
    tf32: |i| i.options.no_tf32 = true => "engine verify";
    the_plain_fp16_flag: |i| i.options.plain_fp16 = true => "engine verify";
    the_dla_core: |i| i.options.dla_core = Some(0) => "engine";
    hardware_compatibility: |i| i.options.hardware_compatibility = Some(HardwareCompatibility::AmperePlus) => "engine";
    version_compatibility: |i| i.options.version_compatible = true => "engine";
    the_compute_capabilities: |i| i.options.compute_capabilities = vec![89] => "engine";
}

/// Engines outlive upgrades of kiln only as long as their keys are spelled the same.
#[test]
fn the_key_of_an_engine_is_stable() {
    assert_eq!(
        Ingredients::new().keys()[6].1.to_string(),
        "5afb35d18d1d9b38d0ae05b7a5ad45ce9b9b68bb5c71add3d6c45a2af033477b"
    );
}

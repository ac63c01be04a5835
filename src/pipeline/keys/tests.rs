//! One test for each ingredient: a change to it gives new keys to the steps that read it, and to no other.

use std::collections::BTreeMap;

use super::Key;
use crate::data::{Dataset, SampleData};
use crate::graph::text::parse;
use crate::passes::{Contract, Int64, Precision};
use crate::pipeline::engine::{EmitEngine, overrun_key};
use crate::pipeline::export::EmitOnnx;
use crate::pipeline::import::{BindProfiles, GivenShapes, Import};
use crate::pipeline::job::{Job, Tolerances};
use crate::pipeline::stages::{self, Context};
use crate::pipeline::tidl::EmitTidl;
use crate::pipeline::timings;
use crate::pipeline::verify::{Unasked, Verify};
use crate::profile::testing::{profiles, shapes};
use crate::store::Digest;
use crate::targets::tensorrt::{BuilderOptions, Gpu, HardwareCompatibility, Identity};

struct Ingredients {
    sources: &'static str,
    engine_version: u32,
    model: Digest,
    graph: Digest,
    metadata: Digest,
    shapes: &'static str,
    must_be_complete: bool,
    job: Job,
    target: Contract,
    toolchain: Identity,
    options: BuilderOptions,
    plugins: Vec<Digest>,
    dataset: Dataset,
    tolerances: Tolerances,
    bundle: BTreeMap<String, Digest>,
    tools: Option<Digest>,
}

impl Ingredients {
    fn new() -> Self {
        Self {
            sources: "sources",
            engine_version: 1,
            model: Digest::of(b"model"),
            graph: Digest::of(b"graph"),
            metadata: Digest::of(b"metadata"),
            shapes: "--dim n=1:2:4 --range x=0..9",
            must_be_complete: true,
            job: Job { precision: Precision::Fp16, ..Job::new("", "") },
            target: Contract::onnx(),
            toolchain: Identity {
                name: "TensorRT".into(),
                version: "10.3.0.26".into(),
                library_bytes: [100, 10],
                platform: "linux-x86_64".into(),
                gpu: Some(Gpu { name: "NVIDIA A10".into(), compute_capability: (8, 6) }),
            },
            options: BuilderOptions::default(),
            plugins: vec![Digest::of(b"plugin")],
            dataset: Dataset::open(&SampleData::default()).unwrap(),
            tolerances: Tolerances::default(),
            bundle: [("calibration".into(), Digest::of(b"frame"))].into(),
            tools: Some(Digest::of(b"tools")),
        }
    }

    fn keys(&self) -> Vec<(&'static str, Key)> {
        let Self { model, graph, metadata, must_be_complete, tools, .. } = *self;
        let Self { job, target, toolchain, options, plugins, dataset, tolerances, bundle, .. } = self;
        let (blob, rounding) = (Digest::of(b"engine"), options.rounding());
        let engine = toolchain.gpu.as_ref().map(|gpu| (blob, &plugins[..], gpu, rounding));
        let profiles = &profiles(&parse("input x: int64[n]; output x").unwrap(), self.shapes);
        let shapes = &shapes(self.shapes).unwrap();
        let graph_stages = |job| {
            let stages =
                stages::planned(Context { job, target, profiles, dataset, measurements: Default::default() })
                    .unwrap();
            stages.into_iter().map(|stage| (stage.name.name(), stage.key.on_graph(graph)))
        };
        let in_fp32 = Job { precision: Precision::Fp32, keep_fp32: vec![], ..job.clone() };
        let (_, halve) = graph_stages(job).find(|(name, _)| *name == "lower").unwrap();
        let precision = job.precision;
        let mut keys = vec![
            ("import", Import { model, shapes: None }.key()),
            ("profiles", BindProfiles { shapes: GivenShapes(shapes), must_be_complete }.key(graph)),
        ];
        keys.extend(graph_stages(&in_fp32));
        keys.extend([
            ("onnx", EmitOnnx { graph, metadata }.key()),
            ("engine", EmitEngine { graph, toolchain, profiles, options, plugins }.key()),
            ("halve", halve),
            ("verify", Verify { graphs: &[graph], engine, profiles, dataset, tolerances, precision }.key()),
            ("check", Unasked { graph, engine: blob, plugins, rounding, precision, profiles, dataset }.key()),
            ("tidl", EmitTidl { bundle, tools }.key()),
        ]);
        keys
    }

    fn digests(&self) -> Vec<(&'static str, Digest)> {
        let digest = |(name, key): (_, Key)| (name, key.digest_for(self.sources, self.engine_version));
        self.keys().into_iter().map(digest).collect()
    }
}

/// Any file will do, since a key only takes its name and bytes.
fn some_data() -> Dataset {
    let mut dataset = Dataset::open(&SampleData::default()).unwrap();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/LICENSE");
    dataset.files.push(crate::mapped::MappedFile::open(path.as_ref()).unwrap());
    dataset
}

fn steps_that_miss_after(change: fn(&mut Ingredients)) -> String {
    let mut changed = Ingredients::new();
    change(&mut changed);
    let pairs = changed.digests().into_iter().zip(Ingredients::new().digests());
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
    kiln_s_sources: |i| i.sources = "edited" => "import profiles legalize fold lower onnx halve verify check";
    the_version_of_emit: |i| i.engine_version = 2 => "engine tidl";
    a_weight: |i| i.model = Digest::of(b"trained") => "import";
    the_input_graph: |i| i.graph = Digest::of(b"other") => "profiles legalize fold lower onnx engine halve verify check";
    a_doc_string: |i| i.metadata = Digest::of(b"other") => "onnx";
    the_opt_shape: |i| i.shapes = "--dim n=1:3:4 --range x=0..9" => "profiles engine halve verify check";
    a_second_profile: |i| i.shapes = "--dim n=1:2:4 --range x=0..9 --profile 1 --dim n=2" => "profiles engine halve verify check";
    the_max_shape: |i| i.shapes = "--dim n=1:2:8 --range x=0..9" => "profiles legalize fold lower engine halve verify check";
    a_range: |i| i.shapes = "--dim n=1:2:4 --range x=0..8" => "profiles legalize fold lower engine halve verify check";
    the_need_for_bounds: |i| i.must_be_complete = false => "profiles";
    the_int64_mode: |i| i.job.int64 = Int64::Strict => "legalize";
    an_io_type: |i| i.job.io_types = [("x".into(), "int32".into())].into() => "legalize";
    the_target_s_types: |i| i.target.dtypes = crate::graph::dtype_set::FLOATS => "legalize lower halve";
    the_target_s_operators: |i| i.target.operators.clear() => "lower halve";
    not_the_target_s_name: |i| i.target.name = "other".into() => "";
    the_precision: |i| i.job.precision = Precision::Bf16 => "halve verify check";
    a_kept_node: |i| i.job.keep_fp32 = vec!["head*".into()] => "halve";
    the_data: |i| i.dataset = some_data() => "halve verify check";
    a_tolerance: |i| i.tolerances.floats = Some(0.1) => "verify";
    a_file_of_the_bundle: |i| i.bundle = [("calibration".into(), Digest::of(b"other"))].into() => "tidl";
    ti_s_tools: |i| i.tools = None => "tidl";
    the_toolchain: |i| i.toolchain.name = "TensorRT-RTX".into() => "engine";
    its_build_number: |i| i.toolchain.version = "10.3.0.30".into() => "engine";
    its_libraries: |i| i.toolchain.library_bytes[1] += 1 => "engine";
    the_platform: |i| i.toolchain.platform = "linux-aarch64".into() => "engine";
    the_gpu_model: |i| i.toolchain.gpu.as_mut().unwrap().name = "NVIDIA A40".into() => "engine verify";
    its_compute_capability: |i| i.toolchain.gpu.as_mut().unwrap().compute_capability = (8, 9) => "engine verify";
    a_plugin_s_bytes: |i| i.plugins[0] = Digest::of(b"rebuilt") => "engine verify check";
    the_optimization_level: |i| i.options.opt_level = Some(0) => "engine";
    the_most_tactics: |i| i.options.max_tactics = Some(4) => "engine";
    the_timing_iterations: |i| i.options.timing_iterations = Some(4) => "engine";
    the_tactic_sources: |i| i.options.tactic_sources = vec!["-CUDNN".into()] => "engine";
    the_workspace: |i| i.options.workspace = Some(1 << 30) => "engine";
    faster_dynamic_shapes: |i| i.options.faster_dynamic_shapes = true => "engine";
    tf32: |i| i.options.no_tf32 = true => "engine verify check";
    the_plain_fp16_flag: |i| i.options.plain_fp16 = true => "engine verify check";
    the_dla_core: |i| i.options.dla_core = Some(0) => "engine";
    hardware_compatibility: |i| i.options.hardware_compatibility = Some(HardwareCompatibility::AmperePlus) => "engine";
    version_compatibility: |i| i.options.version_compatible = true => "engine";
    sparsity: |i| i.options.sparsity = true => "engine";
    the_auxiliary_streams: |i| i.options.max_aux_streams = Some(0) => "engine";
    the_profiling_verbosity: |i| i.options.profiling_verbosity = crate::ProfilingVerbosity::Detailed => "engine";
    preferred_constraints: |i| i.options.prefer_precision_constraints = true => "engine";
    the_compute_capabilities: |i| i.options.compute_capabilities = vec![89] => "engine";
}

/// What a release has stored outlives an upgrade only as long as its keys are spelled the same.
#[test]
fn the_keys_of_artifacts_and_timings_are_stable() {
    let ingredients = Ingredients::new();
    let keys = BTreeMap::from_iter(ingredients.keys());
    let engine = keys["engine"].digest();
    assert_eq!(engine.to_string(), "5afb35d18d1d9b38d0ae05b7a5ad45ce9b9b68bb5c71add3d6c45a2af033477b");

    let spelled = |json: String| Digest::of(json.as_bytes());
    assert_eq!(
        overrun_key(&keys["engine"]),
        spelled(format!(r#"[1,{{"Overrun":{{"engine":"{engine}"}}}}]"#))
    );
    let (frame, tools) = (Digest::of(b"frame"), Digest::of(b"tools"));
    assert_eq!(
        keys["tidl"].digest(),
        spelled(format!(r#"[1,{{"Tidl":{{"bundle":{{"calibration":"{frame}"}},"tools":"{tools}"}}}}]"#))
    );
    let toolchain = concat!(
        r#"{"name":"TensorRT","version":"10.3.0.26","library_bytes":[100,10],"platform":"linux-x86_64","#,
        r#""gpu":{"name":"NVIDIA A10","compute_capability":[8,6]}}"#,
    );
    assert_eq!(
        timings::key(&ingredients.toolchain, None),
        spelled(format!(r#"[1,{{"Timings":{{"toolchain":{toolchain},"hardware":null}}}}]"#))
    );
}

/// Engines outlive an upgrade, so someone has to decide whether a change to these files may serve old ones.
#[test]
fn a_change_to_how_engines_are_built_is_decided_on() {
    const FILES: &str =
        "build.rs nodes.rs options.rs plugins.rs precision.rs refit.rs ffi/builder.rs ffi/parser.rs";
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src/targets/tensorrt");
    let code = |file| {
        let text = std::fs::read_to_string(folder.join(file)).unwrap();
        text.lines()
            .filter(|line| !line.trim().starts_with("//"))
            .flat_map(str::split_whitespace)
            .collect::<String>()
    };
    assert_eq!(
        Digest::of(FILES.split(' ').map(code).collect::<String>().as_bytes()).to_string()[..16],
        *"ff294c552899a4bd",
        "if the same key would now give another engine, raise ENGINE_VERSION or add to `corrections`; then put the new digest here"
    );
}

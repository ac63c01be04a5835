//! All that TI's compiler is given. It compiles on its own, and its content is the key of the build.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;
use serde_json::json;

use super::{Task, TidlOptions, labels, params};
use crate::data::{self, Dataset, Sample, Slot};
use crate::diagnostic::{Code, Error, Result, Warning, name_list, nearest_few};
use crate::graph::{Model, Names, Op};
use crate::mapped::MappedFile;
use crate::onnx;
use crate::profile::{Point, Profiles};
use crate::text_format::Message;

pub const MODEL: &str = "model/model.onnx";
pub const SCRIPT: &str = "compile.py";
const PROTOTXT: &str = "model/model.prototxt";
const PARAMS: &str = "param.yaml";
pub const DATASET: &str = "dataset.yaml";
const DEFAULT_FRAMES: u32 = 50;
/// TI advises at least this many.
const FEWEST_GOOD_FRAMES: usize = 10;

/// The contents of a folder, by relative path.
pub type Files = BTreeMap<String, Bytes>;

pub struct Bundle {
    pub files: Files,
}

/// ONNX Runtime's, with its numbers. The artifacts name nodes by their places after its passes, so compiling
/// and running must use the same one.
#[derive(Clone, Copy, PartialEq)]
pub enum OptimizationLevel {
    /// TI's compiler only knows attention in the form that the passes would change.
    Disabled = 0,
    /// The default, which TI's applications use.
    All = 99,
}

impl Bundle {
    pub fn of(
        model: &Model,
        profiles: &Profiles,
        options: &TidlOptions,
        task: Task,
        dataset: &Dataset,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self> {
        let (chip, slots) = (options.chip()?, data::slots(model, profiles, 0)?);
        let image = slots.first().and_then(|slot| dataset.images.resolve(slot).ok());
        let frames = frames(model, slots, options, dataset, warnings)?;
        let (encoded, None) = onnx::encode_files(model, &Bytes::new(), "")? else {
            return Err(Error::refused(
                Code::ModelTooLarge,
                "the model is above 2 GB, which is too large for TIDL",
            ));
        };
        let level = optimization_level(model, warnings);
        warnings.extend((options.tensor_bits == Some(32)).then(|| {
            Warning::new(
                Code::OptionIgnored,
                "artifacts of --tensor-bits 32 only run in emulation, and on no board",
            )
        }));
        let settings = json!({
            "format_version": 1,
            "soc": chip.soc,
            "options": options.for_provider(frames.len(), is_quantized(model))?,
            "optimization_level": level as u8,
            "min_similarity": options.min_similarity.unwrap_or(0.9),
        });
        let mut files = Files::from([
            (MODEL.into(), encoded.concat()),
            (SCRIPT.into(), Bytes::from_static(include_bytes!("compile.py"))),
            ("settings.json".into(), format!("{settings:#}\n").into()),
            (PARAMS.into(), params::write(model, task, chip.name(), level, image.as_ref()).into()),
            (DATASET.into(), labels::write(options.labels.as_deref(), task.classes)?.into()),
        ]);
        for (index, frame) in frames.iter().enumerate() {
            files.insert(format!("calibration/{index:06}.npz"), data::write_npz(frame)?);
        }
        if let Some((_, path)) = &options.meta_architecture {
            files.insert(PROTOTXT.into(), read_head(path, model)?);
        }
        Ok(Self { files })
    }

    /// The part that goes on the board.
    pub fn deployed(mut self) -> Files {
        self.files.retain(|name, _| [MODEL, PROTOTXT, PARAMS, DATASET].contains(&name.as_str()));
        self.files
    }
}

/// TI's deny lists and logs know a node by its name alone.
pub fn name_nodes(model: &mut Model) {
    let mut taken = Names::default();
    model
        .graph
        .nodes
        .iter()
        .filter(|node| !node.name.is_empty())
        .for_each(|node| drop(taken.claim(&node.name)));
    for node in model.graph.nodes.iter_mut().filter(|node| node.name.is_empty()) {
        node.name = taken.claim(node.label(&model.values));
    }
}

fn optimization_level(model: &Model, warnings: &mut Vec<Warning>) -> OptimizationLevel {
    let consumers = model.graph.consumers();
    let feeds_a_product = |id| consumers.get(&id).into_iter().flatten().any(|node| node.op == Op::MatMul);
    if !model.graph.nodes.iter().any(|node| node.op == Op::Softmax && node.results().any(feeds_a_product)) {
        return OptimizationLevel::All;
    }
    let message =
        "a model with attention is compiled with ONNX Runtime's optimizations off, and the board must match";
    warnings
        .push(Warning::new(Code::BoardMustMatch, message).hint(
            "set graph_optimization_level to ORT_DISABLE_ALL in its session; TI's applications do not",
        ));
    OptimizationLevel::Disabled
}

/// The description of a detector's head. TI's compiler does not say when a tensor in it is missing.
fn read_head(path: &Path, model: &Model) -> Result<Bytes> {
    let unreadable = |cause: String| {
        Error::refused(Code::UnreadableFile, format!("cannot read `{}`: {cause}", path.display()))
    };
    let bytes = MappedFile::open(path).map_err(|cause| unreadable(cause.to_string()))?.bytes.to_vec();
    let head = Message::parse(&String::from_utf8_lossy(&bytes)).map_err(unreadable)?;
    let names = Names::of(model);
    let tensors: Vec<_> = model.graph.definitions().into_iter().map(|id| names.get(id)).collect();
    let is_missing = |(key, name): &(&str, &str)| {
        ["input", "box_input", "class_input"].contains(key) && !tensors.contains(name)
    };
    match head.all_words().into_iter().find(is_missing) {
        Some((_, name)) => Err(Error::refused(
            Code::UnknownName,
            format!("`{}` names `{name}`, which is no tensor of the prepared model", path.display()),
        )
        .hint(format!("the nearest names are {}", name_list(nearest_few(name, tensors))))),
        None => Ok(bytes.into()),
    }
}

fn is_quantized(model: &Model) -> bool {
    // Quantized weights alone leave the activations' ranges to be found.
    let is_activation = |id| model.values.constant(id).is_none();
    model
        .graph
        .nodes
        .iter()
        .any(|node| node.op == Op::QuantizeLinear && node.input(0).is_some_and(is_activation))
}

fn frames(
    model: &Model,
    slots: Vec<Slot>,
    options: &TidlOptions,
    dataset: &Dataset,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Sample>> {
    // A quantized model needs no calibration, but the compiler only writes its files after a run.
    let most =
        if is_quantized(model) { 1 } else { options.calibration_frames.unwrap_or(DEFAULT_FRAMES) as usize };
    if dataset.is_empty() && is_quantized(model) {
        return Ok(vec![data::seeded(&slots, Point::Opt)?]);
    }
    if dataset.is_empty() {
        return Err(Error::usage(
            Code::MissingData,
            "TIDL quantizes a float model, and needs data to calibrate on",
        )
        .hint("add --data with typical inputs: a folder of images, .npy or .npz files"));
    }
    let outputs: Vec<_> = model.graph.outputs.iter().map(|output| output.name.as_str()).collect();
    let frames: Vec<_> =
        dataset.cases(&[slots], &outputs).take(most).map(|case| Ok(case?.inputs)).collect::<Result<_>>()?;
    let wanted = if options.calibration_frames.is_some() { most } else { most.min(FEWEST_GOOD_FRAMES) };
    if frames.len() < wanted {
        let message =
            format!("the data has only {} of the {wanted} frames that calibration should have", frames.len());
        warnings.push(
            Warning::new(Code::FewCalibrationFrames, message)
                .hint("quantization may cost more accuracy than it has to"),
        );
    }
    Ok(frames)
}

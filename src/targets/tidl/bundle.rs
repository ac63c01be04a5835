//! All that TI's compiler is given. It compiles on its own, and its content is the key of the build.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::json;

use super::{TidlOptions, params};
use crate::data::{self, Dataset, Sample, Slot};
use crate::diagnostic::{Code, Error, Result, Warning};
use crate::graph::{Model, Op};
use crate::mapped::MappedFile;
use crate::onnx;
use crate::profile::{Point, Profiles};

pub const MODEL: &str = "model/model.onnx";
pub const SCRIPT: &str = "compile.py";
const PROTOTXT: &str = "model/model.prototxt";
const PARAMS: &str = "param.yaml";
const DEFAULT_FRAMES: u32 = 50;
/// TI advises at least this many.
const FEWEST_GOOD_FRAMES: usize = 10;

/// The contents of a folder, by relative path.
pub type Files = BTreeMap<String, Bytes>;

pub struct Bundle {
    pub files: Files,
}

impl Bundle {
    pub fn of(
        model: &Model,
        profiles: &Profiles,
        options: &TidlOptions,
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
        let settings = json!({
            "format_version": 1,
            "soc": chip.soc,
            "options": options.for_provider(frames.len(), is_quantized(model))?,
            "min_similarity": options.min_similarity.unwrap_or(0.9),
        });
        let mut files = Files::from([
            (MODEL.into(), encoded.concat()),
            (SCRIPT.into(), Bytes::from_static(include_bytes!("compile.py"))),
            ("settings.json".into(), format!("{settings:#}\n").into()),
            (PARAMS.into(), params::write(model, options, chip.name(), image.as_ref(), warnings).into()),
        ]);
        for (index, frame) in frames.iter().enumerate() {
            files.insert(format!("calibration/{index:06}.npz"), data::write_npz(frame)?);
        }
        if let Some((_, path)) = &options.meta_architecture {
            let unreadable = |cause| {
                Error::refused(Code::UnreadableFile, format!("cannot read `{}`: {cause}", path.display()))
            };
            files.insert(PROTOTXT.into(), MappedFile::open(path).map_err(unreadable)?.bytes.to_vec().into());
        }
        Ok(Self { files })
    }

    /// The part that goes on the board.
    pub fn deployed(mut self) -> Files {
        self.files.retain(|name, _| [MODEL, PROTOTXT, PARAMS].contains(&name.as_str()));
        self.files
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

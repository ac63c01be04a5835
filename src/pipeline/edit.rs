//! The stage that changes a model's inputs and outputs. All later ones take its result for the model.

use std::collections::BTreeMap;

use serde::Serialize;

use super::graphs::Prepared;
use super::import::GivenShapes;
use super::job::{Job, Stage, Target, parse_dtype};
use super::keys::Key;
use super::run::Run;
use crate::data::{Dataset, Preprocessing};
use crate::diagnostic::{Code, Result, Warning};
use crate::graph::DType;
use crate::passes::{self, Kept};
use crate::profile::Profiles;

#[derive(Serialize)]
struct Edit<'a> {
    #[serde(rename = "--inputs")]
    inputs: &'a [String],
    #[serde(rename = "--outputs")]
    outputs: &'a [String],
    #[serde(rename = "--rename")]
    renames: &'a BTreeMap<String, String>,
    #[serde(rename = "the preprocessing")]
    images: Option<&'a Preprocessing>,
    #[serde(flatten)]
    shapes: GivenShapes<'a>,
    must_be_complete: bool,
}

pub fn run(run: &Run, imported: &Prepared) -> Result<(Prepared, Profiles)> {
    let Job { edits, shapes, data, target, .. } = run.job;
    let options = Edit {
        inputs: &edits.inputs,
        outputs: &edits.outputs,
        renames: &edits.renames,
        images: edits.preprocess.then_some(&data.images),
        shapes: GivenShapes(shapes),
        must_be_complete: target.is_engine(),
    };
    let key = |name| Key::new(name, &options).on_graph(imported.graph);
    let edited = |warnings: &mut Vec<Warning>| -> Result<_> {
        let mut model = run.load(imported.graph)?;
        let profiles =
            passes::edit(&mut model, edits, &data.images, shapes, options.must_be_complete, warnings)?;
        Ok((model, profiles))
    };
    let step = run
        .cached_graph(Stage::Edit, &key("edit"), |_, warnings| Ok((edited(warnings)?.0, Kept::default())))?;
    let bound =
        run.cached(Stage::Edit, &key("edited profiles"), |_| true, |_| Ok((edited(&mut vec![])?.1, vec![])))?;
    run.finish(Stage::Edit, &step, &step.output.interface);
    Ok((step.output, bound.output))
}

impl Job {
    /// The shapes get the old names of inputs and outputs, and the options of the later stages the new ones.
    pub(super) fn with_names_settled(mut self) -> Self {
        let edits = &self.edits;
        self.shapes = self.shapes.renamed(|name| edits.old_name(name));
        self.io_types =
            self.io_types.iter().map(|(name, dtype)| (edits.new_name(name), dtype.clone())).collect();
        for tolerances in self.verify.iter_mut().chain([&mut self.quantization.tolerances]) {
            tolerances.outputs =
                tolerances.outputs.iter().map(|(name, &error)| (edits.new_name(name), error)).collect();
        }
        for pattern in self.keep_fp32.iter_mut().chain(&mut self.quantization.keep_float) {
            *pattern = edits.new_name(pattern);
        }
        self
    }

    /// The data as the edited model takes it.
    pub(super) fn open_dataset(&self) -> Result<Dataset> {
        let mut dataset = Dataset::open(&self.data)?;
        dataset.renames.clone_from(&self.edits.renames);
        if self.edits.preprocess {
            dataset.images = dataset.images.of_pixels();
        }
        Ok(dataset)
    }

    /// People expect `--mean` and `--scale` to reach the artifact, which without `--preprocess` they do not.
    pub(super) fn unused_normalization(&self, dataset: &Dataset) -> Option<Warning> {
        let takes_bytes =
            self.io_types.values().chain(&self.input_types).any(|dtype| parse_dtype(dtype) == Ok(DType::U8));
        // TI's applications read them from param.yaml.
        let is_used = (dataset.has_images() || self.target == Target::Tidl) && !takes_bytes;
        (dataset.images.normalizes() && !is_used).then(|| {
            Warning::new(
                Code::OptionIgnored,
                "--mean and --scale have no effect on the artifact, since they are for the images in --data",
            )
            .hint("add --preprocess to have the graph apply them to uint8 pixels")
        })
    }
}

//! Describes a model or an engine. This runs in the worker.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::manifest;
use super::report::{Interface, Port};
use super::source::Source;
use crate::analysis::{Analysis, Dim, check_profiles};
use crate::diagnostic::{Result, Warning};
use crate::graph::{Extent, Model, Names, Type, text};
use crate::passes::{self, Int64Survey};
use crate::profile::{self, Profiles, Shapes};

/// What a file turned out to be.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Inspection {
    /// A model.
    Model(Box<ModelSummary>),
    /// An artifact's manifest.
    Manifest(serde_json::Value),
}

/// A model at a glance, with its functions inlined.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelSummary {
    /// The version of this format. Keys may be added without a change to it.
    pub format_version: u32,
    /// The version of each operator domain.
    pub opsets: BTreeMap<String, i64>,
    /// Without initializers that are also listed as inputs.
    pub inputs: Vec<Port>,
    /// As the model declares them.
    pub outputs: Vec<Port>,
    /// How many nodes use each operator, in subgraphs too. Constant nodes count as weights.
    pub operators: BTreeMap<String, usize>,
    /// The size of all constants.
    pub weight_bytes: usize,
    /// The verdicts on its INT64 tensors, under the given shapes and ranges.
    pub int64: Int64Survey,
    /// About the given shapes.
    pub warnings: Vec<Warning>,
    /// The graph as text, if that was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub graph: Option<String>,
    /// The same with the type and shape that kiln infers for each tensor, under the given shapes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inferred_graph: Option<String>,
}

pub fn inspect(path: &Path, shapes: &Shapes, with_graph: bool) -> Result<Inspection> {
    if let Some(manifest) = manifest::find(path)? {
        return Ok(Inspection::Manifest(manifest));
    }
    let mut warnings = vec![];
    let source = Source::open(path)?;
    let shapes = &source.complete(shapes)?;
    let model = source.to_model(shapes, &mut warnings)?;
    let written = source.to_model_as_written()?;
    let shown = written.as_ref().unwrap_or(&model);
    let profiles = profile::bind(&model, shapes, false, &mut warnings)?;
    // A model that cannot run is just what people want to look at.
    warnings
        .extend(check_profiles(&model, &profiles).err().map(|error| Warning::new(error.code, error.message)));
    let Interface { inputs, outputs } = Interface::of(&model);
    let domain = |name: &String| if name.is_empty() { "ai.onnx".into() } else { name.clone() };
    Ok(Inspection::Model(Box::new(ModelSummary {
        format_version: 1,
        opsets: model.opsets.iter().map(|(name, &version)| (domain(name), version)).collect(),
        inputs,
        outputs,
        operators: shown.graph.operator_counts(),
        weight_bytes: shown.constants().iter().map(|(_, tensor)| tensor.data().len()).sum(),
        graph: with_graph.then(|| text::print(shown)),
        inferred_graph: with_graph.then(|| text::print(&with_inferred_types(shown, &model, &profiles))),
        int64: passes::survey(model, &profiles.envelope())?,
        warnings,
    })))
}

/// `shown` is `model` as its file has it, so their tensors have the same names.
fn with_inferred_types(shown: &Model, model: &Model, profiles: &Profiles) -> Model {
    let (analysis, names) = (Analysis::of(model, &profiles.envelope()), Names::of(model));
    let extent = |dim: &Dim| match (dim.known(), analysis.input_dimension(model, dim)) {
        (Some(size), _) => Extent::Fixed(size as u64),
        // A range of sizes, or `?`.
        (None, name) => Extent::Named(name.map_or_else(|| dim.to_string(), String::from)),
    };
    let inferred = |id| {
        let fact = Some(analysis.fact(id)).filter(|fact| !fact.is_container)?;
        let shape = fact.shape.as_ref().map(|shape| shape.iter().map(extent).collect());
        Some((names.get(id), Type::Tensor { dtype: fact.dtype?, shape }))
    };
    let types: BTreeMap<_, _> = model.graph.definitions().into_iter().filter_map(inferred).collect();
    let (mut typed, names) = (shown.clone(), Names::of(shown));
    for id in shown.graph.definitions() {
        if let Some(inferred) = types.get(names.get(id)) {
            typed.values[id].declared = Some(inferred.clone());
        }
    }
    typed
}

//! Cuts some nodes out of a model, as a model of their own. This runs in the worker.

mod anonymize;
mod values;

use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::source::Source;
use crate::analysis::{Analysis, Dim};
use crate::data::SampleData;
use crate::diagnostic::{Error, Result, join};
use crate::graph::{DType, Extent, Graph, Kind, Model, Names, Node, Output, Type, ValueId};
use crate::profile::{self, Point, ProfileSpec, Shapes};
use crate::{data, onnx};
use anonymize::anonymize;

#[derive(Serialize, Deserialize)]
pub struct Cut {
    pub model: PathBuf,
    pub shapes: Shapes,
    /// Positions in the main graph. `None` for all.
    pub nodes: Option<Vec<usize>>,
    pub anonymize: bool,
    /// Run the original on these, or on seeded inputs, and save what reaches the part's inputs.
    pub samples: Option<SampleData>,
    /// A seeded input goes beside it, as `.npz`.
    pub to: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Part {
    pub nodes: usize,
    /// For each node of the original model, those that it reads.
    pub operands: Vec<Vec<usize>>,
    /// The names of its inputs and outputs.
    pub ports: Vec<String>,
    /// The values of its `--dim` and `--range` options.
    pub dims: Vec<String>,
    pub ranges: Vec<String>,
    /// Whether [`Cut::samples_folder`] has values for its inputs.
    pub has_samples: bool,
}

impl Part {
    pub fn shapes(&self) -> Result<Shapes> {
        let (mut shapes, mut profile) = (Shapes::default(), ProfileSpec::default());
        self.dims.iter().try_for_each(|dim| profile.add_dim(dim))?;
        self.ranges.iter().try_for_each(|range| shapes.add_range(range))?;
        shapes.profiles.push(profile);
        Ok(shapes)
    }

    pub fn options(&self) -> Vec<String> {
        let dims = self.dims.iter().map(|dim| format!("--dim={dim}"));
        dims.chain(self.ranges.iter().map(|range| format!("--range={range}"))).collect()
    }
}

/// What is known of the original's values under its first profile.
struct Facts {
    overall: Analysis,
    at: [Analysis; 3],
}

impl Cut {
    pub fn run(&self) -> Result<Part> {
        let source = Source::open(&self.model)?;
        let shapes = source.complete(&self.shapes)?;
        let mut model = source.to_model(&shapes, &mut vec![])?;
        let mut profiles = profile::bind(&model, &shapes, false, &mut vec![])?;
        profiles.each.truncate(1);
        let (overall, points) = (profiles.envelope(), Point::ALL.map(|point| profiles.at(0, point)));
        let facts = Facts {
            overall: Analysis::of(&model, &overall),
            at: points.each_ref().map(|at| Analysis::of(&model, at)),
        };
        let positions: FxHashMap<_, _> = model
            .graph
            .nodes
            .iter()
            .enumerate()
            .flat_map(|(index, node)| node.results().map(move |id| (id, index)))
            .collect();
        let mut part = Part {
            operands: model
                .graph
                .nodes
                .iter()
                .map(|node| uses(node).iter().filter_map(|id| positions.get(id).copied()).collect())
                .collect(),
            ..Part::default()
        };

        let chosen = self.nodes.clone().unwrap_or_else(|| (0..model.graph.nodes.len()).collect());
        let chosen = with_what_cannot_be_cut(&model, &facts, &positions, chosen);
        let graph = extract(&model, &facts, &positions, &chosen);
        let reached =
            self.samples.as_ref().map(|data| values::reaching(&graph.inputs, &model, &profiles, data));
        model.graph = graph;
        declare_inputs(&mut model, &facts, &mut part);
        let original_names: FxHashMap<_, _> =
            model.inputs().map(|(id, input)| (id, input.name.clone())).collect();
        if self.anonymize {
            anonymize(&mut model);
        }
        let names = Names::of(&model);
        part.nodes = chosen.len();
        part.ranges = model
            .graph
            .inputs
            .iter()
            .filter_map(|&id| {
                let floats =
                    || profiles.float_ranges.get(&original_names[&id]).map(|(lo, hi)| format!("{lo}..{hi}"));
                Some(format!("{}={}", names.get(id), facts.range(id).or_else(floats)?))
            })
            .collect();
        let inputs = model.graph.inputs.iter().map(|&id| names.get(id).into());
        part.ports = inputs.chain(model.graph.outputs.iter().map(|output| output.name.clone())).collect();
        let samples = reached.transpose()?.unwrap_or_default();
        part.has_samples = !samples.is_empty();
        values::save(&samples, &part.ports, &Self::samples_folder(&self.to))?;
        self.write(&model, &part).map(|()| part)
    }

    pub fn samples_folder(model: &Path) -> PathBuf {
        model.with_added_extension("samples")
    }

    fn write(&self, model: &Model, part: &Part) -> Result<()> {
        let (file, data) = onnx::encode_files(model, &bytes::Bytes::new(), "part.data")?;
        data.iter()
            .try_for_each(|data| fs_err::write(self.to.with_extension("data"), data.concat()))
            .map_err(Error::output)?;
        fs_err::write(&self.to, file.concat()).map_err(Error::output)?;
        let profiles = profile::bind(model, &part.shapes()?, false, &mut vec![])?;
        let sample = data::slots(model, &profiles, 0)
            .and_then(|slots| data::write_npz(&data::seeded(&slots, Point::Opt)?));
        fs_err::write(self.to.with_extension("npz"), sample.unwrap_or_default()).map_err(Error::output)
    }
}

fn uses(node: &Node) -> Vec<ValueId> {
    let mut used = vec![];
    node.for_each_use(&mut |id| used.push(id));
    used
}

/// Shape arithmetic and what is made of weights alone would mean something else as inputs.
fn with_what_cannot_be_cut(
    model: &Model,
    facts: &Facts,
    positions: &FxHashMap<ValueId, usize>,
    chosen: Vec<usize>,
) -> Vec<usize> {
    let nodes = &model.graph.nodes;
    let mut variable: FxHashSet<_> = model.graph.inputs.iter().copied().collect();
    for node in nodes {
        if !node.op.is(Kind::ReadsShapeOnly) && uses(node).iter().any(|id| variable.contains(id)) {
            variable.extend(node.results());
        }
    }
    let mut is_chosen = vec![false; nodes.len()];
    chosen.into_iter().for_each(|index| is_chosen[index] = true);
    for index in (0..nodes.len()).rev() {
        let needed =
            uses(&nodes[index]).into_iter().filter(|&id| !(variable.contains(&id) && facts.can_declare(id)));
        if is_chosen[index] {
            needed.filter_map(|id| positions.get(&id)).for_each(|&from| is_chosen[from] = true);
        }
    }
    (0..nodes.len()).filter(|&index| is_chosen[index]).collect()
}

fn extract(model: &Model, facts: &Facts, positions: &FxHashMap<ValueId, usize>, chosen: &[usize]) -> Graph {
    let nodes: Vec<_> = chosen.iter().map(|&index| model.graph.nodes[index].clone()).collect();
    let used: FxHashSet<_> = nodes.iter().flat_map(uses).collect();
    let others = model
        .graph
        .nodes
        .iter()
        .flat_map(Node::results)
        .filter(|id| chosen.binary_search(&positions[id]).is_err());
    let inputs = model.graph.inputs.iter().copied().chain(others).filter(|id| used.contains(id)).collect();
    let (names, was_used) = (Names::of(model), model.graph.use_counts());
    let output = |value| {
        let fact = facts.overall.fact(value);
        let shape = fact.shape.as_ref().map(|shape| vec![Extent::Unknown; shape.len()]);
        let declared = fact.dtype.filter(|_| !fact.is_container).map(|dtype| Type::Tensor { dtype, shape });
        Output { name: names.get(value).into(), value, declared }
    };
    let is_end =
        |id: &ValueId| !used.contains(id) || model.graph.outputs.iter().any(|output| output.value == *id);
    let ends = nodes.iter().flat_map(|node| {
        node.results().filter(|id| was_used.contains_key(id) || Some(*id) == node.output(0))
    });
    Graph { name: String::new(), inputs, outputs: ends.filter(is_end).map(output).collect(), nodes }
}

/// Equal dynamic sizes share a name, and so stay equal.
fn declare_inputs(model: &mut Model, facts: &Facts, part: &mut Part) {
    let mut known: Vec<&Dim> = vec![];
    for &id in &model.graph.inputs {
        let fact = facts.overall.fact(id);
        let mut extent = |axis, dim| match facts.sizes(id, axis) {
            Some([lo, _, hi]) if lo == hi => Extent::Fixed(lo as u64),
            sizes => {
                let number = known.iter().position(|other| *other == dim).unwrap_or_else(|| {
                    part.dims.extend(sizes.map(|sizes| format!("d{}={}", known.len(), join(sizes, ":"))));
                    known.push(dim);
                    known.len() - 1
                });
                Extent::Named(format!("d{number}"))
            }
        };
        if let Some((dtype, shape)) = fact.dtype.filter(|_| !fact.is_container).zip(fact.shape.as_ref()) {
            model.values[id].declared =
                Some(Type::tensor(dtype, shape.iter().enumerate().map(|(axis, dim)| extent(axis, dim))));
        }
    }
}

impl Facts {
    fn can_declare(&self, id: ValueId) -> bool {
        let fact = self.overall.fact(id);
        let has_sizes = |shape: &Vec<Dim>| {
            (0..shape.len())
                .all(|axis| self.sizes(id, axis).is_some() || !shape[axis].range().fits(DType::I32))
        };
        fact.dtype.is_some() && !fact.is_container && fact.shape.as_ref().is_some_and(has_sizes)
    }

    fn sizes(&self, id: ValueId, axis: usize) -> Option<[i128; 3]> {
        let [a, b, c] =
            self.at.each_ref().map(|analysis| analysis.fact(id).shape.as_ref()?.get(axis)?.known());
        let mut sizes = [a?, b?, c?];
        sizes.sort_unstable();
        Some(sizes)
    }

    fn range(&self, id: ValueId) -> Option<String> {
        let fact = self.overall.fact(id);
        let ((least, greatest), (lo, hi)) =
            (fact.dtype?.limits()?, (fact.range.lo.value, fact.range.hi.value));
        (least < lo && hi < greatest && self.overall.causes(fact.range.causes()).is_empty())
            .then(|| format!("{lo}..{hi}"))
    }
}

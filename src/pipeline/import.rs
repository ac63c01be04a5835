//! The first stage: reads the model, and checks the profiles against it.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::graphs::Prepared;
use super::job::Stage;
use super::keys::Key;
use super::run::{Run, Step};
use crate::analysis::check_profiles;
use crate::diagnostic::{Result, Warning};
use crate::graph::Model;
use crate::passes::Kept;
use crate::profile::{self, ProfileSpec, Profiles, Shapes};
use crate::store::Digest;

#[derive(Serialize)]
pub struct Import<'a> {
    /// Of the pieces of the model's files.
    #[serde(rename = "the model")]
    pub model: Digest,
    /// For PyTorch's archives, whose graph depends on them.
    #[serde(flatten)]
    pub shapes: Option<GivenShapes<'a>>,
}

/// The check of the profiles. It has an entry of its own, so that the later stages depend on the
/// profiles' outer bounds alone.
#[derive(Serialize)]
pub struct BindProfiles<'a> {
    #[serde(flatten)]
    pub shapes: GivenShapes<'a>,
    /// Whether every dynamic dimension needs bounds.
    pub must_be_complete: bool,
}

/// Serializes the shapes under the names that `--explain` shows.
#[derive(Clone, Copy)]
pub struct GivenShapes<'a>(pub &'a Shapes);

pub fn run(run: &Run, pieces: &[Digest]) -> Result<(Prepared, Profiles)> {
    let mut step = read(run, pieces)?;
    let graph = step.output.graph;
    let bind =
        BindProfiles { shapes: GivenShapes(&run.job.shapes), must_be_complete: run.job.target.is_engine() };
    let compute =
        |warnings: &mut Vec<Warning>| Ok((run.read(graph, |model| bind.run(model, warnings))?, vec![]));
    let bound = run.cached(Stage::Import, &bind.key(graph), |_| true, compute)?;
    step.warnings.extend(bound.warnings);
    run.finish(Stage::Import, &step, &step.output.interface);
    Ok((step.output, bound.output))
}

/// For a model that is going to be edited. The profiles are for the result of that.
pub fn without_profiles(run: &Run, pieces: &[Digest]) -> Result<Prepared> {
    let step = read(run, pieces)?;
    run.finish(Stage::Import, &step, &step.output.interface);
    Ok(step.output)
}

fn read(run: &Run, pieces: &[Digest]) -> Result<Step<Prepared>> {
    let shapes = GivenShapes(&run.job.shapes);
    let import =
        Import { model: Digest::of_value(&pieces), shapes: run.source.reads_shapes().then_some(shapes) };
    run.cached_graph(Stage::Import, &import.key(), |_, warnings| {
        Ok((run.source.to_model(shapes.0, warnings)?, Kept::default()))
    })
}

impl Import<'_> {
    pub fn key(&self) -> Key {
        Key::new("import", self)
    }
}

impl BindProfiles<'_> {
    pub fn key(&self, graph: Digest) -> Key {
        Key::new("profiles", self).on_graph(graph)
    }

    pub fn run(&self, model: &Model, warnings: &mut Vec<Warning>) -> Result<Profiles> {
        let profiles = profile::bind(model, self.shapes.0, self.must_be_complete, warnings)?;
        check_profiles(model, &profiles)?;
        Ok(profiles)
    }
}

impl Serialize for GivenShapes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Named<'a> {
            #[serde(rename = "the shapes")]
            profiles: &'a [ProfileSpec],
            #[serde(rename = "--range")]
            ranges: &'a BTreeMap<String, (i64, i64)>,
            #[serde(rename = "the --range of floats")]
            float_ranges: &'a BTreeMap<String, (f64, f64)>,
            #[serde(rename = "--dtype")]
            dtypes: &'a BTreeMap<String, String>,
        }
        let Shapes { profiles, ranges, float_ranges, dtypes } = self.0;
        Named { profiles, ranges, float_ranges, dtypes }.serialize(serializer)
    }
}

//! What a graph stage is made from, and what it does.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::data::Dataset;
use crate::diagnostic::{Result, Warning};
use crate::graph::Model;
use crate::passes::{Contract, Kept};
use crate::pipeline::graphs;
use crate::pipeline::job::{Job, Stage};
use crate::pipeline::keys::Key;
use crate::pipeline::run::Run;
use crate::profile::Profiles;
use crate::rewrite::RewriteLog;

/// All that a stage may take its options from.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub job: &'a Job,
    pub target: &'a Contract,
    pub profiles: &'a Profiles,
    pub dataset: &'a Dataset,
    pub measurements: Measurements<'a>,
}

/// The options of a stage. They are also its key, and `run` sees nothing else but the graph, so an
/// option cannot be read and yet be missing from the key.
pub trait Pass {
    /// Rewrites the model, and gives what it has kept in FLOAT32. The limit of `log` is in the key too.
    fn run(&self, model: &mut Model, log: &mut RewriteLog, warnings: &mut Vec<Warning>) -> Result<Kept>;
}

/// Keeps what a stage has measured on a model apart from its result, so that other options find it too.
#[derive(Clone, Copy, Default)]
pub struct Measurements<'a>(pub Option<&'a Run<'a>>);

impl Measurements<'_> {
    /// `key` has all but the model.
    pub fn cached<T: Serialize + DeserializeOwned>(
        self,
        stage: Stage,
        key: Key,
        model: &Model,
        measure: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some(run) = self.0 else { return measure() };
        let key = key.on_graph(graphs::content_digest(&run.store, model)?);
        Ok(run.cached(stage, &key, |_| true, |_| Ok((measure()?, vec![])))?.output)
    }
}

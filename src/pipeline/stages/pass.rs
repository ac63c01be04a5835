//! What a graph stage is made from, and what it does.

use crate::data::Dataset;
use crate::diagnostic::{Result, Warning};
use crate::graph::Model;
use crate::passes::{Contract, Kept};
use crate::pipeline::job::Job;
use crate::profile::Profiles;
use crate::rewrite::RewriteLog;

/// All that a stage may take its options from.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub job: &'a Job,
    pub target: &'a Contract,
    pub profiles: &'a Profiles,
    pub dataset: &'a Dataset,
}

/// The options of a stage. They are also its key, and `run` sees nothing else but the graph, so an
/// option cannot be read and yet be missing from the key.
pub trait Pass {
    /// Rewrites the model, and gives what it has kept in FLOAT32. The limit of `log` is in the key too.
    fn run(&self, model: &mut Model, log: &mut RewriteLog, warnings: &mut Vec<Warning>) -> Result<Kept>;
}

//! The stage that folds constants and shape arithmetic.

use serde::Serialize;

use super::pass::{Context, Pass};
use crate::diagnostic::{Result, Warning};
use crate::graph::Model;
use crate::passes::{self, Kept};
use crate::profile::Envelope;
use crate::rewrite::RewriteLog;

#[derive(Serialize)]
pub struct Fold {
    envelope: Envelope,
}

impl Fold {
    pub fn of(context: Context) -> Self {
        Self { envelope: context.profiles.envelope().of_inputs_only() }
    }
}

impl Pass for Fold {
    fn run(&self, model: &mut Model, log: &mut RewriteLog, _: &mut Vec<Warning>) -> Result<Kept> {
        passes::fold(model, &self.envelope, log)?;
        Ok(Kept::default())
    }
}

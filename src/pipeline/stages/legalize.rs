//! The stage that expands ONNX Runtime's operators, and narrows INT64 and FLOAT64.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::pass::{Context, Pass};
use crate::diagnostic::{Result, Warning};
use crate::graph::{DType, Model};
use crate::passes::{self, Int64, Kept, Narrowing, Runtime, Widths};
use crate::profile::Envelope;
use crate::rewrite::RewriteLog;

#[derive(Serialize)]
pub struct Legalize {
    #[serde(rename = "--int64")]
    int64: Int64,
    #[serde(rename = "--io-type", serialize_with = "as_typed")]
    io_types: BTreeMap<String, DType>,
    envelope: Envelope,
    target: Widths,
    /// A plain ONNX output keeps them, since it may well be for ONNX Runtime.
    expands_contrib_operators: bool,
}

impl Legalize {
    pub fn of(Context { job, target, profiles, .. }: Context) -> Result<Self> {
        Ok(Self {
            int64: job.int64,
            io_types: job.parsed_io_types()?,
            envelope: profiles.envelope(),
            target: Widths::of(target),
            expands_contrib_operators: target.runtime != Runtime::Any,
        })
    }
}

/// Spells the types as on the command line, since `--explain` shows them.
fn as_typed<S: Serializer>(types: &BTreeMap<String, DType>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(types.iter().map(|(name, dtype)| (name, dtype.to_string())))
}

impl Pass for Legalize {
    fn run(&self, model: &mut Model, log: &mut RewriteLog, warnings: &mut Vec<Warning>) -> Result<Kept> {
        if self.expands_contrib_operators {
            passes::expand_contrib_operators(model, &self.envelope, log)?;
        }
        let options =
            Narrowing { int64: self.int64, target: self.target.clone(), io_types: self.io_types.clone() };
        let int64 = passes::legalize(model, &self.envelope, &options, log, warnings)?;
        Ok(Kept { int64, ..Kept::default() })
    }
}

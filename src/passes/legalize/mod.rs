//! Narrows INT64 to INT32 and FLOAT64 to FLOAT32, and never changes a result without saying so.

mod explain;
mod floats;
mod io_types;
mod narrow;
mod sentinels;
mod shifts;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use verdict::{Int64Survey, Int64Tensor, Verdicts};

use super::fold::{remove_dead, settle_integers};
use super::{Contract, Fault, verify_after};
use crate::analysis::Analysis;
use crate::diagnostic::{Result, Warning};
use crate::graph::dtype_set::INTEGERS;
use crate::graph::{DType, DTypeSet, Model, Op};
use crate::profile::Envelope;
use crate::rewrite::{RewriteLog, rewrite};
use verdict::{Unproved, Verdict};

/// What becomes of INT64 tensors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Int64 {
    /// Narrow what fits. Keep the rest where the target has INT64, and otherwise warn or refuse.
    #[default]
    Auto,
    /// Narrow everything, and refuse what is not proved to fit.
    Strict,
    /// Leave INT64 and FLOAT64 as they are.
    Keep,
}

/// The options that legalize reads.
#[derive(Clone, Debug, Serialize)]
pub struct Narrowing {
    pub int64: Int64,
    pub target: Widths,
    pub io_types: BTreeMap<String, DType>,
}

/// What legalize reads of a contract. Targets that agree on it share the stage.
#[derive(Clone, Debug, Serialize)]
pub struct Widths {
    /// For refusals only.
    #[serde(skip)]
    name: String,
    #[serde(skip)]
    is_accelerator: bool,
    has_int64: bool,
    has_float64: bool,
    has_open_slices: bool,
    /// Beside INT64.
    lacking_integers: DTypeSet,
}

impl Widths {
    pub fn of(target: &Contract) -> Self {
        Self {
            name: target.name.clone(),
            is_accelerator: target.runtime == super::Runtime::CpuFallback,
            has_int64: target.has_int64(),
            has_float64: target.dtypes.contains(DType::F64),
            has_open_slices: !target.has_fault(Fault::OpenSlice),
            lacking_integers: INTEGERS.without(target.dtypes | DType::I64),
        }
    }
}

impl Narrowing {
    /// Whether a tensor that is not proved to fit can stay INT64.
    fn may_keep_int64(&self) -> bool {
        self.target.has_int64 && self.int64 != Int64::Strict
    }
}

/// Gives the tensors that stay INT64 because they are not proved to fit.
pub fn legalize(
    model: &mut Model,
    envelope: &Envelope,
    options: &Narrowing,
    log: &mut RewriteLog,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Int64Tensor>> {
    io_types::apply(model, envelope, options, warnings)?;
    if options.int64 == Int64::Keep {
        if !options.target.has_int64 {
            warnings.extend(explain::left_to_the_builder(&survey(model.clone(), envelope)?));
        }
        return Ok(vec![]);
    }
    let mut unproved = settle(model, envelope, options, log)?;
    let analysis = Analysis::of(model, envelope);
    let verdicts = Verdicts::of(model, &analysis);
    if !options.may_keep_int64() {
        if let Some(culprit) = verdicts.overflowing().next() {
            return Err(explain::overflow(model, envelope, &analysis, options, culprit));
        }
        unproved.extend(&verdicts);
        match options.int64 {
            Int64::Strict => explain::refuse_unproved(model, &unproved)?,
            _ => warnings.extend(explain::warn_of_unproved(model, &unproved)),
        }
    }
    floats::check(model, &analysis, warnings)?;
    let kept = if options.may_keep_int64() { verdicts.survey(model) } else { Int64Survey::default() };
    let fits = |id| !options.may_keep_int64() || Verdict::of(&analysis, id) == Verdict::Fits;
    narrow::narrow(model, &analysis, &fits, options, warnings);
    remove_dead(model);
    verify_after("narrowing", model);
    Ok([kept.can_overflow, kept.unknown].concat())
}

/// The verdicts that legalize would reach.
pub fn survey(mut model: Model, envelope: &Envelope) -> Result<Int64Survey> {
    let strict =
        Narrowing { int64: Int64::Strict, target: Widths::of(&Contract::onnx()), io_types: BTreeMap::new() };
    settle(&mut model, envelope, &strict, &mut RewriteLog::default())?;
    Ok(Verdicts::of(&model, &Analysis::of(&model, envelope)).survey(&model))
}

/// Gets rid of the wide constants that are not data: those that cancel, sit in a dead branch, only
/// mean "to the end", or spell the sign of a shift.
fn settle(
    model: &mut Model,
    envelope: &Envelope,
    options: &Narrowing,
    log: &mut RewriteLog,
) -> Result<Unproved> {
    if !options.may_keep_int64() && model.graph.all_nodes().iter().any(|node| node.op == Op::BitShift) {
        rewrite(model, envelope, shifts::rules(), log)?;
        remove_dead(model);
    }
    let analysis = settle_integers(model, envelope, log)?;
    let unproved = sentinels::bound(model, &analysis, options);
    remove_dead(model);
    verify_after("bounding sentinels", model);
    Ok(unproved)
}

//! Legalize, fold, lower and precision: pure functions from model to model.

mod contract;
mod contrib;
mod fold;
mod formulas;
mod legalize;
mod lower;
mod precision;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod testing;

use std::borrow::Cow;

pub use contract::{Contract, Fault, Form, Limit, Runtime, Support};
pub use contrib::expand_contrib_operators;
pub use fold::{fold, remove_dead};
pub use legalize::{Int64, Narrowing, Widths, legalize, survey};
pub use legalize::{Int64Survey, Int64Tensor};
pub use lower::spell_out_branches;
pub use precision::{Kept, KeptNode, Mixture, Precision, PrecisionOptions, halve};

use crate::diagnostic::{Result, Warning};
use crate::graph::{Model, verify};
use crate::profile::Envelope;
use crate::rewrite::RewriteLog;

/// Rewrites a model until the target allows every node, and refuses what is left. ONNX Runtime's operators
/// are still there if legalize was skipped, or if only folding has revealed the shapes of their operands.
pub fn lower(
    model: &mut Model,
    envelope: &Envelope,
    target: &Contract,
    precision: Precision,
    log: &mut RewriteLog,
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    if target.runtime != Runtime::Any {
        expand_contrib_operators(model, envelope, log)?;
    }
    if !log.is_stopped() {
        contrib::refuse_leftovers(model, target)?;
    }
    lower::lower(model, envelope, target, precision, log, warnings)
}

/// The model without the operators that kiln only has a formula for, so that it can run on the CPU.
pub fn with_plain_operators(model: &Model) -> Result<Cow<'_, Model>> {
    match contrib::without_contrib_operators(model)? {
        Cow::Borrowed(model) => lower::with_plain_operators(model),
        Cow::Owned(standard) => Ok(Cow::Owned(lower::with_plain_operators(&standard)?.into_owned())),
    }
}

/// Holds a pass to the IR's invariants, in tests and debug builds.
fn verify_after(pass: &str, model: &Model) {
    debug_assert_eq!(verify(model), [""; 0], "after {pass}");
}

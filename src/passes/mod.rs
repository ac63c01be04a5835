//! Edit, legalize, fold, quantize, lower and precision: pure functions from model to model.

mod contract;
mod contrib;
mod edit;
mod fold;
mod formulas;
mod legalize;
mod loops;
mod lower;
mod plain;
mod precision;
#[cfg(test)]
mod properties;
mod quantize;
#[cfg(test)]
mod testing;

pub use contract::{Contract, Fault, Form, Limit, Runtime, Support};
pub use contrib::expand_contrib_operators;
pub use edit::{Edits, edit};
pub use fold::{fold, remove_dead};
pub use legalize::{Int64, Narrowing, Widths, legalize, survey};
pub use legalize::{Int64Survey, Int64Tensor};
#[cfg(test)]
pub use lower::rewritten_operators;
pub use lower::{finish_lowering, lower};
pub use plain::{reference_for, rough_reference_for};
pub use precision::{Kept, KeptNode, Mixture, Precision, PrecisionOptions, halve};
pub use quantize::{
    Calibration, Format, FusedAttention, Placement, Quantization, QuantizeOptions, QuantizedLayer, Ranges,
    Statistics, Table, calibrate, quantize,
};

use crate::graph::{Model, verify};

/// Holds a pass to the IR's invariants, in tests and debug builds.
fn verify_after(pass: &str, model: &Model) {
    debug_assert_eq!(verify(model), [""; 0], "after {pass}");
}

//! Legalize, fold, lower and precision: pure functions from model to model.

mod fold;
mod formulas;
mod legalize;
mod lower;
mod precision;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod testing;

use std::collections::BTreeSet;

use serde::Serialize;

pub use fold::{fold, remove_dead};
pub use legalize::{Int64, Narrowing, legalize, survey};
pub use legalize::{Int64Survey, Int64Tensor};
pub use lower::{lower, spell_out_branches, with_plain_operators};
pub use precision::{Halving, Kept, KeptNode, Mixture, Precision, halve};

use crate::graph::{Model, Op, verify};

/// What a target can do. Passes go by this description, and never by a vendor's name.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Abilities {
    /// For refusals only. Nothing that is cached mentions it, so like targets share their stages.
    #[serde(skip)]
    pub name: String,
    pub has_int64: bool,
    pub has_float64: bool,
    /// A Slice may end at the limit of INT32. TensorRT 8.5 builds that, and then fails to run it.
    pub has_open_slices: bool,
    /// A Loop's body may read its iteration number.
    pub has_iteration_number: bool,
    pub has_opsets_above_17: bool,
    pub has_scatter_reductions: bool,
    /// A Shape may have a `start` and an `end`.
    pub has_partial_shapes: bool,
    /// The user has loaded plugins, which may stand in for any missing operator.
    pub has_plugins: bool,
    /// Booleans can be gathered, sliced, reshaped and so on.
    pub moves_booleans: bool,
    /// A reshape may merge two dynamic axes, or split one in two, wherever it stands.
    pub mixes_dynamic_axes: bool,
    /// An If gives the outputs that its branches declare, whatever their order and names are.
    pub reads_branch_outputs: bool,
    /// A layer norm takes no more kernels for a Cast in front of both its mean and its subtraction.
    pub fuses_casts_into_norms: bool,
    /// Without this, forms that parsers are known to misread are respelled or refused.
    pub follows_the_standard: bool,
    /// An accelerator that needs static shapes, and only has some forms of each operator.
    pub is_fixed_function: bool,
    /// Only ever a reason to refuse, like the name.
    #[serde(skip)]
    pub precisions: &'static [Precision],
    pub missing_operators: BTreeSet<Op>,
}

impl Abilities {
    /// Everything that the ONNX standard has.
    pub fn onnx() -> Self {
        Self {
            name: "ONNX".into(),
            has_int64: true,
            has_float64: true,
            has_open_slices: true,
            has_iteration_number: true,
            has_opsets_above_17: true,
            has_scatter_reductions: true,
            has_partial_shapes: true,
            has_plugins: false,
            moves_booleans: true,
            mixes_dynamic_axes: true,
            reads_branch_outputs: true,
            fuses_casts_into_norms: true,
            follows_the_standard: true,
            is_fixed_function: false,
            precisions: &[Precision::Fp32, Precision::Fp16, Precision::Bf16],
            missing_operators: BTreeSet::new(),
        }
    }

    fn lacks(&self, op: Op) -> bool {
        self.missing_operators.contains(&op)
    }
}

/// Holds a pass to the IR's invariants, in tests and debug builds.
fn verify_after(pass: &str, model: &Model) {
    debug_assert_eq!(verify(model), [""; 0], "after {pass}");
}

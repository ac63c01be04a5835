//! What ONNX's operators mean, stated once for analysis, evaluation and the passes.

mod arithmetic;
mod dtypes;
mod form;
mod loops;
mod movement;
mod patterns;
mod shape_inputs;

pub use arithmetic::{Binary, Unary};
pub use dtypes::{choose_dtype, chosen_dtype, possible_dtypes};
pub use form::{MAX_WINDOW, require_well_formed};
pub use loops::{State, states};
pub use movement::{Operands, axes_or_all, axis_index, flat, permuted, rearrange};
pub use patterns::{layer_norm_members, spelled_out_norms};
pub use shape_inputs::shape_inputs;

/// kiln's own flag on an Attention of opset 23, whose mask is broadcast over the keys. Any other's is padded.
pub const BROADCASTS_MASK: &str = "kiln.broadcasts_mask";

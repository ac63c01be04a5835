//! What ONNX's operators mean, stated once for analysis, evaluation and the passes.

mod arithmetic;
mod form;
mod loops;
mod movement;
mod patterns;
mod shape_inputs;
mod signature;

pub use arithmetic::{Binary, Unary};
pub use form::{MOST_WINDOW, require_well_formed};
pub use loops::{State, states};
pub use movement::{Operands, axis_index, keeps_element_order, rearrange};
pub use patterns::{layer_norm_members, spelled_out_norms};
pub use shape_inputs::shape_inputs;
pub use signature::{Operand, Outcome, Signature, choose_dtype, chosen_dtype, is_pure, signature};

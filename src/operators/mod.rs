//! What ONNX's operators mean, stated once for analysis, evaluation and the passes.

mod arithmetic;
mod movement;
mod shape_inputs;
mod signature;

pub use arithmetic::{Binary, Unary};
pub use movement::{Operands, axis_index, keeps_element_order, rearrange};
pub use shape_inputs::shape_inputs;
pub use signature::{Operand, Outcome, Signature, choose_dtype, chosen_dtype, is_pure, signature};

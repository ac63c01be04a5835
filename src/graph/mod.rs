//! The IR: a typed graph in SSA form, whose operators mean what they mean in ONNX.
//!
//! Values live in one table for the whole model, so a subgraph refers to an outer value like any
//! other. Constants belong to no graph and are visible in all. Outputs carry their own names, so a
//! pass may put any value in place of another without renaming what users see.

pub mod buffers;
mod by_value;
mod data;
mod dtype;
pub mod dtype_set;
mod model;
mod names;
mod node;
mod op;
mod pattern;
mod tensor;
pub mod text;
mod transform;
mod types;
mod verify;

pub use by_value::ByValue;
pub use data::Data;
pub use dtype::DType;
pub use dtype_set::DTypeSet;
pub use model::{Graph, Model, Output, Value, ValueId, Values};
pub use names::Names;
pub use node::{Attribute, Node};
pub use op::*;
pub use pattern::matches_pattern;
pub use tensor::Tensor;
pub use transform::Transform;
pub use types::{Extent, Type};
pub use verify::verify;

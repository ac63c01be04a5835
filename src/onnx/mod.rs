//! ONNX to and from the IR. Neither direction copies a weight.

mod file;
mod functions;
mod proto;
mod read;
mod sort;
mod tensors;
#[cfg(test)]
mod tests;
mod types;
mod write;

pub use file::OnnxFile;
pub use read::decode;
pub use write::{Encoded, External, encode, encode_as_is, encode_files, relocate, require_writable};

/// Protobuf readers stop at 100 levels of messages, and a subgraph takes three.
const MAX_SUBGRAPH_DEPTH: usize = 30;

/// Tensors of at least this many bytes are weights: hashed, stored and written apart from the graph.
pub const WEIGHT_BYTES: usize = 4096;

//! How a weight follows from another, where computing it again costs less than storing and checking it.

use serde::{Deserialize, Serialize};

use super::{DType, Tensor};

/// The steps that lead from one tensor's data to another's. `eval::derive` takes them.
#[derive(Debug)]
pub struct Derivation {
    /// The first of the chain, so that the tensors in between are not kept alive.
    pub root: Tensor,
    pub steps: Vec<Step>,
}

/// One pass over the data, which gives the same bits on every machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// What the data is read as. A Reshape between two steps changes nothing but this.
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub transform: Transform,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Transform {
    /// Puts the axes in this order.
    Transpose(Vec<usize>),
    /// Multiplies each slice of FLOAT32 along the first axis by a FLOAT64. They are bits, since JSON would round them.
    Scale(Vec<u64>),
    Convert(DType),
}

//! Sample inputs and their results: from NumPy's files, from images, or seeded.

mod dataset;
mod images;
mod numpy;
mod slots;
#[cfg(test)]
mod tests;

pub use dataset::{Case, Dataset, SampleData};
pub use images::{ChannelOrder, ImageInput, Layout, Preprocessing};
pub use numpy::{read_npz, write_npz};
pub use slots::{Slot, seeded, slots};

use crate::diagnostic::{Code, Error, Result};
use crate::graph::{DType, Tensor};

/// Tensors by name.
pub type Sample = Vec<(String, Tensor)>;

/// NumPy defaults to 64 bits, so data is often wider than its input. Floats are rounded, and
/// integers must fit.
pub fn convert(name: &str, tensor: &Tensor, to: DType) -> Result<Tensor> {
    let from = tensor.dtype();
    if from == to {
        return Ok(tensor.clone());
    }
    if !(from.is_float() && to.is_float() || from.is_integer() && to.is_integer()) {
        return Err(Error::refused(
            Code::DataMismatch,
            format!("the data for `{name}` is {from}, but the input is {to}"),
        ));
    }
    match tensor.ints().and_then(|mut values| values.find(|&value| !to.holds(value))) {
        Some(value) => Err(Error::refused(
            Code::DataMismatch,
            format!("the data for `{name}` holds {value}, which does not fit {to}"),
        )),
        None => Ok(tensor.converted(to)),
    }
}

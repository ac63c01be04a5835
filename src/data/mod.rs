//! Sample inputs and their results, in NumPy's files.

mod numpy;

pub use numpy::{read_npz, write_npz};

use crate::diagnostic::{Error, Result};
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
        return Err(Error::refused(format!("the data for `{name}` is {from}, but the input is {to}")));
    }
    match tensor.ints().and_then(|mut values| values.find(|&value| !to.holds(value))) {
        Some(value) => {
            Err(Error::refused(format!("the data for `{name}` holds {value}, which does not fit {to}")))
        }
        None => Ok(tensor.converted(to)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_are_narrowed_only_if_they_fit() {
        let narrowed =
            |value| convert("ids", &Tensor::vector(&[value]), DType::I32).map_err(|error| error.message);
        assert_eq!(narrowed(-7), Ok(Tensor::from_ints(DType::I32, vec![1], [-7])));
        assert_eq!(
            narrowed(1 << 31).unwrap_err(),
            "the data for `ids` holds 2147483648, which does not fit int32"
        );
        assert!(convert("ids", &Tensor::vector(&[1]), DType::F32).is_err());
    }
}

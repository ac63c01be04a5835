//! What the passes' tests share.

use super::Contract;
use crate::targets::contract_for;

pub fn with_int64() -> Contract {
    contract_for("tensorrt-rtx").unwrap()
}

pub fn without_int64() -> Contract {
    contract_for("tensorrt-8.5").unwrap()
}

/// A printed graph on one line, without its opset.
pub fn lines(printed: &str) -> String {
    printed.lines().skip(1).map(str::trim).collect::<Vec<_>>().join("; ")
}

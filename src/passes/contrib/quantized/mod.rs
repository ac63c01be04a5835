//! ONNX Runtime's quantized operators.

use crate::rewrite::Rule;

pub fn rules() -> Vec<Rule<'static>> {
    vec![]
}

//! Quantized operators, in the forms that a target has.

mod in_floats;

pub use in_floats::warning;

use super::refused::where_refused;
use crate::graph::Op::*;
use crate::passes::Contract;
use crate::rewrite::Rule;

pub fn rules(target: &Contract) -> Vec<Rule<'_>> {
    where_refused(target, [Rule::new(in_floats::RULE, [DequantizeLinear], in_floats::in_floats)])
}

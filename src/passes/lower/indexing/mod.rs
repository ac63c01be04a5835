//! Operators that select or scatter elements, and Einsum.

mod top_k;

use super::refused::where_refused;
use crate::graph::Op::*;
use crate::passes::Contract;
use crate::rewrite::Rule;

pub fn rules(target: &Contract) -> Vec<Rule<'_>> {
    where_refused(target, [Rule::new("constant-top-k", [TopK], top_k::with_constant_k)])
}

//! Integers and booleans, in operators and types that a target lacks for them.

mod arithmetic;

use super::booleans;
use super::refused::where_refused;
use crate::graph::Op::*;
use crate::passes::Contract;
use crate::rewrite::Rule;

pub fn rules(target: &Contract) -> Vec<Rule<'_>> {
    where_refused(
        target,
        [
            Rule::new("booleans-as-integers", [ReduceMax, ReduceMin], booleans::as_integers),
            Rule::new("integer-relu", [Relu], arithmetic::relu),
            Rule::new("integer-sign", [Sign], arithmetic::sign),
            Rule::new("integer-power", [Pow], arithmetic::power),
            Rule::new("integer-product", [MatMul], arithmetic::mat_mul),
            Rule::new("integer-ranking", [ArgMax, ArgMin, TopK], arithmetic::ranking),
        ],
    )
}

//! Operators on images and signals: pools, resampling, padding and spectra.

mod pool_slices;

use super::refused::where_refused;
use crate::graph::Op::*;
use crate::passes::Contract;
use crate::rewrite::Rule;

pub fn rules(target: &Contract) -> Vec<Rule<'_>> {
    where_refused(
        target,
        [
            Rule::new("pool-as-slices", [MaxPool], pool_slices::max_pool),
            Rule::new("pool-as-slices", [AveragePool], pool_slices::average_pool),
        ],
    )
}

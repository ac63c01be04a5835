//! Operators that select or scatter elements, Einsum, and tensors of too many dimensions.

mod compress;
mod determinant;
mod einsum;
mod losses;
mod masks;
mod one_hot;
mod pointwise;
mod ranks;
mod running;
mod scatters;
mod sequences;
mod sizes;
mod sort;
mod tensors;
mod top_k;

use super::refused::{is_refused, where_refused};
use crate::graph::Op::*;
use crate::passes::{Contract, Runtime};
use crate::rewrite::Rule;

pub fn rules(target: &Contract) -> Vec<Rule<'_>> {
    let is_builder = target.runtime != Runtime::Any;
    let mut rules = if is_builder { for_every_builder(target) } else { vec![] };
    rules.extend(scatters::rules(target));
    rules.extend(where_refused(target, for_refused_nodes(target)));
    rules.push(Rule::new("tensor-scatter", [TensorScatter], sequences::tensor_scatter).only_where(
        move |b, node| is_refused(b, node, target) || is_builder && !sequences::may_run_in_place(b, node),
    ));
    // Only TensorRT-RTX plans for dynamic sizes and yet has no operator whose size depends on the data.
    if is_builder && target.runtime != Runtime::CpuFallback && !target.has_operator(NonZero) {
        rules.push(Rule::new("k-from-device", [TopK], top_k::with_k_from_device));
    }
    rules.extend(target.max_rank.into_iter().flat_map(ranks::rules));
    rules
}

/// A builder plans with shapes. These rules keep each shape a plain function of the inputs' sizes.
fn for_every_builder(target: &Contract) -> Vec<Rule<'static>> {
    let movers = [GatherElements, GatherND, Pad, ScatterElements, ScatterND, Tile];
    let mut rules = masks::rules(target);
    rules.extend([
        Rule::new("sizes-as-gather", movers, sizes::as_gather),
        Rule::new("running-total", [CumSum], running::unrolled).only_where(sizes::reads_only_sizes),
    ]);
    rules
}

fn for_refused_nodes(target: &Contract) -> Vec<Rule<'_>> {
    vec![
        Rule::new("constant-top-k", [TopK], |b, node| top_k::with_constant_k(b, node, target)),
        Rule::new("top-k-by-sorting", [TopK], top_k::by_sorting),
        Rule::new("einsum-in-pairs", [Einsum], |b, node| einsum::in_pairs(b, node, target)),
        Rule::new("compress-as-gather", [Compress], |b, node| compress::as_gather(b, node, target)),
        Rule::new("one-hot-as-where", [OneHot], one_hot::as_where),
        Rule::new("hardmax-by-position", [Hardmax], one_hot::hardmax),
        Rule::new("eye-by-position", [EyeLike], one_hot::eye),
        Rule::new("reversal-as-gather", [ReverseSequence], sequences::reversal),
        Rule::new("loss-formula", [NegativeLogLikelihoodLoss, SoftmaxCrossEntropyLoss], losses::formula),
        Rule::new("small-determinant", [Det], determinant::by_permutations),
        Rule::new("running-total", [CumProd], running::unrolled),
    ]
}

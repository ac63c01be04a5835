//! Turns sequences, which is how PyTorch exports lists, and optionals back into tensors.
//!
//! A sequence of known length becomes a SequenceConstruct, and one of like items a SplitToSequence into
//! single rows. The operators that read a sequence see through both.

mod branches;
mod carried;
mod chunks;
mod lists;
mod optionals;
mod rows;

use crate::graph::Node;
use crate::graph::Op::*;
use crate::operators::states;
use crate::passes::loops::{Inliner, count_turns, gather_windows, sole_update};
use crate::rewrite::{Context, Rule};

pub fn rules() -> Vec<Rule<'static>> {
    let (mut loops, mut maps) = (Inliner::default(), Inliner::default());
    vec![
        Rule::new("sequence-split", [SplitToSequence], |b, node| {
            lists::split(b, node).or_else(|| chunks::split(b, node))
        }),
        Rule::new("sequence-insert", [SequenceInsert], |b, node| {
            lists::insert(b, node).or_else(|| rows::append(b, node))
        }),
        Rule::new("sequence-erase", [SequenceErase], lists::erase),
        Rule::new("sequence-item", [SequenceAt], |b, node| {
            lists::item(b, node).or_else(|| rows::item(b, node)).or_else(|| chunks::item(b, node))
        }),
        Rule::new("sequence-length", [SequenceLength], |b, node| {
            lists::length(b, node).or_else(|| rows::length(b, node)).or_else(|| chunks::length(b, node))
        }),
        Rule::new("sequence-concat", [ConcatFromSequence], |b, node| {
            lists::concat(b, node).or_else(|| rows::concat(b, node))
        }),
        Rule::new("sequence-map", [SequenceMap], move |b, node| lists::map(b, node, &mut maps)),
        Rule::new("sequence-as-stack", [Loop], rows::collected_by_loop),
        Rule::new("unroll-loop", [Loop], move |b, node| loops.unroll(b, node))
            .only_where(|b, node| states(node).iter().any(|state| b.fact(state.current).is_container)),
        Rule::new("sequence-as-stack", [Loop], carried::collected_in_blocks),
        Rule::new("sequence-as-stack", [Loop], carried::collected_backwards),
        Rule::new("last-item-as-state", [Loop], carried::carry_last_item),
        Rule::new("while-as-count", [Loop], count_turns).only_where(collects),
        Rule::new("window-as-gather", [Loop], gather_windows),
        Rule::new("sequence-out-of-branch", [If], branches::choose_items),
        Rule::new("known-optional", [OptionalGetElement], optionals::element),
        Rule::new("known-optional", [OptionalHasElement], optionals::has_element),
    ]
}

/// Whether a Loop's results grow with its turns, which TensorRT then has to know beforehand.
fn collects(b: &Context, node: &Node) -> bool {
    let (Some(body), states) = (node.graph("body"), states(node)) else { return false };
    let is_extended = |state| sole_update(body, state).is_some_and(|update| update.op == Concat);
    node.outputs.len() > states.len()
        || states.iter().any(|state| b.fact(state.current).is_container || is_extended(state))
}

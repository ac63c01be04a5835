//! Turns sequences, which is how PyTorch exports lists, and optionals back into tensors.
//!
//! A sequence of known length becomes a SequenceConstruct, and one of like items a SplitToSequence into
//! single rows. The operators that read a sequence see through both.

mod lists;
mod optionals;
mod rows;

use crate::graph::Op::*;
use crate::operators::states;
use crate::passes::loops::Inliner;
use crate::rewrite::Rule;

pub fn rules() -> Vec<Rule<'static>> {
    let (mut loops, mut maps) = (Inliner::default(), Inliner::default());
    vec![
        Rule::new("sequence-split", [SplitToSequence], lists::split),
        Rule::new("sequence-insert", [SequenceInsert], |b, node| {
            lists::insert(b, node).or_else(|| rows::append(b, node))
        }),
        Rule::new("sequence-erase", [SequenceErase], lists::erase),
        Rule::new("sequence-item", [SequenceAt], |b, node| {
            lists::item(b, node).or_else(|| rows::item(b, node))
        }),
        Rule::new("sequence-length", [SequenceLength], |b, node| {
            lists::length(b, node).or_else(|| rows::length(b, node))
        }),
        Rule::new("sequence-concat", [ConcatFromSequence], |b, node| {
            lists::concat(b, node).or_else(|| rows::concat(b, node))
        }),
        Rule::new("sequence-map", [SequenceMap], move |b, node| lists::map(b, node, &mut maps)),
        Rule::new("sequence-as-stack", [Loop], rows::collected_by_loop),
        Rule::new("unroll-loop", [Loop], move |b, node| loops.unroll(b, node))
            .only_where(|b, node| states(node).iter().any(|state| b.fact(state.current).is_container)),
        Rule::new("known-optional", [OptionalGetElement], optionals::element),
        Rule::new("known-optional", [OptionalHasElement], optionals::has_element),
    ]
}

//! Branches, loops and recurrent layers.

use super::vocabulary::*;
use crate::analysis::{Analysis, Dim, Fact};
use crate::graph::{Attribute, Node};
use crate::operators::states;

#[rustfmt::skip]
pub const ROWS: &[OperatorRow] = &[
    Row(ALL, Measured, (&[If], Reads("else_branch then_branch"))),
    Row(ALL, Measured, (&[If], Only(Never(BRANCHES_OF_TWO_RANKS)))),
    Row(TENSORRT_8, Measured, (&[If], Only(Never(BRANCHES_OF_TWO_SHAPES)))),
    Row(ALL, Measured, (&[Loop], Reads("body"))),
    Row(ALL, Measured, (&[Scan], Reads("body num_scan_inputs scan_input_axes scan_input_directions"))),
    Row(ALL, Measured, (&[Scan], Reads("scan_output_axes scan_output_directions"))),
    Row(ALL, Measured, (&[Loop, Scan], Only(Never(CHANGING_SHAPE)))),
    Row(ALL, Measured, (&[Loop], Only(Never(GROWING_SLICE)))),
    Row(ALL, Measured, (&[GRU, LSTM, RNN], Reads(RECURRENT))),
    Row(ALL, Measured, (&[GRU], Reads("linear_before_reset"))),
    Row(ALL, Measured, (&[GRU, LSTM, RNN], Only(Never(TWO_KINDS_OF_ACTIVATIONS)))),
];

const RECURRENT: &str = "activation_alpha activation_beta activations clip direction hidden_size";

const BRANCHES_OF_TWO_RANKS: Form = Form {
    words: "whose branches give different ranks",
    matches: |node, analysis, _| branch_results(node, analysis).any(|(yes, no)| differ_in_rank(yes, no)),
};

const BRANCHES_OF_TWO_SHAPES: Form = Form {
    words: "whose branches give different shapes",
    matches: |node, analysis, _| branch_results(node, analysis).any(|(yes, no)| differ_in_shape(yes, no)),
};

const CHANGING_SHAPE: Form = Form {
    words: "that carries a tensor whose shape changes",
    matches: |node, analysis, _| {
        let Some(body) = node.graph("body") else { return false };
        let next = |index: usize| Some(analysis.fact(body.outputs.get(index)?.value));
        states(node).iter().any(|state| {
            next(state.next).is_some_and(|next| differ_in_shape(analysis.fact(state.current), next))
        })
    },
};

/// Such as `x[:i]`, with one end that is fixed and one that counts the turns.
const GROWING_SLICE: Form = Form {
    words: "with a Slice whose length changes from turn to turn",
    matches: |node, analysis, _| {
        let Some(body) = node.graph("body") else { return false };
        let number = |id| analysis.fact(id).dims()?.pop();
        let is_fixed = |rest: Dim| rest.known().is_some();
        let grows = |slice: &Node| {
            let length = number(slice.input(2)?)?.sub(&number(slice.input(1)?)?);
            let mut counters = body.inputs.iter().filter_map(|&id| number(id)).filter(|dim| !dim.is_size());
            let has_fixed_shape = analysis.fact(slice.output(0)?).static_shape().is_some();
            Some(
                !has_fixed_shape
                    && counters.any(|turn| is_fixed(length.sub(&turn)) || is_fixed(length.add(&turn))),
            )
        };
        body.nodes.iter().any(|slice| slice.op == Slice && grows(slice) == Some(true))
    },
};

const TWO_KINDS_OF_ACTIVATIONS: Form = Form {
    words: "whose activations differ by direction",
    matches: |node, _, _| match (node.string("direction"), node.attribute("activations")) {
        (Some("bidirectional"), Some(Attribute::Strings(names))) => {
            names[..names.len() / 2] != names[names.len() / 2..]
        }
        _ => false,
    },
};

fn branch_results<'a>(node: &'a Node, analysis: &'a Analysis) -> impl Iterator<Item = (&'a Fact, &'a Fact)> {
    let results = |name| node.graph(name).into_iter().flat_map(|branch| &branch.outputs);
    let pairs = results("then_branch").zip(results("else_branch"));
    pairs.map(|(yes, no)| (analysis.fact(yes.value), analysis.fact(no.value)))
}

fn differ_in_rank(a: &Fact, b: &Fact) -> bool {
    a.shape.as_ref().zip(b.shape.as_ref()).is_some_and(|(a, b)| a.len() != b.len())
}

/// Only if they do on every run, since sizes that analysis cannot relate may well be equal.
fn differ_in_shape(a: &Fact, b: &Fact) -> bool {
    let mut sizes = a.shape.iter().flatten().zip(b.shape.iter().flatten());
    differ_in_rank(a, b) || sizes.any(|(a, b)| !a.sub(b).range().contains(0))
}

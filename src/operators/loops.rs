//! What a Loop or a Scan hands from each turn to the next.

use crate::graph::{Node, Op, ValueId};

/// One such value, in the four places where it stands. It has the same type in all of them.
#[derive(Clone, Copy)]
pub struct State {
    /// Its place among the node's inputs.
    pub initial: usize,
    /// The body's input.
    pub current: ValueId,
    /// Its place among the body's outputs.
    pub next: usize,
    /// The node's result.
    pub last: Option<ValueId>,
}

pub fn states(node: &Node) -> Vec<State> {
    let (inputs_before, inputs_after, outputs_before) = match node.op {
        Op::Loop => (2, 0, 1),
        Op::Scan => (0, node.int("num_scan_inputs").unwrap_or(0) as usize, 0),
        _ => return vec![],
    };
    let Some(body) = node.graph("body") else { return vec![] };
    let state = |(index, &current)| State {
        initial: inputs_before + index,
        current,
        next: outputs_before + index,
        last: node.output(index),
    };
    body.inputs[inputs_before..body.inputs.len() - inputs_after].iter().enumerate().map(state).collect()
}

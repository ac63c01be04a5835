//! LSTM, GRU and RNN in the forms that a parser takes.

use crate::graph::{Attribute, DType, Node, Op, ValueId};
use crate::rewrite::{Context, Rewrite};

const WEIGHTS: [usize; 2] = [1, 2];
const BIAS: usize = 3;
const LENGTHS: usize = 4;
const STATES: [usize; 2] = [5, 6];
const PEEPHOLES: usize = 7;

/// With `layout`, the batch comes first.
pub fn time_first(b: &Context, node: &Node) -> Option<Rewrite> {
    if !node.flag("layout") {
        return None;
    }
    let swapped = |id| b.transpose(id, &[1, 0, 2]);
    let mut plain = node.clone().without("layout");
    for index in [0].into_iter().chain(STATES).filter(|&index| node.input(index).is_some()) {
        plain.set_input(index, node.input(index).map(swapped));
    }
    let results = b.all_results(plain).into_iter().enumerate();
    let restore = |(index, id)| if index == 0 { b.transpose(id, &[2, 0, 1, 3]) } else { swapped(id) };
    Some(Rewrite::Values(results.map(restore).collect()))
}

/// With `input_forget`, the forget gate is 1 less the input gate. That is the Sigmoid of the negated sum.
pub fn separate_forget_gate(b: &Context, node: &Node) -> Option<Rewrite> {
    let gates_by_sigmoid = activations(node).chunks(3).all(|names| names[0].eq_ignore_ascii_case(b"sigmoid"));
    if !node.flag("input_forget") || !gates_by_sigmoid {
        return None;
    }
    let mut lstm = node.clone().without("input_forget");
    let width = b.known_size(node.input(2)?, 2)?;
    // The gates come in the order input, output, forget and cell. The bias has all twice.
    for (index, gates) in [(WEIGHTS[0], 4), (WEIGHTS[1], 4), (BIAS, 8), (PEEPHOLES, 3)] {
        let Some(all) = node.input(index) else { continue };
        let gate = |gate: i64| b.slice(all, 1, gate * width..(gate + 1) * width);
        let coupled = |at| if at % 4 == 2 { b.op(Op::Neg, [gate(at - 2)]) } else { gate(at) };
        lstm.set_input(index, b.concat((0..gates).map(coupled), 1));
    }
    Some(lstm.into())
}

/// One node for each direction, so that each can have its own activations.
pub fn split_directions(b: &Context, node: &Node) -> Option<Rewrite> {
    let names = activations(node);
    let (forward, reverse) = names.split_at(names.len() / 2);
    // Which of these belong to which direction depends on the activations that take one.
    let has_parameters =
        ["activation_alpha", "activation_beta"].iter().any(|name| node.attribute(name).is_some());
    if node.string("direction")? != "bidirectional" || forward == reverse || has_parameters {
        return None;
    }
    let one_way = |at: i64, direction: &str, names: &[_]| {
        let mut half = node.clone().with("direction", direction.into());
        half.name.clear();
        for (index, operand) in half.inputs.iter_mut().enumerate().skip(1) {
            *operand = operand.map(|id| if index == LENGTHS { id } else { b.slice(id, 0, at..at + 1) });
        }
        b.all_results(half.with("activations", Attribute::Strings(names.into())))
    };
    let pairs = one_way(0, "forward", forward).into_iter().zip(one_way(1, "reverse", reverse));
    let join = |(index, pair): (usize, (ValueId, ValueId))| b.concat([pair.0, pair.1], i64::from(index == 0));
    Some(Rewrite::Values(pairs.enumerate().map(join).collect()))
}

/// The zeros that a parser supplies are FLOAT32, whatever the type of the layer.
pub fn state_initial_zeros(b: &Context, node: &Node) -> Option<Rewrite> {
    let states = &STATES[..if node.op == Op::LSTM { 2 } else { 1 }];
    if node.flag("layout") || states.iter().all(|&index| node.input(index).is_some()) {
        return None;
    }
    let (x, recurrence) = (node.input(0)?, node.input(2)?);
    let sizes =
        [(recurrence, 0), (x, 1), (recurrence, 2)].map(|(id, axis)| b.unsqueeze(b.size(id, axis), &[0]));
    let zero = b.number(b.dtype(x).filter(|&dtype| dtype != DType::F64)?, 0.0);
    let zeros = b.op(Op::Expand, [zero, b.concat(sizes, 0)]);
    let with_state = |node: Node, &index: &usize| {
        let state = node.input(index).unwrap_or(zeros);
        node.with_input(index, state)
    };
    Some(states.iter().fold(node.clone(), with_state).into())
}

fn activations(node: &Node) -> &[bytes::Bytes] {
    match node.attribute("activations") {
        Some(Attribute::Strings(names)) => names,
        _ => &[],
    }
}

//! Recurrent layers and their cells.

use super::{Arguments, Returned};
use crate::graph::{Attribute, Op, ValueId};
use crate::torchscript::machine::{Machine, Outcome, require};

operators! {
    "lstm gru rnn_tanh rnn_relu" "self hx params:list has_biases:bool num_layers dropout train bidirectional batch_first" => layers,
    "lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell" "self hx w_ih w_hh b_ih=None b_hh=None" => cell,
}

/// A direction's input weights, state weights, and their biases if it has any.
type Weights<'a> = &'a [ValueId];

fn layers(m: &Machine, a: &Arguments) -> Outcome<Vec<ValueId>> {
    require(!a.flag("train")? || a.float("dropout")? == 0.0, "dropout; call eval() before saving the model")?;
    let (directions, each) = (1 + a.int("bidirectional")?, if a.flag("has_biases")? { 4 } else { 2 });
    let (weights, states, is_batch_first) = (a.tensors("params")?, a.tensors("hx")?, a.flag("batch_first")?);
    require(weights.len() as i64 == a.int("num_layers")? * directions * each as i64, "a projection")?;
    let reorder = |x| if is_batch_first { m.transpose(x, &[1, 0, 2]) } else { x };

    let (mut x, mut finals) = (reorder(a.this()?), vec![vec![]; states.len()]);
    for (index, layer) in (0..).zip(weights.chunks(directions as usize * each)) {
        let initial: Vec<_> = states
            .iter()
            .map(|&state| m.slice(state, 0, index * directions..(index + 1) * directions))
            .collect();
        let (sequence, last) = run(m, a.name, x, &initial, &layer.chunks(each).collect::<Vec<_>>())?;
        x = m.reshape(m.transpose(sequence, &[0, 2, 1, 3]), &[0, 0, -1]);
        finals.iter_mut().zip(last).for_each(|(all, state)| all.push(state));
    }
    Ok([reorder(x)].into_iter().chain(finals.into_iter().map(|states| m.concat(states, 0))).collect())
}

fn cell(m: &Machine, a: &Arguments) -> Outcome<Returned> {
    let weights =
        ["w_ih", "w_hh", "b_ih", "b_hh"].into_iter().filter(|name| a.has(name)).map(|name| a.tensor(name));
    let states: Vec<_> = a.tensors("hx")?.into_iter().map(|state| m.unsqueeze(state, &[0])).collect();
    let (_, last) =
        run(m, a.name, m.unsqueeze(a.this()?, &[0]), &states, &[&weights.collect::<Outcome<Vec<_>>>()?])?;
    let last: Vec<_> = last.into_iter().map(|state| m.squeeze(state, &[0])).collect();
    Ok(if let [only] = last[..] { only.into() } else { last.into() })
}

/// One layer. Returns all its hidden states, and its last state or states.
fn run(
    m: &Machine,
    name: &str,
    x: ValueId,
    initial: &[ValueId],
    directions: &[Weights],
) -> Outcome<(ValueId, Vec<ValueId>)> {
    // For each of ONNX's gates, which of PyTorch's it is.
    let (op, gates): (_, &[i64]) = match name.trim_end_matches("_cell") {
        "lstm" => (Op::LSTM, &[0, 3, 1, 2]),
        "gru" => (Op::GRU, &[1, 0, 2]),
        _ => (Op::RNN, &[0]),
    };
    require(
        initial.len() == 1 + usize::from(op == Op::LSTM) && directions[0].len().is_multiple_of(2),
        "these kinds of arguments",
    )?;
    let hidden = m.fixed_extent(directions[0][1], 1)?;
    let rows = m.ints(&gates.iter().flat_map(|gate| gate * hidden..(gate + 1) * hidden).collect::<Vec<_>>());
    let stacked = |index: usize| {
        m.concat(
            directions
                .iter()
                .map(|weights| m.unsqueeze(m.gather(weights[index], 0, rows), &[0]))
                .collect::<Vec<_>>(),
            0,
        )
    };
    let bias = (directions[0].len() == 4).then(|| m.concat([stacked(2), stacked(3)], 1));
    let inputs =
        [Some(x), Some(stacked(0)), Some(stacked(1)), bias, None, Some(initial[0]), initial.get(1).copied()];
    let mut attributes = vec![
        ("hidden_size", hidden.into()),
        ("direction", if directions.len() == 2 { "bidirectional" } else { "forward" }.into()),
    ];
    attributes.extend((op == Op::GRU).then(|| ("linear_before_reset", 1.into())));
    attributes.extend(
        name.contains("relu")
            .then(|| ("activations", Attribute::Strings(vec!["Relu".into(); directions.len()]))),
    );
    let results: Vec<_> = if op == Op::LSTM {
        m.node::<3>(op, &inputs, attributes).into()
    } else {
        m.node::<2>(op, &inputs, attributes).into()
    };
    Ok((results[0], results[1..].into()))
}

//! Recurrent layers and their cells.

use super::{Arguments, Returned};
use crate::graph::{Attribute, DType, Op, ValueId};
use crate::torch::machine::{Layout, Machine, Outcome, Value, require};

operators! {
    "lstm gru rnn_tanh rnn_relu" "self hx params:list has_biases:bool num_layers dropout train bidirectional batch_first" => |m, a| layers(m, a, a.this()?, None),
    "lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell" "self hx w_ih w_hh b_ih=None b_hh=None" => cell,
    "lstm gru rnn_tanh rnn_relu" "self:packed batch_sizes:batch_sizes hx params has_biases num_layers dropout train bidirectional" => packed_layers,
    "_pack_padded_sequence" "self lengths batch_first" => pack,
    "_pad_packed_sequence" "self:packed batch_sizes:batch_sizes batch_first padding_value total_length" => unpack,
    "select" "self:batch_sizes dim index" => batch_size,
    "size" "self:batch_sizes dim" => |m, a| m.number_in(m.reduce(Op::ReduceMax, inside(a, "self"), &[0], false)),
}

/// A direction's input weights, state weights, and their biases if it has any.
type Weights<'a> = &'a [ValueId];

fn layers(m: &Machine, a: &Arguments, x: ValueId, lengths: Option<ValueId>) -> Outcome<Vec<ValueId>> {
    require(!a.flag("train")? || a.float("dropout")? == 0.0, "dropout; call eval() before saving the model")?;
    let (directions, each) = (1 + a.int("bidirectional")?, if a.flag("has_biases")? { 4 } else { 2 });
    let (weights, states, is_batch_first) = (a.tensors("params")?, a.tensors("hx")?, a.flag("batch_first")?);
    require(weights.len() as i64 == a.int("num_layers")? * directions * each as i64, "a projection")?;
    let reorder = |x| if is_batch_first { m.transpose(x, &[1, 0, 2]) } else { x };

    let (mut x, mut finals) = (reorder(x), vec![vec![]; states.len()]);
    for (index, layer) in (0..).zip(weights.chunks(directions as usize * each)) {
        let initial: Vec<_> = states
            .iter()
            .map(|&state| m.slice(state, 0, index * directions..(index + 1) * directions))
            .collect();
        let (sequence, last) = run(m, a.name, x, lengths, &initial, &layer.chunks(each).collect::<Vec<_>>())?;
        x = m.reshape(m.transpose(sequence, &[0, 2, 1, 3]), &[0, 0, -1]);
        finals.iter_mut().zip(last).for_each(|(all, state)| all.push(state));
    }
    Ok([reorder(x)].into_iter().chain(finals.into_iter().map(|states| m.concat(states, 0))).collect())
}

/// The padded tensor or the lengths that stand for a part of a packed sequence.
fn inside(a: &Arguments, name: &str) -> ValueId {
    let (Value::Packed(id) | Value::BatchSizes(id)) = a.value(name) else {
        unreachable!("the parameter's kind")
    };
    *id
}

/// Nothing is packed, since that would take sizes that depend on the data.
fn pack(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let x = if a.flag("batch_first")? { m.swap_axes(a.this()?, 0, 1)? } else { a.this()? };
    Ok(Value::tuple([Value::Packed(x), Value::BatchSizes(m.cast(a.tensor("lengths")?, DType::I64))]))
}

/// How many sequences reach a step. All reach the first.
fn batch_size(m: &Machine, a: &Arguments) -> Outcome<Value> {
    require(a.int("index")? == 0, "a batch size of a packed sequence other than the first")?;
    Ok(m.tensor(m.extent(inside(a, "self"), 0), Layout::Contiguous))
}

fn packed_layers(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let results = layers(m, a, inside(a, "self"), Some(m.cast(inside(a, "batch_sizes"), DType::I32)))?;
    let states = results[1..].iter().map(|&state| m.tensor(state, Layout::Unknown));
    Ok(Value::tuple([Value::Packed(results[0])].into_iter().chain(states)))
}

fn unpack(m: &Machine, a: &Arguments) -> Outcome<Vec<ValueId>> {
    let (x, lengths, asked) = (inside(a, "self"), inside(a, "batch_sizes"), a.size("total_length")?);
    let longest = || m.reduce(Op::ReduceMax, lengths, &[0], false);
    let total = if m.is_at_least(asked, 1) { asked } else { m.op(Op::Max, [asked, longest()]) };
    let steps = m.iota(total);
    let padded = m.gather(x, 0, m.op(Op::Min, [steps, m.with(Op::Sub, m.extent(x, 0), 1.0)]));
    let is_inside =
        m.with_trailing_axes(m.op(Op::Less, [m.unsqueeze(steps, &[1]), lengths]), m.rank_of(x)? - 2);
    let y = m.choose(is_inside, padded, a.like("padding_value", x)?);
    Ok(vec![if a.flag("batch_first")? { m.swap_axes(y, 0, 1)? } else { y }, lengths])
}

fn cell(m: &Machine, a: &Arguments) -> Outcome<Returned> {
    let weights =
        ["w_ih", "w_hh", "b_ih", "b_hh"].into_iter().filter(|name| a.has(name)).map(|name| a.tensor(name));
    let states: Vec<_> = a.tensors("hx")?.into_iter().map(|state| m.unsqueeze(state, &[0])).collect();
    let (_, last) = run(
        m,
        a.name,
        m.unsqueeze(a.this()?, &[0]),
        None,
        &states,
        &[&weights.collect::<Outcome<Vec<_>>>()?],
    )?;
    let last: Vec<_> = last.into_iter().map(|state| m.squeeze(state, &[0])).collect();
    Ok(if let [only] = last[..] { only.into() } else { last.into() })
}

/// One layer. Returns all its hidden states, and its last state or states.
fn run(
    m: &Machine,
    name: &str,
    x: ValueId,
    lengths: Option<ValueId>,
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
    let inputs = [
        Some(x),
        Some(stacked(0)),
        Some(stacked(1)),
        bias,
        lengths,
        Some(initial[0]),
        initial.get(1).copied(),
    ];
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

//! Layers that carry a state along a sequence.

use ndarray::{Array1, Array2, Array3, Array4, Array5, ArrayView2, Axis, Ix2, Ix3, s};

use super::arrays::Element;
use crate::eval::{Call, functions};
use crate::graph::{Attribute, Node, Op, Tensor};

/// One direction of a layer.
struct Cell<'a> {
    node: &'a Node,
    size: usize,
    input_weights: ArrayView2<'a, f64>,
    state_weights: ArrayView2<'a, f64>,
    /// Those of the input, followed by those of the state.
    biases: Array1<f64>,
    peepholes: Array1<f64>,
    activations: &'a [functions::Function],
}

/// All hidden states, the last one, and an LSTM's last cell state.
pub fn layer(call: &Call) -> Option<Vec<Tensor>> {
    let is_batch_first = call.node.flag("layout");
    let stack = |index| call.reals(index)?.into_dimensionality::<Ix3>().ok();
    let in_layout = |array: Array3<f64>| if is_batch_first { array.permuted_axes([1, 0, 2]) } else { array };
    let (x, input_weights, state_weights) = (in_layout(stack(0)?), stack(1)?, stack(2)?);
    let ((steps, batch, _), (directions, gates, size)) = (x.dim(), state_weights.dim());
    let initial = |index| stack(index).map_or_else(|| Array3::zeros((directions, batch, size)), in_layout);
    let (mut hidden, mut memory) = (initial(5), initial(6));
    let (lengths, activations) =
        (call.sizes(4).unwrap_or(vec![steps; batch]), activations(call.node, directions)?);
    let mut all = Array4::zeros((steps, directions, batch, size));

    for (direction, activations) in activations.chunks(activations.len() / directions).enumerate() {
        let row = |index, length| {
            let given = call.reals(index).and_then(|rows| rows.into_dimensionality::<Ix2>().ok());
            given.map_or_else(|| Array1::zeros(length), |rows| rows.row(direction).to_owned())
        };
        let cell = Cell {
            node: call.node,
            size,
            input_weights: input_weights.index_axis(Axis(0), direction),
            state_weights: state_weights.index_axis(Axis(0), direction),
            biases: row(3, 2 * gates),
            peepholes: row(7, 3 * size),
            activations,
        };
        let is_reversed = direction == 1 || call.node.string("direction")? == "reverse";
        for step in (0..steps).map(|turn| if is_reversed { steps - 1 - turn } else { turn }) {
            let (new_hidden, new_memory) = cell.step(
                x.index_axis(Axis(0), step),
                hidden.index_axis(Axis(0), direction),
                memory.index_axis(Axis(0), direction),
            );
            for sequence in (0..batch).filter(|&sequence| step < lengths[sequence]) {
                hidden.slice_mut(s![direction, sequence, ..]).assign(&new_hidden.row(sequence));
                memory.slice_mut(s![direction, sequence, ..]).assign(&new_memory.row(sequence));
                all.slice_mut(s![step, direction, sequence, ..]).assign(&new_hidden.row(sequence));
            }
        }
    }
    let all = if is_batch_first { all.permuted_axes([2, 0, 1, 3]) } else { all };
    Some([all.into_dyn(), in_layout(hidden).into_dyn(), in_layout(memory).into_dyn()].map(f64::tensor).into())
}

/// Those of every direction in turn. Each takes the next alpha and beta only if it has such a parameter.
fn activations(node: &Node, directions: usize) -> Option<Vec<functions::Function>> {
    let names: Vec<_> = match (node.attribute("activations"), node.op) {
        (Some(Attribute::Strings(names)), _) => {
            names.iter().map(|name| str::from_utf8(name).ok()).collect::<Option<_>>()?
        }
        (_, Op::RNN) => ["Tanh"].repeat(directions),
        (_, Op::GRU) => ["Sigmoid", "Tanh"].repeat(directions),
        _ => ["Sigmoid", "Tanh", "Tanh"].repeat(directions),
    };
    let [mut alphas, mut betas] =
        ["activation_alpha", "activation_beta"].map(|name| match node.attribute(name) {
            Some(Attribute::Floats(values)) => values.iter(),
            _ => [].iter(),
        });
    let function = |name: &str| {
        let mut node = Node::bare(Op::all().find(|op| op.name().eq_ignore_ascii_case(name))?);
        for (name, values) in [("alpha", &mut alphas), ("beta", &mut betas)] {
            if let Some(&value) = node.op.row().attribute(name).and_then(|_| values.next()) {
                node = node.with(name, Attribute::Float(value));
            }
        }
        super::elementwise::real_function(&node)
    };
    names.into_iter().map(function).collect()
}

impl Cell<'_> {
    /// The next hidden state and cell state.
    fn step(
        &self,
        x: ArrayView2<f64>,
        hidden: ArrayView2<f64>,
        memory: ArrayView2<f64>,
    ) -> (Array2<f64>, Array2<f64>) {
        let (input_biases, state_biases) = self.biases.view().split_at(Axis(0), self.biases.len() / 2);
        let of_input = x.dot(&self.input_weights.t()) + input_biases;
        let of_state = hidden.dot(&self.state_weights.t()) + state_biases;
        let part = |gate: usize| gate * self.size..(gate + 1) * self.size;
        let gate = |gate: usize| &of_input.slice(s![.., part(gate)]) + &of_state.slice(s![.., part(gate)]);
        match self.node.op {
            Op::RNN => (self.activate(0, gate(0)), memory.to_owned()),
            Op::GRU => {
                let (update, reset) = (self.activate(0, gate(0)), self.activate(0, gate(1)));
                let remembered = match self.node.flag("linear_before_reset") {
                    true => reset * of_state.slice(s![.., part(2)]),
                    false => {
                        (reset * hidden).dot(&self.state_weights.slice(s![part(2), ..]).t())
                            + state_biases.slice(s![part(2)])
                    }
                };
                let candidate = self.activate(1, remembered + of_input.slice(s![.., part(2)]));
                ((1.0 - &update) * candidate + update * hidden, memory.to_owned())
            }
            _ => {
                let peeping = |index, memory: ArrayView2<f64>| {
                    self.activate(0, gate(index) + &memory * &self.peepholes.slice(s![part(index)]))
                };
                let input = peeping(0, memory);
                let forget = if self.node.flag("input_forget") { 1.0 - &input } else { peeping(2, memory) };
                let memory = forget * memory + input * self.activate(1, gate(3));
                (peeping(1, memory.view()) * memory.mapv(&self.activations[2]), memory)
            }
        }
    }

    fn activate(&self, index: usize, values: Array2<f64>) -> Array2<f64> {
        let limit = self.node.float("clip").map_or(f64::INFINITY, f64::from);
        values.mapv_into(|x| self.activations[index](x.clamp(-limit, limit)))
    }
}

/// LinearAttention, whose state is a matrix for each head. Gives the result, the last state and all states.
pub fn linear_attention(call: &Call) -> Option<Vec<Tensor>> {
    let [queries, keys, values, decays, rates] =
        [0, 1, 2, 4, 5].map(|index| call.reals(index)?.into_dimensionality::<Ix3>().ok());
    let (queries, keys, values) = (queries?, keys?, values?);
    let (query_heads, key_heads) =
        (call.size_attribute("q_num_heads")?, call.size_attribute("kv_num_heads")?);
    let heads = key_heads.max(call.size_attribute("v_num_heads")?);
    let ((batch, steps, _), readers) = (queries.dim(), query_heads.max(heads));
    let (depth, width) = (keys.dim().2 / key_heads, values.dim().2 / heads);
    let scale =
        call.real_attribute("scale").filter(|&scale| scale != 0.0).unwrap_or((depth as f64).powf(-0.5));
    let past = call.reals(3).and_then(|past| past.into_dimensionality().ok());
    let mut states = past.unwrap_or_else(|| Array4::zeros((batch, heads, depth, width)));
    let (mut result, mut all) =
        (Array3::zeros((batch, steps, readers * width)), Array5::zeros((batch, steps, heads, depth, width)));

    for (sequence, step, head) in ndarray::indices((batch, steps, heads)) {
        let part = |array: &Array3<f64>, index: usize, size: usize| {
            array.slice(s![sequence, step, index * size..(index + 1) * size]).to_owned()
        };
        let mut state = states.slice_mut(s![sequence, head, .., ..]);
        let (key, mut value) = (part(&keys, head * key_heads / heads, depth), part(&values, head, width));
        if let Some(decays) = &decays {
            state *= &part(decays, head, decays.dim().2 / heads).exp().insert_axis(Axis(1));
        }
        if let Some(rates) = &rates {
            value = (value - key.dot(&state)) * rates[[sequence, step, head % rates.dim().2]];
        }
        state += &key.insert_axis(Axis(1)).dot(&value.insert_axis(Axis(0)));
        all.slice_mut(s![sequence, step, head, .., ..]).assign(&state);
        for reader in head * readers / heads..(head + 1) * readers / heads {
            let read = part(&queries, reader * query_heads / readers, depth).dot(&state) * scale;
            result.slice_mut(s![sequence, step, reader * width..(reader + 1) * width]).assign(&read);
        }
    }
    Some([result.into_dyn(), states.into_dyn(), all.into_dyn()].map(f64::tensor).into())
}

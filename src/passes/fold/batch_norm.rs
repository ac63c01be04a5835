//! Fuses a BatchNormalization into the weights of the Conv before it.

use rustc_hash::FxHashMap;

use crate::graph::{DType, Graph, Model, Node, Op, Tensor, ValueId, Values};

pub fn fuse_into_conv(model: &mut Model) {
    let uses = model.graph.use_counts();
    fuse_in(&mut model.graph, &mut model.values, &uses);
}

fn fuse_in(graph: &mut Graph, values: &mut Values, uses: &FxHashMap<ValueId, usize>) {
    // A Conv whose result or weights have another use would have to stay beside its fused copy.
    let is_private = |id: Option<ValueId>| id.is_some_and(|id| uses.get(&id) == Some(&1));
    let mut convs = FxHashMap::default();
    for mut node in std::mem::take(&mut graph.nodes) {
        node.subgraphs_mut().for_each(|subgraph| fuse_in(subgraph, values, uses));
        if node.op == Op::Conv && is_private(node.output(0)) && is_private(node.input(1)) {
            convs.insert(node.output(0), graph.nodes.len());
        }
        let conv = convs.get(&node.input(0)).filter(|_| node.op == Op::BatchNormalization);
        if conv.and_then(|&index| absorb(&mut graph.nodes[index], &node, values)).is_none() {
            graph.nodes.push(node);
        }
    }
}

/// Only in FLOAT32: narrower weights would be rounded a second time, and noticeably.
fn absorb(conv: &mut Node, norm: &Node, values: &mut Values) -> Option<()> {
    let is_inference =
        norm.results().count() == 1 && !norm.flag("training_mode") && norm.int("spatial") != Some(0);
    let weights =
        values.constant(conv.input(1)?).filter(|w| is_inference && w.dtype() == DType::F32 && w.len() > 0)?;
    let filters = *weights.shape().first()?;
    let vector =
        |id| Some(values.constant(id?).filter(|t| t.shape() == [filters])?.floats()?.collect::<Vec<_>>());
    let [scale, shift, mean, variance] = [1, 2, 3, 4].map(|index| vector(norm.input(index)));
    let (scale, shift, mean, variance) = (scale?, shift?, mean?, variance?);
    let bias = if conv.input(2).is_some() { vector(conv.input(2))? } else { vec![0.0; filters] };
    let epsilon = f64::from(norm.float("epsilon").unwrap_or(1e-5));
    let gains: Vec<_> = (0..filters).map(|f| scale[f] / (variance[f] + epsilon).sqrt()).collect();
    if !gains.iter().all(|&gain| (gain as f32).is_finite()) {
        return None;
    }

    let mut scaled = weights.data().as_chunks::<4>().0.to_vec();
    crate::mapped::evict(weights.data());
    for (filter, gain) in scaled.chunks_mut(weights.len() / filters).zip(&gains) {
        filter
            .iter_mut()
            .for_each(|w| *w = ((f64::from(f32::from_le_bytes(*w)) * gain) as f32).to_le_bytes());
    }
    let weights = Tensor::new(DType::F32, weights.shape().into(), scaled.into_flattened().into())?;
    let bias = Tensor::from_floats(
        DType::F32,
        vec![filters],
        (0..filters).map(|f| (bias[f] - mean[f]) * gains[f] + shift[f]),
    );
    let [weights, bias] = [(conv.input(1)?, weights), (norm.input(2)?, bias)]
        .map(|(from, tensor)| Some(values.derive_constant(from, "fused", tensor)));
    (conv.inputs, conv.outputs) = (vec![conv.input(0), weights, bias], vec![norm.output(0)]);
    Some(())
}

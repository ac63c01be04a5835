//! SmoothQuant: a few large channels of a transformer's activations would take up all the levels, so a
//! part of their size moves into the weights. In floats, that changes nothing.

use rustc_hash::{FxHashMap, FxHashSet};

use super::equalize;
use super::layers::{Form, Layer};
use super::statistics::Statistics;
use crate::eval::{from_singles, greatest_magnitude, singles};
use crate::graph::{Kind, Model, Names, Node, Op, Tensor, ValueId};

/// A channel stands out if it is this many times the median.
const OUTLIER: f32 = 4.0;

/// For each tensor that can be smoothed, the matrices that it is multiplied by.
pub fn weights_by_input(model: &Model) -> FxHashMap<ValueId, Vec<&Tensor>> {
    let mut weights = FxHashMap::<_, Vec<_>>::default();
    for node in model.graph.nodes.iter().filter(|node| node.op == Op::MatMul) {
        let weight = node.input(1).and_then(|id| model.values.constant(id));
        if let Some((x, weight)) =
            node.input(0).zip(weight.filter(|weight| weight.shape().len() == 2 && weight.len() > 0))
        {
            weights.entry(x).or_default().push(weight);
        }
    }
    weights
}

/// They leave the activation and the weights with equal peaks in each channel. `None` if no channel stands out.
pub fn factors(peaks: &[f32], weights: &[&Tensor]) -> Option<Vec<f32>> {
    let mut sorted = peaks.to_vec();
    sorted.sort_by(f32::total_cmp);
    sorted.last().filter(|&&greatest| greatest > OUTLIER * sorted[sorted.len() / 2])?;

    let mut weight_peaks = vec![0f32; peaks.len()];
    for weight in weights {
        for (peak, row) in weight_peaks.iter_mut().zip(singles(weight).chunks(weight.shape()[1])) {
            *peak = peak.max(greatest_magnitude(row));
        }
    }
    // The limits keep a channel that was all but silent in the samples within FP16.
    let factor = |(own, weight): (&f32, f32)| {
        if own * weight > 0.0 { (own / weight).sqrt().clamp(1e-2, 1e3) } else { 1.0 }
    };
    Some(peaks.iter().zip(weight_peaks).map(factor).collect())
}

/// The model with the inputs of these layers evened out, and for each tensor that is so the plain one.
/// `None` if no layer would gain.
pub fn smoothed(
    model: &Model,
    layers: &[&Layer],
    statistics: &Statistics,
) -> Option<(Model, FxHashMap<ValueId, ValueId>)> {
    let (mut equalized, mut origins) = (model.clone(), FxHashMap::default());
    let (names, chosen) = (Names::of(model), layers.iter().map(|layer| layer.node).collect::<FxHashSet<_>>());
    for stream in equalize::streams(model) {
        let is_read = stream.readers.iter().any(|reader| chosen.contains(reader));
        let form = stream.measured.first().and_then(|&id| statistics.smoothed.get(names.get(id)));
        let Some(form) = form.filter(|_| is_read) else { continue };
        stream.divide(&mut equalized, &form.factors);
        origins.extend(stream.tensors.iter().map(|&id| (id, id)));
    }
    let (smoothed, products) = with_products_smoothed(&equalized, layers, statistics);
    origins.extend(products);
    (!origins.is_empty()).then_some((smoothed, origins))
}

fn with_products_smoothed(
    model: &Model,
    layers: &[&Layer],
    statistics: &Statistics,
) -> (Model, FxHashMap<ValueId, ValueId>) {
    let (names, attended) = (Names::of(model), results_of_attention(model, layers));
    let chosen: FxHashSet<_> = layers.iter().map(|layer| layer.node).collect();
    let factors_of = |index, node: &Node| {
        let x = node
            .input(0)
            .filter(|x| node.op == Op::MatMul && chosen.contains(&index) && !attended.contains(x))?;
        let weight = node.input(1).and_then(|id| Some((id, model.values.constant(id)?)))?;
        Some((x, weight, &statistics.smoothed.get(names.get(x))?.factors))
    };
    let (mut smoothed, mut replaced) = (model.clone(), FxHashMap::default());
    smoothed.graph.nodes.clear();
    for (index, node) in model.graph.nodes.iter().enumerate() {
        let Some((x, (weight, tensor), factors)) = factors_of(index, node) else {
            smoothed.graph.nodes.push(node.clone());
            continue;
        };
        let evened = *replaced.entry(x).or_insert_with(|| {
            let inverse =
                from_singles(&[factors.len()], factors.iter().map(|factor| factor.recip()).collect());
            let inverse = smoothed.values.derive_constant(x, "smoothing", inverse);
            let evened = smoothed.values.derive(x, "smoothed");
            smoothed.graph.nodes.push(Node::new(Op::Mul, [x, inverse], evened));
            evened
        });
        let mut scaled = singles(tensor).into_owned();
        for (row, factor) in scaled.chunks_mut(tensor.shape()[1]).zip(factors) {
            row.iter_mut().for_each(|value| *value *= factor);
        }
        let scaled =
            smoothed.values.derive_constant(weight, "smoothed", from_singles(tensor.shape(), scaled));
        smoothed.graph.nodes.push(node.clone().with_input(0, evened).with_input(1, scaled));
    }
    (smoothed, replaced.into_iter().map(|(x, evened)| (evened, x)).collect())
}

/// The fused kernel of attention ends with the next layer's Quantize, so a Mul in between would break it up.
fn results_of_attention(model: &Model, layers: &[&Layer]) -> FxHashSet<ValueId> {
    let nodes = &model.graph.nodes;
    let result = |layer: &&Layer| match layer.form {
        Form::Attention { second, .. } => nodes[second].output(0),
        Form::Weighted { .. } => None,
    };
    let mut results: FxHashSet<_> = layers.iter().filter_map(result).collect();
    for node in nodes.iter().filter(|node| node.op.is(Kind::Reshapes) || node.op == Op::Transpose) {
        if node.input(0).is_some_and(|x| results.contains(&x)) {
            results.extend(node.results());
        }
    }
    results
}

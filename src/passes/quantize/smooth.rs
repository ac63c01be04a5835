//! SmoothQuant: a few large channels of a transformer's activations would take up all the levels, so a
//! part of their size moves into the weights. In floats, that changes nothing.

use rustc_hash::FxHashMap;

use super::calibrate::Statistics;
use super::layers::{Form, Layer};
use crate::eval::{from_singles, singles};
use crate::graph::{Model, Names, Node, Op, ValueId};

/// A channel stands out if it is this many times the median.
const OUTLIER: f32 = 4.0;

/// `None` if no layer would gain.
pub fn smoothed(model: &Model, layers: &[&Layer], statistics: &Statistics) -> Option<Model> {
    let mut users = FxHashMap::<ValueId, Vec<usize>>::default();
    for layer in layers.iter().filter(|layer| matches!(layer.form, Form::Weighted { .. })) {
        let node = &model.graph.nodes[layer.node];
        if node.op == Op::MatMul {
            users.entry(node.input(0)?).or_default().push(layer.node);
        }
    }
    let (names, mut smoothed, mut replaced) = (Names::of(model), model.clone(), FxHashMap::default());
    smoothed.graph.nodes.clear();
    for (index, node) in model.graph.nodes.iter().enumerate() {
        let users = node.input(0).and_then(|x| users.get(&x)).filter(|users| users.contains(&index));
        let peaks = users.and_then(|_| Some(&statistics.0.get(names.get(node.input(0)?))?.peaks));
        let Some((users, peaks)) = users.zip(peaks.filter(|peaks| has_outliers(peaks))) else {
            smoothed.graph.nodes.push(node.clone());
            continue;
        };
        let (x, weight) = (node.input(0)?, node.input(1)?);
        let (evened, factors) = replaced.entry(x).or_insert_with(|| {
            let factors = factors(model, users, peaks);
            let inverse =
                from_singles(&[factors.len()], factors.iter().map(|factor| factor.recip()).collect());
            let inverse = smoothed.values.derive_constant(x, "smoothing", inverse);
            let evened = smoothed.values.derive(x, "smoothed");
            smoothed.graph.nodes.push(Node::new(Op::Mul, [x, inverse], evened));
            (evened, factors)
        });
        let tensor = model.values.constant(weight)?;
        let rows = singles(tensor);
        let rows = rows.chunks(tensor.shape()[1]).zip(&*factors);
        let scaled = rows.flat_map(|(row, factor)| row.iter().map(move |value| value * factor)).collect();
        let scaled =
            smoothed.values.derive_constant(weight, "smoothed", from_singles(tensor.shape(), scaled));
        smoothed.graph.nodes.push(node.clone().with_input(0, *evened).with_input(1, scaled));
    }
    (!replaced.is_empty()).then_some(smoothed)
}

fn has_outliers(peaks: &[f32]) -> bool {
    let mut sorted = peaks.to_vec();
    sorted.sort_by(f32::total_cmp);
    sorted.last().is_some_and(|greatest| *greatest > OUTLIER * sorted[sorted.len() / 2])
}

/// They leave the activation and the weights with equal peaks in each channel.
fn factors(model: &Model, users: &[usize], peaks: &[f32]) -> Vec<f32> {
    let mut weight_peaks = vec![0f32; peaks.len()];
    for weight in users.iter().filter_map(|&user| model.values.constant(model.graph.nodes[user].input(1)?)) {
        for (peak, row) in weight_peaks.iter_mut().zip(singles(weight).chunks(weight.shape()[1])) {
            *peak = row.iter().fold(*peak, |peak, value| peak.max(value.abs()));
        }
    }
    // The limits keep a channel that was all but silent in the samples within FP16.
    let factor = |(own, weight): (&f32, f32)| {
        if own * weight > 0.0 { (own / weight).sqrt().clamp(1e-2, 1e3) } else { 1.0 }
    };
    peaks.iter().zip(weight_peaks).map(factor).collect()
}

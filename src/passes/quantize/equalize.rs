//! Evens out the channels between convolutions, so that the small ones get more levels.
//!
//! Relu, pools and sums commute with a positive factor for each channel. So the layers that write a tensor can
//! divide by it and those that read it multiply, which changes nothing in floats and adds no node.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::analysis::Analysis;
use crate::eval::{from_singles, greatest_magnitude, singles};
use crate::graph::{DType, Kind, Model, Node, Op, ValueId};
use crate::profile::Envelope;

/// A channel that is all but silent in a few samples may not be so in the others.
const LEAST_SHARE: f32 = 1.0 / 32.0;

/// Tensors that must share their factors, such as all along a chain of residual blocks. Nodes go by position.
#[derive(Default)]
pub struct Stream {
    /// Those of its tensors that may be quantized.
    pub measured: BTreeSet<ValueId>,
    pub readers: Vec<usize>,
    writers: Vec<usize>,
    pub tensors: BTreeSet<ValueId>,
    /// How many uses of its tensors can take the factors.
    uses: usize,
}

/// Those that only convolutions write, and only weighted layers read.
pub fn streams(model: &Model) -> Vec<Stream> {
    let (analysis, uses) = (Analysis::of(model, &Envelope::default()), model.graph.use_counts());
    let (mut streams, mut places) = (Vec::<Stream>::new(), FxHashMap::<ValueId, usize>::default());
    for (index, node) in model.graph.nodes.iter().enumerate() {
        let Some((x, result)) = node.input(0).zip(node.output(0)) else { continue };
        let is_layer = is_weighted(model, node);
        if let Some(&place) = places.get(&x).filter(|_| is_layer || node.op.is(Kind::ReadsShapeOnly)) {
            streams[place].uses += 1;
            streams[place].readers.extend(is_layer.then_some(index));
            streams[place].measured.extend(is_layer.then_some(x));
        }
        if is_layer && node.op == Op::Conv {
            places.insert(result, streams.len());
            streams.push(Stream { writers: vec![index], tensors: [result].into(), ..Stream::default() });
            continue;
        }
        let operands: Vec<_> = node.operands().take(if node.op == Op::Add { 2 } else { 1 }).collect();
        if !operands.iter().all(|id| places.contains_key(id)) || !keeps_channels(node, &analysis) {
            continue;
        }
        // The earlier stream takes in the later, which is the shorter in a residual network.
        let (first, last) = (places[&x], places[&operands[operands.len() - 1]]);
        let place = first.min(last);
        if first != last {
            let later = std::mem::take(&mut streams[first.max(last)]);
            places.extend(later.tensors.iter().map(|&id| (id, place)));
            streams[place].take_in(later);
        }
        places.insert(result, place);
        streams[place].tensors.insert(result);
        streams[place].uses += operands.len();
        if matches!(node.op, Op::Add | Op::AveragePool | Op::GlobalAveragePool) {
            streams[place].measured.extend(operands);
        }
    }
    let is_closed =
        |stream: &Stream| stream.tensors.iter().filter_map(|id| uses.get(id)).sum::<usize>() == stream.uses;
    streams.retain(|stream| !stream.readers.is_empty() && is_closed(stream));
    streams
}

/// A Conv or a Gemm that sums over the second axis of its input, with constants for all else.
fn is_weighted(model: &Model, node: &Node) -> bool {
    let is_constant =
        |id| model.values.constant(id).is_some_and(|tensor| tensor.dtype() == DType::F32 && tensor.len() > 0);
    (node.op == Op::Conv || node.op == Op::Gemm && !node.flag("transA"))
        && node.operands().skip(1).all(is_constant)
}

fn keeps_channels(node: &Node, analysis: &Analysis) -> bool {
    let rank_and_channels = |id| {
        let shape = analysis.fact(id).shape.as_ref()?;
        Some((shape.len(), shape.get(1)?.known()?))
    };
    let [x, result] = [node.input(0), node.output(0)].map(|id| rank_and_channels(id?));
    match node.op {
        Op::Relu | Op::LeakyRelu | Op::MaxPool | Op::AveragePool | Op::GlobalAveragePool => true,
        Op::Add => x.is_some() && x == node.input(1).and_then(rank_and_channels),
        Op::Flatten | Op::Reshape => {
            let mut pixels =
                node.input(0).into_iter().flat_map(|x| analysis.fact(x).shape.iter().flatten().skip(2));
            x.is_some_and(|(_, channels)| result == Some((2, channels)))
                && pixels.all(|size| size.known() == Some(1))
        }
        _ => false,
    }
}

/// What to divide each channel by, given its peak in each measured tensor. Half of the unevenness moves into the
/// readers' weights, as in SmoothQuant.
pub fn factors(peaks: &[&[f32]]) -> Vec<f32> {
    let mut shares = vec![LEAST_SHARE; peaks[0].len()];
    for peaks in peaks {
        let greatest = greatest_magnitude(peaks).max(f32::MIN_POSITIVE);
        shares.iter_mut().zip(*peaks).for_each(|(share, peak)| *share = share.max(peak / greatest));
    }
    shares.into_iter().map(f32::sqrt).collect()
}

impl Stream {
    /// Its tensors keep their ids.
    pub fn divide(&self, model: &mut Model, factors: &[f32]) {
        for &writer in &self.writers {
            for operand in [1, 2] {
                scale(model, writer, operand, |row, _| factors[row].recip());
            }
        }
        for &reader in &self.readers {
            let node = &model.graph.nodes[reader];
            if node.op == Op::Gemm && !node.flag("transB") {
                scale(model, reader, 1, |row, _| factors[row]);
                continue;
            }
            let Some(shape) = node.input(1).and_then(|id| Some(model.values.constant(id)?.shape())) else {
                continue;
            };
            let (depth, groups) = (shape[1], factors.len() / shape[1]);
            let filters_of_a_group = shape[0] / groups;
            scale(model, reader, 1, |filter, channel| factors[filter / filters_of_a_group * depth + channel]);
        }
    }

    fn take_in(&mut self, other: Self) {
        self.measured.extend(other.measured);
        self.readers.extend(other.readers);
        self.writers.extend(other.writers);
        self.tensors.extend(other.tensors);
        self.uses += other.uses;
    }
}

/// Multiplies a constant operand, if there is one, by a factor for each place on its first two axes.
fn scale(model: &mut Model, node: usize, operand: usize, factor: impl Fn(usize, usize) -> f32) {
    let Some(id) = model.graph.nodes[node].input(operand) else { return };
    let Some(tensor) = model.values.constant(id) else { return };
    let (shape, mut values) = (tensor.shape(), singles(tensor).into_owned());
    let taps = shape.iter().skip(2).product();
    for (row, values) in values.chunks_mut(tensor.len() / shape[0]).enumerate() {
        for (column, values) in values.chunks_mut(taps).enumerate() {
            let factor = factor(row, column);
            values.iter_mut().for_each(|value| *value *= factor);
        }
    }
    let scaled = from_singles(shape, values);
    model.graph.nodes[node].inputs[operand] = Some(model.values.derive_constant(id, "equalized", scaled));
}

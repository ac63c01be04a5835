//! Writes the Quantize and Dequantize nodes for a choice of layers.

use std::sync::OnceLock;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::histogram::Calibration;
use super::layers::{Form, Layer};
use super::statistics::{Seen, Statistics};
use super::table::Table;
use super::weights::Weight;
use super::{Format, Placement, placement};
use crate::eval::{cast, from_singles, singles};
use crate::graph::{DType, Model, Names, Node, Op, Tensor, ValueId};
use crate::passes::remove_dead;

/// Where the range of each activation comes from.
#[derive(Clone, Copy)]
pub enum Thresholds<'a> {
    Table(&'a Table),
    Measured(Calibration),
}

/// A float model, with all about it that does not depend on the choice of layers and thresholds.
pub struct Quantizer<'a> {
    pub model: Model,
    pub layers: Vec<Layer>,
    /// For each tensor that smoothing has added or changed, the plain one.
    pub smoothed: FxHashMap<ValueId, ValueId>,
    statistics: &'a Statistics,
    names: Names,
    format: Format,
    placement: Placement,
    /// For each layer, with its mean errors.
    weights: Vec<OnceLock<(Weight, Option<Vec<f64>>)>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The weights are already rounded floats, which is the same and runs sooner.
    Trial,
    Delivery,
}

struct Writer {
    model: Model,
    format: Format,
    /// All users of a tensor share one pair.
    pairs: FxHashMap<ValueId, ValueId>,
}

impl<'a> Quantizer<'a> {
    pub fn new(
        model: Model,
        layers: Vec<Layer>,
        statistics: &'a Statistics,
        format: Format,
        placement: Placement,
    ) -> Self {
        let weights = layers.iter().map(|_| OnceLock::new()).collect();
        Self {
            names: Names::of(&model),
            model,
            layers,
            smoothed: FxHashMap::default(),
            statistics,
            format,
            placement,
            weights,
        }
    }

    /// `chosen` has positions in `layers`.
    pub fn quantized(&self, chosen: &[usize], source: Thresholds, purpose: Purpose) -> Model {
        chosen.par_iter().for_each(|&layer| _ = self.weight(layer));
        let (nodes, is_tidl) = (&self.model.graph.nodes, self.placement == Placement::Tidl);
        let operands = match self.placement {
            Placement::TensorRt => placement::for_tensorrt(
                &self.model,
                &chosen.iter().map(|&at| &self.layers[at]).collect::<Vec<_>>(),
            ),
            Placement::Tidl => placement::for_tidl(&self.model),
        };
        let outputs = self.model.graph.outputs.iter().map(|output| output.value).filter(|_| is_tidl);
        let marked = operands.iter().filter_map(|&(node, operand)| nodes[node].input(operand)).chain(outputs);
        let with_threshold = |id| Some((id, self.threshold(id, source)?));
        let mut thresholds = Vec::from_iter(marked).into_par_iter().filter_map(with_threshold).collect();
        placement::share_scales(&self.model, &mut thresholds);

        let mut writer =
            Writer { model: self.model.clone(), format: self.format, pairs: FxHashMap::default() };
        writer.model.graph.nodes.clear();
        let at_node: FxHashMap<_, _> = chosen.iter().map(|&at| (self.layers[at].node, at)).collect();
        let mut corrections = FxHashMap::default();
        for (index, original) in nodes.iter().enumerate() {
            let mut node = original.clone();
            // A MatMul's bias is an Add of its own.
            if let Some(errors) =
                original.operands().find_map(|id| corrections.remove(&id)).filter(|_| node.op == Op::Add)
            {
                (0..2).for_each(|operand| writer.correct(&mut node, operand, errors));
            }
            for &(_, operand) in operands.range((index, 0)..(index + 1, 0)) {
                let threshold = original.input(operand).and_then(|id| thresholds.get(&id));
                let pair =
                    node.input(operand).zip(threshold).map(|(id, &threshold)| writer.pair(id, threshold));
                node.inputs[operand] = pair.or(node.input(operand));
            }
            if let Some((weight, errors)) = at_node.get(&index).and_then(|&at| self.weight(at)) {
                writer.take_weight(&mut node, weight, purpose);
                errors.iter().for_each(|errors| writer.correct(&mut node, 2, errors));
                corrections.extend(node.output(0).zip(errors.as_deref()).filter(|_| node.op == Op::MatMul));
                if let Some(&threshold) =
                    original.input(0).and_then(|id| thresholds.get(&id)).filter(|_| is_tidl)
                {
                    writer.quantize_bias(&mut node, threshold, weight);
                }
            }
            writer.model.graph.nodes.push(node);
        }
        for index in (0..self.model.graph.outputs.len()).filter(|_| is_tidl) {
            let id = writer.model.graph.outputs[index].value;
            writer.model.graph.outputs[index].value =
                thresholds.get(&id).map_or(id, |&threshold| writer.pair(id, threshold));
        }
        remove_dead(&mut writer.model);
        writer.model
    }

    /// `None` for a tensor that is not of FLOAT32, or that has no range.
    pub fn threshold(&self, id: ValueId, source: Thresholds) -> Option<f32> {
        match self.model.values.constant(id) {
            Some(constant) if constant.dtype() != DType::F32 => None,
            Some(constant) => Some(singles(constant).iter().fold(0f32, |peak, value| peak.max(value.abs())))
                .filter(|peak| peak.is_finite()),
            None => match source {
                Thresholds::Table(table) => table
                    .0
                    .get(self.names.get(id))
                    .or_else(|| table.0.get(&self.model.values[id].name))
                    .copied(),
                Thresholds::Measured(method) => Some(self.seen(id)?.magnitudes.threshold(method)),
            },
        }
    }

    fn seen(&self, id: ValueId) -> Option<&Seen> {
        match self.smoothed.get(&id) {
            Some(&plain) => Some(&self.statistics.smoothed.get(self.names.get(plain))?.seen),
            None => self.statistics.seen.get(self.names.get(id)),
        }
    }

    fn weight(&self, layer: usize) -> Option<&(Weight, Option<Vec<f64>>)> {
        let Layer { node, form: Form::Weighted { axis }, .. } = self.layers[layer] else { return None };
        let node = &self.model.graph.nodes[node];
        let (x, original) = (node.input(0)?, self.model.values.constant(node.input(1)?)?);
        Some(self.weights[layer].get_or_init(|| {
            // FP8 keeps its digits at any size, and not every release has its products per channel.
            let has_one_scale = self.format == Format::Fp8
                || self.placement == Placement::Tidl && node.op == Op::ConvTranspose;
            let weight = Weight::of(original, (!has_one_scale).then_some(axis), self.format);
            let is_plain = node.op != Op::ConvTranspose
                && !node.flag("transA")
                && ["alpha", "beta"].iter().all(|name| node.float(name).is_none_or(|factor| factor == 1.0));
            let seen = self.seen(x).filter(|_| is_plain);
            let errors = seen.and_then(|seen| weight.mean_errors(original, axis, &seen.means()));
            (weight, errors)
        }))
    }
}

impl Writer {
    fn pair(&mut self, x: ValueId, threshold: f32) -> ValueId {
        if let Some(&known) = self.pairs.get(&x) {
            return known;
        }
        let grid = self.grid(x, &[self.format.scale_for(threshold)], &[], self.format.dtype());
        let [levels, result] = ["quantized", "dequantized"].map(|role| self.model.values.derive(x, role));
        self.model.graph.nodes.push(Node::new(Op::QuantizeLinear, [x, grid[0], grid[1]], levels));
        self.model.graph.nodes.push(Node::new(Op::DequantizeLinear, [levels, grid[0], grid[1]], result));
        self.pairs.insert(x, result);
        result
    }

    /// The scale and the zero point, which TensorRT 8 needs although it is 0.
    fn grid(&mut self, of: ValueId, scales: &[f32], shape: &[usize], dtype: DType) -> [ValueId; 2] {
        let zeros = cast(&from_singles(shape, vec![0.0; scales.len()]), dtype);
        [("scale", from_singles(shape, scales.into())), ("zero_point", zeros)]
            .map(|(role, tensor)| self.model.values.derive_constant(of, role, tensor))
    }

    fn stored(&mut self, of: ValueId, levels: Tensor, scales: &[f32], axis: Option<usize>) -> ValueId {
        let [scale, zero] = self.grid(of, scales, axis.map(|_| scales.len()).as_slice(), levels.dtype());
        let (levels, result) = (
            self.model.values.derive_constant(of, "quantized", levels),
            self.model.values.derive(of, "dequantized"),
        );
        let node = Node::new(Op::DequantizeLinear, [levels, scale, zero], result);
        self.model
            .graph
            .nodes
            .push(axis.into_iter().fold(node, |node, axis| node.with("axis", (axis as i64).into())));
        result
    }

    fn take_weight(&mut self, node: &mut Node, weight: &Weight, purpose: Purpose) {
        node.inputs[1] = node.input(1).map(|id| match purpose {
            Purpose::Trial => self.model.values.derive_constant(id, "rounded", weight.rounded.clone()),
            Purpose::Delivery => self.stored(id, weight.levels.clone(), &weight.scales, weight.axis),
        });
    }

    fn bias(&self, node: &Node, operand: usize, channels: usize) -> Option<(ValueId, Vec<f64>)> {
        let id = node.input(operand)?;
        Some((
            id,
            self.model.values.constant(id).filter(|bias| bias.shape() == [channels])?.floats()?.collect(),
        ))
    }

    /// Does nothing unless that operand is a bias.
    fn correct(&mut self, node: &mut Node, operand: usize, errors: &[f64]) {
        let Some((id, bias)) = self.bias(node, operand, errors.len()) else { return };
        let corrected = Tensor::from_floats(
            DType::F32,
            vec![errors.len()],
            bias.iter().zip(errors).map(|(bias, error)| bias - error),
        );
        node.inputs[operand] = Some(self.model.values.derive_constant(id, "corrected", corrected));
    }

    /// As INT32, on the grid of the layer's sums.
    fn quantize_bias(&mut self, node: &mut Node, input_threshold: f32, weight: &Weight) {
        let channels = node.input(2).and_then(|id| self.model.values.constant(id)).map_or(0, Tensor::len);
        let Some((id, bias)) = self.bias(node, 2, channels) else { return };
        let scales: Vec<_> =
            weight.scales.iter().map(|scale| scale * self.format.scale_for(input_threshold)).collect();
        let levels = bias
            .iter()
            .zip(scales.iter().cycle())
            .map(|(bias, &scale)| ((bias / f64::from(scale)).round() as i32).into());
        let levels = Tensor::from_ints(DType::I32, vec![channels], levels);
        node.inputs[2] = Some(self.stored(id, levels, &scales, weight.axis.map(|_| 0)));
    }
}

//! Post-training quantization to Quantize and Dequantize nodes.
//!
//! `calibrate` measures the activations, `layers` and `placement` say where a target wants 8 bits, `insert`
//! writes the nodes, and `search` decides by `accuracy` among the ways to do so.

mod accuracy;
mod calibrate;
mod equalize;
mod histogram;
mod insert;
mod layers;
mod placement;
mod report;
mod search;
mod smooth;
mod statistics;
mod table;
mod weights;

use serde::Serialize;

pub use calibrate::calibrate;
pub use histogram::Calibration;
pub use layers::FusedAttention;
pub use report::{Quantization, QuantizedLayer};
pub use statistics::Statistics;
pub use table::Table;

use super::precision::named;
use super::verify_after;
use crate::analysis::Analysis;
use crate::data::Sample;
use crate::diagnostic::{Code, Result, Warning};
use crate::eval::singles;
use crate::graph::{DType, Model};
use crate::opsets::set_opset;
use crate::profile::Envelope;
use accuracy::Judge;
use insert::{Purpose, Quantizer, Thresholds};
use layers::{Form, Layer};
use search::{Candidate, Search};

/// Below this share, users would be surprised by how little faster the engine is.
const NOTABLE_SHARE: f64 = 0.5;

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Format {
    Int8,
    Fp8,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Placement {
    TensorRt,
    Tidl,
}

pub struct QuantizeOptions<'a> {
    pub format: Format,
    pub placement: Placement,
    pub attention: FusedAttention,
    pub envelope: &'a Envelope,
    pub keep_float: &'a [String],
    pub ranges: Ranges<'a>,
    /// Samples that calibration does not see.
    pub held_aside: &'a [Sample],
    /// What the user allows for an output, by its name.
    pub tolerance: &'a dyn Fn(&str) -> Option<f64>,
    pub progress: &'a dyn Fn(String),
}

pub enum Ranges<'a> {
    Table(&'a Table),
    /// By the given method, or else by the best. The function calibrates a model.
    Measured(Option<Calibration>, &'a dyn Fn(&Model) -> Result<Statistics>),
}

pub fn quantize(
    model: &mut Model,
    options: &QuantizeOptions,
    warnings: &mut Vec<Warning>,
) -> Result<Quantization> {
    let statistics = match options.ranges {
        Ranges::Table(_) => Statistics::default(),
        Ranges::Measured(_, calibrate) => calibrate(model)?,
    };
    let (plain, thresholds) = (options.quantizer(model.clone(), &statistics), options.thresholds());
    let obstacles = options.obstacles(&plain, thresholds[0], warnings);
    let chosen: Vec<_> = (0..obstacles.len()).filter(|&layer| obstacles[layer].is_none()).collect();
    let judge = Judge::new(model, options.held_aside, options.tolerance)?;
    let may_smooth =
        judge.is_some() && options.format == Format::Int8 && options.placement == Placement::TensorRt;
    let layers: Vec<_> = chosen.iter().filter(|_| may_smooth).map(|&layer| &plain.layers[layer]).collect();
    // It has the same layers in the same order.
    let smoothed = smooth::smoothed(model, &layers, &statistics).map(|(model, origins)| {
        let mut quantizer = options.quantizer(model, &statistics);
        quantizer.smoothed = origins;
        quantizer
    });

    let search = judge.as_ref().map(|judge| Search { judge, progress: options.progress });
    let mut best = match &search {
        Some(search) => {
            search.best(&[&plain].into_iter().chain(&smoothed).collect::<Vec<_>>(), &thresholds, &chosen)?
        }
        None => Candidate { quantizer: &plain, thresholds: thresholds[0], chosen, score: None },
    };
    // TIDL takes a model that is quantized throughout, or not at all.
    let search = search.filter(|_| options.placement == Placement::TensorRt);
    let ranking = search.map(|search| search.make_accurate(&mut best)).transpose()?.unwrap_or_default();

    *model = best.quantizer.quantized(&best.chosen, best.thresholds, Purpose::Delivery);
    // Tensors are compared by name with those of the float model, and these now hold other values.
    for (&id, _) in best.quantizer.smoothed.iter().filter(|(id, plain)| id == plain) {
        model.values[id].name += "_equalized";
    }
    set_opset(model, model.opset().max(options.format.first_opset()));
    verify_after("quantizing", model);
    let report = Quantization {
        smoothed: !best.quantizer.smoothed.is_empty(),
        measured_on: best.score.map_or(0, |_| options.held_aside.len()),
        ..describe(&best, &obstacles, &ranking)
    };
    warnings.extend(shortfall(&report, &best, !ranking.is_empty()));
    Ok(report)
}

impl<'a> QuantizeOptions<'a> {
    fn quantizer<'s>(&self, model: Model, statistics: &'s Statistics) -> Quantizer<'s> {
        let layers = layers::layers(&model, &Analysis::of(&model, self.envelope), self.attention);
        Quantizer::new(model, layers, statistics, self.format, self.placement)
    }

    /// The ranges to choose from. The first is seldom far from the best, and serves if nothing can be measured.
    fn thresholds(&self) -> Vec<Thresholds<'a>> {
        use Calibration::*;
        let methods = match self.ranges {
            Ranges::Table(table) => return vec![Thresholds::Table(table)],
            Ranges::Measured(Some(method), _) => &[method],
            // The other methods trade range for even steps, which FP8 does not have.
            Ranges::Measured(None, _) if self.format == Format::Fp8 => &[Max][..],
            Ranges::Measured(None, _) => &[Percentile, Mse, Max, Entropy],
        };
        methods.iter().copied().map(Thresholds::Measured).collect()
    }

    /// For each layer, why it stays float whatever is measured.
    fn obstacles(
        &self,
        quantizer: &Quantizer,
        thresholds: Thresholds,
        warnings: &mut Vec<Warning>,
    ) -> Vec<Option<&'static str>> {
        let (model, nodes) = (&quantizer.model, &quantizer.model.graph.nodes);
        let (kept, analysis) =
            (named(model, "--keep-float", self.keep_float, warnings), Analysis::of(model, self.envelope));
        let has_range = |id| quantizer.threshold(id, thresholds).is_some();
        let obstacle = |layer: &Layer| {
            let is_infinite = |id| {
                let weight = model.values.constant(id).filter(|weight| weight.dtype().is_float());
                weight.is_some_and(|weight| singles(weight).iter().any(|value| !value.is_finite()))
            };
            let activations = layer.activations();
            if activations.iter().any(|&(node, _)| nodes[node].results().any(|id| kept.contains(&id))) {
                return Some("--keep-float");
            }
            if nodes[layer.node].operands().any(is_infinite) {
                return Some("its weights are not all finite");
            }
            let by_shape = layer
                .obstacle(model, &analysis, self.format, self.attention)
                .filter(|_| self.placement == Placement::TensorRt);
            let has_ranges =
                activations.iter().all(|&(node, operand)| nodes[node].input(operand).is_some_and(has_range));
            by_shape.or((!has_ranges).then_some("the range of its input is not known"))
        };
        quantizer.layers.iter().map(obstacle).collect()
    }
}

fn describe(best: &Candidate, obstacles: &[Option<&str>], ranking: &[(usize, f64)]) -> Quantization {
    let Quantizer { model, layers, .. } = best.quantizer;
    let of_layer = |(index, layer): (usize, &Layer)| {
        let (node, quantized) = (&model.graph.nodes[layer.node], best.chosen.contains(&index));
        QuantizedLayer {
            node: node.label(&model.values).into(),
            operator: if matches!(layer.form, Form::Attention { .. }) { "Attention" } else { node.op.name() }
                .into(),
            quantized,
            reason: (!quantized).then(|| obstacles[index].unwrap_or("it costs too much accuracy").into()),
            sensitivity: ranking.iter().find(|(ranked, _)| *ranked == index).map(|(_, error)| *error),
        }
    };
    let all: f64 = layers.iter().map(|layer| layer.multiply_accumulates).sum();
    let quantized = best.chosen.iter().fold(0.0, |sum, &layer| sum + layers[layer].multiply_accumulates);
    Quantization {
        calibration: match best.thresholds {
            Thresholds::Measured(method) => Some(method),
            Thresholds::Table(_) => None,
        },
        layers: layers.iter().enumerate().map(of_layer).collect(),
        quantized_share: quantized / all.max(1.0),
        relative_error: best.score.map(|score| score.relative_error),
        top_1_agreement: best.score.and_then(|score| score.top_1),
        ..Quantization::default()
    }
}

fn shortfall(report: &Quantization, best: &Candidate, is_for_accuracy: bool) -> Option<Warning> {
    if report.quantized_share < NOTABLE_SHARE {
        let message = format!("only {:.0}% of the layers' work is quantized", 100.0 * report.quantized_share);
        return Some(Warning::new(Code::LittleQuantized, message).hint(match is_for_accuracy {
            true => "more would cost too much accuracy; allow that with --tolerance",
            false => "--json has each layer's reason; those in subgraphs, or not in FP32, are left alone",
        }));
    }
    let (message, hint) = match best.score {
        None => (
            "the accuracy of the quantized model was not measured".into(),
            "give --data that the model runs on here",
        ),
        Some(score) if score.strain > 1.0 => (
            format!(
                "the quantized model is beyond its tolerance, with a relative error of {:.2}",
                score.relative_error
            ),
            "leave out --precision, and let TIDL quantize with --tensor-bits 16",
        ),
        Some(_) => return None,
    };
    Some(Warning::new(Code::AccuracyNotKept, message).hint(hint))
}

impl Format {
    fn dtype(self) -> DType {
        if self == Self::Int8 { DType::I8 } else { DType::F8E4M3Fn }
    }

    fn first_opset(self) -> i64 {
        if self == Self::Int8 { 13 } else { 19 }
    }

    /// Rounded up to a FLOAT16, so that the grid stays the same if the layer's floats are halved.
    fn scale_for(self, threshold: f32) -> f32 {
        let exact = if threshold > 0.0 {
            threshold / if self == Self::Int8 { 127.0 } else { 448.0 }
        } else {
            1.0 / 128.0
        };
        let nearest = half::f16::from_f32(exact);
        let above = half::f16::from_bits(nearest.to_bits() + u16::from(nearest.to_f32() < exact)).to_f32();
        // Far from 1, FLOAT16 has too few digits, or none.
        if above <= 1.01 * exact { above } else { exact.max(f32::MIN_POSITIVE) }
    }
}

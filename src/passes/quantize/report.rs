//! What became of each layer, and what that costs.

use serde::{Deserialize, Serialize};

use super::Calibration;

/// What the `quantize` stage has done.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Quantization {
    /// `None` for the ranges of a calibration cache.
    pub calibration: Option<Calibration>,
    /// Whether uneven channels were evened out, by SmoothQuant or between convolutions.
    pub smoothed: bool,
    /// Every layer with weights, and every attention that could be fused.
    pub layers: Vec<QuantizedLayer>,
    /// The share of the weighted layers' multiply-accumulates that is in 8 bits.
    pub quantized_share: f64,
    /// How many samples were held aside for the two figures below.
    pub measured_on: usize,
    /// Of the worst output, against the float model.
    pub relative_error: Option<f64>,
    /// The share of the first output's rows whose greatest element is where the float model has it.
    pub top_1_agreement: Option<f64>,
}

/// The choice for one layer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct QuantizedLayer {
    /// Its name, or that of its result.
    pub node: String,
    /// Its operator, or `Attention`.
    pub operator: String,
    /// Whether it computes in 8 bits.
    pub quantized: bool,
    /// Why it does not.
    pub reason: Option<String>,
    /// The relative error with this layer alone quantized, if the layers had to be ranked.
    pub sensitivity: Option<f64>,
}

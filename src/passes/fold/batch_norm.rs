//! Fuses a BatchNormalization into the weights of the Conv before it.

use crate::graph::{DType, Node, Op, Tensor, Transform};
use crate::rewrite::{Context, Rewrite};

/// Only in FLOAT32: narrower weights would be rounded a second time, and noticeably.
pub fn into_conv(b: &Context, norm: &Node) -> Option<Rewrite> {
    let conv = b.made_by(norm.input(0)?, Op::Conv)?;
    let is_inference = norm.results().count() == 1 && !norm.flag("training_mode");
    // A Conv whose result or weights have another use would have to stay beside its fused copy.
    let is_shared = b.use_count(norm.input(0)?) > 1 || b.use_count(conv.input(1)?) > 1;
    let weights = b.tensor(conv.input(1)?)?;
    if !is_inference || is_shared || weights.dtype() != DType::F32 || weights.len() == 0 {
        return None;
    }
    let filters = *weights.shape().first()?;
    let vector = |id| Some(b.tensor(id?).filter(|t| t.shape() == [filters])?.floats()?.collect::<Vec<_>>());
    let [scale, shift, mean, variance] = [1, 2, 3, 4].map(|index| vector(norm.input(index)));
    let (scale, shift, mean, variance) = (scale?, shift?, mean?, variance?);
    let bias = if conv.input(2).is_some() { vector(conv.input(2))? } else { vec![0.0; filters] };
    let epsilon = f64::from(norm.float("epsilon")?);
    let gains: Vec<_> = (0..filters).map(|f| scale[f] / (variance[f] + epsilon).sqrt()).collect();
    if !gains.iter().all(|&gain| (gain as f32).is_finite()) {
        return None;
    }

    let scaled = weights.derive(Transform::Scale(gains.iter().map(|gain| gain.to_bits()).collect()))?;
    let bias = Tensor::from_floats(
        DType::F32,
        vec![filters],
        (0..filters).map(|f| (bias[f] - mean[f]) * gains[f] + shift[f]),
    );
    let weights = b.derive_constant(conv.input(1)?, "fused", scaled);
    let bias = b.derive_constant(norm.input(2)?, "fused", bias);
    Some(
        Node { outputs: vec![norm.output(0)], ..conv.clone() }
            .with_input(1, weights)
            .with_input(2, bias)
            .into(),
    )
}

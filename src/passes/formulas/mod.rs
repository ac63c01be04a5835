//! Composite operators in terms of simple ones. Lower spells out those that a target lacks, and
//! fold those that it cannot compute whole.

mod activations;
mod attention;
mod causal_conv;
mod norms;
mod rotary;

use crate::analysis::Builder;
use crate::graph::{Node, Op, ValueId};
use crate::rewrite::{Context, Rewrite};

/// Those that [`expand`] knows.
#[rustfmt::skip]
pub const OPERATORS: [Op; 16] = [
    Op::Attention, Op::BatchNormalization, Op::CastLike, Op::CausalConvWithState, Op::GeGLU, Op::Gelu,
    Op::GroupNormalization, Op::InstanceNormalization, Op::IsInf, Op::LayerNormalization, Op::Mean, Op::Mish,
    Op::RMSNormalization, Op::RotaryEmbedding, Op::SwiGLU, Op::Swish,
];

/// [`expand`] as a rule.
pub fn rewrite(b: &Context, node: &Node) -> Option<Rewrite> {
    expand(b, node).map(Rewrite::Values)
}

/// Adds the nodes of an operator's formula, and gives its results. Only unused ones may be left off
/// the end. `None` if it has no formula, or too little is known of its operands.
pub fn expand(builder: &Builder, node: &Node) -> Option<Vec<ValueId>> {
    let takes_floats = builder.dtype(node.input(0)?).is_none_or(|dtype| dtype.is_float());
    if !takes_floats && node.op != Op::CastLike {
        return None;
    }
    let only = |result| vec![result];
    match node.op {
        Op::Attention => attention::attention(builder, node),
        Op::BatchNormalization => norms::batch_in_training(builder, node),
        Op::CausalConvWithState => causal_conv::with_state(builder, node),
        Op::GroupNormalization => norms::group(builder, node).map(only),
        Op::InstanceNormalization => norms::instance(builder, node).map(only),
        Op::LayerNormalization => norms::layer(builder, node),
        Op::RMSNormalization => norms::root_mean_square(builder, node).map(only),
        Op::RotaryEmbedding => rotary::embedding(builder, node).map(only),
        _ => activations::expand(builder, node).map(only),
    }
}

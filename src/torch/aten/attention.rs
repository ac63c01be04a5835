//! Attention, and the fused layers that PyTorch's transformer modules call in inference.

use super::comparisons::diagonals;
use super::products::linear;
use super::{Arguments, norms};
use crate::graph::{DType, Op, ValueId};
use crate::torch::machine::{Layout, Machine, Outcome, Value, require};

operators! {
    "scaled_dot_product_attention" "query key value attn_mask=None dropout_p=0 is_causal=False * scale=None enable_gqa=False" => scaled_dot_product,
    "_native_multi_head_attention"
        "query key value embed_dim num_heads qkv_weight qkv_bias proj_weight proj_bias mask=None need_weights=True average_attn_weights=True mask_type=None"
        => multi_head,
    "_transformer_encoder_layer_fwd"
        "self embed_dim num_heads qkv_weight qkv_bias proj_weight proj_bias use_gelu norm_first eps norm_weight_1 norm_bias_1 norm_weight_2 norm_bias_2 \
         ffn_weight_1 ffn_bias_1 ffn_weight_2 ffn_bias_2 mask=None mask_type=None"
        => encoder_layer,
    "_scaled_dot_product_flash_attention_for_cpu" "query key value dropout_p=0 is_causal=False * attn_mask=None scale=None" =>
        |m, a| Ok(Value::tuple([m.tensor(scaled_dot_product(m, a)?, Layout::Unknown), Value::Unavailable("a sum for gradients")])),
}

fn scaled_dot_product(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    require(a.float("dropout_p")? == 0.0, "dropout; call eval() before saving the model")?;
    let [query, mut key, mut value] = a.promoted(["query", "key", "value"])?;
    if a.flag("enable_gqa")?
        || a.name.ends_with("for_cpu") && m.known_size(key, -3) != m.known_size(query, -3)
    {
        let heads = m.extent(query, -3);
        [key, value] =
            [key, value].map(|x| m.gather(x, -3, m.div(m.iota(heads), m.div(heads, m.extent(x, -3)))));
    }
    let mask = match a.optional("attn_mask")? {
        _ if a.flag("is_causal")? => {
            Some(m.with(Op::LessOrEqual, diagonals(m, m.extent(query, -2), m.extent(key, -2)), 0.0))
        }
        mask => mask,
    };
    let scale = a.has("scale").then(|| a.like("scale", query)).transpose()?;
    let weights = weights(m, query, key, scale, mask)?;
    // A query that may see no key gives zeros.
    let weights = if a.has("attn_mask") {
        m.choose(m.op(Op::IsNaN, [weights]), m.like(weights, 0.0), weights)
    } else {
        weights
    };
    Ok(m.op(Op::MatMul, [weights, value]))
}

/// A boolean `mask` says which keys a query may see, and any other is added to the scores.
fn weights(
    m: &Machine,
    query: ValueId,
    key: ValueId,
    scale: Option<ValueId>,
    mask: Option<ValueId>,
) -> Outcome<ValueId> {
    let dtype = m.type_of(query)?;
    let scale =
        scale.unwrap_or_else(|| m.op(Op::Reciprocal, [m.op(Op::Sqrt, [m.cast(m.extent(query, -1), dtype)])]));
    let scores = m.op(Op::MatMul, [m.mul(query, scale), m.swap_axes(key, -2, -1)?]);
    let bias = |mask| match m.dtype(mask) {
        Some(DType::Bool) => m.choose(mask, m.like(query, 0.0), m.like(query, f64::NEG_INFINITY)),
        _ => m.cast(mask, dtype),
    };
    Ok(m.op(Op::Softmax, [mask.map_or(scores, |mask| m.add(scores, bias(mask)))]))
}

/// The result and the weights, for inputs of `[batch, position, feature]`.
fn projected_attention(m: &Machine, a: &Arguments, inputs: [ValueId; 3]) -> Outcome<(ValueId, ValueId)> {
    const KEY_PADDING: i64 = 1;
    let (width, heads, weight, bias) =
        (a.int("embed_dim")?, a.int("num_heads")?, a.tensor("qkv_weight")?, a.tensor("qkv_bias")?);
    let by_head = |index: i64| {
        let [weight, bias] = [weight, bias].map(|all| m.slice(all, 0, index * width..(index + 1) * width));
        Outcome::Ok(m.transpose(
            m.reshape(linear(m, inputs[index as usize], weight, Some(bias))?, &[0, 0, heads, -1]),
            &[0, 2, 1, 3],
        ))
    };
    let is_key_padding = a.has("mask_type") && a.int("mask_type")? == KEY_PADDING;
    let visible = a.optional("mask")?.map(|hidden| m.op(Op::Not, [m.cast(hidden, DType::Bool)]));
    let visible = visible.map(|mask| if is_key_padding { m.unsqueeze(mask, &[1, 2]) } else { mask });
    let weights = weights(m, by_head(0)?, by_head(1)?, None, visible)?;
    let joined =
        m.reshape(m.transpose(m.op(Op::MatMul, [weights, by_head(2)?]), &[0, 2, 1, 3]), &[0, 0, width]);
    Ok((linear(m, joined, a.tensor("proj_weight")?, a.optional("proj_bias")?)?, weights))
}

fn multi_head(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let (y, weights) = projected_attention(m, a, a.promoted(["query", "key", "value"])?)?;
    let weights = if a.flag("average_attn_weights")? {
        m.reduce(Op::ReduceMean, weights, &[1], false)
    } else {
        weights
    };
    let weights = if a.flag("need_weights")? { m.tensor(weights, Layout::Unknown) } else { Value::None };
    Ok(Value::tuple([m.tensor(y, Layout::Unknown), weights]))
}

fn encoder_layer(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let affine = |x, layer: u8| {
        linear(m, x, a.tensor(&format!("ffn_weight_{layer}"))?, a.optional(&format!("ffn_bias_{layer}"))?)
    };
    let residual = |x, block: u8| {
        let norm = |x| {
            norms::layer(
                m,
                x,
                1,
                [a.optional(&format!("norm_weight_{block}"))?, a.optional(&format!("norm_bias_{block}"))?],
                a.float("eps")?,
            )
        };
        let inner = |x| match block {
            1 => Ok(projected_attention(m, a, [x; 3])?.0),
            _ => affine(m.op(if a.flag("use_gelu")? { Op::Gelu } else { Op::Relu }, [affine(x, 1)?]), 2),
        };
        if a.flag("norm_first")? { Ok(m.add(x, inner(norm(x)?)?)) } else { norm(m.add(x, inner(x)?)) }
    };
    residual(residual(a.this()?, 1)?, 2)
}

//! One row for each of ONNX Runtime's operators on floats that kiln expands.

use super::row::Allowed::{Flag, Float, Floats, Int, Ints, Word, Zero};
use super::row::Row;
use super::{activations, attention, layers, norms, rotary, twins};
use crate::graph::Op;

const MICROSOFT: &str = "com.microsoft";
const ONNX: &str = "";

/// Each row reads `DOMAIN Name(operands) [attributes] => "rule", function;`.
macro_rules! rows {
    ($($domain:ident $name:ident($operands:literal) [$($attribute:ident: $allowed:ident),* $(,)?]
        => $rule:literal, $expand:path;)*) => {
        &[$(Row {
            domain: $domain,
            name: stringify!($name),
            rule: $rule,
            expand: $expand,
            operands: $operands,
            attributes: &[$((stringify!($attribute), $allowed)),*],
        }),*]
    };
}

pub const ROWS: &[Row] = rows! {
    MICROSOFT Gelu(1) [] => "fused-gelu", activations::gelu;
    MICROSOFT BiasGelu(2) [] => "fused-gelu", activations::gelu;
    MICROSOFT FastGelu(2) [] => "fused-gelu", activations::fast_gelu;
    MICROSOFT QuickGelu(1) [alpha: Float] => "fused-gelu", activations::quick_gelu;
    MICROSOFT GemmFastGelu(3) [] => "fused-gelu", activations::fast_gelu_of_product;
    MICROSOFT BiasSplitGelu(2) [] => "fused-gelu", activations::split_gelu;
    MICROSOFT BiasAdd(3) [] => "bias-add", activations::bias_add;

    ONNX SimplifiedLayerNormalization(2) [axis: Int, epsilon: Float, stash_type: Int]
        => "fused-norm", norms::simplified;
    MICROSOFT SkipLayerNormalization(5) [epsilon: Float] => "fused-norm", norms::skip_layer;
    MICROSOFT SkipSimplifiedLayerNormalization(4) [epsilon: Float] => "fused-norm", norms::skip_simplified;
    MICROSOFT EmbedLayerNormalization(9) [epsilon: Float, mask_index_type: Int]
        => "fused-embedding", norms::embedding;
    MICROSOFT GroupNorm(3) [activation: Flag, channels_last: Flag, epsilon: Float, groups: Int]
        => "fused-group-norm", norms::group;
    MICROSOFT SkipGroupNorm(5) [activation: Flag, channels_last: Flag, epsilon: Float, groups: Int]
        => "fused-group-norm", norms::group;

    MICROSOFT Attention(6) [
        do_rotary: Zero, mask_filter_value: Float, num_heads: Int, past_present_share_buffer: Zero,
        qkv_hidden_sizes: Ints, rotary_embedding_dim: Int, scale: Float, unidirectional: Flag,
    ] => "fused-attention", attention::with_projection;
    MICROSOFT MultiHeadAttention(8) [
        mask_filter_value: Float, num_heads: Int, scale: Float, unidirectional: Flag,
    ] => "multi-head-attention", attention::multi_head;
    // The attributes of a quantized cache and of the norms only take effect with operands from 12 on.
    MICROSOFT GroupQueryAttention(12) [
        causal: Flag, do_rotary: Flag, k_norm_epsilon: Float, k_quant_type: Word, kv_cache_bit_width: Int,
        kv_num_heads: Int, local_window_size: Int, num_heads: Int, q_norm_epsilon: Float,
        qk_norm_epsilon: Float, qk_output: Zero, rotary_interleaved: Flag, scale: Float,
        sliding_window_cache: Zero, smooth_softmax: Int, softcap: Float, v_quant_type: Word,
    ] => "group-query-attention", attention::group_query;
    // No kernel reads this `scale`.
    MICROSOFT RotaryEmbedding(4) [
        interleaved: Flag, is_packed_batching: Zero, num_heads: Int, rotary_embedding_dim: Int, scale: Float,
    ] => "rotary-positions", rotary::embedding;

    MICROSOFT FusedMatMul(2) [alpha: Float, transA: Flag, transB: Flag, transBatchA: Flag, transBatchB: Flag]
        => "fused-product", layers::mat_mul;
    MICROSOFT TransposeMatMul(2) [alpha: Float, transA: Flag, transB: Flag]
        => "fused-product", layers::mat_mul;
    MICROSOFT FusedGemm(3) [
        activation: Word, activation_alpha: Float, activation_beta: Float, activation_gamma: Float,
        alpha: Float, beta: Float, transA: Flag, transB: Flag,
    ] => "fused-product", layers::gemm;
    MICROSOFT FusedConv(4) [
        activation: Word, activation_params: Floats, auto_pad: Word, dilations: Ints, group: Int,
        kernel_shape: Ints, pads: Ints, strides: Ints,
    ] => "fused-conv", layers::fused_conv;
    MICROSOFT NhwcConv(3) [
        auto_pad: Word, dilations: Ints, group: Int, kernel_shape: Ints, pads: Ints, strides: Ints,
    ] => "channels-last-conv", layers::channels_last_conv;

    MICROSOFT GatherND(2) [] => "standard-twin", twins::same_name;
    MICROSOFT Trilu(2) [upper: Flag] => "standard-twin", twins::same_name;
    MICROSOFT GridSample(2) [align_corners: Flag, mode: Word, padding_mode: Word]
        => "standard-twin", twins::grid_sample;
    MICROSOFT Pad(3) [mode: Word] => "standard-twin", twins::pad;
    MICROSOFT Range(3) [] => "standard-twin", twins::range;
    MICROSOFT ExpandDims(2) [] => "standard-twin", twins::expand_dims;
    ONNX MemcpyFromHost(1) [] => "standard-twin", twins::copy;
    ONNX MemcpyToHost(1) [] => "standard-twin", twins::copy;
};

pub fn row_of(op: Op) -> Option<&'static Row> {
    ROWS.iter().find(|row| row.name == op.name() && row.domain == op.domain())
}

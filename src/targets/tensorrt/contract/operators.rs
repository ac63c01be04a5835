//! The operators that a release has, and the attributes that it understands.

use super::Evidence::{Measured, Read};
use super::Term::{Reads, Values};
use super::releases::{AFTER_8, ALL, RTX, TENSORRT, from};
use super::{OperatorRow, Row};
use crate::graph::Op::{self, *};

#[rustfmt::skip]
const WITHOUT_ATTRIBUTES: &[Op] = &[
    Abs, Acos, Acosh, Add, And, Asin, Asinh, Atan, Atanh, Ceil, Clip, Cos, Cosh, Div, Equal, Erf, Exp, Expand,
    Floor, GlobalAveragePool, GlobalMaxPool, Greater, GreaterOrEqual, HardSwish, Identity, IsNaN, Less,
    LessOrEqual, Log, MatMul, Max, Mean, Min, Mul, Neg, Not, Or, PRelu, Pow, Reciprocal, Relu, Round, Sigmoid,
    Sign, Sin, Sinh, Size, Slice, Softplus, Softsign, Sqrt, Squeeze, Sub, Sum, Tan, Tanh, Tile, Unsqueeze,
    Where, Xor,
];
#[rustfmt::skip]
pub const REDUCTIONS: &[Op] = &[
    ReduceL1, ReduceL2, ReduceLogSum, ReduceLogSumExp, ReduceMax, ReduceMean, ReduceMin, ReduceProd, ReduceSum,
    ReduceSumSquare,
];
const RECURRENT: &str = "activation_alpha activation_beta activations clip direction hidden_size";
const ACROSS_PIXELS: &str = "align_corners asymmetric half_pixel pytorch_half_pixel tf_half_pixel_for_nn";

/// Later releases have GroupNormalization, Swish and those marked RTX here too. No engine with them has
/// been run, and their formulas are exact, so they are not listed.
#[rustfmt::skip]
pub const OPERATORS: &[OperatorRow] = &[
    Row(ALL, Measured, (WITHOUT_ATTRIBUTES, Reads(""))),
    Row(ALL, Measured, (&[Concat, Flatten, Gather, GatherElements, LogSoftmax, OneHot, Softmax], Reads("axis"))),
    Row(ALL, Measured, (&[Celu, Elu, LeakyRelu, ThresholdedRelu], Reads("alpha"))),
    Row(ALL, Measured, (REDUCTIONS, Reads("keepdims"))),
    Row(AFTER_8, Measured, (REDUCTIONS, Reads("noop_with_empty_axes"))),
    Row(ALL, Measured, (&[ArgMax, ArgMin], Reads("axis keepdims select_last_index"))),
    Row(RTX, Measured, (&[Attention], Reads("is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale"))),
    Row(ALL, Measured, (&[AveragePool], Reads("auto_pad ceil_mode count_include_pad kernel_shape pads strides"))),
    Row(ALL, Measured, (&[BatchNormalization], Reads("epsilon momentum"))),
    Row(from(10, 4).and_rtx(), Measured, (&[BlackmanWindow, HannWindow], Reads("periodic"))),
    Row(ALL, Measured, (&[Cast], Reads("round_mode saturate to"))),
    Row(AFTER_8, Measured, (&[CastLike], Reads("round_mode saturate"))),
    Row(ALL, Measured, (&[ConstantOfShape], Reads("value"))),
    Row(ALL, Measured, (&[Conv, ConvTranspose], Reads("auto_pad dilations group kernel_shape pads strides"))),
    Row(ALL, Measured, (&[ConvTranspose], Reads("output_padding output_shape"))),
    Row(ALL, Measured, (&[CumSum], Reads("exclusive reverse"))),
    Row(from(11, 2), Read, (&[DFT], Reads("inverse onesided"))),
    Row(from(10, 1), Read, (&[DeformConv], Reads("dilations group kernel_shape offset_group pads strides"))),
    Row(ALL, Measured, (&[DepthToSpace], Reads("blocksize mode"))),
    Row(ALL, Measured, (&[DequantizeLinear, QuantizeLinear], Reads("axis"))),
    Row(AFTER_8, Measured, (&[DequantizeLinear, QuantizeLinear], Reads("block_size"))),
    Row(from(10, 10).and_rtx(), Measured, (&[DequantizeLinear], Reads("output_dtype"))),
    Row(ALL, Measured, (&[Dropout], Reads("seed"))),
    Row(ALL, Measured, (&[Einsum], Reads("equation"))),
    Row(ALL, Measured, (&[EyeLike], Reads("dtype k"))),
    Row(ALL, Measured, (&[GRU, LSTM, RNN], Reads(RECURRENT))),
    Row(ALL, Measured, (&[GRU], Reads("linear_before_reset"))),
    Row(ALL, Measured, (&[GatherND], Reads("batch_dims"))),
    Row(AFTER_8, Measured, (&[Gelu], Reads("approximate"))),
    Row(ALL, Measured, (&[Gemm], Reads("alpha beta transA transB"))),
    Row(ALL, Measured, (&[GlobalLpPool], Reads("p"))),
    Row(ALL, Measured, (&[GridSample], Reads("align_corners mode padding_mode"))),
    Row(from(10, 4).and_rtx(), Measured, (&[HammingWindow], Reads("alpha beta periodic"))),
    Row(ALL, Measured, (&[HardSigmoid], Reads("alpha beta"))),
    Row(AFTER_8, Measured, (&[Hardmax], Reads("axis"))),
    Row(ALL, Measured, (&[If], Reads("else_branch then_branch"))),
    Row(ALL, Measured, (&[InstanceNormalization], Reads("epsilon"))),
    Row(from(8, 6).and_rtx(), Measured, (&[IsInf], Reads("detect_negative detect_positive"))),
    Row(ALL, Measured, (&[LRN], Reads("alpha beta bias size"))),
    Row(from(8, 6).and_rtx(), Measured, (&[LayerNormalization], Reads("axis epsilon stash_type"))),
    Row(ALL, Measured, (&[Loop], Reads("body"))),
    Row(ALL, Measured, (&[LpNormalization], Reads("axis p"))),
    Row(ALL, Measured, (&[LpPool], Reads("auto_pad kernel_shape p pads strides"))),
    Row(AFTER_8, Measured, (&[LpPool], Reads("ceil_mode"))),
    Row(ALL, Measured, (&[MaxPool], Reads("auto_pad ceil_mode kernel_shape pads storage_order strides"))),
    Row(ALL, Measured, (&[MeanVarianceNormalization], Reads("axes"))),
    Row(AFTER_8, Measured, (&[Mish], Reads(""))),
    Row(ALL, Measured, (&[Mod], Reads("fmod"))),
    Row(TENSORRT, Measured, (&[NonMaxSuppression], Reads("center_point_box"))),
    Row(TENSORRT, Measured, (&[NonZero], Reads(""))),
    Row(ALL, Measured, (&[Pad], Reads("mode"))),
    Row(ALL, Measured, (&[Pad], Values("mode", "constant edge reflect"))),
    Row(AFTER_8, Measured, (&[Pad], Values("mode", "wrap"))),
    Row(ALL, Read, (&[QuantizeLinear], Reads("saturate"))),
    Row(AFTER_8, Measured, (&[QuantizeLinear], Reads("output_dtype precision"))),
    Row(RTX, Measured, (&[RMSNormalization], Reads("axis epsilon stash_type"))),
    Row(ALL, Measured, (&[RandomNormal, RandomNormalLike], Reads("dtype mean scale seed"))),
    Row(ALL, Measured, (&[RandomUniform, RandomUniformLike], Reads("dtype high low seed"))),
    Row(ALL, Measured, (&[RandomNormal, RandomUniform], Reads("shape"))),
    Row(ALL, Measured, (&[Range], Reads("stash_type"))),
    Row(ALL, Measured, (&[Reshape], Reads("allowzero"))),
    Row(ALL, Measured, (&[Resize], Reads("coordinate_transformation_mode mode nearest_mode"))),
    Row(ALL, Measured, (&[Resize], Reads("cubic_coeff_a exclude_outside extrapolation_value"))),
    Row(ALL, Measured, (&[Resize], Values("coordinate_transformation_mode", ACROSS_PIXELS))),
    Row(ALL, Measured, (&[ReverseSequence], Reads("batch_axis time_axis"))),
    Row(TENSORRT, Read, (&[RoiAlign], Reads("coordinate_transformation_mode mode output_height output_width"))),
    Row(TENSORRT, Read, (&[RoiAlign], Reads("sampling_ratio spatial_scale"))),
    Row(RTX, Measured, (&[RotaryEmbedding], Reads("interleaved num_heads rotary_embedding_dim"))),
    Row(from(10, 5).and_rtx(), Measured, (&[STFT], Reads("onesided"))),
    Row(ALL, Measured, (&[Scan], Reads("body num_scan_inputs scan_input_axes scan_input_directions"))),
    Row(ALL, Measured, (&[Scan], Reads("scan_output_axes scan_output_directions"))),
    Row(ALL, Measured, (&[ScatterElements], Reads("axis"))),
    Row(from(10, 0), Read, (&[ScatterElements], Reads("reduction"))),
    Row(ALL, Measured, (&[ScatterND], Reads(""))),
    Row(ALL, Measured, (&[Selu], Reads("alpha gamma"))),
    Row(ALL, Measured, (&[Shape], Reads(""))),
    Row(AFTER_8, Measured, (&[Shape], Reads("end start"))),
    Row(ALL, Measured, (&[Shrink], Reads("bias lambd"))),
    Row(ALL, Measured, (&[SpaceToDepth], Reads("blocksize"))),
    Row(ALL, Measured, (&[Split], Reads("axis"))),
    Row(AFTER_8, Measured, (&[Split], Reads("num_outputs"))),
    Row(from(10, 15).and_rtx(), Measured, (&[TensorScatter], Reads("axis"))),
    Row(ALL, Measured, (&[TopK], Reads("axis largest sorted"))),
    Row(ALL, Measured, (&[Transpose], Reads("perm"))),
    Row(ALL, Measured, (&[Trilu], Reads("upper"))),
];

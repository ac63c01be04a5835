//! The operators that a release has, and the attributes that it understands.

use super::vocabulary::*;

#[rustfmt::skip]
const WITHOUT_ATTRIBUTES: &[Op] = &[
    Abs, Acos, Acosh, Add, And, Asin, Asinh, Atan, Atanh, Ceil, Clip, Cos, Cosh, Div, Equal, Erf, Exp, Expand,
    Floor, GlobalAveragePool, GlobalMaxPool, Greater, GreaterOrEqual, HardSwish, Identity, IsNaN, Less,
    LessOrEqual, Log, MatMul, Max, Mean, Min, Mul, Neg, Not, Or, PRelu, Pow, Reciprocal, Relu, Round, Sigmoid,
    Sign, Sin, Sinh, Size, Slice, Softplus, Softsign, Sqrt, Squeeze, Sub, Sum, Tan, Tanh, Tile, Unsqueeze,
    Where, Xor,
];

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
    Row(ALL, Measured, (&[BatchNormalization], Reads("epsilon momentum"))),
    Row(ALL, Measured, (&[Cast], Reads("round_mode saturate to"))),
    Row(AFTER_8, Measured, (&[CastLike], Reads("round_mode saturate"))),
    Row(ALL, Measured, (&[ConstantOfShape], Reads("value"))),
    Row(ALL, Measured, (&[Conv, ConvTranspose], Reads("auto_pad dilations group kernel_shape pads strides"))),
    Row(ALL, Measured, (&[ConvTranspose], Reads("output_padding output_shape"))),
    Row(ALL, Measured, (&[CumSum], Reads("exclusive reverse"))),
    Row(AFTER_8, Measured, (&[Gelu], Reads("approximate"))),
    Row(ALL, Measured, (&[Gemm], Reads("alpha beta transA transB"))),
    Row(ALL, Measured, (&[HardSigmoid], Reads("alpha beta"))),
    Row(ALL, Measured, (&[InstanceNormalization], Reads("epsilon"))),
    Row(from(8, 6).and_rtx(), Measured, (&[IsInf], Reads("detect_negative detect_positive"))),
    Row(ALL, Measured, (&[LRN], Reads("alpha beta bias size"))),
    Row(from(8, 6).and_rtx(), Measured, (&[LayerNormalization], Reads("axis epsilon stash_type"))),
    Row(ALL, Measured, (&[LpNormalization], Reads("axis p"))),
    Row(ALL, Measured, (&[MeanVarianceNormalization], Reads("axes"))),
    Row(AFTER_8, Measured, (&[Mish], Reads(""))),
    Row(ALL, Measured, (&[Mod], Reads("fmod"))),
    Row(TENSORRT, Measured, (&[NonMaxSuppression], Reads("center_point_box"))),
    Row(RTX, Measured, (&[RMSNormalization], Reads("axis epsilon stash_type"))),
    Row(ALL, Measured, (&[RandomNormal, RandomNormalLike], Reads("dtype mean scale seed"))),
    Row(ALL, Measured, (&[RandomUniform, RandomUniformLike], Reads("dtype high low seed"))),
    Row(ALL, Measured, (&[RandomNormal, RandomUniform], Reads("shape"))),
    Row(ALL, Measured, (&[Range], Reads("stash_type"))),
    Row(ALL, Measured, (&[Reshape], Reads("allowzero"))),
    Row(ALL, Measured, (&[ReverseSequence], Reads("batch_axis time_axis"))),
    Row(ALL, Measured, (&[Selu], Reads("alpha gamma"))),
    Row(ALL, Measured, (&[Shape], Reads(""))),
    Row(AFTER_8, Measured, (&[Shape], Reads("end start"))),
    Row(ALL, Measured, (&[Shrink], Reads("bias lambd"))),
    Row(ALL, Measured, (&[Split], Reads("axis"))),
    Row(AFTER_8, Measured, (&[Split], Reads("num_outputs"))),
    Row(ALL, Measured, (&[Transpose], Reads("perm"))),
    Row(ALL, Measured, (&[Trilu], Reads("upper"))),
];

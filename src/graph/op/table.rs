//! One row for each of ONNX's operators, in the form that its newest opset gives it.
//!
//! ```text
//! Name @OPSET (OPERANDS) -> (RESULTS) types[..] kinds[..] attributes[..] history[..];
//! ```
//!
//! `@N` says that something came with opset N. Without it, it is as old as what it belongs to, or as the
//! oldest opset that kiln reads. [`Row`] explains each part. An operator without operands and results
//! passes through kiln untouched.

use std::sync::LazyLock;

use super::CustomOp;
use super::row::Change::*;
use super::row::Encoding::*;
use super::row::Kind::*;
use super::row::Omitted::{Advisory, Each};
use super::row::Operand::*;
use super::row::Outcome::*;
use super::row::{AttributeRow, OLDEST_OPSET, Row, Signature, operators};
use crate::graph::DType::{BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32};
use crate::graph::dtype_set::*;

operators! {
    Abs (Data) -> (Same) types[NUMBERS, BF16 @13] kinds[KeepsShape];
    Acos (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape];
    Acosh @9 (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape];
    Add (Data) -> (Same) types[FLOATS | WIDE_INTEGERS, BF16 @13, SHORT_INTEGERS @14] kinds[Broadcasts];
    AffineGrid @20 (Data, Size) -> (Same) types[BF16 | FLOATS] kinds[NeedsFloat32]
        attributes[align_corners = 0];
    And (Data) -> (Same) types[Bool] kinds[Broadcasts];
    ArgMax (Any) -> (Always(I64)) types[NUMBERS, BF16 @13] kinds[FindsIndices]
        attributes[axis = 0, keepdims = 1, select_last_index @12 = 0] history[11: NegativeAxes];
    ArgMin (Any) -> (Always(I64)) types[NUMBERS, BF16 @13] kinds[FindsIndices]
        attributes[axis = 0, keepdims = 1, select_last_index @12 = 0] history[11: NegativeAxes];
    Asin (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape];
    Asinh @9 (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape];
    Atan (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape];
    Atanh @9 (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape];
    Attention @23 (Fixed) -> (Like(0), Like(0), Like(0), Like(0)) types[BF16 | FLOATS] kinds[Composite, Layer]
        attributes[
            is_causal = 0, kv_num_heads, left_window_size @25 = -1, q_num_heads, qk_matmul_output_mode = 0,
            right_window_size @25 = -1, scale, softcap = 0.0, softmax_precision,
        ] history[24: NewOperand(6), 24: Redefined];
    AveragePool (Data) -> (Same) types[FLOATS, BF16 @22] kinds[Pools]
        attributes[
            auto_pad = "NOTSET", ceil_mode @10 = 0, count_include_pad = 0, dilations @19 = Each(1),
            kernel_shape, pads = Each(0), strides = Each(1),
        ];
    BatchNormalization (Data) -> (Same, Same, Same) types[FLOATS, BF16 @14] kinds[KeepsShape]
        attributes[epsilon = 1e-5, momentum = Advisory, training_mode @14 = 0]
        history[9: Redefined, 14: Redefined];
    Bernoulli @15 (Any) -> (Chosen("dtype")) types[BF16 | FLOATS] kinds[KeepsShape, Random]
        attributes[dtype, seed = Advisory];
    BitCast @26 types[BF16 | Bool | COMPLEX | E8M0 | F4 | F8 | INT2 | INT4 | NUMBERS] attributes[to];
    BitShift @11 (Fixed) -> (Like(0)) types[UNSIGNED, SIGNED @28] kinds[Broadcasts] attributes[direction];
    BitwiseAnd @18 (Data) -> (Same) types[INTEGERS] kinds[Broadcasts];
    BitwiseNot @18 (Data) -> (Same) types[INTEGERS] kinds[KeepsShape];
    BitwiseOr @18 (Data) -> (Same) types[INTEGERS] kinds[Broadcasts];
    BitwiseXor @18 (Data) -> (Same) types[INTEGERS] kinds[Broadcasts];
    BlackmanWindow @17 (Size) -> (Chosen("output_datatype")) types[BF16 | NUMBERS]
        attributes[output_datatype = 1, periodic = 1];
    Cast (Any) -> (Chosen("to"))
        types[Bool | NUMBERS, STRING @9, BF16 @13, F8 @19, INT4 @21, F4 @23, E8M0 @24, INT2 @25, F6 @28]
        kinds[KeepsShape] attributes[round_mode @24 = Advisory, saturate @19 = Advisory, to];
    CastLike @15 (Any, Data) -> (Same)
        types[BF16 | Bool | NUMBERS | STRING, F8 @19, INT4 @21, F4 @23, E8M0 @24, INT2 @25] kinds[KeepsShape]
        attributes[round_mode @24 = Advisory, saturate @19 = Advisory];
    CausalConvWithState @27 (Data) -> (Same, Same) types[BF16 | F16 | F32] kinds[Composite]
        attributes[activation = "none", dilation @29 = 1];
    Ceil (Data) -> (Same) types[FLOATS, BF16 @13] kinds[KeepsShape];
    Celu @12 (Data) -> (Same) types[F32, BF16 | F16 | F64 @28] kinds[KeepsShape, NeedsFloat32]
        attributes[alpha = 1.0];
    CenterCropPad @18 (Data, Size) -> (Same) types[BF16 | CLASSIC] attributes[axes];
    Clip (Data) -> (Same) types[FLOATS, INTEGERS @12, BF16 @13] kinds[KeepsShape]
        history[11: BecameOperand("min", 1, Element), 11: BecameOperand("max", 2, Element)];
    Col2Im @18 (Data, Size) -> (Same) types[BF16 | CLASSIC]
        attributes[dilations = Each(1), pads = Each(0), strides = Each(1)];
    Compress @9 (Data, Fixed) -> (Same) types[CLASSIC, BF16 @28] kinds[CopiesFirstOperand, Selects]
        attributes[axis] history[11: NegativeAxes];
    Concat (Data) -> (Same) types[CLASSIC, BF16 @13] kinds[MovesData] attributes[axis]
        history[11: NegativeAxes];
    ConcatFromSequence @11 (Fixed) -> (Like(0)) kinds[CopiesFirstOperand] attributes[axis, new_axis = 0];
    Constant;
    ConstantOfShape @9 (Size) -> (Chosen("value"))
        types[Bool | NUMBERS, BF16 | F8 @20, INT4 @21, F4 @23, E8M0 @24, INT2 @25] kinds[Repeats] attributes[value];
    Conv (Data) -> (Same) types[FLOATS, BF16 @22] kinds[Convolves, Layer]
        attributes[
            auto_pad = "NOTSET", dilations = Each(1), group = 1, kernel_shape, pads = Each(0),
            strides = Each(1),
        ];
    ConvInteger @10 (Fixed) -> (Always(I32)) types[INT8]
        attributes[
            auto_pad = "NOTSET", dilations = Each(1), group = 1, kernel_shape, pads = Each(0),
            strides = Each(1),
        ];
    ConvTranspose (Data) -> (Same) types[FLOATS, BF16 @22] kinds[Convolves, Layer]
        attributes[
            auto_pad = "NOTSET", dilations = Each(1), group = 1, kernel_shape, output_padding = Each(0),
            output_shape, pads = Each(0), strides = Each(1),
        ];
    Cos (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape];
    Cosh @9 (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape];
    CumProd @26 (Data, Fixed) -> (Same) types[BF16 | FLOATS | WIDE_INTEGERS] kinds[KeepsShape, NeedsFloat32]
        attributes[exclusive = 0, reverse = 0];
    CumSum @11 (Data, Fixed) -> (Same) types[F32 | F64 | WIDE_INTEGERS, BF16 | F16 @14]
        kinds[KeepsShape, NeedsFloat32] attributes[exclusive = 0, reverse = 0];
    DFT @17 (Data, Fixed) -> (Same) types[BF16 | FLOATS] kinds[NeedsFloat32]
        attributes[inverse = 0, onesided = 0]
        history[
            20: NegativeAxes, 20: FormerDefault("axis", 1.into()), 20: BecameOperand("axis", 2, Int),
            20: Redefined,
        ];
    DeformConv @19 (Data) -> (Same) types[FLOATS, BF16 @22] kinds[NeedsFloat32]
        attributes[
            dilations = Each(1), group = 1, kernel_shape, offset_group = 1, pads = Each(0),
            strides = Each(1),
        ];
    DepthToSpace (Data) -> (Same) types[CLASSIC, BF16 @13] kinds[MovesData, CopiesFirstOperand]
        attributes[blocksize, mode @11 = "DCR"];
    DequantizeLinear @10 (Fixed) -> (Chosen("output_dtype"))
        types[I32 | INT8, BF16 | F8 @19, I16 | INT4 | U16 @21, F4 @23, E8M0 @24, INT2 @25, F6 @28]
        kinds[KeepsShape, Quantizes] attributes[axis @13 = 1, block_size @21 = 0, output_dtype @23 = 0]
        history[13: Redefined, 19: NewOperandTypes(1, F16.into())];
    DequantizePacked @29 types[BF16 | U8] attributes[format, output_dtype = 1, shape];
    Det @11 (Data) -> (Same) types[FLOATS, BF16 @22] kinds[NeedsFloat32];
    Div (Data) -> (Same) types[FLOATS | WIDE_INTEGERS, BF16 @13, SHORT_INTEGERS @14] kinds[Broadcasts];
    Dropout (Data, Any) -> (Same, Always(Bool)) types[FLOATS, BF16 @13, F8 @22] kinds[Random, NeedsFloat32]
        attributes[seed @12 = Advisory]
        history[10: Redefined, 12: BecameOperand("ratio", 1, Float), 12: NewOperand(2)];
    DynamicQuantizeLinear @11 (Fixed) -> (Always(U8), Always(F32), Always(U8)) types[F32] kinds[Quantizes];
    Einsum @12 (Data) -> (Same) types[NUMBERS, BF16 @28] kinds[Layer] attributes[equation];
    Elu (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape] attributes[alpha = 1.0];
    Equal (Data) -> (Always(Bool))
        types[Bool | I32 | I64, FLOATS | I16 | I8 | UNSIGNED @11, BF16 @13, STRING @19] kinds[Broadcasts];
    Erf @9 (Data) -> (Same) types[NUMBERS, BF16 @13] kinds[KeepsShape];
    Exp (Data) -> (Same) types[FLOATS, BF16 @13] kinds[KeepsShape];
    Expand @8 (Data, Size) -> (Same) types[CLASSIC, BF16 @13] kinds[MovesData, CopiesFirstOperand, Repeats];
    Expm1 @29 (Data) -> (Same) types[BF16 | FLOATS] kinds[KeepsShape];
    EyeLike @9 (Any) -> (Chosen("dtype")) types[Bool | NUMBERS, BF16 @22] kinds[KeepsShape]
        attributes[dtype, k = 0];
    Flatten (Data) -> (Same)
        types[
            FLOATS, Bool | COMPLEX | INTEGERS | STRING @9, BF16 @13, F8 | INT4 @21, F4 @23, E8M0 @24,
            INT2 @25,
        ] kinds[Reshapes, MovesData, CopiesFirstOperand] attributes[axis = 1] history[11: NegativeAxes];
    Floor (Data) -> (Same) types[FLOATS, BF16 @13] kinds[KeepsShape];
    GRU (Data, Data, Data, Data, Fixed, Data) -> (Same, Same) types[FLOATS, BF16 @22] kinds[Recurrent, Layer]
        attributes[
            activation_alpha, activation_beta, activations, clip, direction = "forward", hidden_size,
            layout @14 = 0, linear_before_reset = 0,
        ];
    Gather (Data, Index) -> (Same) types[CLASSIC, BF16 @13] kinds[MovesData, CopiesFirstOperand]
        attributes[axis = 0];
    GatherElements @11 (Data, Index) -> (Same) types[CLASSIC, BF16 @13] kinds[MovesData, CopiesFirstOperand]
        attributes[axis = 0];
    GatherND @11 (Data, Fixed) -> (Same) types[CLASSIC, BF16 @13] kinds[MovesData, CopiesFirstOperand]
        attributes[batch_dims @12 = 0] history[29: NewOperandTypes(1, I32.into())];
    GeGLU @29 (Data) -> (Same) types[BF16 | FLOATS] kinds[Composite] attributes[approximate = "none"];
    Gelu @20 (Data) -> (Same) types[BF16 | FLOATS] kinds[KeepsShape] attributes[approximate = "none"];
    Gemm (Data) -> (Same) types[FLOATS, WIDE_INTEGERS @9, BF16 @13] kinds[Layer]
        attributes[alpha = 1.0, beta = 1.0, transA = 0, transB = 0]
        history[11: BecameOptional(2), 29: NewRanks(2)];
    GlobalAveragePool (Data) -> (Same) types[FLOATS, BF16 @22] kinds[Pools];
    GlobalLpPool (Data) -> (Same) types[FLOATS, BF16 @22] kinds[Pools, OverflowsInside] attributes[p = 2];
    GlobalMaxPool (Data) -> (Same) types[FLOATS, BF16 @22] kinds[Pools];
    Greater (Data) -> (Always(Bool)) types[FLOATS, INTEGERS @9, BF16 @13] kinds[Broadcasts];
    GreaterOrEqual @12 (Data) -> (Always(Bool)) types[NUMBERS, BF16 @16] kinds[Broadcasts];
    GridSample @16 (Data, Any) -> (Same) types[CLASSIC, BF16 @22] kinds[NeedsFloat32]
        attributes[align_corners = 0, mode = "linear", padding_mode = "zeros"]
        history[
            20: FormerValue("mode", "bilinear", "linear"), 20: FormerValue("mode", "bicubic", "cubic"),
            20: NewRanks(4),
        ];
    GroupNormalization @18 (Data) -> (Same) types[BF16 | FLOATS] kinds[Composite, KeepsShape]
        attributes[epsilon = 1e-5, num_groups, stash_type @21 = Advisory] history[21: Redefined];
    GroupedMatMul @29 types[BF16 | FLOATS] attributes[transB = 0];
    HammingWindow @17 (Size) -> (Chosen("output_datatype")) types[BF16 | NUMBERS]
        attributes[alpha @29 = 0.54, beta @29 = 0.46, output_datatype = 1, periodic = 1]
        history[
            29: FormerDefault("alpha", (25.0 / 46.0).into()), 29: FormerDefault("beta", (21.0 / 46.0).into()),
        ];
    HannWindow @17 (Size) -> (Chosen("output_datatype")) types[BF16 | NUMBERS]
        attributes[output_datatype = 1, periodic = 1];
    HardSigmoid (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape]
        attributes[alpha = 0.2, beta = 0.5];
    HardSwish @14 (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape];
    Hardmax (Data) -> (Same) types[FLOATS, BF16 @13] kinds[KeepsShape] attributes[axis = -1]
        history[11: NegativeAxes, 13: FormerDefault("axis", 1.into()), 13: Redefined];
    Identity (Data) -> (Same) types[CLASSIC, BF16 @13, F8 @19, INT4 @21, F4 @23, E8M0 @24, INT2 @25]
        kinds[KeepsShape, Reshapes, MovesData, CopiesFirstOperand];
    If types[CLASSIC, BF16 @16, F8 @19, INT4 @21, F4 @23, E8M0 @24, INT2 @25]
        attributes[else_branch, then_branch];
    ImageDecoder @20 types[U8] attributes[pixel_format = "RGB"];
    InstanceNormalization (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape]
        attributes[epsilon = 1e-5];
    IsInf @10 (Data) -> (Always(Bool)) types[F32 | F64, BF16 | F16 | F8 @20] kinds[KeepsShape, NeedsFloat32]
        attributes[detect_negative = 1, detect_positive = 1];
    IsNaN @9 (Data) -> (Always(Bool)) types[FLOATS, BF16 @13, F8 @20] kinds[KeepsShape];
    LRN (Data) -> (Same) types[FLOATS, BF16 @13] kinds[KeepsShape, OverflowsInside]
        attributes[alpha = 0.0001, beta = 0.75, bias = 1.0, size];
    LSTM (Data, Data, Data, Data, Fixed, Data) -> (Same, Same, Same) types[FLOATS, BF16 @22]
        kinds[Recurrent, Layer]
        attributes[
            activation_alpha, activation_beta, activations, clip, direction = "forward", hidden_size,
            input_forget = 0, layout @14 = 0,
        ];
    LayerNormalization @17 (Data) -> (Same, Always(F32), Always(F32)) types[BF16 | FLOATS]
        attributes[axis = -1, epsilon = 1e-5, stash_type = Advisory];
    LeakyRelu (Data) -> (Same) types[FLOATS, BF16 @16] kinds[KeepsShape] attributes[alpha = 0.01];
    Less (Data) -> (Always(Bool)) types[FLOATS, INTEGERS @9, BF16 @13] kinds[Broadcasts];
    LessOrEqual @12 (Data) -> (Always(Bool)) types[NUMBERS, BF16 @16] kinds[Broadcasts];
    LinearAttention @27 types[BF16 | F16 | F32]
        attributes[
            chunk_size = 64, kv_num_heads, q_num_heads, scale = 0.0, update_rule = "gated_delta",
            v_num_heads @29 = 0,
        ];
    Log (Data) -> (Same) types[FLOATS, BF16 @13] kinds[KeepsShape];
    Log1p @29 (Data) -> (Same) types[BF16 | FLOATS] kinds[KeepsShape];
    LogCumSumExp @29 (Data) -> (Same) types[BF16 | FLOATS] kinds[KeepsShape] attributes[axis = 0];
    LogSoftmax (Data) -> (Same) types[FLOATS, BF16 @13] kinds[KeepsShape, OverflowsInside]
        attributes[axis = -1] history[11: NegativeAxes, 13: FormerDefault("axis", 1.into()), 13: Redefined];
    Loop types[CLASSIC, BF16 @16, F8 @19, INT4 @21, F4 @23, E8M0 @24, INT2 @25] attributes[body];
    LpNormalization (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape, OverflowsInside]
        attributes[axis = -1, p = 2];
    LpPool (Data) -> (Same) types[FLOATS, BF16 @22] kinds[Pools, OverflowsInside]
        attributes[
            auto_pad = "NOTSET", ceil_mode @18 = 0, dilations @18 = Each(1), kernel_shape, p = 2,
            pads = Each(0), strides = Each(1),
        ];
    MatMul (Data) -> (Same) types[FLOATS, WIDE_INTEGERS @9, BF16 @13] kinds[Layer];
    MatMulInteger @10 (Fixed) -> (Always(I32)) types[INT8];
    Max (Data) -> (Same) types[FLOATS, INTEGERS @12, BF16 @13] kinds[Broadcasts] history[8: NewBroadcasting];
    MaxPool (Data, Size) -> (Same, Always(I64)) types[FLOATS, INT8 @12, BF16 @22]
        kinds[CopiesFirstOperand, Pools]
        attributes[
            auto_pad = "NOTSET", ceil_mode @10 = 0, dilations @10 = Each(1), kernel_shape, pads = Each(0),
            storage_order @8 = 0, strides = Each(1),
        ] history[8: NewResult(1)];
    MaxRoiPool (Data) -> (Same) types[FLOATS, BF16 @22] kinds[Pools, NeedsFloat32]
        attributes[pooled_shape, spatial_scale = 1.0];
    MaxUnpool @9 (Data, Fixed, Size) -> (Same) types[FLOATS, BF16 @22]
        attributes[kernel_shape, pads = Each(0), strides = Each(1)];
    Mean (Data) -> (Same) types[FLOATS, BF16 @13] kinds[Broadcasts] history[8: NewBroadcasting];
    MeanVarianceNormalization @9 (Data) -> (Same) types[FLOATS, BF16 @13] kinds[KeepsShape, OverflowsInside]
        attributes[axes, epsilon @29 = 1e-9];
    MelWeightMatrix @17 (Fixed) -> (Chosen("output_datatype"))
        types[BF16 | NUMBERS] attributes[output_datatype = 1];
    Min (Data) -> (Same) types[FLOATS, INTEGERS @12, BF16 @13] kinds[Broadcasts] history[8: NewBroadcasting];
    Mish @18 (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape];
    Mod @10 (Data) -> (Same) types[NUMBERS, BF16 @13] kinds[Broadcasts, NeedsFloat32] attributes[fmod = 0]
        history[28: Redefined];
    Mul (Data) -> (Same) types[FLOATS | WIDE_INTEGERS, BF16 @13, SHORT_INTEGERS @14] kinds[Broadcasts];
    Multinomial (Any) -> (Chosen("dtype")) types[FLOATS, BF16 @22] kinds[Random]
        attributes[dtype = 6, sample_size = 1, seed = Advisory];
    Neg (Data) -> (Same) types[FLOATS | SIGNED, BF16 @13] kinds[KeepsShape];
    NegativeLogLikelihoodLoss @12 (Data, Fixed, Data) -> (Same) types[FLOATS, BF16 @22]
        attributes[ignore_index, reduction = "mean"];
    NonMaxSuppression @10 (Fixed) -> (Always(I64)) types[F32] kinds[FindsIndices, Selects]
        attributes[center_point_box = 0];
    NonZero @9 (Any) -> (Always(I64)) types[CLASSIC, BF16 @13] kinds[FindsIndices, Selects];
    Not (Data) -> (Same) types[Bool] kinds[KeepsShape];
    OneHot @9 (Fixed, Size, Fixed) -> (Like(2)) types[NUMBERS, BF16 @28] attributes[axis = -1];
    Optional @15 types[CLASSIC, BF16 | E8M0 | F4 | F6 | F8 | INT2 | INT4 @28] attributes[type];
    OptionalGetElement @15 types[CLASSIC, BF16 | E8M0 | F4 | F6 | F8 | INT2 | INT4 @28];
    OptionalHasElement @15 types[BF16 | E8M0 | F4 | F6 | F8 | INT2 | INT4 @28];
    Or (Data) -> (Same) types[Bool] kinds[Broadcasts];
    PRelu (Data) -> (Same) types[FLOATS, WIDE_INTEGERS @9, BF16 @16] kinds[Broadcasts];
    Pack @29 types[U8] attributes[axis = -1, bits, group_size, output_type = 2, radix];
    Pad (Data, Size, Data, Size) -> (Same)
        types[
            FLOATS, INTEGERS @11, BF16 | Bool | COMPLEX | STRING @13, F8 | INT4 @21, F4 @23, E8M0 @24,
            INT2 @25,
        ] kinds[MovesData] attributes[mode = "constant"]
        history[
            11: BecameOperand("pads", 1, Ints), 11: BecameOperand("value", 2, Element), 18: NewOperand(3),
            19: NewValue("mode", "wrap"),
        ];
    Pow (Data, Any) -> (Same) types[FLOATS, I32 | I64 @12, BF16 @13] kinds[Broadcasts]
        history[12: NewOperandTypes(1, INTEGERS)];
    QLinearConv @10 (Fixed) -> (Like(7)) types[INT8]
        attributes[
            auto_pad = "NOTSET", dilations = Each(1), group = 1, kernel_shape, pads = Each(0),
            strides = Each(1),
        ];
    QLinearMatMul @10 (Fixed) -> (Like(7)) types[INT8, BF16 | F8 @21];
    QuantizeLinear @10 (Fixed) -> (Chosen("output_dtype"))
        types[F32 | I32, BF16 | F16 | F8 @19, INT4 @21, F4 @23, E8M0 @24, INT2 @25, F6 @28]
        kinds[KeepsShape, Quantizes]
        attributes[
            axis @13 = 1, block_size @21 = 0, output_dtype @21 = 0, precision @23 = 0,
            saturate @19 = Advisory,
        ] history[13: Redefined, 21: NewResultTypes(I16 | U16)];
    RMSNormalization @23 (Any, Data) -> (Same) types[BF16 | FLOATS] kinds[Composite, KeepsShape]
        attributes[axis = -1, epsilon = 1e-5, stash_type = Advisory];
    RNN (Data, Data, Data, Data, Fixed, Data) -> (Same, Same) types[FLOATS, BF16 @22] kinds[Recurrent, Layer]
        attributes[
            activation_alpha, activation_beta, activations, clip, direction = "forward", hidden_size,
            layout @14 = 0,
        ];
    RandomNormal (Any) -> (Chosen("dtype")) types[FLOATS, BF16 @22] kinds[Random]
        attributes[dtype = 1, mean = 0.0, scale = 1.0, seed = Advisory, shape];
    RandomNormalLike (Any) -> (Chosen("dtype")) types[CLASSIC, BF16 @22] kinds[KeepsShape, Random]
        attributes[dtype, mean = 0.0, scale = 1.0, seed = Advisory];
    RandomUniform (Any) -> (Chosen("dtype")) types[FLOATS, BF16 @22] kinds[Random]
        attributes[dtype = 1, high = 1.0, low = 0.0, seed = Advisory, shape];
    RandomUniformLike (Any) -> (Chosen("dtype")) types[CLASSIC, BF16 @22] kinds[KeepsShape, Random]
        attributes[dtype, high = 1.0, low = 0.0, seed = Advisory];
    Range @11 (Data) -> (Same) types[F32 | F64 | I16 | I32 | I64, BF16 | F16 @27] kinds[NeedsFloat32]
        attributes[stash_type @27 = Advisory];
    Reciprocal (Data) -> (Same) types[FLOATS, BF16 @13] kinds[KeepsShape];
    ReduceL1 (Data, Size) -> (Same) types[FLOATS | WIDE_INTEGERS, BF16 @13] kinds[Reduces]
        attributes[keepdims = 1, noop_with_empty_axes @18 = 0]
        history[11: NegativeAxes, 18: BecameOperand("axes", 1, Ints)];
    ReduceL2 (Data, Size) -> (Same) types[FLOATS | WIDE_INTEGERS, BF16 @13] kinds[Reduces]
        attributes[keepdims = 1, noop_with_empty_axes @18 = 0]
        history[11: NegativeAxes, 18: BecameOperand("axes", 1, Ints)];
    ReduceLogSum (Data, Size) -> (Same) types[FLOATS | WIDE_INTEGERS, BF16 @13] kinds[Reduces]
        attributes[keepdims = 1, noop_with_empty_axes @18 = 0]
        history[11: NegativeAxes, 18: BecameOperand("axes", 1, Ints)];
    ReduceLogSumExp (Data, Size) -> (Same) types[FLOATS | WIDE_INTEGERS, BF16 @13]
        kinds[Reduces, OverflowsInside] attributes[keepdims = 1, noop_with_empty_axes @18 = 0]
        history[11: NegativeAxes, 18: BecameOperand("axes", 1, Ints)];
    ReduceMax (Data, Size) -> (Same) types[FLOATS | WIDE_INTEGERS, INT8 @12, BF16 @13, Bool @20]
        kinds[Reduces] attributes[keepdims = 1, noop_with_empty_axes @18 = 0]
        history[11: NegativeAxes, 18: BecameOperand("axes", 1, Ints)];
    ReduceMean (Data, Size) -> (Same) types[FLOATS | WIDE_INTEGERS, BF16 @13] kinds[Reduces]
        attributes[keepdims = 1, noop_with_empty_axes @18 = 0]
        history[11: NegativeAxes, 18: BecameOperand("axes", 1, Ints)];
    ReduceMin (Data, Size) -> (Same) types[FLOATS | WIDE_INTEGERS, INT8 @12, BF16 @13, Bool @20]
        kinds[Reduces] attributes[keepdims = 1, noop_with_empty_axes @18 = 0]
        history[11: NegativeAxes, 18: BecameOperand("axes", 1, Ints)];
    ReduceProd (Data, Size) -> (Same) types[FLOATS | WIDE_INTEGERS, BF16 @13] kinds[Reduces, NeedsFloat32]
        attributes[keepdims = 1, noop_with_empty_axes @18 = 0]
        history[11: NegativeAxes, 18: BecameOperand("axes", 1, Ints)];
    ReduceSum (Data, Size) -> (Same) types[FLOATS | WIDE_INTEGERS, BF16 @13] kinds[Reduces]
        attributes[keepdims = 1, noop_with_empty_axes @13 = 0]
        history[11: NegativeAxes, 13: BecameOperand("axes", 1, Ints)];
    ReduceSumSquare (Data, Size) -> (Same) types[FLOATS | WIDE_INTEGERS, BF16 @13] kinds[Reduces]
        attributes[keepdims = 1, noop_with_empty_axes @18 = 0]
        history[11: NegativeAxes, 18: BecameOperand("axes", 1, Ints)];
    RegexFullMatch @20 types[STRING] attributes[pattern];
    Relu (Data) -> (Same) types[FLOATS, BF16 @13, SIGNED @14] kinds[KeepsShape];
    Reshape (Data, Size) -> (Same) types[CLASSIC, BF16 @13, F8 @19, INT4 @21, F4 @23, E8M0 @24, INT2 @25]
        kinds[Reshapes, MovesData, CopiesFirstOperand] attributes[allowzero @14 = 0];
    Resize (Data, Any, Size) -> (Same) types[CLASSIC, BF16 @13]
        attributes[
            antialias @18 = 0, axes @18, coordinate_transformation_mode @11 = "half_pixel",
            cubic_coeff_a @11 = -0.75, exclude_outside @11 = 0, extrapolation_value @11 = 0.0,
            keep_aspect_ratio_policy @18 = "stretch", mode = "nearest",
            nearest_mode @11 = "round_prefer_floor",
        ]
        history[
            9: BecameOperand("scales", 2, Floats), 10: FormerName("Upsample"), 11: Redefined,
            11: NewOperand(3), 11: NewValue("mode", "cubic"),
            11: FormerDefault("coordinate_transformation_mode", "asymmetric".into()),
            13: BecameOptional(1), 13: BecameOptional(2),

            19: NewValue("coordinate_transformation_mode", "half_pixel_symmetric"),
        ];
    ReverseSequence @10 (Data, Fixed) -> (Same) types[CLASSIC, BF16 @28]
        kinds[KeepsShape, CopiesFirstOperand] attributes[batch_axis = 1, time_axis = 0];
    RoiAlign @10 (Data, Data, Fixed) -> (Same) types[FLOATS, BF16 @22] kinds[NeedsFloat32]
        attributes[
            coordinate_transformation_mode @16 = "half_pixel", mode = "avg", output_height = 1,
            output_width = 1, sampling_ratio = 0, spatial_scale = 1.0,
        ] history[16: FormerDefault("coordinate_transformation_mode", "output_half_pixel".into())];
    RotaryEmbedding @23 (Data, Data, Data, Fixed) -> (Same) types[BF16 | F16 | F32] kinds[Composite, KeepsShape]
        attributes[interleaved = 0, num_heads, rotary_embedding_dim = 0];
    Round @11 (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape];
    STFT @17 (Data, Fixed, Data, Fixed) -> (Same) types[BF16 | FLOATS] kinds[NeedsFloat32]
        attributes[onesided = 1];
    Scan @9 types[CLASSIC, BF16 @16, F8 @19, INT4 @21, F4 @23, E8M0 @24, INT2 @25]
        attributes[
            body, num_scan_inputs, scan_input_axes = Each(0), scan_input_directions = Each(0),
            scan_output_axes = Each(0), scan_output_directions = Each(0),
        ] history[9: Redefined];
    ScatterElements @9 (Data, Index, Data) -> (Same) types[CLASSIC, BF16 @13]
        kinds[KeepsShape, MovesData, Scatters] attributes[axis = 0, reduction @16 = "none"]
        history[
            11: FormerName("Scatter"), 18: NewValue("reduction", "min"), 18: NewValue("reduction", "max"),
        ];
    ScatterND @11 (Data, Fixed, Data, Fixed) -> (Same) types[CLASSIC, BF16 @13]
        kinds[KeepsShape, MovesData, Scatters] attributes[reduction @16 = "none"]
        history[
            18: NewValue("reduction", "min"), 18: NewValue("reduction", "max"), 29: NewOperandTypes(1, I32.into()),
        ];
    Selu (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape]
        attributes[alpha = 1.6732632, gamma = 1.050701];
    SequenceAt @11 (Fixed) -> (Like(0)) kinds[CopiesFirstOperand];
    SequenceConstruct @11 (Fixed) -> (Like(0)) types[CLASSIC] kinds[GivesSequence];
    SequenceEmpty @11 (Fixed) -> (Chosen("dtype")) kinds[GivesSequence] attributes[dtype];
    SequenceErase @11 (Fixed) -> (Like(0)) kinds[CopiesFirstOperand, GivesSequence];
    SequenceInsert @11 (Fixed) -> (Like(1)) kinds[GivesSequence];
    SequenceLength @11 (Fixed) -> (Always(I64));
    SequenceMap @17 attributes[body];
    Shape (Any) -> (Always(I64)) types[CLASSIC, BF16 @13, F8 @19, INT4 @21, F4 @23, E8M0 @24, INT2 @25]
        kinds[ReadsShapeOnly] attributes[end @15, start @15 = 0];
    Shrink @9 (Data) -> (Same) types[NUMBERS] kinds[KeepsShape] attributes[bias = 0.0, lambd = 0.5];
    Sigmoid (Data) -> (Same) types[FLOATS, BF16 @13] kinds[KeepsShape];
    Sign @9 (Data) -> (Same) types[NUMBERS, BF16 @13] kinds[KeepsShape];
    Sin (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape];
    Sinh @9 (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape];
    Size (Any) -> (Always(I64)) types[CLASSIC, BF16 @13, F8 @19, INT4 @21, F4 @23, E8M0 @24, INT2 @25]
        kinds[ReadsShapeOnly];
    Slice (Data, Size) -> (Same) types[CLASSIC, BF16 @13] kinds[MovesData, CopiesFirstOperand]
        history[
            11: NegativeAxes, 10: BecameOperand("starts", 1, Ints), 10: BecameOperand("ends", 2, Ints),
            10: BecameOperand("axes", 3, Ints), 10: NewOperand(4),
        ];
    Softmax (Data) -> (Same) types[FLOATS, BF16 @13] kinds[KeepsShape] attributes[axis = -1]
        history[11: NegativeAxes, 13: FormerDefault("axis", 1.into()), 13: Redefined];
    SoftmaxCrossEntropyLoss @12 (Data, Fixed, Data) -> (Same, Same) types[FLOATS, BF16 @13]
        attributes[ignore_index, reduction = "mean"];
    Softplus (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape];
    Softsign (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape];
    SpaceToDepth (Data) -> (Same) types[CLASSIC, BF16 @13] kinds[MovesData, CopiesFirstOperand]
        attributes[blocksize, mode @28 = "DCR"];
    Split (Data, Size) -> (Same) types[CLASSIC, BF16 @13] kinds[MovesData, CopiesFirstOperand, ManyResults]
        attributes[axis = 0, num_outputs @18]
        history[11: NegativeAxes, 13: BecameOperand("split", 1, Ints), 18: Redefined];
    SplitToSequence @11 (Fixed) -> (Like(0)) types[CLASSIC, BF16 @24]
        kinds[CopiesFirstOperand, GivesSequence] attributes[axis = 0, keepdims = 1];
    Sqrt (Data) -> (Same) types[FLOATS, BF16 @13] kinds[KeepsShape];
    Squeeze (Data, Size) -> (Same) types[CLASSIC, BF16 @13, F8 | INT4 @21, F4 @23, E8M0 @24, INT2 @25]
        kinds[Reshapes, MovesData, CopiesFirstOperand]
        history[11: NegativeAxes, 13: BecameOperand("axes", 1, Ints)];
    StringConcat @20 types[STRING];
    StringNormalizer @10 types[STRING]
        attributes[case_change_action = "NONE", is_case_sensitive = 0, locale, stopwords];
    StringSplit @20 types[STRING] attributes[delimiter, maxsplit];
    Sub (Data) -> (Same) types[FLOATS | WIDE_INTEGERS, BF16 @13, SHORT_INTEGERS @14] kinds[Broadcasts];
    Sum (Data) -> (Same) types[FLOATS, BF16 @13] kinds[Broadcasts] history[8: NewBroadcasting];
    SwiGLU @28 (Data) -> (Same) types[BF16 | FLOATS] kinds[Composite] attributes[alpha = 1.0];
    Swish @24 (Data) -> (Same) types[BF16 | FLOATS] kinds[Composite, KeepsShape] attributes[alpha = 1.0];
    Tan (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape];
    Tanh (Data) -> (Same) types[FLOATS, BF16 @13] kinds[KeepsShape];
    TensorScatter @24 (Data, Data, Fixed) -> (Same) types[BF16 | CLASSIC | E8M0 | F4 | F8 | INT4]
        kinds[KeepsShape] attributes[axis = -2, mode = "linear"];
    TfIdfVectorizer @9 types[I32 | I64 | STRING]
        attributes[
            max_gram_length, max_skip_count, min_gram_length, mode, ngram_counts, ngram_indexes,
            pool_int64s, pool_strings, weights,
        ];
    ThresholdedRelu @10 (Data) -> (Same) types[FLOATS, BF16 @22] kinds[KeepsShape] attributes[alpha = 1.0];
    Tile (Data, Size) -> (Same) types[CLASSIC, BF16 @13] kinds[MovesData, CopiesFirstOperand, Repeats];
    TopK (Data, Size) -> (Same, Always(I64)) types[FLOATS, INTEGERS @11, BF16 @24]
        kinds[CopiesFirstOperand, FindsIndices, Selects]
        attributes[axis = -1, largest @11 = 1, sorted @11 = 1] history[10: BecameOperand("k", 1, Count)];
    Transpose (Data) -> (Same) types[CLASSIC, BF16 @13, F8 | INT4 @21, F4 @23, E8M0 @24, INT2 @25]
        kinds[MovesData, CopiesFirstOperand] attributes[perm];
    Trilu @14 (Data, Fixed) -> (Same) types[BF16 | CLASSIC] kinds[KeepsShape, MovesData]
        attributes[upper = 1];
    Unique @11 (Fixed) -> (Like(0), Always(I64), Always(I64), Always(I64)) types[CLASSIC, BF16 @28]
        kinds[CopiesFirstOperand, FindsIndices] attributes[axis, sorted = 1];
    Unpack @29 types[U32 | U8] attributes[axis = -1, bits, group_size, radix];
    Unsqueeze (Data, Size) -> (Same) types[CLASSIC, BF16 @13, F8 | INT4 @21, F4 @23, E8M0 @24, INT2 @25]
        kinds[Reshapes, MovesData, CopiesFirstOperand]
        history[11: NegativeAxes, 13: BecameOperand("axes", 1, Ints)];
    Where @9 (Fixed, Data) -> (Same) types[CLASSIC, BF16 @16] kinds[Broadcasts, MovesData];
    Xor (Data) -> (Same) types[Bool] kinds[Broadcasts];
}

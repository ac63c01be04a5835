//! What each release's ONNX parser can do.
//!
//! For 8.5 and 8.6 this is complete, and taken from the parser's source. Later parsers name all that
//! they lack by themselves, so for them it lists only what kiln can lower.

use super::{Flavor, Release};
use crate::graph::Op;
use crate::passes::{Abilities, Precision};

const MISSING_BEFORE_8_6: &str = "IsInf LayerNormalization";
const MISSING_BEFORE_10: &str = "
    AffineGrid Bernoulli BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor BlackmanWindow CastLike
    CausalConvWithState CenterCropPad Col2Im Compress ConcatFromSequence ConvInteger CumProd DFT DeformConv
    DequantizePacked Det DynamicQuantizeLinear Expm1 GroupedMatMul HammingWindow HannWindow Hardmax
    ImageDecoder LinearAttention Log1p LogCumSumExp MatMulInteger MaxRoiPool MaxUnpool MelWeightMatrix
    Multinomial NegativeLogLikelihoodLoss Optional OptionalGetElement OptionalHasElement Pack QLinearConv
    QLinearMatMul RegexFullMatch STFT SequenceAt SequenceConstruct SequenceEmpty SequenceErase
    SequenceInsert SequenceLength SequenceMap SoftmaxCrossEntropyLoss SplitToSequence StringConcat
    StringNormalizer StringSplit TensorScatter TfIdfVectorizer Unique Unpack";
/// The parser hands it to a plugin that needs cuDNN, and passes FLOAT16 weights off as FLOAT32.
const MISREAD_BEFORE_10: &str = "InstanceNormalization";
const MISSING_BEFORE_10_1: &str = "Gelu Mish";
/// Some releases may have these, but kiln has not seen one that does.
const MISSING_BUT_IN_RTX: &str = "Attention RMSNormalization RotaryEmbedding";
/// Parsers that have GroupNormalization take its scale per group, which is wrong from opset 21.
const MISSING_IN_ALL: &str = "GeGLU GroupNormalization SwiGLU Swish";

impl Release {
    pub fn abilities(self) -> Abilities {
        let is_before = |version| self.flavor == Flavor::TensorRt && (self.major, self.minor) < version;
        let lists = [
            (is_before((8, 6)), MISSING_BEFORE_8_6),
            (is_before((10, 0)), MISSING_BEFORE_10),
            (is_before((10, 0)), MISREAD_BEFORE_10),
            (is_before((10, 1)), MISSING_BEFORE_10_1),
            (self.flavor == Flavor::TensorRt, MISSING_BUT_IN_RTX),
            (true, MISSING_IN_ALL),
        ];
        let missing = lists.into_iter().filter(|(applies, _)| *applies);
        let is_modern = !is_before((10, 0));
        Abilities {
            name: self.to_string(),
            has_int64: is_modern,
            has_float64: false,
            has_open_slices: false,
            has_iteration_number: false,
            has_opsets_above_17: is_modern,
            has_scatter_reductions: is_modern,
            has_partial_shapes: is_modern,
            has_plugins: false,
            moves_booleans: is_modern,
            mixes_dynamic_axes: is_modern,
            reads_branch_outputs: is_modern,
            fuses_casts_into_norms: is_modern,
            follows_the_standard: false,
            is_fixed_function: false,
            precisions: if is_modern {
                Abilities::onnx().precisions
            } else {
                &[Precision::Fp32, Precision::Fp16]
            },
            missing_operators: missing
                .flat_map(|(_, list)| list.split_whitespace())
                .filter_map(Op::standard)
                .collect(),
        }
    }
}

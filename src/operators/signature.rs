//! How each operator's types relate. An operator that is not here passes through kiln untouched.

use crate::graph::{Attribute, DType, Node, Tensor};

/// What an operator allows at one of its inputs.
#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    /// Shares one type with the other `Data` operands and results, and that type may be narrowed.
    Data,
    /// Indices, which may be INT32 or INT64 whatever the other operands are.
    Index,
    /// Takes any type, independently of the others.
    Any,
    /// Must keep the type that it has.
    Fixed,
    /// Like `Fixed`, and its values decide the shape of the result.
    Size,
}

/// Where a result's type comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    /// The type of the `Data` operands.
    Same,
    Always(DType),
    /// The type of one operand, which cannot be narrowed.
    Like(usize),
    /// An attribute; see [`chosen_dtype`].
    Chosen,
}

/// The last entry of each list also stands for all further ones.
#[derive(Clone, Copy)]
pub struct Signature(&'static [Operand], &'static [Outcome]);

impl Signature {
    pub fn operand(self, index: usize) -> Operand {
        self.0[index.min(self.0.len() - 1)]
    }

    pub fn result(self, index: usize) -> Outcome {
        self.1[index.min(self.1.len() - 1)]
    }
}

#[rustfmt::skip]
pub fn signature(node: &Node) -> Option<Signature> {
    use Operand::{Any, Data, Fixed, Index, Size};
    use Outcome::{Always, Chosen, Like, Same};
    const BOOL: Outcome = Always(DType::Bool);
    const INT64: Outcome = Always(DType::I64);

    Some(match node.kind() {
        "Abs" | "Acos" | "Acosh" | "Add" | "And" | "Asin" | "Asinh" | "Atan" | "Atanh" | "AveragePool"
        | "BatchNormalization" | "BitwiseAnd" | "BitwiseNot" | "BitwiseOr" | "BitwiseXor" | "Ceil" | "Celu"
        | "Clip" | "Concat" | "Conv" | "ConvTranspose" | "Cos" | "Cosh" | "DeformConv" | "DepthToSpace"
        | "Det" | "Div" | "Einsum" | "Elu" | "Erf" | "Exp" | "Expm1" | "Flatten" | "Floor" | "GeGLU"
        | "Gelu" | "Gemm" | "GlobalAveragePool" | "GlobalLpPool" | "GlobalMaxPool"
        | "GroupNormalization" | "HardSigmoid"
        | "HardSwish" | "Hardmax" | "Identity" | "InstanceNormalization" | "LRN" | "LeakyRelu" | "Log"
        | "Log1p" | "LogCumSumExp" | "LogSoftmax" | "LpNormalization" | "LpPool" | "MatMul" | "Max"
        | "MaxRoiPool" | "Mean" | "MeanVarianceNormalization" | "Min" | "Mish" | "Mod" | "Mul" | "Neg"
        | "Not" | "Or" | "PRelu" | "Range" | "Reciprocal" | "Relu" | "Round" | "Selu" | "Shrink"
        | "Sigmoid" | "Sign" | "Sin" | "Sinh" | "Softmax" | "Softplus" | "Softsign" | "SpaceToDepth"
        | "Sqrt" | "Sub" | "Sum" | "SwiGLU" | "Swish" | "Tan" | "Tanh" | "ThresholdedRelu" | "Transpose"
        | "Xor" => Signature(&[Data], &[Same]),
        "Equal" | "Greater" | "GreaterOrEqual" | "IsInf" | "IsNaN" | "Less" | "LessOrEqual" => {
            Signature(&[Data], &[BOOL])
        }
        "AffineGrid" | "CenterCropPad" | "Col2Im" | "Expand" | "ReduceL1" | "ReduceL2" | "ReduceLogSum"
        | "ReduceLogSumExp" | "ReduceMax" | "ReduceMean" | "ReduceMin" | "ReduceProd" | "ReduceSum"
        | "ReduceSumSquare" | "Reshape" | "Slice" | "Split" | "Squeeze" | "Tile" | "Unsqueeze"
        | "Upsample" => Signature(&[Data, Size], &[Same]),
        "Compress" | "CumProd" | "CumSum" | "DFT" | "GatherND" | "ReverseSequence" | "Trilu" => {
            Signature(&[Data, Fixed], &[Same])
        }
        "ArgMax" | "ArgMin" | "NonZero" | "Shape" | "Size" => Signature(&[Any], &[INT64]),
        "Gather" | "GatherElements" => Signature(&[Data, Index], &[Same]),
        "Scatter" | "ScatterElements" => Signature(&[Data, Index, Data], &[Same]),
        "ScatterND" | "STFT" => Signature(&[Data, Fixed, Data, Fixed], &[Same]),
        "NegativeLogLikelihoodLoss" | "SoftmaxCrossEntropyLoss" => Signature(&[Data, Fixed, Data], &[Same]),
        "RoiAlign" | "TensorScatter" => Signature(&[Data, Data, Fixed], &[Same]),
        "GRU" | "LSTM" | "RNN" => Signature(&[Data, Data, Data, Data, Fixed, Data], &[Same]),
        "RotaryEmbedding" => Signature(&[Data, Data, Data, Fixed], &[Same]),
        "LayerNormalization" => Signature(&[Data], &[Same, Always(DType::F32)]),
        "RMSNormalization" => Signature(&[Any, Data], &[Same]),
        "GridSample" | "Pow" => Signature(&[Data, Any], &[Same]),
        "Dropout" => Signature(&[Data, Any], &[Same, BOOL]),
        "MaxPool" | "TopK" => Signature(&[Data, Size], &[Same, INT64]),
        "MaxUnpool" => Signature(&[Data, Fixed, Size], &[Same]),
        "Pad" => Signature(&[Data, Size, Data, Size], &[Same]),
        "Resize" => Signature(&[Data, Any, Size], &[Same]),
        "Where" => Signature(&[Fixed, Data], &[Same]),
        "CastLike" => Signature(&[Any, Data], &[Same]),
        "Bernoulli" | "Cast" | "EyeLike" | "Multinomial" | "RandomNormal" | "RandomNormalLike"
        | "RandomUniform" | "RandomUniformLike" => Signature(&[Any], &[Chosen]),
        "BlackmanWindow" | "ConstantOfShape" | "HammingWindow" | "HannWindow" => Signature(&[Size], &[Chosen]),
        "OneHot" => Signature(&[Fixed, Size, Fixed], &[Like(2)]),
        "Unique" => Signature(&[Fixed], &[Like(0), INT64]),
        "NonMaxSuppression" | "SequenceLength" => Signature(&[Fixed], &[INT64]),
        "Attention" | "BitShift" | "ConcatFromSequence" | "SequenceAt" | "SequenceConstruct"
        | "SequenceErase" | "SplitToSequence" => Signature(&[Fixed], &[Like(0)]),
        "SequenceInsert" => Signature(&[Fixed], &[Like(1)]),
        "DequantizeLinear" | "QuantizeLinear" | "SequenceEmpty" => Signature(&[Fixed], &[Chosen]),
        "DynamicQuantizeLinear" => Signature(&[Fixed], &[Always(DType::U8), Always(DType::F32), Always(DType::U8)]),
        "ConvInteger" | "MatMulInteger" => Signature(&[Fixed], &[Always(DType::I32)]),
        "QLinearConv" | "QLinearMatMul" => Signature(&[Fixed], &[Like(7)]),
        _ => return None,
    })
}

/// Whether a node is known to give the same results for the same operands.
pub fn is_pure(node: &Node) -> bool {
    let is_random =
        node.op.starts_with("Random") || matches!(node.kind(), "Bernoulli" | "Dropout" | "Multinomial");
    signature(node).is_some() && !is_random
}

fn dtype_attribute(node: &Node) -> &'static str {
    match node.kind() {
        "Cast" => "to",
        "DequantizeLinear" | "QuantizeLinear" => "output_dtype",
        "BlackmanWindow" | "HammingWindow" | "HannWindow" => "output_datatype",
        _ => "dtype",
    }
}

/// The type of an [`Outcome::Chosen`] result, given a way to learn the operands' types.
pub fn chosen_dtype(node: &Node, operand: impl Fn(usize) -> Option<DType>) -> Option<DType> {
    node.int(dtype_attribute(node)).and_then(DType::from_code).or_else(|| match node.kind() {
        "Cast" => None,
        "ConstantOfShape" => Some(node.tensor("value").map_or(DType::F32, Tensor::dtype)),
        "Bernoulli" | "EyeLike" | "RandomNormalLike" | "RandomUniformLike" => operand(0),
        "Multinomial" => Some(DType::I32),
        "DequantizeLinear" => operand(1),
        "QuantizeLinear" if node.input(2).is_some() => operand(2),
        "QuantizeLinear" => Some(DType::U8),
        _ => Some(DType::F32),
    })
}

/// Changes the type of an [`Outcome::Chosen`] result to a narrower one of its kind.
pub fn choose_dtype(node: &mut Node, dtype: DType) {
    let (name, attribute) = match node.tensor("value") {
        Some(value) => ("value", Attribute::Tensor(value.converted(dtype))),
        None => (dtype_attribute(node), Attribute::Int(dtype.code())),
    };
    node.attributes.insert(name.into(), attribute);
}

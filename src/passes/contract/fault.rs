//! Ways in which a target gets an allowed form wrong. Each is worked around or refused only where a
//! contract names it.

use serde::Serialize;

/// Workarounds are tried in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Fault {
    /// A Slice that ends at the limit of INT32 builds, and then fails to run.
    OpenSlice,
    /// A last operand or result with an empty name counts as present.
    TrailingBlank,
    /// A counted Loop with a condition that is always true cannot be tuned, and may crash the builder.
    IdleLoopCondition,
    /// A Loop's body only gets the condition if the Loop has one.
    MissingLoopCondition,
    /// Some bodies that read their iteration number are refused.
    IterationNumber,
    /// A Loop that stops on a condition gives a stack of the full length.
    FullLengthStack,
    /// Trilu defaults to the lower triangle, and clears the other by a product that makes NaN of infinities.
    TriluByProduct,
    /// No kernel rearranges booleans.
    BooleanMoves,
    /// An empty list of axes, or `noop_with_empty_axes`, is misread.
    ReductionOverNoAxes,
    /// ReduceLogSumExp subtracts no maximum, and some parsers drop its operand of axes.
    NaiveLogSumExp,
    /// A Slice without axes needs bounds for all of them.
    SliceWithoutAxes,
    /// A Squeeze without axes, or with an empty list, cannot tell which dynamic sizes are 1.
    SqueezeWithoutAxes,
    /// A convolution only takes its kernel's size from constant weights, which quantized ones are not.
    KernelFromWeights,
    /// ConvTranspose misplaces the padding that `output_shape` implies, and ignores `output_padding` with VALID.
    TransposedPadding,
    /// With `ceil_mode`, a pool keeps a last window that starts in the padding.
    WindowInPadding,
    /// GlobalLpPool takes no absolute value.
    SignedLpPool,
    /// A Clip whose min is above its max does not give the max.
    CrossedClip,
    /// Some kernels of Equal take two like infinities for different.
    UnequalInfinities,
    /// RoiAlign's `sampling_ratio` and the `axis` of Quantize and Dequantize have other defaults.
    OtherDefaults,
    /// DequantizeLinear cannot do without its zero point.
    MissingZeroPoint,
    /// GridSample takes opset 20's `linear` and `cubic` for `nearest`.
    GridSampleModes,
    /// A Resize of opset 10 rounds down where it shrinks.
    ResizeRounding,
    /// QuantizeLinear to FP8 always saturates.
    AlwaysSaturates,
    /// HammingWindow has the coefficients from before opset 29.
    HammingCoefficients,
    /// Attention has no kernel in FP32.
    NoFloat32Attention,
    /// A recurrent layer without initial states gets FLOAT32 zeros, which a 16-bit one cannot take.
    Float32States,
    /// Gemm's `alpha` and `beta` become FLOAT32 constants, which a 16-bit one cannot take.
    Float32Factors,
    /// A Scan counts a negative axis from the greatest rank that a tensor can have.
    NegativeScanAxes,
    /// A Scan without a state crashes the parser.
    StatelessScan,
    /// A Scan over constant floats may crash the builder.
    ScanOverWeights,
    /// A Slice whose start moves with a loop's turn crashes the builder.
    MovingSlice,
    /// The product of a vector and a stack of matrices loses the wrong axis.
    VectorTimesStack,
    /// The builder crashes on a result of an If that has one dynamic size in both branches, and differs in another.
    PartlySharedShape,
    /// An If around a NonMaxSuppression has branches of different shapes, which depend on data.
    SuppressionInBranch,
    /// NonMaxSuppression without a threshold drops the boxes whose score is not above 0.
    PositiveScoresOnly,
    /// NonMaxSuppression sorts an image's boxes by score, whatever their class.
    MixedClasses,
    /// NonMaxSuppression only looks at the 5000 boxes with the best scores.
    FewCandidates,
    /// Two products of stacks with one vector may be merged, so that the longer stack repeats its first rows.
    MergedVectorProducts,
    /// Mod of integers without `fmod` divides in FLOAT32.
    FlooredInFloats,
    /// A quotient of floats may be off in its last bit, which decides a tie when it is rounded to a level.
    ApproximateDivision,
    /// A Where cannot broadcast its operands in the computation of a shape.
    BroadcastAmongSizes,
    /// An input that is a Loop's condition takes the name that the body has for it.
    RenamedLoopCondition,
    /// Sums, maxima and minima of INT32 may be taken in FLOAT32.
    ReducesInFloats,
    /// CumSum becomes a loop, which the builder may fuse wrongly with what looks up its integer results.
    SumInLoop,
    /// The builder fails on a constant of INT8 in a region that it fuses, as it does with every transformer.
    StoredLevels,
    /// Where several nodes broadcast one constant of FLOAT32, the region around them only builds in FLOAT32.
    SharedWideConstant,
    /// All between quantized products runs in FLOAT32, whatever its type. So attention is only fast in INT8, mask
    /// or not, and a Cast breaks that kernel up.
    WideAmongLevels,
    /// Behind INT8 attention over 197 tokens, a ViT's next layers are wrong. Lengths of 72, 100 and 128 are right.
    LongQuantizedAttention,
    /// In a refittable engine, a Gemm that transposes its weight spoils the weights of other products beside it.
    RefittedTranspose,
    /// With one query, fused attention gives every sequence the first one's mask, unless that is an input.
    MaskOfOneQuery,
    /// InstanceNormalization goes to a plugin that needs cuDNN, and that takes FP16 weights for FP32.
    InstanceNormPlugin,
    /// A reshape that merges two dynamic axes, or splits one in two, may take padding for data.
    MixedDynamicAxes,
    /// The outputs of an If's branch are found by the order and names of its layers.
    BranchOutputsByName,
    /// A layer norm takes more kernels with a Cast in front of both its mean and its subtraction.
    CastSplitsNorm,
}

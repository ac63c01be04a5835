//! QuantizeLinear and DequantizeLinear.

use super::vocabulary::*;
use crate::analysis::Analysis;
use crate::eval::quantized::level_limits;
use crate::graph::DType::{F32, I4, I8};
use crate::graph::{self, Node};
use crate::operators::axis_index;

const BOTH: &[Op] = &[DequantizeLinear, QuantizeLinear];

/// From 10.11 a DLA takes UINT8 and other zero points, but only with a parser flag that kiln does not set.
#[rustfmt::skip]
pub const ROWS: &[OperatorRow] = &[
    Row(ALL, Measured, (BOTH, Reads("axis"))),
    Row(AFTER_8, Measured, (BOTH, Reads("block_size"))),
    Row(from(10, 10).and_rtx(), Measured, (&[DequantizeLinear], Reads("output_dtype"))),
    Row(ALL, Read, (&[QuantizeLinear], Reads("saturate"))),
    Row(AFTER_8, Measured, (&[QuantizeLinear], Reads("output_dtype precision"))),

    // Types
    Row(ALL, Measured, (BOTH, Only(Types(all_but(&[I32, U8]))))),
    Row(ALL, Measured, (&[QuantizeLinear], Only(Never(TO_UINT8)))),
    Row(TENSORRT_8, Read, (BOTH, Only(OperandTypes(1, DTypeSet::of(&[F32]))))),

    // Scales and zero points
    Row(ALL, Measured, (BOTH, Only(Never(ZERO_POINT)))),
    Row(ALL, Read, (BOTH, Only(Never(COMPUTED_SCALE)))),
    Row(TENSORRT, Read, (BOTH, Only(Never(NONPOSITIVE_SCALE)))),
    Row(RTX, Measured, (BOTH, Only(Never(NONPOSITIVE_SCALE_OF_BYTES)))),
    Row(TENSORRT_8, Read, (&[QuantizeLinear], Only(Never(SLICED_ACTIVATIONS)))),

    // Shapes
    Row(ALL, Read, (BOTH, Only(Never(UNEVEN_BLOCKS)))),
    Row(TENSORRT, Read, (BOTH, Only(Never(INT8_BLOCKS)))),
    Row(until(10, 7), Read, (BOTH, Only(Never(BLOCKS_OUTSIDE_A_MATRIX)))),
    Row(TENSORRT, Read, (BOTH, Only(Never(ODD_INT4)))),
    // The parser reshapes it, and only a Dequantize may read a constant of INT8.
    Row(ALL, Measured, (BOTH, Only(Never(SCALAR)))),
];

/// A form that holds where its condition on a [`Site`] is known to.
macro_rules! form {
    ($words:literal, $holds:expr) => {
        Form {
            words: $words,
            matches: |node, analysis, values| {
                let holds: fn(Site) -> Option<bool> = $holds;
                Site::of(node, analysis, values).and_then(holds) == Some(true)
            },
        }
    };
}

const TO_UINT8: Form = form!("to uint8", |site| Some(site.dtype == U8));
const ZERO_POINT: Form = form!("with a zero point other than 0", |site| site.has_zero_point());
const COMPUTED_SCALE: Form =
    form!("of integers with a computed scale", |site| Some(site.is_integer() && !site.is_constant(1)?));
const NONPOSITIVE_SCALE: Form = form!("with a scale of 0 or below", |site| site.has_nonpositive_scale());
const NONPOSITIVE_SCALE_OF_BYTES: Form = form!("of 8 bits with a scale of 0 or below", |site| {
    Some(site.dtype.bits() == 8 && site.has_nonpositive_scale()?)
});
const SLICED_ACTIVATIONS: Form = form!("of activations to int8 with several scales", |site| {
    Some(site.dtype == I8 && !site.is_constant(0)? && site.analysis.fact(site.node.input(1)?).count()? != 1)
});
const UNEVEN_BLOCKS: Form = form!("with a short last block, or blocks of 1", |site| site.has_uneven_blocks());
const INT8_BLOCKS: Form = form!("of int8 in blocks", |site| Some(site.dtype == I8 && site.block()? > 0));
const BLOCKS_OUTSIDE_A_MATRIX: Form =
    form!("in blocks, on a rank other than 2", |site| Some(site.block()? > 0 && site.rank()? != 2));
const ODD_INT4: Form =
    form!("of int4 with an odd last size", |site| Some(site.dtype == I4 && site.size(-1)? % 2 != 0));
const SCALAR: Form = form!("of an integer scalar", |site| Some(site.is_integer() && site.rank()? == 0));

/// A node, with the type of its quantized side.
struct Site<'a> {
    node: &'a Node,
    analysis: &'a Analysis,
    values: &'a graph::Values,
    dtype: DType,
}

impl<'a> Site<'a> {
    fn of(node: &'a Node, analysis: &'a Analysis, values: &'a graph::Values) -> Option<Self> {
        let quantized = if node.op == QuantizeLinear { node.output(0) } else { node.input(0) };
        Some(Self { node, analysis, values, dtype: analysis.fact(quantized?).dtype? })
    }

    fn is_integer(&self) -> bool {
        level_limits(self.dtype).is_some()
    }

    fn is_constant(&self, operand: usize) -> Option<bool> {
        Some(self.values.constant(self.node.input(operand)?).is_some())
    }

    fn block(&self) -> Option<i128> {
        self.node.int("block_size").map(i128::from)
    }

    fn rank(&self) -> Option<usize> {
        Some(self.analysis.fact(self.node.input(0)?).shape.as_ref()?.len())
    }

    fn size(&self, axis: i64) -> Option<i128> {
        self.analysis.fact(self.node.input(0)?).shape.as_ref()?[axis_index(axis, self.rank()?)?].known()
    }

    fn has_zero_point(&self) -> Option<bool> {
        let zero = self.node.input(2).filter(|_| self.is_integer())?;
        Some(match self.values.constant(zero) {
            Some(tensor) => tensor.data().iter().any(|&byte| byte != 0),
            None => self.analysis.fact(zero).range.exact() != Some(0),
        })
    }

    fn has_nonpositive_scale(&self) -> Option<bool> {
        Some(!self.values.constant(self.node.input(1)?)?.floats()?.all(|scale| scale > 0.0))
    }

    /// The builder takes the size of a block from the shapes, and not from `block_size`.
    fn has_uneven_blocks(&self) -> Option<bool> {
        let block = self.block().filter(|&block| block > 0)?;
        let is_uneven = |size| size > block && size % block != 0;
        Some(block == 1 || self.size(self.node.int("axis")?).map_or(self.is_integer(), is_uneven))
    }
}

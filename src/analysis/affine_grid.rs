//! The formula of AffineGrid, which the TorchScript importer and lowering both write.

use super::Builder;
use crate::graph::{DType, Op, ValueId};

impl Builder<'_> {
    /// `sizes` has an INT64 scalar for each spatial axis. `None` if the matrices do not suit them.
    pub fn affine_grid(&self, theta: ValueId, sizes: &[ValueId], aligns_corners: bool) -> Option<ValueId> {
        let (dtype, count) = (self.dtype(theta)?, sizes.len() as i64);
        let is_suited = self.known_size(theta, -1).is_none_or(|columns| columns == count + 1);
        if count == 0 || !dtype.is_float() || self.rank(theta)? != 3 || !is_suited {
            return None;
        }
        let wide = if dtype == DType::F64 { dtype } else { DType::F32 };
        let theta = self.unsqueeze(self.cast(theta, wide), &(1..=count).collect::<Vec<_>>());
        let column = |index: i64| {
            self.op_with(Op::Gather, [theta, self.number(DType::I64, index as f64)], [("axis", (-1).into())])
        };
        // A matrix's first column is for the last axis.
        let term = |(index, &size): (i64, &ValueId)| {
            let centres = self.pixel_centres(size, wide, aligns_corners);
            self.op(Op::Mul, [self.unsqueeze(centres, &(1..=index + 1).collect::<Vec<_>>()), column(index)])
        };
        let terms = (0..).zip(sizes.iter().rev()).map(term);
        Some(self.cast(terms.fold(column(count), |sum, term| self.op(Op::Add, [sum, term])), dtype))
    }

    /// From -1 to 1 across the axis. A single pixel is at 0.
    fn pixel_centres(&self, size: ValueId, dtype: DType, aligns_corners: bool) -> ValueId {
        let (places, one) = (self.cast(self.count_to(size, DType::I32), dtype), self.number(dtype, 1.0));
        let size = self.cast(size, dtype);
        let last = self.op(Op::Sub, [size, one]);
        let span = if aligns_corners { self.op(Op::Max, [last, one]) } else { size };
        self.op(Op::Div, [self.op(Op::Sub, [self.op(Op::Add, [places, places]), last]), span])
    }
}

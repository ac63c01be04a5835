//! Intervals of floats. Exporters often take a size through floats and back, to scale or round it.

use crate::graph::DType;
use crate::operators::{Binary, Unary};

/// Rounding is monotonic, so computing the ends in a tensor's own type encloses its elements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub lo: f64,
    pub hi: f64,
}

impl Span {
    pub const ANY: Self = Self { lo: f64::NEG_INFINITY, hi: f64::INFINITY };

    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut span = Self { lo: f64::INFINITY, hi: f64::NEG_INFINITY };
        // Branches, since few values are a new extreme, and `min` would make each wait for the last.
        for value in values {
            if value.is_nan() {
                return Self::ANY;
            }
            if !(span.lo..=span.hi).contains(&value) {
                span = span.hull(Self { lo: value, hi: value });
            }
        }
        if span.lo <= span.hi { span } else { Self::ANY }
    }

    pub fn exact(self) -> Option<f64> {
        (self.lo == self.hi).then_some(self.lo)
    }

    pub fn hull(self, other: Self) -> Self {
        Self { lo: self.lo.min(other.lo), hi: self.hi.max(other.hi) }
    }

    pub fn rounded(self, dtype: DType) -> Self {
        Self { lo: dtype.round(self.lo), hi: dtype.round(self.hi) }
    }

    pub fn apply(self, op: Binary, other: Self) -> Self {
        let are_exact = self.exact().and(other.exact()).is_some();
        match op {
            Binary::Div if other.has_zero() => Self::ANY,
            Binary::Rem if !are_exact => Self::ANY,
            _ => {
                let corners = [self.lo, self.hi].into_iter().flat_map(|a| [(a, other.lo), (a, other.hi)]);
                Self::of(corners.map(|(a, b)| op.on_floats(a, b).unwrap_or(f64::NAN)))
            }
        }
    }

    pub fn apply_unary(self, op: Unary) -> Self {
        let ends = Self::of([self.lo, self.hi].map(|end| op.on_float(end).unwrap_or(f64::NAN)));
        match op {
            Unary::Reciprocal if self.has_zero() => Self::ANY,
            Unary::Abs if self.has_zero() => ends.hull(Self::of([0.0])),
            _ => ends,
        }
    }

    fn has_zero(self) -> bool {
        self.lo <= 0.0 && 0.0 <= self.hi
    }
}

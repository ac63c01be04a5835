//! Intervals of integers.
//!
//! Arithmetic here is on mathematical integers. It saturates at the limits of `i128`, which lie so
//! far outside every element type that a saturated bound still reads as "does not fit".

use std::fmt;

use super::cause::Causes;
use crate::graph::DType;
use crate::operators::Binary;

/// One end of a range. Without causes it follows from what is known. With causes it is still
/// sound, but only as tight as the type of something unknown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bound {
    pub value: i128,
    pub causes: Causes,
}

/// All integers from `lo` to `hi`, both included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub lo: Bound,
    pub hi: Bound,
}

impl Bound {
    pub fn known(value: i128) -> Self {
        Self { value, causes: Causes::NONE }
    }

    fn map(self, f: impl Fn(i128) -> i128) -> Self {
        Self { value: f(self.value), ..self }
    }

    fn zip(self, other: Self, f: impl Fn(i128, i128) -> i128) -> Self {
        Self { value: f(self.value, other.value), causes: self.causes | other.causes }
    }

    /// Of two equal bounds, one without causes wins.
    fn min(self, other: Self) -> Self {
        std::cmp::min_by_key(self, other, |bound| (bound.value, !bound.causes.is_empty()))
    }

    fn max(self, other: Self) -> Self {
        std::cmp::max_by_key(self, other, |bound| (bound.value, bound.causes.is_empty()))
    }
}

impl Range {
    pub fn new(lo: i128, hi: i128) -> Self {
        Self::caused(lo, hi, Causes::NONE)
    }

    pub fn point(value: i128) -> Self {
        Self::new(value, value)
    }

    pub fn caused(lo: i128, hi: i128, causes: Causes) -> Self {
        Self { lo: Bound { value: lo, causes }, hi: Bound { value: hi, causes } }
    }

    /// Every value of a type, or of any type if that is not known.
    pub fn full(dtype: Option<DType>, causes: Causes) -> Self {
        let (lo, hi) = dtype.and_then(DType::limits).unwrap_or((i64::MIN.into(), u64::MAX.into()));
        Self::caused(lo, hi, if dtype == Some(DType::Bool) { Causes::NONE } else { causes })
    }

    /// Every size that a dimension can have.
    pub fn any_size(causes: Causes) -> Self {
        Self { lo: Bound::known(0), hi: Bound { value: i64::MAX.into(), causes } }
    }

    pub fn spanning(ranges: impl IntoIterator<Item = Self>) -> Option<Self> {
        ranges.into_iter().reduce(Self::hull)
    }

    pub fn exact(self) -> Option<i128> {
        (self.lo.value == self.hi.value).then_some(self.lo.value)
    }

    pub fn causes(self) -> Causes {
        self.lo.causes | self.hi.causes
    }

    pub fn contains(self, value: i128) -> bool {
        (self.lo.value..=self.hi.value).contains(&value)
    }

    pub fn covers(self, other: Self) -> bool {
        self.contains(other.lo.value) && self.contains(other.hi.value)
    }

    /// The ends that lie outside a type.
    pub fn outside(self, dtype: DType) -> impl Iterator<Item = Bound> {
        [self.hi, self.lo].into_iter().filter(move |bound| !dtype.holds(bound.value))
    }

    pub fn fits(self, dtype: DType) -> bool {
        self.outside(dtype).next().is_none()
    }

    pub fn hull(self, other: Self) -> Self {
        Self { lo: self.lo.min(other.lo), hi: self.hi.max(other.hi) }
    }

    /// `None` if the two have no value in common.
    pub fn intersect(self, other: Self) -> Option<Self> {
        let (lo, hi) = (self.lo.max(other.lo), self.hi.min(other.hi));
        (lo.value <= hi.value).then_some(Self { lo, hi })
    }

    /// Cuts the range to a type's limits, and keeps its causes.
    pub fn clamped(self, dtype: DType) -> Self {
        let (least, greatest) = dtype.limits().unwrap_or((i128::MIN, i128::MAX));
        let clamp = |bound: Bound| bound.map(|value| value.clamp(least, greatest));
        Self { lo: clamp(self.lo), hi: clamp(self.hi) }
    }

    /// What is left of the range once values are stored in a type, where they wrap around.
    pub fn wrapped(self, dtype: DType) -> Self {
        let known_to_overflow = self.outside(dtype).any(|bound| bound.causes.is_empty());
        match self.fits(dtype) {
            true => self,
            false => Self::full(Some(dtype), if known_to_overflow { Causes::NONE } else { self.causes() }),
        }
    }

    pub fn neg(self) -> Self {
        Self { lo: self.hi.map(i128::saturating_neg), hi: self.lo.map(i128::saturating_neg) }
    }

    pub fn abs(self) -> Self {
        self.max(self.neg()).max(Self::point(0))
    }

    pub fn add(self, other: Self) -> Self {
        Self {
            lo: self.lo.zip(other.lo, i128::saturating_add),
            hi: self.hi.zip(other.hi, i128::saturating_add),
        }
    }

    pub fn mul(self, other: Self) -> Self {
        self.corners(other, i128::saturating_mul)
    }

    pub fn min(self, other: Self) -> Self {
        Self { lo: self.lo.min(other.lo), hi: self.hi.min(other.hi) }
    }

    pub fn max(self, other: Self) -> Self {
        Self { lo: self.lo.max(other.lo), hi: self.hi.max(other.hi) }
    }

    /// Rounds down. Only the positive part of the divisor counts.
    pub fn floor_div(self, divisor: Self) -> Self {
        self.corners(divisor.max(Self::point(1)), i128::div_euclid)
    }

    /// The results of an arithmetic operator, before they are stored in a type.
    pub fn apply(self, op: Binary, other: Self) -> Self {
        let zero = Self::point(0);
        match op {
            Binary::Add => self.add(other),
            Binary::Sub => self.add(other.neg()),
            Binary::Mul => self.mul(other),
            Binary::Min => self.min(other),
            Binary::Max => self.max(other),
            Binary::Div => {
                let by_positive = (other.hi.value > 0).then(|| other.max(Self::point(1)));
                let by_negative = (other.lo.value < 0).then(|| other.min(Self::point(-1)));
                let quotients =
                    by_positive.into_iter().chain(by_negative).map(|d| self.corners(d, i128::saturating_div));
                // What a division by zero gives is undefined, so it must not be folded to a value.
                Self::spanning(quotients).unwrap_or(Self::new(-1, 0))
            }
            Binary::Mod | Binary::Rem if other.exact() == Some(0) => Self::new(-1, 0),
            Binary::Mod | Binary::Rem if self.lo.value >= 0 && self.hi.value < other.lo.value => self,
            Binary::Mod if self.lo.value < 0 || other.lo.value < 0 => {
                Self { lo: other.lo.map(|d| d.saturating_add(1)), hi: other.hi.map(|d| d.saturating_sub(1)) }
                    .hull_zero()
            }
            Binary::Mod | Binary::Rem => {
                let most = other.abs().hi.map(|divisor| divisor - 1);
                Self { lo: self.lo.max(most.map(|m| -m)), hi: self.hi.min(most) }.hull_zero()
            }
            Binary::Pow => self.pow(other),
            Binary::BitAnd | Binary::BitOr | Binary::BitXor => self.bitwise(op, other),
            Binary::ShiftLeft => self.mul(Self::point(2).pow(other)).hull(zero),
            Binary::ShiftRight => {
                self.floor_div(Self::point(2).pow(other)).hull(self.min(zero).max(Self::point(-1)))
            }
            _ => Self::new(0, 1),
        }
    }

    /// Unlike [`Self::hull`], this also takes ends that have crossed.
    fn hull_zero(self) -> Self {
        Self { lo: self.lo.min(Bound::known(0)), hi: self.hi.max(Bound::known(0)) }
    }

    fn pow(self, exponent: Self) -> Self {
        let power = |base: i128, exponent: i128| base.saturating_pow(exponent.clamp(0, 128) as u32);
        let hi = self.abs().hi.zip(exponent.hi, power).max(Bound::known(1));
        let is_even = exponent.exact().is_some_and(|exponent| exponent % 2 == 0);
        let lo = match () {
            () if self.lo.value > 0 && exponent.lo.value >= 0 => self.lo.zip(exponent.lo, power),
            () if self.lo.value >= 0 || is_even => Bound::known(0),
            () => self.lo.zip(exponent.hi, |base, exponent| -power(base.saturating_neg(), exponent)),
        };
        Self { lo, hi }
    }

    fn bitwise(self, op: Binary, other: Self) -> Self {
        let masks = [self, other].into_iter().filter(|range| range.lo.value >= 0).map(|range| range.hi);
        if let Some(hi) = masks.reduce(Bound::min).filter(|_| op == Binary::BitAnd) {
            return Self { lo: Bound::known(0), hi };
        }
        let both = self.hull(other);
        let widest = both.hi.max(both.lo.map(|lo| !lo));
        let hi = widest.map(|value| i128::MAX >> (value.leading_zeros() - 1));
        Self { lo: if both.lo.value >= 0 { Bound::known(0) } else { hi.map(|hi| !hi) }, hi }
    }

    /// For a function that is monotonic in each operand.
    fn corners(self, other: Self, f: impl Fn(i128, i128) -> i128) -> Self {
        let corner = |a: Bound, b: Bound| {
            let is_zero = |bound| bound == Bound::known(0);
            let bound = if is_zero(a) || is_zero(b) { Bound::known(0) } else { a.zip(b, &f) };
            Self { lo: bound, hi: bound }
        };
        let row = |a| corner(a, other.lo).hull(corner(a, other.hi));
        row(self.lo).hull(row(self.hi))
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.exact() {
            Some(value) => write!(f, "{value}"),
            None => write!(f, "{}..{}", self.lo.value, self.hi.value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operator_encloses_its_results_on_all_small_ranges() {
        use Binary::*;
        let ranges: Vec<_> = (-5..=5).flat_map(|lo| (lo..=5).map(move |hi| (lo, hi))).collect();
        for op in [Add, Sub, Mul, Div, Mod, Rem, Pow, Min, Max, BitAnd, BitOr, BitXor, ShiftLeft, ShiftRight]
        {
            for (&(a_lo, a_hi), &(b_lo, b_hi)) in
                ranges.iter().flat_map(|a| ranges.iter().map(move |b| (a, b)))
            {
                let range = Range::new(a_lo, a_hi).apply(op, Range::new(b_lo, b_hi));
                for value in (a_lo..=a_hi).flat_map(|a| (b_lo..=b_hi).filter_map(move |b| op.on_ints(a, b))) {
                    assert!(
                        range.contains(value),
                        "{op:?}({a_lo}..{a_hi}, {b_lo}..{b_hi}) = {range} lacks {value}"
                    );
                }
            }
        }
    }

    #[test]
    fn a_bound_forgets_its_causes_once_something_known_replaces_it() {
        let unknown = Range::full(Some(DType::I64), Causes::OTHERS);
        assert_eq!(unknown.apply(Binary::Mod, Range::point(61)), Range::new(0, 60));
        assert_eq!(unknown.max(Range::point(0)).min(Range::point(9)), Range::new(0, 9));
        assert_eq!(unknown.mul(Range::point(3)).wrapped(DType::I64), unknown);
    }
}

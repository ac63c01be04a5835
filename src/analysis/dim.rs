//! Symbolic integers: the sizes of dimensions, and the elements of small integer tensors.
//!
//! Two [`Dim`]s that compare equal have the same value on every run. The converse need not hold.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::polynomial::Polynomial;
use super::range::Range;
use crate::graph::DType;

/// A larger expression is replaced by a new variable, which keeps every operation cheap.
const MAX_WEIGHT: usize = 128;
/// A greater coefficient suggests a hash, which may be meant to wrap around, and not a size.
const MAX_SIZE_COEFFICIENT: u128 = 1 << 16;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Dim {
    Known(i128),
    Symbolic(Rc<Annotated<Polynomial<Atom>>>),
}

type Atom = Rc<Annotated<Form>>;

/// What a polynomial cannot express.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Form {
    Variable(u64),
    FloorDiv(Dim, Dim),
    Min(Dim, Dim),
    Max(Dim, Dim),
    /// The first, unless that is 0.
    OrIfZero(Dim, Dim),
    /// Sizes that are each either 1 or the value of the whole.
    Broadcast(Vec<Dim>),
}

/// An expression with what is known about it. Only the expression counts in comparisons.
#[derive(Debug)]
pub struct Annotated<T> {
    expression: T,
    range: Range,
    /// Computed from the sizes of tensors alone, and from none of their values.
    is_size: bool,
    weight: usize,
}

impl Dim {
    pub const ZERO: Self = Self::Known(0);
    pub const ONE: Self = Self::Known(1);

    /// Some value in a range, unrelated to any other.
    pub fn any_value(range: Range) -> Self {
        Self::variable(range, false)
    }

    /// Some size in a range, unrelated to any other.
    pub fn any_size(range: Range) -> Self {
        Self::variable(range, true).as_size()
    }

    fn variable(range: Range, is_size: bool) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let expression = Form::Variable(NEXT.fetch_add(1, Relaxed));
        Self::from_atom(Annotated { expression, range, is_size, weight: 1 })
    }

    fn compound(expression: Form, operands: &[&Self], range: Range) -> Self {
        let weight = 1 + operands.iter().map(|dim| dim.weight()).sum::<usize>();
        Self::from_atom(Annotated {
            expression,
            range,
            is_size: operands.iter().all(|dim| dim.is_size()),
            weight,
        })
    }

    fn from_atom(atom: Annotated<Form>) -> Self {
        let (range, is_size) = (atom.range, atom.is_size);
        Self::new(Some(Polynomial::term(vec![Rc::new(atom)], 1)), range, is_size)
    }

    /// `range` encloses the value. The polynomial may enclose it better, where terms have cancelled.
    fn new(polynomial: Option<Polynomial<Atom>>, range: Range, is_size: bool) -> Self {
        let Some(expression) = polynomial else { return Self::variable(range, is_size) };
        let term =
            |(atoms, factor): (&Vec<Atom>, _)| atoms.iter().fold(Range::point(factor), |r, a| r.mul(a.range));
        let by_terms = expression.terms().map(term).fold(Range::point(0), Range::add);
        let range = range.intersect(by_terms).unwrap_or(range);
        let weight = expression.variables().map(|atom| atom.weight).sum();
        match range.exact() {
            Some(value) if DType::I64.holds(value) || DType::U64.holds(value) => Self::Known(value),
            _ if weight > MAX_WEIGHT => Self::variable(range, is_size),
            _ => Self::Symbolic(Rc::new(Annotated { expression, range, is_size, weight })),
        }
    }

    pub fn known(&self) -> Option<i128> {
        match self {
            Self::Known(value) => Some(*value),
            Self::Symbolic(_) => None,
        }
    }

    pub fn range(&self) -> Range {
        match self {
            Self::Known(value) => Range::point(*value),
            Self::Symbolic(symbolic) => symbolic.range,
        }
    }

    pub fn is_size(&self) -> bool {
        match self {
            Self::Known(_) => true,
            Self::Symbolic(symbolic) => symbolic.is_size,
        }
    }

    pub fn is_at_least(&self, least: i128) -> bool {
        self.range().lo.value >= least
    }

    /// Whether this is at most `other` on every run.
    pub fn is_at_most(&self, other: &Self) -> bool {
        other.sub(self).is_at_least(0)
    }

    /// The same value, now also known to lie in `range`.
    pub fn within(&self, range: Range) -> Self {
        match self.range().intersect(range) {
            Some(range) if range != self.range() => self.with_range(range),
            _ => self.clone(),
        }
    }

    /// The same value, now known to be the size of a dimension.
    pub fn as_size(&self) -> Self {
        let range = self.range();
        if range.lo.value >= 0 && range.fits(DType::I64) || self.known().is_some() {
            return self.clone();
        }
        self.with_range(range.max(Range::point(0)).clamped(DType::I64))
    }

    /// The value once it is stored in a type, where it wraps around.
    ///
    /// Arithmetic on unbounded sizes is taken not to wrap: each is bounded by memory, and exporters
    /// cast shapes to INT32 freely.
    pub fn stored_as(self, dtype: DType) -> Self {
        let range = self.range();
        let is_modest =
            || self.polynomial().terms().all(|(_, factor)| factor.unsigned_abs() <= MAX_SIZE_COEFFICIENT);
        let is_unbounded = || range.outside(dtype).all(|bound| !bound.causes.is_empty());
        match self.known() {
            _ if range.fits(dtype) => self,
            None if matches!(dtype, DType::I32 | DType::I64)
                && self.is_size()
                && is_unbounded()
                && is_modest() =>
            {
                self.with_range(range.clamped(dtype))
            }
            // Even a known value becomes unknown, so that its overflow is reported and not folded.
            _ => Self::any_value(range.wrapped(dtype)),
        }
    }

    pub fn add(&self, other: &Self) -> Self {
        if let Some(sum) = self.known().zip(other.known()).and_then(|(a, b)| a.checked_add(b)) {
            return Self::Known(sum);
        }
        self.derived(other, self.polynomial().add(&other.polynomial()), self.range().add(other.range()))
    }

    pub fn plus(&self, value: impl Into<i128>) -> Self {
        self.add(&Self::Known(value.into()))
    }

    pub fn sub(&self, other: &Self) -> Self {
        self.add(&other.times(-1))
    }

    pub fn mul(&self, other: &Self) -> Self {
        if let Some(product) = self.known().zip(other.known()).and_then(|(a, b)| a.checked_mul(b)) {
            return Self::Known(product);
        }
        self.derived(other, self.polynomial().mul(&other.polynomial()), self.range().mul(other.range()))
    }

    pub fn times(&self, value: impl Into<i128>) -> Self {
        self.mul(&Self::Known(value.into()))
    }

    pub fn product<'a>(dims: impl IntoIterator<Item = &'a Self>) -> Self {
        dims.into_iter().fold(Self::ONE, |product, dim| product.mul(dim))
    }

    /// Division that rounds down, by a divisor that is positive whenever the model can run.
    pub fn floor_div(&self, divisor: &Self) -> Self {
        let range = self.range().floor_div(divisor.range());
        if let Some(quotient) = self.polynomial().divide_exactly(&divisor.polynomial()) {
            return self.derived(divisor, Some(quotient), range);
        }
        let Some(by @ 1..) = divisor.known() else {
            return Self::compound(Form::FloorDiv(self.clone(), divisor.clone()), &[self, divisor], range);
        };
        // Whole multiples move out of the quotient, so that `(h + 2) / 2` and `h / 2 + 1` are one form.
        let (whole, rest) = self.polynomial().split(by);
        let [whole, rest] =
            [whole, rest].map(|part| self.derived(self, Some(part), Range::new(i128::MIN, i128::MAX)));
        let rest_range = rest.range().floor_div(divisor.range());
        whole
            .add(&Self::compound(Form::FloorDiv(rest.clone(), divisor.clone()), &[&rest], rest_range))
            .within(range)
    }

    pub fn ceil_div(&self, divisor: &Self) -> Self {
        self.add(divisor).plus(-1).floor_div(divisor)
    }

    pub fn smaller(&self, other: &Self) -> Self {
        match self.ordered(other) {
            Ok((least, _)) => least.within(self.range().min(other.range())),
            Err((a, b)) => Self::compound(Form::Min(a.clone(), b.clone()), &[a, b], a.range().min(b.range())),
        }
    }

    pub fn larger(&self, other: &Self) -> Self {
        match self.ordered(other) {
            Ok((_, greatest)) => greatest.within(self.range().max(other.range())),
            Err((a, b)) => Self::compound(Form::Max(a.clone(), b.clone()), &[a, b], a.range().max(b.range())),
        }
    }

    /// This size, or `other` where it is 0. Neither is negative.
    pub fn or_if_zero(&self, other: &Self) -> Self {
        // A multiple of this is 0 whenever this is.
        if other.polynomial().divide_exactly(&self.polynomial()).is_some() {
            return self.clone();
        }
        let range = self.range().max(Range::point(1)).hull(other.range());
        Self::compound(Form::OrIfZero(self.clone(), other.clone()), &[self, other], range)
    }

    /// The size to which two dimensions broadcast, or `None` if they never can.
    pub fn broadcast(&self, other: &Self) -> Option<Self> {
        let may_be_one = |dim: &Self| dim.range().contains(1);
        match (self, other) {
            (dim, Self::Known(1)) | (Self::Known(1), dim) => Some(dim.clone()),
            (Self::Known(a), Self::Known(b)) if a != b => None,
            (known @ Self::Known(_), _) | (_, known @ Self::Known(_)) => Some(known.clone()),
            _ if self == other || !may_be_one(self) => Some(self.clone()),
            _ if !may_be_one(other) => Some(other.clone()),
            _ => {
                let mut members = [self.broadcast_members(), other.broadcast_members()].concat();
                members.sort();
                members.dedup();
                let range = self.range().hull(other.range());
                Some(Self::compound(
                    Form::Broadcast(members.clone()),
                    &members.iter().collect::<Vec<_>>(),
                    range,
                ))
            }
        }
    }

    /// A value that may be either of the two.
    pub fn join(&self, other: &Self) -> Self {
        let range = self.range().hull(other.range());
        match self == other {
            true => self.with_range(range),
            false => Self::variable(range, self.is_size() && other.is_size() && range.lo.value >= 1),
        }
    }

    fn broadcast_members(&self) -> Vec<Self> {
        match self.polynomial().as_variable().map(|atom| &atom.expression) {
            Some(Form::Broadcast(members)) => members.clone(),
            _ => vec![self.clone()],
        }
    }

    /// The two by value where that is known, and else in a canonical order.
    fn ordered<'a>(&'a self, other: &'a Self) -> Result<(&'a Self, &'a Self), (&'a Self, &'a Self)> {
        match () {
            () if self.is_at_most(other) => Ok((self, other)),
            () if other.is_at_most(self) => Ok((other, self)),
            () if self < other => Err((self, other)),
            () => Err((other, self)),
        }
    }

    fn derived(&self, other: &Self, polynomial: Option<Polynomial<Atom>>, range: Range) -> Self {
        Self::new(polynomial, range, self.is_size() && other.is_size())
    }

    fn with_range(&self, range: Range) -> Self {
        self.derived(self, Some(self.polynomial()), range)
    }

    fn polynomial(&self) -> Polynomial<Atom> {
        match self {
            Self::Known(value) => Polynomial::constant(*value),
            Self::Symbolic(symbolic) => symbolic.expression.clone(),
        }
    }

    fn weight(&self) -> usize {
        match self {
            Self::Known(_) => 0,
            Self::Symbolic(symbolic) => symbolic.weight,
        }
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.range().causes().is_empty() { self.range().fmt(f) } else { f.write_str("?") }
    }
}

impl<T: PartialEq> PartialEq for Annotated<T> {
    fn eq(&self, other: &Self) -> bool {
        self.expression == other.expression
    }
}

impl<T: Eq> Eq for Annotated<T> {}

impl<T: Ord> PartialOrd for Annotated<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T: Ord> Ord for Annotated<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.expression.cmp(&other.expression)
    }
}

impl<T: Hash> Hash for Annotated<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.expression.hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn size(lo: i128, hi: i128) -> Dim {
        Dim::any_size(Range::new(lo, hi))
    }

    #[test]
    fn factors_cancel() {
        let (batch, height) = (size(1, 4), size(64, 256).floor_div(&Dim::Known(2)).plus(1));
        assert_eq!(batch.mul(&height).times(384).floor_div(&height.times(12)), batch.times(32));
    }

    #[test]
    fn quotients_have_one_form() {
        let (height, two) = (size(1, 99), Dim::Known(2));
        assert_eq!(height.plus(2).floor_div(&two), height.floor_div(&two).plus(1));
        assert_ne!(height.plus(1).floor_div(&two), height.floor_div(&two));
    }

    #[test]
    fn bounds_decide_min_and_broadcast() {
        let (sequence, batch) = (size(8, 64), size(1, 4));
        assert_eq!(sequence.smaller(&Dim::Known(512)), sequence);
        assert_ne!(sequence.smaller(&Dim::Known(63)), sequence);
        assert_eq!(batch.broadcast(&sequence), Some(sequence));
        assert_eq!(Dim::Known(2).broadcast(&Dim::Known(3)), None);
    }
}

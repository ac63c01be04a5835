//! What is known about one value.

use super::cause::Causes;
use super::dim::Dim;
use super::range::Range;
use super::span::Span;
use crate::graph::{DType, Tensor};

/// Tensors of up to this many elements are tracked element by element.
pub const SMALL: usize = 128;
/// The bounds of a larger weight are not worth a pass over its data.
const MAX_SCANNED: usize = 1 << 12;

/// Everything here holds on every run that stays within the profile.
#[derive(Clone, Debug, PartialEq)]
pub struct Fact {
    pub dtype: Option<DType>,
    /// A sequence or an optional. The type and bounds are then those of the tensors inside.
    pub is_container: bool,
    pub shape: Option<Vec<Dim>>,
    /// In row-major order, for a small tensor of known shape.
    pub elements: Option<Vec<Scalar>>,
    /// Encloses every element of an integer tensor.
    pub range: Range,
    /// Both ends of `range` do occur, so an index that is out of range there is a certain fault.
    pub is_tight: bool,
    /// Encloses every element of a float tensor.
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Scalar {
    Int(Dim),
    Float(Span),
}

impl Scalar {
    pub fn int(&self) -> Option<&Dim> {
        match self {
            Self::Int(dim) => Some(dim),
            Self::Float(_) => None,
        }
    }

    pub fn float(&self) -> Option<Span> {
        match self {
            Self::Int(_) => None,
            Self::Float(span) => Some(*span),
        }
    }
}

impl Fact {
    pub fn of_type(dtype: Option<DType>, shape: Option<Vec<Dim>>) -> Self {
        let range = Range::full(dtype, Causes::OTHERS);
        Self { dtype, is_container: false, shape, elements: None, range, is_tight: false, span: Span::ANY }
    }

    pub fn of_constant(tensor: &Tensor) -> Self {
        let (dtype, count) = (tensor.dtype(), tensor.len());
        let shape = tensor.shape().iter().map(|&size| Dim::Known(size as i128)).collect();
        let mut fact =
            Self { range: Range::full(Some(dtype), Causes::NONE), ..Self::of_type(Some(dtype), Some(shape)) };
        if let Some(ints) = tensor.ints().filter(|_| count <= MAX_SCANNED || dtype.bits() >= 32) {
            let (lo, hi) = ints.clone().fold((i128::MAX, i128::MIN), |(lo, hi), v| (lo.min(v), hi.max(v)));
            (fact.range, fact.is_tight) =
                if count == 0 { (Range::point(0), false) } else { (Range::new(lo, hi), true) };
            fact.elements =
                (count <= SMALL).then(|| ints.map(|value| Scalar::Int(Dim::Known(value))).collect());
        }
        if let Some(floats) = (count <= MAX_SCANNED || dtype == DType::F64).then(|| tensor.floats()).flatten()
        {
            fact.span = Span::of(floats.clone());
            fact.elements =
                (count <= SMALL).then(|| floats.map(|value| Scalar::Float(Span::of([value]))).collect());
        }
        fact
    }

    /// Whether this is a tensor of the given type.
    pub fn is(&self, dtype: DType) -> bool {
        self.dtype == Some(dtype) && !self.is_container
    }

    pub fn is_integer(&self) -> bool {
        self.dtype.is_some_and(DType::is_integer)
    }

    pub fn static_shape(&self) -> Option<Vec<usize>> {
        self.shape.as_ref()?.iter().map(|dim| dim.known()?.try_into().ok()).collect()
    }

    pub fn count(&self) -> Option<usize> {
        Tensor::count(&self.static_shape()?)
    }

    /// The most memory that computing the tensor can take. An empty axis does not excuse the others.
    pub fn max_bytes(&self) -> Option<usize> {
        let sizes: Vec<_> =
            self.shape.as_ref()?.iter().filter(|dim| dim.known() != Some(0)).cloned().collect();
        self.dtype?.bytes_for(Dim::product(&sizes).range().hi.value.try_into().ok()?)
    }

    /// The elements of a small integer tensor.
    pub fn dims(&self) -> Option<Vec<Dim>> {
        self.elements.as_ref()?.iter().map(|element| element.int().cloned()).collect()
    }

    /// The elements of a small integer tensor, if all are known.
    pub fn ints(&self) -> Option<Vec<i64>> {
        self.elements.as_ref()?.iter().map(|element| element.int()?.known()?.try_into().ok()).collect()
    }

    /// The value of a small integer tensor, if it is the same on every run.
    pub fn constant(&self) -> Option<Tensor> {
        let dtype = self.dtype.filter(|dtype| dtype.is_integer())?;
        let values: Option<Vec<_>> =
            self.elements.as_ref()?.iter().map(|element| element.int()?.known()).collect();
        Some(Tensor::from_ints(dtype, self.static_shape()?, values?))
    }

    /// Stands for any one element, unrelated to what another call returns.
    pub fn any_element(&self) -> Scalar {
        if self.is_integer() { Scalar::Int(Dim::any_value(self.range)) } else { Scalar::Float(self.span) }
    }

    /// Makes the bounds of the whole and those of its elements agree.
    ///
    /// A small integer tensor that has no elements yet gets a variable for each, so that all shapes
    /// computed from it are related.
    pub fn reconcile(&mut self) {
        const MAX_VARIABLES: usize = 16;
        if self.elements.is_none() && self.is_integer() {
            let count = self.count().filter(|&count| count <= MAX_VARIABLES);
            self.elements = count.map(|count| (0..count).map(|_| self.any_element()).collect());
        }
        if self.count() == Some(0) {
            (self.range, self.is_tight) = (Range::point(0), false);
        }
        let Some(elements) = &mut self.elements else { return };
        for element in elements.iter_mut() {
            if let Scalar::Int(dim) = element {
                *dim = dim.within(self.range);
            }
        }
        let dims = || elements.iter().filter_map(Scalar::int);
        if let Some(range) = Range::spanning(dims().map(Dim::range)) {
            (self.range, self.is_tight) = (range, dims().all(|dim| dim.known().is_some()));
        }
        self.span = elements.iter().filter_map(Scalar::float).reduce(Span::hull).unwrap_or(self.span);
    }

    /// What holds of a value that may be either of the two.
    pub fn join(&self, other: &Self) -> Self {
        let shape = (self.shape.as_ref().zip(other.shape.as_ref()))
            .filter(|(a, b)| a.len() == b.len())
            .map(|(a, b)| a.iter().zip(b).map(|(a, b)| a.join(b)).collect());
        let dims = self.dims().zip(other.dims()).filter(|_| self.shape == other.shape);
        Self {
            dtype: self.dtype.or(other.dtype),
            is_container: self.is_container || other.is_container,
            shape,
            elements: dims.map(|(a, b)| a.iter().zip(&b).map(|(a, b)| Scalar::Int(a.join(b))).collect()),
            range: self.range.hull(other.range),
            is_tight: false,
            span: self.span.hull(other.span),
        }
    }
}

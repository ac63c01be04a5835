//! Short names for the arithmetic on coordinates and sizes that these rewrites are made of.

use std::ops::Deref;

use crate::analysis::{Builder, Dim};
use crate::graph::{DType, Op, ValueId};

pub struct Math<'b, 'a>(&'b Builder<'a>);

/// A right-hand operand. A number takes the type of the tensor on its left.
pub trait Term: Copy {
    fn beside(self, m: &Math, left: ValueId) -> ValueId;
}

impl Term for ValueId {
    fn beside(self, _: &Math, _: ValueId) -> ValueId {
        self
    }
}

impl Term for f64 {
    fn beside(self, m: &Math, left: ValueId) -> ValueId {
        m.number(m.dtype(left).unwrap_or(DType::F32), self)
    }
}

impl Term for i64 {
    fn beside(self, m: &Math, left: ValueId) -> ValueId {
        (self as f64).beside(m, left)
    }
}

impl<'b, 'a> Math<'b, 'a> {
    pub fn new(builder: &'b Builder<'a>) -> Self {
        Self(builder)
    }

    pub fn apply(&self, op: Op, left: ValueId, right: impl Term) -> ValueId {
        self.op(op, [left, right.beside(self, left)])
    }

    pub fn add(&self, left: ValueId, right: impl Term) -> ValueId {
        self.apply(Op::Add, left, right)
    }

    pub fn sub(&self, left: ValueId, right: impl Term) -> ValueId {
        self.apply(Op::Sub, left, right)
    }

    pub fn mul(&self, left: ValueId, right: impl Term) -> ValueId {
        self.apply(Op::Mul, left, right)
    }

    pub fn div(&self, left: ValueId, right: impl Term) -> ValueId {
        self.apply(Op::Div, left, right)
    }

    pub fn min(&self, left: ValueId, right: impl Term) -> ValueId {
        self.apply(Op::Min, left, right)
    }

    pub fn max(&self, left: ValueId, right: impl Term) -> ValueId {
        self.apply(Op::Max, left, right)
    }

    pub fn clamp(&self, x: ValueId, least: impl Term, greatest: impl Term) -> ValueId {
        self.min(self.max(x, least), greatest)
    }

    pub fn subtract_from(&self, number: f64, x: ValueId) -> ValueId {
        self.sub(number.beside(self, x), x)
    }

    pub fn floor(&self, x: ValueId) -> ValueId {
        self.op(Op::Floor, [x])
    }

    /// For integers that are not negative.
    pub fn ceil_div(&self, x: ValueId, divisor: impl Term) -> ValueId {
        self.div(self.sub(self.add(x, divisor), 1), divisor)
    }

    /// 1 where a float is above 0, and 0 elsewhere. It takes no booleans, which some targets are poor at.
    pub fn step(&self, x: ValueId) -> ValueId {
        self.clamp(self.op(Op::Ceil, [x]), 0, 1)
    }

    /// An INT64 scalar, as sizes are.
    pub fn int(&self, value: i64) -> ValueId {
        self.number(DType::I64, value as f64)
    }

    pub fn as_float(&self, x: ValueId) -> ValueId {
        self.cast(x, DType::F32)
    }

    pub fn as_index(&self, x: ValueId) -> ValueId {
        self.cast(x, DType::I32)
    }

    /// `0, 1, ...` up to a size, in INT32.
    pub fn places(&self, size: ValueId) -> ValueId {
        self.count_to(size, DType::I32)
    }

    pub fn float_type(&self, x: ValueId) -> Option<DType> {
        self.dtype(x).filter(|dtype| dtype.is_float())
    }

    /// What is known of an integer scalar.
    pub fn dim(&self, scalar: ValueId) -> Option<Dim> {
        self.fact(scalar).dims().filter(|dims| dims.len() == 1)?.pop()
    }

    pub fn known(&self, scalar: ValueId) -> Option<i64> {
        self.dim(scalar)?.known()?.try_into().ok()
    }

    /// The size of an axis as an INT64 scalar, which is a constant where it can be.
    pub fn extent(&self, x: ValueId, axis: i64) -> ValueId {
        self.known_size(x, axis).map_or_else(|| self.size(x, axis), |size| self.int(size))
    }

    pub fn extents(&self, x: ValueId) -> Option<Vec<ValueId>> {
        Some((0..self.rank(x)?).map(|axis| self.extent(x, axis)).collect())
    }

    /// The elements of a short vector, as scalars.
    pub fn elements(&self, vector: ValueId) -> Option<Vec<ValueId>> {
        let count = self.fact(vector).count().filter(|&count| count <= crate::analysis::SMALL)?;
        (self.rank(vector)? == 1).then(|| (0..count as i64).map(|at| self.pick(vector, 0, at)).collect())
    }

    /// The only element of an integer operand, as an INT64 scalar.
    pub fn scalar(&self, x: ValueId) -> Option<ValueId> {
        let axes: Vec<_> = (0..self.rank(x)?).collect();
        (self.fact(x).count() == Some(1)).then(|| self.cast(self.squeeze(x, &axes), DType::I64))
    }

    pub fn vector(&self, sizes: &[ValueId]) -> ValueId {
        match sizes.iter().map(|&size| self.known(size)).collect::<Option<Vec<_>>>() {
            Some(known) => self.ints(&known),
            None => self.concat(sizes.iter().map(|&size| self.unsqueeze(size, &[0])), 0),
        }
    }

    pub fn product(&self, sizes: &[ValueId]) -> ValueId {
        sizes.iter().copied().reduce(|left, right| self.mul(left, right)).unwrap_or_else(|| self.int(1))
    }

    /// A size of 0 is 0 here, and not a copy of the input's.
    pub fn reshape_to(&self, x: ValueId, sizes: &[ValueId]) -> ValueId {
        let may_be_empty = sizes.iter().any(|&size| self.fact(size).range.contains(0));
        self.op_with(Op::Reshape, [x, self.vector(sizes)], may_be_empty.then(|| ("allowzero", 1.into())))
    }

    pub fn gather(&self, x: ValueId, axis: i64, indices: ValueId) -> ValueId {
        self.op_with(Op::Gather, [x, indices], [("axis", axis.into())])
    }

    /// One place on an axis, which is then gone.
    pub fn pick(&self, x: ValueId, axis: i64, place: i64) -> ValueId {
        self.gather(x, axis, self.int(place))
    }

    pub fn between(&self, x: ValueId, axis: i64, start: ValueId, end: ValueId) -> ValueId {
        self.op(Op::Slice, [x, self.vector(&[start]), self.vector(&[end]), self.ints(&[axis])])
    }

    /// Appends axes of size 1, so that `x` broadcasts along those before them.
    pub fn trailing(&self, x: ValueId, count: i64) -> ValueId {
        if count > 0 { self.unsqueeze(x, &(-count..0).collect::<Vec<_>>()) } else { x }
    }

    /// The others keep their order.
    pub fn move_axis(&self, x: ValueId, from: i64, to: i64) -> Option<ValueId> {
        let mut order: Vec<_> = (0..self.rank(x)?).filter(|&axis| axis != from).collect();
        order.insert(to as usize, from);
        Some(if from == to { x } else { self.transpose(x, &order) })
    }

    /// Pads the axes from `first` on with zeros, or with `fill`. Each pair is before and after.
    pub fn pad(
        &self,
        x: ValueId,
        first: i64,
        amounts: &[[ValueId; 2]],
        fill: Option<ValueId>,
    ) -> Option<ValueId> {
        let mut all = vec![[self.int(0); 2]; self.rank(x)? as usize];
        all.get_mut(first as usize..)?.get_mut(..amounts.len())?.copy_from_slice(amounts);
        Some(self.op(Op::Pad, [x, self.pads(&all)].into_iter().chain(fill)))
    }

    /// Pad's operand, from a pair for every axis.
    pub fn pads(&self, amounts: &[[ValueId; 2]]) -> ValueId {
        let sides = [0, 1].into_iter().flat_map(|side| amounts.iter().map(move |pair| pair[side]));
        self.vector(&sides.collect::<Vec<_>>())
    }
}

impl<'a> Deref for Math<'_, 'a> {
    type Target = Builder<'a>;

    fn deref(&self) -> &Builder<'a> {
        self.0
    }
}

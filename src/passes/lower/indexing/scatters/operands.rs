//! One form for both scatters that combine their updates with the data.

use crate::graph::{DType, Node, Op, ValueId};
use crate::operators::axis_index;
use crate::passes::lower::indexing::tensors::{
    arithmetic_type, dims, extended, extreme, from_start, int32, merge_first, on_axis, reshape_to, size,
    size32, vector, with_trailing_axes,
};
use crate::rewrite::{Context, Rewrite};

pub struct Scatter {
    pub data: ValueId,
    /// INT32, counted from the start of the axis. On any other axis they may have the size 1, and broadcast.
    pub places: ValueId,
    /// On the other axes they have the sizes of the data.
    pub updates: ValueId,
    pub axis: usize,
    /// Combines two elements.
    pub combine: Op,
    /// The node's own data, whose type and shape the result has.
    original: ValueId,
}

impl Scatter {
    pub fn of(b: &Context, node: &Node) -> Option<Self> {
        let combine = match node.string("reduction")? {
            "add" => Op::Add,
            "mul" => Op::Mul,
            "max" => Op::Max,
            "min" => Op::Min,
            _ => return None,
        };
        let (original, places) = (node.input(0)?, node.input(1)?);
        let as_numbers = |id| if b.fact(id).is(DType::Bool) { b.cast(id, DType::I32) } else { id };
        let (data, updates) = (as_numbers(original), as_numbers(node.input(2)?));
        arithmetic_type(b, data)?;
        let given = Self { data, places, updates, axis: 0, combine, original };
        match node.op {
            Op::ScatterND => given.with_flat_places(b)?.widened_to_data(b),
            _ => given.along(b, node.int("axis")?)?.widened_to_data(b),
        }
    }

    /// A scalar that changes no element of the data when it is combined with it.
    pub fn neutral(&self, b: &Context) -> Option<ValueId> {
        match self.combine {
            Op::Add => Some(b.number(b.dtype(self.data)?, 0.0)),
            Op::Mul => Some(b.number(b.dtype(self.data)?, 1.0)),
            op => extreme(b, self.data, op == Op::Max),
        }
    }

    /// Gives a tensor that is like `data` the form of the node's result.
    pub fn finish(&self, b: &Context, mut result: ValueId) -> Option<Rewrite> {
        let rank = b.rank(self.original)?;
        if b.rank(self.data)? != rank {
            let sizes: Vec<_> = (0..rank as usize).map(|axis| size(b, self.original, axis)).collect();
            result = reshape_to(b, result, &sizes);
        }
        Some(b.cast(result, b.dtype(self.original)?).into())
    }

    /// Exporters repeat one index over a whole row. Working on it once saves that factor.
    fn along(self, b: &Context, axis: i64) -> Option<Self> {
        let shape = dims(b, self.places)?;
        let axis = axis_index(axis, shape.len())?;
        if [b.rank(self.data)?, b.rank(self.updates)?] != [shape.len() as i64; 2] {
            return None;
        }
        let is_as_long = |id: &ValueId| {
            dims(b, *id).is_some_and(|own| own.len() == shape.len() && own[axis] == shape[axis])
        };
        let repeated = b.made_by(self.places, Op::Expand).and_then(|expand| expand.input(0));
        let indices = b.cast(repeated.filter(is_as_long).unwrap_or(self.places), DType::I32);
        Some(Self { places: from_start(b, indices, size(b, self.data, axis))?, axis, ..self })
    }

    /// The indexed axes of a ScatterND become one, and so do those that list its updates.
    fn with_flat_places(self, b: &Context) -> Option<Self> {
        let (rank, listing) = (b.rank(self.data)? as usize, (b.rank(self.places)? as usize).checked_sub(1)?);
        let depth = usize::try_from(b.known_size(self.places, -1)?).ok()?;
        if !(1..=rank).contains(&depth) || b.rank(self.updates)? as usize != listing + rank - depth {
            return None;
        }
        let indices = merge_first(b, b.cast(self.places, DType::I32), listing)?;
        let coordinate = |axis: usize| {
            from_start(
                b,
                on_axis(b, Op::Gather, [indices, int32(b, axis as i64)], 1),
                size(b, self.data, axis),
            )
        };
        let places = (1..depth).try_fold(coordinate(0)?, |place, axis| {
            Some(b.op(Op::Add, [b.op(Op::Mul, [place, size32(b, self.data, axis)]), coordinate(axis)?]))
        })?;
        Some(Self {
            data: merge_first(b, self.data, depth)?,
            places: with_trailing_axes(b, places, rank - depth),
            updates: merge_first(b, self.updates, listing)?,
            ..self
        })
    }

    /// Updates that cover only a corner of the data get neutral ones beside them.
    fn widened_to_data(mut self, b: &Context) -> Option<Self> {
        let (wide, narrow) = (dims(b, self.data)?, dims(b, self.updates)?);
        for axis in (0..wide.len()).filter(|&axis| axis != self.axis && wide[axis] != narrow[axis]) {
            let widen = |x, fill| {
                extended(b, x, axis, b.op(Op::Sub, [size(b, self.data, axis), size(b, x, axis)]), fill)
            };
            if b.known_size(self.places, axis as i64) != Some(1) {
                self.places = widen(self.widest_places(b, axis)?, int32(b, 0))?;
            }
            self.updates = widen(self.updates, self.neutral(b)?)?;
        }
        Some(self)
    }

    /// The places with the updates' size on an axis where their own may turn out to be 1.
    fn widest_places(&self, b: &Context, axis: usize) -> Option<ValueId> {
        let mut sizes = vec![b.number(DType::I64, 1.0); b.rank(self.places)? as usize];
        sizes[axis] = size(b, self.updates, axis);
        Some(b.op(Op::Expand, [self.places, vector(b, &sizes)]))
    }
}

//! Small pieces of graph that many operators need. A size is an INT64 scalar.

use super::{Machine, Outcome};
use crate::graph::{Attribute, DType, Extent, Graph, Node, Op, Output, Tensor, Type, ValueId};

impl Machine<'_> {
    pub fn type_of(&self, x: ValueId) -> Outcome<DType> {
        Ok(self.dtype(x).ok_or("a tensor of unknown type")?)
    }

    pub fn rank_of(&self, x: ValueId) -> Outcome<i64> {
        let cause = || match self.fault() {
            Some(fault) => format!("inputs of sizes that the model does not take ({fault})"),
            None => "a tensor whose shape cannot be worked out".into(),
        };
        self.rank(x).ok_or_else(|| super::Halt::Unsupported(cause()))
    }

    pub fn int(&self, value: i64) -> ValueId {
        self.constant(Tensor::scalar(DType::I64, value.into()))
    }

    /// A scalar of the type of `x`.
    pub fn like(&self, x: ValueId, value: f64) -> ValueId {
        self.number(self.dtype(x).unwrap_or(DType::F32), value)
    }

    /// The value of an integer scalar, if it is the same on every run.
    pub fn known(&self, size: ValueId) -> Option<i64> {
        self.fact(size).range.exact()?.try_into().ok()
    }

    pub fn is_at_least(&self, x: ValueId, least: i128) -> bool {
        let fact = self.fact(x);
        fact.is_integer() && fact.range.lo.value >= least
    }

    pub fn extent(&self, x: ValueId, axis: i64) -> ValueId {
        self.known_size(x, axis).map_or_else(|| self.size(x, axis), |size| self.int(size))
    }

    pub fn extents(&self, x: ValueId) -> Outcome<Vec<ValueId>> {
        Ok((0..self.rank_of(x)?).map(|axis| self.extent(x, axis)).collect())
    }

    pub fn fixed_extent(&self, x: ValueId, axis: i64) -> Outcome<i64> {
        Ok(self
            .known_size(x, axis)
            .ok_or_else(|| format!("an axis {axis} whose size varies; pin it in the profile"))?)
    }

    pub fn vector(&self, sizes: &[ValueId]) -> ValueId {
        let known = |&size: &ValueId| self.known(size);
        let element = |size: &ValueId| {
            known(size).map_or_else(|| self.unsqueeze(*size, &[0]), |size| self.ints(&[size]))
        };
        let all: Option<Vec<_>> = sizes.iter().map(known).collect();
        all.map_or_else(
            || self.concat(sizes.iter().map(element).collect::<Vec<_>>(), 0),
            |all| self.ints(&all),
        )
    }

    pub fn product(&self, sizes: &[ValueId]) -> ValueId {
        sizes.iter().copied().reduce(|a, b| self.mul(a, b)).unwrap_or_else(|| self.int(1))
    }

    pub fn add(&self, a: ValueId, b: ValueId) -> ValueId {
        self.op(Op::Add, [a, b])
    }

    pub fn sub(&self, a: ValueId, b: ValueId) -> ValueId {
        self.op(Op::Sub, [a, b])
    }

    pub fn mul(&self, a: ValueId, b: ValueId) -> ValueId {
        self.op(Op::Mul, [a, b])
    }

    pub fn div(&self, a: ValueId, b: ValueId) -> ValueId {
        self.op(Op::Div, [a, b])
    }

    /// An operator with `x` on the left, and a number of its type on the right.
    pub fn with(&self, op: Op, x: ValueId, value: f64) -> ValueId {
        self.op(op, [x, self.like(x, value)])
    }

    /// For a size that is not negative, and a positive divisor.
    pub fn ceil_div(&self, size: ValueId, divisor: ValueId) -> ValueId {
        self.div(self.with(Op::Sub, self.add(size, divisor), 1.0), divisor)
    }

    /// Where, which runtimes lack for booleans.
    pub fn choose(&self, condition: ValueId, yes: ValueId, no: ValueId) -> ValueId {
        if self.dtype(yes) != Some(DType::Bool) {
            return self.op(Op::Where, [condition, yes, no]);
        }
        self.op(
            Op::Or,
            [self.op(Op::And, [condition, yes]), self.op(Op::And, [self.op(Op::Not, [condition]), no])],
        )
    }

    /// Here a size of 0 is 0, and one may be -1.
    pub fn reshape_to(&self, x: ValueId, sizes: &[ValueId]) -> ValueId {
        let may_be_empty = sizes.iter().any(|&size| self.fact(size).range.contains(0));
        let has_rest = sizes.iter().any(|&size| self.known(size) == Some(-1));
        self.op_with(
            Op::Reshape,
            [x, self.vector(sizes)],
            (may_be_empty && !has_rest).then(|| ("allowzero", 1.into())),
        )
    }

    /// Broadcasts `x` with `other`.
    pub fn expand_as(&self, x: ValueId, other: ValueId) -> ValueId {
        self.op(Op::Expand, [x, self.op(Op::Shape, [other])])
    }

    /// Appends axes of size 1.
    pub fn with_trailing_axes(&self, x: ValueId, count: i64) -> ValueId {
        if count > 0 { self.unsqueeze(x, &(-count..0).collect::<Vec<_>>()) } else { x }
    }

    pub fn between(&self, x: ValueId, axis: i64, start: ValueId, end: ValueId) -> ValueId {
        self.op(Op::Slice, [x, self.vector(&[start]), self.vector(&[end]), self.ints(&[axis])])
    }

    pub fn gather(&self, x: ValueId, axis: i64, indices: ValueId) -> ValueId {
        self.op_with(Op::Gather, [x, indices], [("axis", axis.into())])
    }

    pub fn iota(&self, count: ValueId) -> ValueId {
        self.count_to(count, DType::I64)
    }

    pub fn swap_axes(&self, x: ValueId, a: i64, b: i64) -> Outcome<ValueId> {
        let rank = self.rank_of(x)?;
        let mut order: Vec<_> = (0..rank).collect();
        let index =
            |axis| crate::operators::axis_index(axis, rank as usize).ok_or("a tensor with too few axes");
        order.swap(index(a)?, index(b)?);
        Ok(self.transpose(x, &order))
    }

    /// Undoes a transposition by `order`.
    pub fn untranspose(&self, x: ValueId, order: &[i64]) -> ValueId {
        let mut inverse: Vec<_> = (0..order.len() as i64).collect();
        inverse.sort_by_key(|&axis| order[axis as usize]);
        self.transpose(x, &inverse)
    }

    /// The nodes that `write` adds, with the values that it returns as the outputs.
    pub fn subgraph(
        &self,
        inputs: Vec<ValueId>,
        write: impl FnOnce() -> Outcome<Vec<ValueId>>,
    ) -> Outcome<Graph> {
        let (outputs, nodes) = self.aside(write);
        let declared =
            |id| Some(Type::tensor(self.dtype(id)?, vec![Extent::Unknown; self.rank(id)? as usize]));
        inputs
            .iter()
            .filter_map(|&id| Some((id, declared(id)?)))
            .for_each(|(id, declared)| self.declare(id, declared));
        let output =
            |value| Output { name: self.values()[value].name.clone(), value, declared: declared(value) };
        Ok(Graph { name: "body".into(), inputs, nodes, outputs: outputs?.into_iter().map(output).collect() })
    }

    /// Keeps the nodes that `write` adds out of the graph.
    pub fn aside<T>(&self, write: impl FnOnce() -> T) -> (T, Vec<Node>) {
        let outer = self.take_nodes();
        (write(), self.replace_nodes(outer))
    }

    /// A tensor of these sizes with one scalar everywhere.
    pub fn filled(&self, scalar: ValueId, sizes: &[ValueId]) -> ValueId {
        self.op(Op::Expand, [scalar, self.vector(sizes)])
    }

    /// An operator with operands that may be left out, and `N` results.
    pub fn node<'n, const N: usize>(
        &self,
        op: Op,
        inputs: &[Option<ValueId>],
        attributes: impl IntoIterator<Item = (&'n str, Attribute)>,
    ) -> [ValueId; N] {
        let results = [(); N].map(|()| self.value(op.name()));
        let given = inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        let node =
            Node { inputs: inputs[..given].into(), outputs: results.map(Some).into(), ..Node::bare(op) };
        self.push(attributes.into_iter().fold(node, |node, (name, attribute)| node.with(name, attribute)));
        results
    }
}

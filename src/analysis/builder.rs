//! Writes new nodes, and knows the facts of their results at once.

use std::cell::{Ref, RefCell};
use std::rc::Rc;

use super::{Analysis, Dim, Fact};
use crate::graph::{Attribute, DType, Node, Op, Tensor, ValueId, Values};

/// Its methods take `&self`, so that calls nest like the formula that they spell.
pub struct Builder<'a> {
    values: RefCell<&'a mut Values>,
    analysis: RefCell<Analysis>,
    nodes: RefCell<Vec<Node>>,
    scope: RefCell<String>,
}

impl<'a> Builder<'a> {
    pub fn new(values: &'a mut Values, analysis: Analysis) -> Self {
        Self {
            values: values.into(),
            analysis: analysis.into(),
            nodes: RefCell::default(),
            scope: RefCell::default(),
        }
    }

    /// Names what follows after something that the user knows, so that diagnostics point to it.
    pub fn enter(&self, scope: &str) {
        scope.clone_into(&mut self.scope.borrow_mut());
    }

    /// The nodes that were added since the last call.
    pub fn take_nodes(&self) -> Vec<Node> {
        self.nodes.take()
    }

    /// Exchanges the nodes so far for others that were taken from this builder.
    pub fn replace_nodes(&self, nodes: Vec<Node>) -> Vec<Node> {
        self.nodes.replace(nodes)
    }

    /// Puts back nodes that were taken from this builder.
    pub fn extend(&self, nodes: Vec<Node>) {
        self.nodes.borrow_mut().extend(nodes);
    }

    pub fn values(&self) -> Ref<'_, Values> {
        Ref::map(self.values.borrow(), |values| &**values)
    }

    pub fn analysis(&self) -> Ref<'_, Analysis> {
        self.analysis.borrow()
    }

    pub fn into_analysis(self) -> Analysis {
        self.analysis.into_inner()
    }

    pub fn fact(&self, id: ValueId) -> Rc<Fact> {
        self.analysis.borrow().shared_fact(id).clone()
    }

    /// The value's tensor, if it is a constant.
    pub fn tensor(&self, id: ValueId) -> Option<Tensor> {
        self.values().constant(id).cloned()
    }

    pub fn dtype(&self, id: ValueId) -> Option<DType> {
        self.analysis.borrow().fact(id).dtype
    }

    pub fn rank(&self, id: ValueId) -> Option<i64> {
        Some(self.analysis.borrow().fact(id).shape.as_ref()?.len() as i64)
    }

    /// The size of an axis, if it is the same on every run.
    pub fn known_size(&self, id: ValueId, axis: i64) -> Option<i64> {
        let analysis = self.analysis.borrow();
        let shape = analysis.fact(id).shape.as_ref()?;
        shape[crate::operators::axis_index(axis, shape.len())?].known()?.try_into().ok()
    }

    /// The first result that is certain to fail, and why.
    pub fn fault(&self) -> Option<String> {
        let analysis = self.analysis.borrow();
        analysis.fault.as_ref().map(|super::Fault(id, why)| format!("`{}`: {why}", self.values()[*id].name))
    }

    /// A value that is yet to be defined.
    pub fn value(&self, role: &str) -> ValueId {
        self.values.borrow_mut().add(format!("{}/{role}", self.scope.borrow()))
    }

    /// The input of a subgraph, of which only the type and shape are known.
    pub fn placeholder(&self, dtype: DType, shape: Vec<Dim>) -> ValueId {
        let id = self.value("input");
        self.analysis.borrow_mut().set(id, Fact::of_type(Some(dtype), Some(shape)), &self.values());
        id
    }

    pub fn declare(&self, id: ValueId, declared: crate::graph::Type) {
        self.values.borrow_mut()[id].declared = Some(declared);
    }

    pub fn push(&self, node: Node) {
        self.infer(&node);
        self.nodes.borrow_mut().push(node);
    }

    /// Works out the facts of a node's results, without adding it.
    pub fn infer(&self, node: &Node) {
        self.analysis.borrow_mut().infer(node, &self.values());
    }

    /// Takes note of a constant that no node has read yet.
    pub fn learn(&self, id: ValueId) {
        self.analysis.borrow_mut().learn(id, &self.values());
    }

    pub fn op(&self, op: Op, inputs: impl IntoIterator<Item = ValueId>) -> ValueId {
        self.op_with(op, inputs, [])
    }

    pub fn op_with<'n>(
        &self,
        op: Op,
        inputs: impl IntoIterator<Item = ValueId>,
        attributes: impl IntoIterator<Item = (&'n str, Attribute)>,
    ) -> ValueId {
        let result = self.value(op.name());
        let node = Node::new(op, inputs, result);
        self.push(attributes.into_iter().fold(node, |node, (name, attribute)| node.with(name, attribute)));
        result
    }

    /// Adds a node with new values in the place of its results, also of those that it left out.
    pub fn all_results(&self, node: Node) -> Vec<ValueId> {
        let results: Vec<_> = node.outputs.iter().map(|_| self.value(node.op.name())).collect();
        self.push(Node { outputs: results.iter().copied().map(Some).collect(), ..node });
        results
    }

    pub fn constant(&self, tensor: Tensor) -> ValueId {
        self.named_constant(&format!("{}/constant", self.scope.borrow()), tensor)
    }

    pub fn named_constant(&self, name: &str, tensor: Tensor) -> ValueId {
        let id = self.values.borrow_mut().add_constant(name, tensor);
        self.learn(id);
        id
    }

    /// A constant that is named after the value that it derives from.
    pub fn derive_constant(&self, from: ValueId, suffix: &str, tensor: Tensor) -> ValueId {
        let id = self.values.borrow_mut().derive_constant(from, suffix, tensor);
        self.learn(id);
        id
    }

    /// Turns a node's result into a constant of the same name. The node must then be dropped.
    pub fn make_constant(&self, id: ValueId, tensor: Tensor) {
        let value = &mut self.values.borrow_mut()[id];
        (value.constant, value.declared) = (Some(tensor), None);
        self.analysis.borrow_mut().forget(id);
    }

    /// A scalar of any numeric type.
    pub fn number(&self, dtype: DType, value: f64) -> ValueId {
        self.constant(match dtype.is_float() {
            true => Tensor::from_floats(dtype, vec![], [value]),
            false => Tensor::scalar(dtype, value as i128),
        })
    }

    /// An INT64 vector.
    pub fn ints(&self, values: &[i64]) -> ValueId {
        self.constant(Tensor::vector(values))
    }

    pub fn cast(&self, id: ValueId, to: DType) -> ValueId {
        if self.fact(id).is(to) { id } else { self.op_with(Op::Cast, [id], [("to", to.code().into())]) }
    }

    /// The size of an axis, as an INT64 scalar.
    pub fn size(&self, id: ValueId, axis: i64) -> ValueId {
        self.op(Op::Gather, [self.op(Op::Shape, [id]), self.number(DType::I64, axis as f64)])
    }

    /// `0, 1, ...` up to a scalar.
    pub fn count_to(&self, end: ValueId, dtype: DType) -> ValueId {
        self.op(Op::Range, [self.number(dtype, 0.0), self.cast(end, dtype), self.number(dtype, 1.0)])
    }

    pub fn concat(&self, parts: impl IntoIterator<Item = ValueId>, axis: i64) -> ValueId {
        self.op_with(Op::Concat, parts, [("axis", axis.into())])
    }

    pub fn transpose(&self, id: ValueId, perm: &[i64]) -> ValueId {
        self.op_with(Op::Transpose, [id], [("perm", perm.into())])
    }

    /// A 0 in `shape` keeps that axis's size.
    pub fn reshape(&self, id: ValueId, shape: &[i64]) -> ValueId {
        self.op(Op::Reshape, [id, self.ints(shape)])
    }

    pub fn slice(&self, id: ValueId, axis: i64, range: std::ops::Range<i64>) -> ValueId {
        self.op(Op::Slice, [id, self.ints(&[range.start]), self.ints(&[range.end]), self.ints(&[axis])])
    }

    pub fn unsqueeze(&self, id: ValueId, axes: &[i64]) -> ValueId {
        self.op(Op::Unsqueeze, [id, self.ints(axes)])
    }

    pub fn squeeze(&self, id: ValueId, axes: &[i64]) -> ValueId {
        if axes.is_empty() { id } else { self.op(Op::Squeeze, [id, self.ints(axes)]) }
    }

    pub fn split(&self, id: ValueId, axis: i64, sizes: &[i64]) -> Vec<ValueId> {
        let parts: Vec<_> = sizes.iter().map(|_| self.value("part")).collect();
        let (inputs, outputs) =
            (vec![Some(id), Some(self.ints(sizes))], parts.iter().copied().map(Some).collect());
        self.push(Node { inputs, outputs, ..Node::bare(Op::Split) }.with("axis", axis.into()));
        parts
    }

    /// One of the Reduce operators.
    pub fn reduce(&self, op: Op, id: ValueId, axes: &[i64], keeps_axes: bool) -> ValueId {
        self.op_with(op, [id, self.ints(axes)], [("keepdims", i64::from(keeps_axes).into())])
    }
}

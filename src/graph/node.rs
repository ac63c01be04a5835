//! Nodes and their attributes.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{Graph, Omitted, Op, Operand, Tensor, ValueId, Values};

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub name: String,
    pub op: Op,
    /// `None` stands for an optional operand that is left out.
    pub inputs: Vec<Option<ValueId>>,
    pub outputs: Vec<Option<ValueId>>,
    pub attributes: BTreeMap<String, Attribute>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Attribute {
    Int(i64),
    Float(f32),
    String(Bytes),
    Tensor(Tensor),
    Graph(Graph),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Strings(Vec<Bytes>),
    Tensors(Vec<Tensor>),
    Graphs(Vec<Graph>),
    /// A type or a sparse tensor, carried through in its ONNX encoding.
    Foreign(Bytes),
}

impl Node {
    /// A node without operands and results.
    pub fn bare(op: Op) -> Self {
        Self { name: String::new(), op, inputs: vec![], outputs: vec![], attributes: BTreeMap::new() }
    }

    pub fn new(op: Op, inputs: impl IntoIterator<Item = ValueId>, output: ValueId) -> Self {
        Self { inputs: inputs.into_iter().map(Some).collect(), outputs: vec![Some(output)], ..Self::bare(op) }
    }

    pub fn cast(input: ValueId, to: super::DType, output: ValueId) -> Self {
        Self::new(Op::Cast, [input], output).with("to", Attribute::Int(to.code()))
    }

    pub fn with(mut self, name: &str, attribute: Attribute) -> Self {
        self.attributes.insert(name.into(), attribute);
        self
    }

    pub fn with_input(mut self, index: usize, value: impl Into<Option<ValueId>>) -> Self {
        self.set_input(index, value);
        self
    }

    /// Any operands that are missing before it count as left out.
    pub fn set_input(&mut self, index: usize, value: impl Into<Option<ValueId>>) {
        self.inputs.resize(self.inputs.len().max(index + 1), None);
        self.inputs[index] = value.into();
    }

    pub fn without(mut self, name: &str) -> Self {
        self.attributes.remove(name);
        self
    }

    pub fn input(&self, index: usize) -> Option<ValueId> {
        *self.inputs.get(index)?
    }

    pub fn output(&self, index: usize) -> Option<ValueId> {
        *self.outputs.get(index)?
    }

    pub fn operands(&self) -> impl Iterator<Item = ValueId> + Clone + '_ {
        self.inputs.iter().flatten().copied()
    }

    pub fn results(&self) -> impl Iterator<Item = ValueId> + Clone + '_ {
        self.outputs.iter().flatten().copied()
    }

    /// The operand whose type the table's row lists: the first of the data, or else the first.
    pub fn data(&self) -> Option<ValueId> {
        let operands = self.op.signature().map_or(&[][..], |signature| &signature.operands);
        self.input(operands.iter().position(|&operand| operand == Operand::Data).unwrap_or(0))
    }

    /// The node's own, or else its operator's default. The typed forms below go by this.
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.get(name).or_else(|| match self.op.row().attribute(name)?.omitted.as_ref()? {
            Omitted::Value(default) => Some(default),
            Omitted::Each(_) | Omitted::Advisory => None,
        })
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        match self.attribute(name)? {
            Attribute::Int(value) => Some(*value),
            _ => None,
        }
    }

    pub fn flag(&self, name: &str) -> bool {
        self.int(name).is_some_and(|value| value != 0)
    }

    pub fn ints(&self, name: &str) -> Option<&[i64]> {
        match self.attribute(name)? {
            Attribute::Ints(values) => Some(values),
            _ => None,
        }
    }

    pub fn float(&self, name: &str) -> Option<f32> {
        match self.attribute(name)? {
            Attribute::Float(value) => Some(*value),
            _ => None,
        }
    }

    pub fn string(&self, name: &str) -> Option<&str> {
        match self.attribute(name)? {
            Attribute::String(bytes) => std::str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    pub fn tensor(&self, name: &str) -> Option<&Tensor> {
        match self.attribute(name)? {
            Attribute::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    pub fn graph(&self, name: &str) -> Option<&Graph> {
        self.attributes.get(name)?.graphs().first()
    }

    pub fn graph_mut(&mut self, name: &str) -> Option<&mut Graph> {
        self.attributes.get_mut(name)?.graphs_mut().first_mut()
    }

    pub fn subgraphs(&self) -> impl Iterator<Item = &Graph> {
        self.attributes.values().flat_map(Attribute::graphs)
    }

    pub fn subgraphs_mut(&mut self) -> impl Iterator<Item = &mut Graph> {
        self.attributes.values_mut().flat_map(Attribute::graphs_mut)
    }

    /// Visits every use of a value by this node, those inside its subgraphs included.
    pub fn for_each_use(&self, visit: &mut impl FnMut(ValueId)) {
        self.operands().for_each(&mut *visit);
        self.subgraphs().for_each(|graph| graph.for_each_use(visit));
    }

    /// What a user knows the node by. Exporters may leave nodes unnamed, but not their results.
    pub fn label<'a>(&'a self, values: &'a Values) -> &'a str {
        self.results().next().filter(|_| self.name.is_empty()).map_or(&self.name, |id| &values[id].name)
    }

    /// The node as a diagnostic names it.
    pub fn describe(&self, values: &Values) -> String {
        format!("{} `{}`", self.op.name(), self.label(values))
    }
}

impl From<i64> for Attribute {
    fn from(value: i64) -> Self {
        Self::Int(value)
    }
}

impl From<f64> for Attribute {
    fn from(value: f64) -> Self {
        Self::Float(value as f32)
    }
}

impl From<Vec<i64>> for Attribute {
    fn from(values: Vec<i64>) -> Self {
        Self::Ints(values)
    }
}

impl From<&[i64]> for Attribute {
    fn from(values: &[i64]) -> Self {
        Self::Ints(values.into())
    }
}

impl From<&str> for Attribute {
    fn from(word: &str) -> Self {
        Self::String(Bytes::copy_from_slice(word.as_bytes()))
    }
}

impl Attribute {
    pub fn graphs(&self) -> &[Graph] {
        match self {
            Self::Graph(graph) => std::slice::from_ref(graph),
            Self::Graphs(graphs) => graphs,
            _ => &[],
        }
    }

    fn graphs_mut(&mut self) -> &mut [Graph] {
        match self {
            Self::Graph(graph) => std::slice::from_mut(graph),
            Self::Graphs(graphs) => graphs,
            _ => &mut [],
        }
    }
}

//! Models, graphs and the table of values.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

use super::{Node, Op, Tensor, Type};

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub ir_version: i64,
    /// The version of each operator domain. ONNX's own has the empty name.
    pub opsets: BTreeMap<String, i64>,
    pub values: Values,
    pub graph: Graph,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    pub name: String,
    pub inputs: Vec<ValueId>,
    /// Every value is defined before it is used.
    pub nodes: Vec<Node>,
    pub outputs: Vec<Output>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub name: String,
    pub value: ValueId,
    pub declared: Option<Type>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(u32);

#[derive(Clone, Debug)]
pub struct Value {
    /// Need not be unique; see [`super::Names`].
    pub name: String,
    pub declared: Option<Type>,
    pub constant: Option<Tensor>,
}

#[derive(Clone, Debug, Default)]
pub struct Values(Vec<Value>);

impl Model {
    /// The opset in which the model is to be written. Its nodes have the form of the newest; see `opsets`.
    pub fn opset(&self) -> i64 {
        self.opsets.get("").copied().unwrap_or_default()
    }

    pub fn inputs(&self) -> impl Iterator<Item = (ValueId, &Value)> {
        self.graph.inputs.iter().map(|&id| (id, &self.values[id]))
    }

    /// The constants in use, in order of first use.
    pub fn constants(&self) -> Vec<(ValueId, &Tensor)> {
        let mut seen = vec![false; self.values.len()];
        let mut constants = vec![];
        self.graph.for_each_use(&mut |id| {
            if let Some(tensor) = self.values.constant(id)
                && !std::mem::replace(&mut seen[id.index()], true)
            {
                constants.push((id, tensor));
            }
        });
        constants
    }
}

impl Graph {
    /// Visits every node, each before those of its subgraphs.
    pub fn for_each_node<'a>(&'a self, visit: &mut impl FnMut(&'a Node)) {
        for node in &self.nodes {
            visit(node);
            node.subgraphs().for_each(|graph| graph.for_each_node(visit));
        }
    }

    /// Every node, each before those of its subgraphs.
    pub fn all_nodes(&self) -> Vec<&Node> {
        let mut nodes = vec![];
        self.for_each_node(&mut |node| nodes.push(node));
        nodes
    }

    /// How many nodes use each operator, in subgraphs too.
    pub fn operator_counts(&self) -> BTreeMap<String, usize> {
        let mut counts = FxHashMap::<Op, usize>::default();
        self.for_each_node(&mut |node| *counts.entry(node.op).or_default() += 1);
        counts.into_iter().map(|(op, count)| (op.to_string(), count)).collect()
    }

    /// Every value that is not a constant, in order of definition.
    pub fn definitions(&self) -> Vec<ValueId> {
        let mut defined = self.inputs.clone();
        for node in &self.nodes {
            defined.extend(node.subgraphs().flat_map(Graph::definitions));
            defined.extend(node.results());
        }
        defined
    }

    pub fn producers(&self) -> FxHashMap<ValueId, &Node> {
        self.all_nodes().into_iter().flat_map(|node| node.results().map(move |id| (id, node))).collect()
    }

    /// The value that this one is a copy of. A file cannot pass an input on without an Identity.
    pub fn original(&self, id: ValueId) -> ValueId {
        let copies = self.nodes.iter().rev().filter(|node| node.op == Op::Identity);
        copies.fold(id, |id, copy| copy.input(0).filter(|_| copy.output(0) == Some(id)).unwrap_or(id))
    }

    /// The nodes that have each value as an operand.
    pub fn consumers(&self) -> FxHashMap<ValueId, Vec<&Node>> {
        let mut consumers = FxHashMap::<_, Vec<_>>::default();
        self.for_each_node(&mut |node| {
            node.operands().for_each(|id| consumers.entry(id).or_default().push(node))
        });
        consumers
    }

    pub fn for_each_use(&self, visit: &mut impl FnMut(ValueId)) {
        self.nodes.iter().for_each(|node| node.for_each_use(visit));
        self.outputs.iter().for_each(|output| visit(output.value));
    }

    pub fn use_counts(&self) -> FxHashMap<ValueId, usize> {
        let mut counts = FxHashMap::default();
        self.for_each_use(&mut |id| *counts.entry(id).or_default() += 1);
        counts
    }

    pub fn replace_uses(&mut self, replace: &impl Fn(ValueId) -> ValueId) {
        for node in &mut self.nodes {
            node.inputs.iter_mut().flatten().for_each(|id| *id = replace(*id));
            node.subgraphs_mut().for_each(|graph| graph.replace_uses(replace));
        }
        self.outputs.iter_mut().for_each(|output| output.value = replace(output.value));
    }
}

impl ValueId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Values {
    pub fn add(&mut self, name: impl Into<String>) -> ValueId {
        self.0.push(Value { name: name.into(), declared: None, constant: None });
        ValueId(u32::try_from(self.0.len() - 1).expect("fewer than 2^32 values"))
    }

    pub fn add_constant(&mut self, name: impl Into<String>, tensor: Tensor) -> ValueId {
        let id = self.add(name);
        self[id].constant = Some(tensor);
        id
    }

    /// A new value, named after the one that it derives from.
    pub fn derive(&mut self, from: ValueId, suffix: &str) -> ValueId {
        self.add(format!("{}_{suffix}", self[from].name))
    }

    pub fn derive_constant(&mut self, from: ValueId, suffix: &str, tensor: Tensor) -> ValueId {
        self.add_constant(format!("{}_{suffix}", self[from].name), tensor)
    }

    pub fn constant(&self, id: ValueId) -> Option<&Tensor> {
        self[id].constant.as_ref()
    }

    /// Those that are no longer used too.
    pub fn iter(&self) -> impl Iterator<Item = &Value> {
        self.0.iter()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

impl Index<ValueId> for Values {
    type Output = Value;

    fn index(&self, id: ValueId) -> &Value {
        &self.0[id.index()]
    }
}

impl IndexMut<ValueId> for Values {
    fn index_mut(&mut self, id: ValueId) -> &mut Value {
        &mut self.0[id.index()]
    }
}

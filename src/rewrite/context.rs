//! What a rule can see of the graph around its node.

use std::ops::Deref;

use rustc_hash::FxHashSet;

use crate::analysis::Builder;
use crate::graph::{ByValue, Graph, Node, Op, ValueId};

/// A [`Builder`] that also knows the nodes before the current one.
pub struct Context<'a> {
    pub(super) builder: Builder<'a>,
    /// Never too low. It may be too high, since nodes that die are only removed afterwards.
    pub(super) uses: ByValue<usize>,
    outputs: FxHashSet<ValueId>,
    /// The graphs around the current node, from the outermost in.
    open: Vec<OpenGraph>,
    /// For each visible result, its graph's place in `open` and its node's place there.
    places: ByValue<Option<(usize, usize)>>,
}

struct OpenGraph {
    inputs: Vec<ValueId>,
    /// Those that no rule has replaced, so far.
    nodes: Vec<Node>,
}

impl<'a> Context<'a> {
    pub(super) fn new(builder: Builder<'a>, graph: &Graph) -> Self {
        let outputs = graph.outputs.iter().map(|output| output.value).collect();
        let mut uses = ByValue::default();
        graph.for_each_use(&mut |id| uses[id] += 1);
        Self { builder, uses, outputs, open: vec![], places: ByValue::default() }
    }

    /// `None` for an input, a constant, and a result that is not visible from the current node.
    pub fn producer(&self, id: ValueId) -> Option<&Node> {
        let (graph, index) = self.places[id]?;
        Some(&self.open[graph].nodes[index])
    }

    /// The producer, if it has this operator.
    pub fn made_by(&self, id: ValueId, op: Op) -> Option<&Node> {
        self.producer(id).filter(|node| node.op == op)
    }

    /// At least how often the value is used.
    pub fn use_count(&self, id: ValueId) -> usize {
        self.uses[id]
    }

    /// Whether the model gives out this value, which no rule has written.
    pub fn is_output(&self, id: ValueId) -> bool {
        self.outputs.contains(&id)
    }

    pub fn is_in_subgraph(&self) -> bool {
        self.open.len() > 1
    }

    /// The inputs of all graphs around the current node.
    pub fn visible_inputs(&self) -> impl Iterator<Item = ValueId> {
        self.open.iter().flat_map(|graph| &graph.inputs).copied()
    }

    pub(super) fn open_graph(&mut self, inputs: &[ValueId]) {
        self.open.push(OpenGraph { inputs: inputs.into(), nodes: vec![] });
    }

    pub(super) fn keep(&mut self, node: Node) {
        let depth = self.open.len() - 1;
        let nodes = &mut self.open[depth].nodes;
        node.results().for_each(|id| self.places[id] = Some((depth, nodes.len())));
        nodes.push(node);
    }

    pub(super) fn close_graph(&mut self) -> Vec<Node> {
        let nodes = self.open.pop().expect("a graph is open").nodes;
        for id in nodes.iter().flat_map(Node::results) {
            self.places[id] = None;
        }
        nodes
    }
}

impl<'a> Deref for Context<'a> {
    type Target = Builder<'a>;

    fn deref(&self) -> &Builder<'a> {
        &self.builder
    }
}

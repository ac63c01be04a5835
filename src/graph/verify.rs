//! The structural invariants that every pass may assume and must keep:
//!
//! - A value is a constant, or is defined exactly once, as a graph's input or a node's result.
//! - A use follows its definition, in the same graph or one nested in it.
//! - If, Loop and Scan agree with their subgraphs on the number of inputs and outputs.

use super::{ByValue, Graph, Model, Node, Op, ValueId, Values};

/// Every broken invariant, in order.
pub fn verify(model: &Model) -> Vec<String> {
    let (defined, visible) = Default::default();
    let mut verifier = Verifier { values: &model.values, defined, visible, faults: vec![] };
    verifier.graph(&model.graph);
    verifier.faults
}

struct Verifier<'a> {
    values: &'a Values,
    defined: ByValue<bool>,
    visible: ByValue<bool>,
    faults: Vec<String>,
}

impl Verifier<'_> {
    fn graph(&mut self, graph: &Graph) {
        graph.inputs.iter().for_each(|&id| self.define(id));
        for node in &graph.nodes {
            node.operands().for_each(|id| self.require(id));
            node.subgraphs().for_each(|subgraph| self.graph(subgraph));
            node.results().for_each(|id| self.define(id));
            if !agrees_with_subgraphs(node) {
                let node = node.describe(self.values);
                self.faults.push(format!("{node} lacks a subgraph with matching inputs and outputs"));
            }
        }
        graph.outputs.iter().for_each(|output| self.require(output.value));
        for id in graph.inputs.iter().copied().chain(graph.nodes.iter().flat_map(Node::results)) {
            self.visible[id] = false;
        }
    }

    fn define(&mut self, id: ValueId) {
        if std::mem::replace(&mut self.defined[id], true) || self.values.constant(id).is_some() {
            self.faults.push(format!("`{}` is defined twice", self.values[id].name));
        }
        self.visible[id] = true;
    }

    fn require(&mut self, id: ValueId) {
        if !self.visible[id] && self.values.constant(id).is_none() {
            self.faults.push(format!("`{}` is used where it is not defined", self.values[id].name));
        }
    }
}

fn agrees_with_subgraphs(node: &Node) -> bool {
    let (inputs, outputs) = (node.inputs.len(), node.outputs.len());
    match node.op {
        Op::If => ["then_branch", "else_branch"].iter().all(|name| {
            node.graph(name).is_some_and(|branch| branch.inputs.is_empty() && branch.outputs.len() == outputs)
        }),
        Op::Loop => node.graph("body").is_some_and(|body| {
            let carried = inputs.saturating_sub(2);
            body.inputs.len() == carried + 2 && body.outputs.len() == outputs + 1 && outputs >= carried
        }),
        Op::Scan => node.graph("body").is_some_and(|body| {
            let scanned = node.int("num_scan_inputs").and_then(|count| usize::try_from(count).ok());
            let states = scanned.and_then(|scanned| body.inputs.len().checked_sub(scanned));
            body.inputs.len() <= inputs
                && body.outputs.len() == outputs
                && states.is_some_and(|n| n <= outputs)
        }),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::text::parse;

    const CHAIN: &str = "input x: float32[2]\n a = Relu(x)\n b = Neg(a)\n output b";

    #[test]
    fn use_before_definition() {
        let mut model = parse(CHAIN).unwrap();
        assert!(verify(&model).is_empty());
        model.graph.nodes.reverse();
        assert_eq!(verify(&model), ["`a` is used where it is not defined"]);
    }

    #[test]
    fn second_definition() {
        let mut model = parse(CHAIN).unwrap();
        model.graph.nodes.push(model.graph.nodes[0].clone());
        assert_eq!(verify(&model), ["`a` is defined twice"]);
    }

    #[test]
    fn value_that_escapes_its_branch() {
        let text =
            "input c: bool[]\n y = If(c) then_branch={ a = Not(c)\n output a } else_branch={}\n output a";
        let faults = verify(&parse(text).unwrap());
        assert_eq!(faults.len(), 2);
        assert!(faults[0].contains("If `y` lacks a subgraph") && faults[1].contains("`a` is used"));
    }
}

//! Of a branch's outputs, TensorRT 8 only takes those that no other layer reads, and in the order in
//! which they are computed. It finds them and their layers by a prefix of the name.

use crate::graph::{Graph, Model, Node, Op, Values};
use crate::passes::{Contract, Fault, verify_after};

/// Ends each branch in one Identity for each output, and numbers its nodes so that no name starts
/// with another. Any other pass would undo that, so this comes last.
pub fn spell_out_branches(model: &mut Model, target: &Contract) {
    if target.has_fault(Fault::BranchOutputsByName) {
        visit(&mut model.graph, &mut model.values, false, &mut 0);
        verify_after("spelling out branches", model);
    }
}

fn visit(graph: &mut Graph, values: &mut Values, is_in_branch: bool, numbered: &mut usize) {
    for node in &mut graph.nodes {
        if is_in_branch {
            *numbered += 1;
            node.name = format!("[{numbered}] {}", node.label(values));
        }
        let is_if = node.op == Op::If;
        for subgraph in node.subgraphs_mut() {
            if is_if {
                end_in_identities(subgraph, values);
            }
            visit(subgraph, values, is_in_branch || is_if, numbered);
        }
    }
}

fn end_in_identities(branch: &mut Graph, values: &mut Values) {
    for output in &mut branch.outputs {
        let exit = values.derive(output.value, "exit");
        branch.nodes.push(Node::new(Op::Identity, [output.value], exit));
        output.value = exit;
    }
}

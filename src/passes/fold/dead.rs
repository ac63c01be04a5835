//! Removes nodes whose results nothing needs. Inputs stay, used or not.

use crate::graph::{Graph, Model};

pub fn remove_dead(model: &mut Model) {
    sweep(&mut model.graph, &mut vec![false; model.values.len()]);
}

fn sweep(graph: &mut Graph, live: &mut [bool]) {
    graph.outputs.iter().for_each(|output| live[output.value.index()] = true);
    graph.nodes.reverse();
    graph.nodes.retain_mut(|node| {
        let is_live = node.results().any(|id| live[id.index()]);
        if is_live {
            node.operands().for_each(|id| live[id.index()] = true);
            node.subgraphs_mut().for_each(|subgraph| sweep(subgraph, live));
        }
        is_live
    });
    graph.nodes.reverse();
}

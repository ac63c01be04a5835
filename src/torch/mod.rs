//! PyTorch's two archives to the IR, with no libtorch and no Python.
//!
//! `script` reads TorchScript and `export` reads `.pt2`. Both run the model on inputs whose values and
//! dynamic sizes are unknown: whatever does not depend on them is computed now, and `aten` turns the
//! rest into nodes. `machine` is the state that they share.

mod archive;
mod aten;
mod export;
mod machine;
mod outputs;
mod refusals;
mod script;

pub use archive::Archive;
pub use export::Export;

use crate::graph::{Graph, Model, Values};

/// The first that has Gelu. Lower takes it down for older targets.
const OPSET: i64 = 20;
const IR_VERSION: i64 = 9;

fn new_model() -> Model {
    Model { ir_version: IR_VERSION, opsets: [(String::new(), OPSET)].into(), ..Model::default() }
}

/// Values are named after their module, but an output will lose that name.
fn name_nodes(graph: &mut Graph, values: &Values) {
    for node in &mut graph.nodes {
        node.name = node.label(values).to_owned();
        node.subgraphs_mut().for_each(|subgraph| name_nodes(subgraph, values));
    }
}

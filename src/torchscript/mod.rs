//! TorchScript to the IR, with no libtorch and no Python.
//!
//! `archive` gives the module's data and its code, which `syntax` parses. `interpreter` runs
//! `forward` on inputs whose values and dynamic sizes are unknown: whatever does not depend on them
//! is computed now, and `operators` turns the rest into nodes. `machine` is the state that they share.

mod archive;
mod inputs;
mod interpreter;
mod machine;
mod operators;
mod outputs;
mod syntax;

pub use archive::Archive;

use crate::analysis::{Analysis, Builder};
use crate::diagnostic::{self, Error, Result, Warning};
use crate::graph::{Graph, Model, Values};
use crate::profile::Shapes;
use archive::Code;
use inputs::Inputs;
use interpreter::Interpreter;
use machine::Machine;

/// The first that has Gelu. Lower takes it down for older targets.
const OPSET: i64 = 20;
const IR_VERSION: i64 = 9;

impl Archive {
    /// The graph is only right for `shapes`, since branches on sizes are decided by their bounds.
    /// It has dead nodes.
    pub fn to_model(&self, shapes: &Shapes, warnings: &mut Vec<Warning>) -> Result<Model> {
        let (code, program) = (Code::of(self), self.program()?);
        let forward = code
            .method(&program.root_class()?, "forward")
            .map_err(|cause| Error::refused(diagnostic::Code::MalformedModel, cause))?
            .ok_or_else(|| {
                Error::refused(diagnostic::Code::UnsupportedCode, "the module has no `forward`")
                    .hint("save a module whose forward calls the method that you need")
            })?;
        let mut model =
            Model { ir_version: IR_VERSION, opsets: [(String::new(), OPSET)].into(), ..Model::default() };
        let inputs = Inputs::declare(&mut model, &forward, &self.examples(), shapes, warnings)?;

        let analysis = Analysis::of_inputs(&model, &inputs.envelope);
        let taken = model.inputs().map(|(_, input)| input.name.clone()).collect();
        let machine = Machine::new(Builder::new(&mut model.values, analysis), self.version()?);
        let result = Interpreter::run(&machine, &code, &program, &forward, inputs.arguments(&machine))?;
        model.graph.outputs = outputs::flatten(&machine, &result, taken)?;
        model.graph.nodes = machine.take_nodes();
        warnings.extend(machine.into_warnings());
        name_nodes(&mut model.graph, &model.values);
        Ok(model)
    }
}

/// Values are named after their module, but an output will lose that name.
fn name_nodes(graph: &mut Graph, values: &Values) {
    for node in &mut graph.nodes {
        node.name = node.label(values).to_owned();
        node.subgraphs_mut().for_each(|subgraph| name_nodes(subgraph, values));
    }
}

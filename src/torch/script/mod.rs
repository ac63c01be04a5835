//! TorchScript: a module's data, and its code, which `syntax` parses and `interpreter` runs.

mod code;
mod inputs;
mod interpreter;
mod syntax;

use super::machine::Machine;
use super::{Archive, name_nodes, new_model, outputs};
use crate::analysis::{Analysis, Builder};
use crate::diagnostic::{self, Error, Result, Warning};
use crate::graph::Model;
use crate::profile::Shapes;
use code::Code;
use inputs::Inputs;
use interpreter::Interpreter;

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
        let mut model = new_model();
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

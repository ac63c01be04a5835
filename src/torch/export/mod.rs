//! A `.pt2` archive of `torch.export`: a graph of ATen's operators in JSON, beside its weights.
//!
//! `files` finds the parts, and `program` is the JSON. `inputs` and `sizes` settle what the graph takes,
//! and `nodes` runs it.

mod control;
mod files;
mod formula;
mod inputs;
mod nodes;
mod numbers;
mod program;
mod sizes;
mod tree;

use rustc_hash::FxHashMap;

use super::machine::{Layout, Machine, Value};
use super::{Archive, name_nodes, new_model, outputs};
use crate::analysis::{Analysis, Builder};
use crate::data::Sample;
use crate::diagnostic::{Code, Error, Result, Warning};
use crate::graph::{Model, ValueId};
use crate::profile::Shapes;
use files::{Files, Weights, malformed};
use inputs::Inputs;
use nodes::Runner;
use program::{Argument, InputSpec, Module, OutputSpec, Program};

/// Operators mean what they do in the newest TorchScript.
const VERSION_OF_OPERATORS: u32 = 10;

pub struct Export {
    pub archive: Archive,
    program: Program,
}

impl Export {
    pub fn open(archive: Archive) -> Result<Self> {
        Ok(Self { program: Files::of(&archive)?.program()?, archive })
    }

    /// With the archive's own bounds for what `shapes` leaves open.
    pub fn complete(&self, shapes: &Shapes) -> Result<Shapes> {
        Inputs::of(&self.program)?.complete(shapes)
    }

    /// The inputs that the model was exported with, if the archive has them.
    pub fn example(&self) -> Option<Sample> {
        let (tensors, inputs) =
            (Files::of(&self.archive).ok()?.example()?, Inputs::of(&self.program).ok()?.all);
        let names = inputs.iter().map(|input| input.name.to_owned());
        (inputs.len() == tensors.len()).then(|| names.zip(tensors).collect())
    }

    /// The graph is only right for `shapes`, which are complete. It has dead nodes.
    pub fn to_model(&self, shapes: &Shapes, warnings: &mut Vec<Warning>) -> Result<Model> {
        let (module, inputs) = (&self.program.graph_module, Inputs::of(&self.program)?);
        let profiles = inputs.bind(shapes)?;
        inputs.check(&profiles, warnings)?;

        let mut model = new_model();
        inputs.declare(&mut model);
        let analysis = Analysis::of_inputs(&model, &inputs.envelope(&profiles));
        let m = Machine::new(Builder::new(&mut model.values, analysis), VERSION_OF_OPERATORS);
        let arguments = arguments(&m, module, &model.graph.inputs, &Files::of(&self.archive)?.weights()?)?;
        let mut runner = Runner::new(&m, &inputs, inputs.exported_points(&profiles));
        let results = runner.run(&module.graph, arguments.clone()).map(Value::tuple);
        let results = m.items(&runner.refusals.conclude(results, &runner.module)?).unwrap_or_default();

        for (input, argument) in module.graph.inputs.iter().zip(&arguments) {
            if let (Some(name), Value::Tensor(handle)) = (input.name(), argument)
                && inputs.all.iter().any(|input| input.name == name)
                && !model.graph.inputs.contains(&m.peek(*handle))
            {
                m.warn(change_not_kept(name));
            }
        }
        let result = tree::nest(module, user_results(&m, module, results)?);
        model.graph.outputs =
            outputs::flatten(&m, &result, inputs.all.iter().map(|input| input.name.into()).collect())?;
        model.graph.nodes = m.take_nodes();
        warnings.extend(m.into_warnings());
        name_nodes(&mut model.graph, &model.values);
        Ok(model)
    }
}

/// A value for each input of the graph.
fn arguments(m: &Machine, module: &Module, inputs: &[ValueId], weights: &Weights) -> Result<Vec<Value>> {
    let mut users = FxHashMap::<_, usize>::default();
    weights.values().flatten().for_each(|saved| *users.entry(&saved.storage).or_default() += 1);
    let mut inputs = inputs.iter().copied();
    let argument = |(spec, input): (&InputSpec, &Argument)| match (spec, input.name()) {
        (InputSpec::Object(_), _) => Err(Error::refused(
            Code::UnsupportedCode,
            "the model uses an object of a C++ class, or an operator with side effects",
        )),
        (InputSpec::Weight { name }, Some(own)) => {
            let saved = weights.get(name).ok_or_else(|| malformed(format!("it has no weight `{name}`")))?;
            let saved = saved.as_ref().map_err(|fault| {
                Error::refused(Code::MalformedModel, format!("the weight `{name}` {fault}"))
                    .hint("load the real weights as plain tensors, and export again")
            })?;
            let is_complex =
                module.graph.tensor_values.get(own).is_some_and(|meta| meta.dtype.parts().is_some());
            Ok(match is_complex {
                true => Value::Complex(m.named_constant(name, saved.tensor.clone())),
                false => m.weight(name, saved, users[&saved.storage] > 1),
            })
        }
        (InputSpec::UserInput(_), Some(_)) => Ok(match (inputs.next().expect("each was declared"), input) {
            (id, Argument::Number(_)) => Value::Number(id),
            (id, _) => m.tensor(id, Layout::Contiguous),
        }),
        _ => Ok(Value::None),
    };
    module.signature.input_specs.iter().zip(&module.graph.inputs).map(argument).collect()
}

/// Without the new values of what the model changes, which a functional graph gives first.
fn user_results(m: &Machine, module: &Module, results: Vec<Value>) -> Result<Vec<Value>> {
    if results.len() != module.signature.output_specs.len() {
        return Err(malformed("its signature does not match its outputs".into()));
    }
    let mut kept = vec![];
    for (spec, result) in module.signature.output_specs.iter().zip(results) {
        match (spec, result) {
            (OutputSpec::Mutation { name }, _) => m.warn(change_not_kept(name)),
            (OutputSpec::UserOutput(_), Value::Str(_)) => kept.push(Value::None),
            (OutputSpec::UserOutput(_), result) => kept.push(result),
        }
    }
    Ok(kept)
}

fn change_not_kept(name: &str) -> Warning {
    Warning::new(
        Code::StateNotKept,
        format!("the model changes `{name}` in place, but no caller or later run sees that"),
    )
    .hint("return it from `forward` if you need its new value")
}

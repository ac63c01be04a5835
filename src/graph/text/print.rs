//! From the IR to text.

use super::is_word_character;
use crate::diagnostic::join;
use crate::graph::{Attribute, Graph, Model, Names, Node, Tensor, Type, ValueId};

/// The elements of larger tensors are left out.
const MAX_ELEMENTS: usize = 32;

pub fn print(model: &Model) -> String {
    let printer = Printer { model, names: Names::of(model) };
    let opsets = model.opsets.iter().map(|(domain, version)| match domain.as_str() {
        "" => format!("opset {version}"),
        _ => format!("opset {} {version}", word(domain)),
    });
    let constants = (model.constants().into_iter())
        .map(|(id, value)| format!("const {} = {}", printer.name(id), tensor(value)))
        .collect();
    opsets.chain(printer.graph(&model.graph, constants)).map(|line| line + "\n").collect()
}

struct Printer<'a> {
    model: &'a Model,
    names: Names,
}

impl Printer<'_> {
    fn graph(&self, graph: &Graph, constants: Vec<String>) -> Vec<String> {
        let inputs = graph.inputs.iter().map(|&id| format!("input {}", self.definition(id)));
        let is_main = std::ptr::eq(graph, &self.model.graph);
        let outputs = graph.outputs.iter().map(|output| {
            let (name, declared) = (self.name(output.value), annotation(&output.declared));
            match is_main && output.name != self.names.get(output.value) {
                true => format!("output {}{declared} = {name}", word(&output.name)),
                false => format!("output {name}{declared}"),
            }
        });
        inputs.chain(constants).chain(graph.nodes.iter().map(|node| self.node(node))).chain(outputs).collect()
    }

    fn node(&self, node: &Node) -> String {
        let outputs = node.outputs.iter().map(|id| id.map_or("_".into(), |id| self.definition(id)));
        let inputs = node.inputs.iter().map(|id| id.map_or("_".into(), |id| self.name(id)));
        let domain = if node.op.domain().is_empty() { String::new() } else { word(node.op.domain()) + "::" };
        let attributes =
            node.attributes.iter().map(|(name, a)| format!(" {}={}", word(name), self.attribute(a)));
        let (outputs, inputs, attributes) = (join(outputs, ", "), join(inputs, ", "), join(attributes, ""));
        format!("{outputs} = {domain}{}({inputs}){attributes}", word(node.op.name()))
    }

    fn attribute(&self, attribute: &Attribute) -> String {
        let string = |bytes: &bytes::Bytes| format!("{:?}", String::from_utf8_lossy(bytes));
        let block =
            |graph| format!("{{\n  {}\n}}", self.graph(graph, vec![]).join("\n").replace('\n', "\n  "));
        match attribute {
            Attribute::Int(value) => value.to_string(),
            Attribute::Float(value) => format!("{value:?}"),
            Attribute::String(value) => string(value),
            Attribute::Tensor(value) => tensor(value),
            Attribute::Graph(graph) => block(graph),
            Attribute::Ints(values) => format!("{values:?}"),
            Attribute::Floats(values) => format!("{values:?}"),
            Attribute::Strings(values) => format!("[{}]", join(values.iter().map(string), ", ")),
            Attribute::Tensors(values) => format!("[{}]", join(values.iter().map(tensor), ", ")),
            Attribute::Graphs(graphs) => format!("[{}]", join(graphs.iter().map(block), ", ")),
            Attribute::Foreign(_) => "foreign".into(),
        }
    }

    fn definition(&self, id: ValueId) -> String {
        self.name(id) + &annotation(&self.model.values[id].declared)
    }

    fn name(&self, id: ValueId) -> String {
        word(self.names.get(id))
    }
}

fn annotation(declared: &Option<Type>) -> String {
    declared
        .as_ref()
        .map_or_else(String::new, |declared| format!(": {}", declared.to_string().escape_debug()))
}

fn word(name: &str) -> String {
    let is_plain = !name.is_empty() && name != "_" && name.chars().all(is_word_character);
    if is_plain { name.into() } else { format!("{name:?}") }
}

fn tensor(tensor: &Tensor) -> String {
    let float = |value: f64| match tensor.dtype().bits() {
        64 => format!("{value:?}"),
        _ => format!("{:?}", value as f32),
    };
    let elements = match (tensor.ints(), tensor.floats()) {
        (Some(ints), _) if tensor.len() <= MAX_ELEMENTS => join(ints, ", "),
        (_, Some(floats)) if tensor.len() <= MAX_ELEMENTS => join(floats.map(float), ", "),
        _ => "...".into(),
    };
    format!("{}[{}] {{{elements}}}", tensor.dtype(), join(tensor.shape(), ", "))
}

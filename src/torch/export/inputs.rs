//! The user's inputs, with their sizes as formulas of symbols, and what the export asks of those.

use std::collections::BTreeMap;

use super::files::malformed;
use super::formula::Formula;
use super::program::{Argument, InputSpec, Program, Recorded};
use crate::diagnostic::{Code, Error, Result};
use crate::graph::{DType, Extent, Model, Type};

pub struct Inputs<'a> {
    pub all: Vec<Input<'a>>,
    pub symbols: BTreeMap<String, Symbol>,
    /// Each with its text. Those that kiln cannot read have no formula.
    pub guards: Vec<(&'a str, Option<Formula>)>,
    /// Symbols that a guard equates with another, and that other.
    equals: BTreeMap<String, String>,
}

pub struct Input<'a> {
    pub name: &'a str,
    pub dtype: DType,
    pub sizes: Vec<Formula>,
    /// The sizes of the example.
    pub example: Vec<Option<i64>>,
}

#[derive(Clone, Copy, Default)]
pub struct Symbol {
    pub least: i64,
    pub greatest: Option<i64>,
}

impl<'a> Inputs<'a> {
    pub fn of(program: &'a Program) -> Result<Self> {
        let (graph, specs) = (&program.graph_module.graph, &program.graph_module.signature.input_specs);
        if specs.len() != graph.inputs.len() {
            return Err(malformed("its signature does not match its inputs".into()));
        }
        let (all, symbols, guards, equals) = Default::default();
        let mut inputs = Self { all, symbols, guards, equals };
        for (spec, argument) in specs.iter().zip(&graph.inputs) {
            if let (InputSpec::UserInput(_), Some(name)) = (spec, argument.name()) {
                inputs.add(program, name, argument)?;
            }
        }
        inputs.read_guards(program);
        inputs.read_ranges(program);
        Ok(inputs)
    }

    fn add(&mut self, program: &Program, name: &'a str, argument: &Argument) -> Result<()> {
        if self.all.iter().any(|input| input.name == name) {
            return Err(malformed(format!("two inputs are named `{name}`")));
        }
        if let Argument::Number(_) = argument {
            self.all.push(Input { name, dtype: DType::I64, sizes: vec![], example: vec![] });
            return Ok(());
        }
        let meta = program.graph_module.graph.tensor_values.get(name);
        let meta = meta.ok_or_else(|| malformed(format!("the input `{name}` has no type")))?;
        let dtype = meta.dtype.real().ok_or_else(|| {
            Error::refused(
                Code::UnsupportedInterface,
                format!("the input `{name}` is of a type that no engine takes"),
            )
            .hint("pass a complex tensor as its real and imaginary parts")
        })?;
        let sizes = meta.sizes.iter().map(formula_of).collect::<Option<_>>();
        let sizes = sizes.ok_or_else(|| malformed(format!("a size of `{name}` cannot be read")))?;
        self.all.push(Input {
            name,
            dtype,
            sizes,
            example: meta.sizes.iter().map(Recorded::example).collect(),
        });
        Ok(())
    }

    fn read_guards(&mut self, program: &'a Program) {
        let graph = &program.graph_module.graph;
        let assertions = graph.nodes.iter().filter(|node| node.target.contains("._assert_scalar."));
        let asserted = assertions.filter_map(|node| {
            let condition = graph.sym_bool_values.get(node.inputs.first()?.arg.name()?)?;
            let Argument::Text(message) = &node.inputs.get(1)?.arg else { return None };
            Some((message.as_str(), Some(formula_of(condition).or_else(|| assumed_of_data(message))?)))
        });
        // The others concern strides, or values that were baked in.
        let on_sizes =
            program.guards_code.iter().filter(|text| text.contains(".size()") && !text.contains(".stride()"));
        let guards = on_sizes.map(|text| (text.as_str(), Formula::parse(text)));
        for (text, guard) in guards.chain(asserted) {
            let guard = guard.and_then(|guard| self.resolved(&guard));
            if let Some([Formula::Symbol(kept), Formula::Symbol(other)]) =
                guard.as_ref().and_then(Formula::sides)
                && kept != other
                && [kept, other].into_iter().all(|symbol| self.has(symbol))
            {
                self.equals.values_mut().filter(|name| *name == other).for_each(|name| name.clone_from(kept));
                self.equals.insert(other.clone(), kept.clone());
            }
            self.guards.push((text, guard));
        }
        for index in 0..self.all.len() {
            self.all[index].sizes =
                self.all[index].sizes.iter().filter_map(|size| self.resolved(size)).collect();
        }
        for index in 0..self.guards.len() {
            self.guards[index].1 = self.guards[index].1.as_ref().and_then(|guard| self.resolved(guard));
        }
    }

    fn read_ranges(&mut self, program: &Program) {
        /// Some releases write a huge number for no bound.
        const GREATEST_SIZE: f64 = (1u64 << 53) as f64;
        let used = self.all.iter().flat_map(|input| &input.sizes).flat_map(Formula::symbols);
        self.symbols = used.map(|name| (name.into(), Symbol::default())).collect();
        for (name, limits) in &program.range_constraints {
            let Some(symbol) = self.symbols.get_mut(self.equals.get(name).unwrap_or(name)) else { continue };
            let greatest = limits.max_val.filter(|limit| limit.0 < GREATEST_SIZE).map(|limit| limit.0 as i64);
            symbol.least = symbol.least.max(limits.min_val.map_or(0, |limit| limit.0 as i64));
            symbol.greatest = symbol.greatest.into_iter().chain(greatest).min();
        }
    }

    fn has(&self, symbol: &str) -> bool {
        self.all.iter().flat_map(|input| &input.sizes).any(|size| size.symbols().contains(symbol))
    }

    /// In terms of the symbols that are kept.
    pub fn resolved(&self, formula: &Formula) -> Option<Formula> {
        formula.replaced(&|leaf| match leaf {
            Formula::Size(path, axis) => self.resolved(self.at(path)?.sizes.get(*axis)?),
            Formula::Symbol(name) => Some(Formula::Symbol(self.equals.get(name).unwrap_or(name).clone())),
            _ => None,
        })
    }

    /// An input is named after its path, without the name of a `**kwargs` that it came through.
    fn at(&self, path: &[String]) -> Option<&Input<'a>> {
        [path, path.get(1..)?].into_iter().find_map(|path| {
            let name = path.join("_").to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            self.all.iter().find(|input| input.name.to_lowercase() == name)
        })
    }

    /// The name of an axis whose size varies: its symbol, or else as in `x_0`.
    pub fn dimension(&self, input: &Input, axis: usize) -> String {
        let size = &input.sizes[axis];
        if let Formula::Symbol(name) = size {
            return name.clone();
        }
        let first_use = |input: &Input| {
            Some(format!("{}_{}", input.name, input.sizes.iter().position(|other| other == size)?))
        };
        self.all.iter().find_map(first_use).unwrap_or_default()
    }

    pub fn declare(&self, model: &mut Model) {
        for input in &self.all {
            let extent = |axis: usize| match input.sizes[axis].value(&|_| None) {
                Some(size) => Extent::Fixed(size as u64),
                None => Extent::Named(self.dimension(input, axis)),
            };
            let id = model.values.add(input.name);
            model.values[id].declared =
                Some(Type::tensor(input.dtype, (0..input.sizes.len()).map(extent).collect::<Vec<_>>()));
            model.graph.inputs.push(id);
        }
    }
}

pub fn formula_of(recorded: &Recorded) -> Option<Formula> {
    match recorded {
        Recorded::Int(size) => Some(Formula::Number(*size as f64)),
        Recorded::Expression { expr_str, .. } => {
            // Only guards refer to inputs by their paths. A size that did could refer to itself.
            Formula::parse(expr_str)?
                .replaced(&|leaf| matches!(leaf, Formula::Symbol(_)).then(|| leaf.clone()))
        }
        Recorded::Bool(_) => None,
    }
}

/// Once the export has put a number in place of a size that depends on the data, it records the assertion as
/// true, and only its message has the equation. The symbols of such sizes start with `u`.
fn assumed_of_data(message: &str) -> Option<Formula> {
    let (text, _) = message.split_once("for expression ")?.1.split_once(" on node")?;
    Formula::parse(text).filter(|formula| {
        formula.sides().is_some() && formula.symbols().iter().any(|name| name.starts_with('u'))
    })
}

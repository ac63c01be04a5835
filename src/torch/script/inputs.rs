//! `forward`'s arguments as the model's inputs.
//!
//! An archive says little of them. Types and shapes come from the user, or else from the trace.

use super::syntax::{Expression, Function};
use crate::diagnostic::{Code, Error, Result, Warning, join, name_list, shell_word};
use crate::graph::{DType, Extent, Model, Type, ValueId};
use crate::profile::{self, Envelope, Shapes};
use crate::torch::archive::Example;
use crate::torch::machine::{Cell, Layout, Machine, Value};

pub struct Inputs {
    /// `None` for a parameter that keeps its default.
    arguments: Vec<Option<Argument>>,
    pub envelope: Envelope,
}

enum Argument {
    None,
    Tensor(ValueId),
    Number(ValueId),
    Tuple(Vec<Argument>),
    List(Vec<Argument>),
    Dict(Vec<(String, Argument)>),
}

struct Declarer<'a> {
    model: &'a mut Model,
    shapes: &'a Shapes,
    /// The names that the user gives shapes for, but for those of `forward`'s own parameters.
    further_names: Vec<&'a str>,
    traced: Vec<Option<Vec<usize>>>,
}

impl Inputs {
    pub fn declare(
        model: &mut Model,
        forward: &Function,
        examples: &[Example],
        shapes: &Shapes,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self> {
        let parameters = forward.parameters.get(1..).unwrap_or_default();
        let is_own = |name: &&str| parameters.iter().any(|parameter| *parameter.name == **name);
        let further_names = shapes.named_inputs().filter(|name| !is_own(name)).collect();
        let mut declarer = Declarer { model, shapes, further_names, traced: vec![] };
        let mut arguments = vec![];
        for (index, parameter) in parameters.iter().enumerate() {
            let (name, example) = (&parameter.name, examples.get(index));
            let is_input = parameter.default.is_none() || declarer.is_asked_for(name, example);
            arguments.push(
                is_input
                    .then(|| declarer.argument(name, parameter.annotation.as_ref(), example))
                    .transpose()?,
            );
        }

        let envelope = declarer.settle_shapes(warnings)?;
        Ok(Self { arguments, envelope })
    }

    pub fn arguments(&self, machine: &Machine) -> Vec<Option<Value>> {
        self.arguments
            .iter()
            .map(|argument| argument.as_ref().map(|argument| argument.value(machine)))
            .collect()
    }
}

impl Argument {
    fn value(&self, machine: &Machine) -> Value {
        match self {
            Self::None => Value::None,
            Self::Tensor(id) => machine.tensor(*id, Layout::Contiguous),
            Self::Number(id) => Value::Number(*id),
            Self::Tuple(items) => Value::tuple(items.iter().map(|item| item.value(machine))),
            Self::List(items) => machine.list(items.iter().map(|item| item.value(machine)).collect()),
            Self::Dict(entries) => {
                let entries =
                    entries.iter().map(|(key, item)| (Value::Str(key.as_str().into()), item.value(machine)));
                Value::Dict(machine.allocate(Cell::Dict(entries.collect())))
            }
        }
    }
}

impl Declarer<'_> {
    fn is_asked_for(&self, name: &str, example: Option<&Example>) -> bool {
        let is_part = |given: &str| {
            given.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        example.is_some_and(|example| !matches!(example, Example::Other))
            || self.shapes.named_inputs().any(is_part)
    }

    fn argument(
        &mut self,
        name: &str,
        annotation: Option<&Expression>,
        example: Option<&Example>,
    ) -> Result<Argument> {
        let item = |index: usize| {
            let example = if let Some(Example::Items(items)) = example { items.get(index) } else { None };
            (format!("{name}.{index}"), example)
        };
        let argument = match (annotation.map_or(("Tensor", &[][..]), Expression::as_type), example) {
            (("Tensor", _), Some(Example::Tensor(dtype, shape))) => {
                Argument::Tensor(self.input(name, *dtype, Some(shape))?)
            }
            (("Tensor", _), _) => Argument::Tensor(self.input(name, DType::F32, None)?),
            (("bool", _), _) => Argument::Number(self.input(name, DType::Bool, Some(&[]))?),
            (("int", _), _) => Argument::Number(self.input(name, DType::I64, Some(&[]))?),
            (("float", _), _) => Argument::Number(self.input(name, DType::F64, Some(&[]))?),
            (("Optional", [inner]), _) if self.is_asked_for(name, example) => {
                self.argument(name, Some(inner), example)?
            }
            (("Optional" | "NoneType" | "None", _), _) => Argument::None,
            (("Tuple", types), _) => {
                let items = types
                    .iter()
                    .zip((0..).map(item))
                    .map(|(inner, (name, example))| self.argument(&name, Some(inner), example));
                Argument::Tuple(items.collect::<Result<_>>()?)
            }
            (("List", [inner]), _) => {
                let present: Vec<_> =
                    (0..).map(item).take_while(|(name, example)| self.is_asked_for(name, *example)).collect();
                if present.is_empty() {
                    return Err(without_shapes(&[&item(0).0])
                        .details([format!("`{name}` is a list, so name each of its items")]));
                }
                let items = present.iter().map(|(name, example)| self.argument(name, Some(inner), *example));
                Argument::List(items.collect::<Result<_>>()?)
            }
            (("Dict", [_, inner]), _) => Argument::Dict(self.entries(name, inner, example)?),
            ((other, _), _) => {
                return Err(Error::refused(
                    Code::UnsupportedInterface,
                    format!("the argument `{name}` is a {other}, which cannot be an input"),
                )
                .hint("give it a default, or wrap the module in one that takes tensors"));
            }
        };
        Ok(argument)
    }

    fn entries(
        &mut self,
        name: &str,
        inner: &Expression,
        example: Option<&Example>,
    ) -> Result<Vec<(String, Argument)>> {
        let keys: Vec<_> = match example {
            Some(Example::Entries(entries)) => {
                entries.iter().map(|(key, example)| (key.as_str(), Some(example))).collect()
            }
            _ => std::mem::take(&mut self.further_names).into_iter().map(|key| (key, None)).collect(),
        };
        if keys.is_empty() {
            return Err(
                without_shapes(&["KEY"]).details([format!("`{name}` is a dict, so name each of its keys")])
            );
        }
        keys.into_iter()
            .map(|(key, example)| Ok((key.into(), self.argument(key, Some(inner), example)?)))
            .collect()
    }

    /// Each axis starts out as a dimension named like `x_0`, so that `--dim` can bound it.
    fn input(&mut self, name: &str, dtype: DType, traced: Option<&[usize]>) -> Result<ValueId> {
        if self.model.inputs().any(|(_, input)| input.name == name) {
            return Err(Error::refused(
                Code::UnsupportedInterface,
                format!("two inputs would be named `{name}`"),
            ));
        }
        let dtype = self.shapes.dtypes.get(name).map_or(Ok(dtype), |given| {
            given.parse().map_err(|cause| Error::usage(Code::InvalidOption, cause))
        })?;
        let id = self.model.values.add(name);
        self.model.values[id].declared =
            Some(Type::Tensor { dtype, shape: traced.map(|shape| named_axes(name, shape.len())) });
        self.model.graph.inputs.push(id);
        self.traced.push(traced.map(Vec::from));
        Ok(id)
    }

    /// An axis that the user does not bound has its traced size.
    fn settle_shapes(self, warnings: &mut Vec<Warning>) -> Result<Envelope> {
        let Self { model, shapes, traced, .. } = self;
        let mut shapes = shapes.clone();
        shapes.ranges.retain(|name, _| model.inputs().any(|(_, input)| input.name == *name));
        let envelope = profile::bind(model, &shapes, false, &mut vec![])?.envelope();
        let mut missing = vec![];
        for (&id, traced) in model.graph.inputs.iter().zip(traced) {
            let input = &mut model.values[id];
            let (Some(axes), Some(Type::Tensor { shape, .. })) =
                (&envelope.inputs[&input.name].axes, &mut input.declared)
            else {
                missing.push(input.name.clone());
                continue;
            };
            let extents = shape.insert(named_axes(&input.name, axes.len()));
            let mut varied = vec![];
            for (axis, &size) in traced.iter().flatten().enumerate() {
                match axes[axis] {
                    None => extents[axis] = Extent::Fixed(size as u64),
                    Some(bounds) => varied.extend((bounds != (size as i64, size as i64)).then_some(axis)),
                }
            }
            warnings.extend(
                traced
                    .filter(|_| !varied.is_empty())
                    .map(|traced| away_from_trace(&input.name, &traced, &varied)),
            );
        }
        if missing.is_empty() { Ok(envelope) } else { Err(without_shapes(&missing)) }
    }
}

fn named_axes(input: &str, rank: usize) -> Vec<Extent> {
    (0..rank).map(|axis| Extent::Named(format!("{input}_{axis}"))).collect()
}

fn without_shapes(names: &[impl AsRef<str>]) -> Error {
    let names = || names.iter().map(AsRef::as_ref);
    let entries = join(names().map(|name| format!("{name}:SHAPE")), ",");
    Error::refused(
        Code::MissingBounds,
        format!("the archive does not record the shape of {}", name_list(names())),
    )
    .hint(format!(
        "add --shapes {}, as in 1x3x224x224, and --dtype INPUT=TYPE for any that is not float32",
        shell_word(&entries)
    ))
}

fn away_from_trace(name: &str, traced: &[usize], axes: &[usize]) -> Warning {
    let (sizes, axes) = (join(traced, "x"), join(axes, ", "));
    Warning::new(
        Code::TracedShapeDiffers,
        format!("`{name}` was traced as {sizes}, and the profile gives other sizes to its axes {axes}"),
    )
    .hint("tracing may have baked those sizes in; compare the results with PyTorch's at another size")
}

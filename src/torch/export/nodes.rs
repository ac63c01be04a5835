//! Runs a graph's nodes on a [`Machine`], and holds each result against what the export recorded.

use rustc_hash::FxHashMap;

use super::inputs::{Inputs, formula_of};
use super::numbers;
use super::program::{Argument, Graph, Node, Recorded, TensorMeta};
use super::sizes::{self, Bindings};
use crate::graph::{DType, Tensor};
use crate::torch::aten;
use crate::torch::machine::{Halt, Layout, Machine, Name, Outcome, Value, require, unsupported};
use crate::torch::refusals::Refusals;

const STRIDED_LAYOUT: i64 = 7;

pub struct Runner<'a, 'm> {
    pub m: &'a Machine<'m>,
    pub refusals: Refusals,
    /// The path of the module whose node is running.
    pub module: Name,
    /// Under autocast, types change with no node that says so.
    pub is_autocast: bool,
    inputs: &'a Inputs<'a>,
    /// The symbols at some points of the profiles, and what recorded sizes come to there.
    points: Vec<Bindings>,
    sizes: FxHashMap<&'a str, Vec<i64>>,
}

pub type Scope<'a> = FxHashMap<&'a str, Value>;

impl<'a, 'm> Runner<'a, 'm> {
    pub fn new(m: &'a Machine<'m>, inputs: &'a Inputs<'a>, points: Vec<Bindings>) -> Self {
        let (refusals, module, sizes) = Default::default();
        Self { m, refusals, module, is_autocast: false, inputs, points, sizes }
    }

    pub fn run(&mut self, graph: &'a Graph, arguments: Vec<Value>) -> Outcome<Vec<Value>> {
        require(arguments.len() == graph.inputs.len(), "a graph that is given other operands than it takes")?;
        let mut scope = Scope::default();
        for (input, value) in graph.inputs.iter().zip(arguments) {
            self.define(graph, input.name(), value, &mut scope)?;
        }
        for node in &graph.nodes {
            self.module = node.module().into();
            match self.step(graph, node, &mut scope) {
                Err(Halt::Unsupported(what)) => {
                    self.refusals.add(&operator_of(node), &what, &self.module);
                    scope
                        .extend(names(&node.outputs).into_iter().flatten().map(|name| (name, Value::Failed)));
                }
                outcome => outcome?,
            }
        }
        graph.outputs.iter().map(|output| self.value(output, &scope)).collect()
    }

    fn step(&mut self, graph: &'a Graph, node: &'a Node, scope: &mut Scope<'a>) -> Outcome<()> {
        let result = match node.target.strip_prefix("torch.ops.") {
            // Early releases name some by the Python module that defines them.
            _ if node.target.contains("higher_order") => {
                let name = node.target.rsplit('.').next().unwrap_or_default();
                self.m.enter_operator(&self.module, name);
                match self.higher_order(name, node, scope) {
                    Err(Halt::Unsupported(what)) if !what.is_empty() && !self.refusals.is_empty() => {
                        Value::Failed
                    }
                    results => Value::tuple(results?),
                }
            }
            Some(overload) => self.operator(graph, overload, node, scope)?,
            None => {
                self.m.enter_operator(&self.module, "size");
                let operands = node.inputs.iter().map(|input| self.value(&input.arg, scope));
                numbers::call(self.m, &node.target, operands.collect::<Outcome<_>>()?)?
            }
        };
        let names = names(&node.outputs);
        let results = match result {
            Value::Failed => vec![Value::Failed; names.len()],
            _ if names.iter().all(Option::is_none) => return Ok(()),
            Value::Tuple(..) | Value::List(_) => self.m.unpack(&result, names.len())?,
            single => vec![single],
        };
        require(results.len() == names.len(), "another number of results than the export recorded")?;
        names.into_iter().zip(results).try_for_each(|(name, result)| self.define(graph, name, result, scope))
    }

    fn operator(&self, graph: &Graph, overload: &str, node: &Node, scope: &Scope) -> Outcome<Value> {
        let first_result = names(&node.outputs).into_iter().flatten().next();
        let recorded = first_result.and_then(|name| graph.tensor_values.get(name)?.dtype.real());
        let cast_type = recorded.filter(|dtype| self.is_autocast && dtype.is_float());
        let mut arguments = vec![];
        self.m.enter_operator(&self.module, overload.split('.').nth(1).unwrap_or(overload));
        for input in &node.inputs {
            let value = self.value(&input.arg, scope)?;
            arguments.push((
                input.name.as_str(),
                cast_type.map_or(Ok(value.clone()), |dtype| self.autocast(value, dtype))?,
            ));
        }
        aten::call_overload(self.m, overload, arguments)
    }

    /// Autocast gives an operator its floats in the type that its result then has.
    fn autocast(&self, value: Value, dtype: DType) -> Outcome<Value> {
        let Value::Tensor(handle) = value else { return Ok(value) };
        let (m, x) = (self.m, self.m.peek(handle));
        if m.dtype(x).is_none_or(|own| own == dtype || !own.is_float()) || m.rank(x) == Some(0) {
            return Ok(value);
        }
        Ok(m.tensor(m.as_type(&value, dtype)?, Layout::Unknown))
    }

    pub fn value(&self, argument: &Argument, scope: &Scope) -> Outcome<Value> {
        let m = self.m;
        let named = |name: &str| {
            let value = scope.get(name).cloned();
            value.ok_or_else(|| Halt::from(format!("`{name}`, which nothing defines")))
        };
        Ok(match argument {
            Argument::None(_) => Value::None,
            Argument::Tensor(tensor) => named(&tensor.name)?,
            Argument::Name(name) => named(name)?,
            Argument::Number(inner) => self.value(inner, scope)?,
            Argument::Bool(value) => Value::Bool(*value),
            Argument::Int(value) => Value::Int(*value),
            Argument::Float(value) => Value::Float(value.0),
            Argument::Complex { real, imag } => {
                Value::Complex(m.constant(Tensor::from_floats(DType::F32, vec![2], [real.0, imag.0])))
            }
            Argument::Text(text) => Value::Str(text.as_str().into()),
            Argument::Tensors(all) => m.list(all.iter().map(|one| named(&one.name)).collect::<Outcome<_>>()?),
            Argument::List(all) => {
                m.list(all.iter().map(|one| self.value(one, scope)).collect::<Outcome<_>>()?)
            }
            Argument::Bools(all) => m.list(all.iter().copied().map(Value::Bool).collect()),
            Argument::Ints(all) => m.list(all.iter().copied().map(Value::Int).collect()),
            Argument::Floats(all) => m.list(all.iter().map(|one| Value::Float(one.0)).collect()),
            Argument::Type(dtype) => Value::Int(dtype.in_aten()),
            // Contiguous, channels last in two and in three dimensions, and preserve, as ATen numbers them.
            Argument::MemoryFormat(code @ 1..=4) => Value::Int([0, 2, 3, 1][*code as usize - 1]),
            Argument::Layout(STRIDED_LAYOUT) => Value::Int(0),
            Argument::Layout(_) => return unsupported("a sparse layout"),
            Argument::Device(_) => Value::Device,
            Argument::MemoryFormat(_) | Argument::Graph { .. } | Argument::Other(_) => {
                Value::Unavailable("an argument that is no tensor or number")
            }
        })
    }

    fn define(
        &mut self,
        graph: &'a Graph,
        name: Option<&'a str>,
        value: Value,
        scope: &mut Scope<'a>,
    ) -> Outcome<()> {
        let Some(name) = name else { return Ok(()) };
        if let Some(recorded) = graph.tensor_values.get(name) {
            self.hold_against(recorded, &value, name)?;
        }
        require(scope.insert(name, value).is_none(), "a name that is defined twice")
    }

    fn hold_against(&mut self, recorded: &'a TensorMeta, value: &Value, name: &str) -> Outcome<()> {
        let (x, dtype, further_axes) = match *value {
            Value::Tensor(handle) => (self.m.peek(handle), recorded.dtype.real(), 0),
            Value::Complex(pairs) => (pairs, recorded.dtype.parts(), 1),
            _ => return Ok(()),
        };
        let differs = |what: String| unsupported(format!("a result `{name}` {what}"));
        let (own, rank) = (self.m.type_of(x)?, self.m.rank_of(x)? as usize);
        if Some(own) != dtype {
            return differs(format!(
                "of {own}, where the export has {}",
                dtype.map_or("another type", DType::name)
            ));
        }
        if rank != recorded.sizes.len() + further_axes {
            return differs(format!("of rank {rank}, where the export has {}", recorded.sizes.len()));
        }
        let fact = self.m.fact(x);
        for (axis, (size, own)) in recorded.sizes.iter().zip(fact.shape.iter().flatten()).enumerate() {
            if let Some(size) = self.sizes(size).into_iter().find(|&size| !own.range().contains(size.into()))
            {
                return differs(format!("whose axis {axis} is {own}, where the export has {size}"));
            }
        }
        Ok(())
    }

    fn sizes(&mut self, recorded: &'a Recorded) -> Vec<i64> {
        let Recorded::Expression { expr_str, .. } = recorded else {
            return recorded.example().into_iter().collect();
        };
        let evaluate = || {
            let formula = formula_of(recorded).and_then(|formula| self.inputs.resolved(&formula));
            self.points.iter().filter_map(|point| sizes::value(formula.as_ref()?, point)).collect()
        };
        self.sizes.entry(expr_str).or_insert_with(evaluate).clone()
    }
}

/// The names of a node's results, with those of a list one by one.
fn names(outputs: &[Argument]) -> Vec<Option<&str>> {
    fn of_one(output: &Argument) -> Vec<Option<&str>> {
        match output {
            Argument::Tensors(all) => all.iter().map(|one| Some(one.name.as_str())).collect(),
            Argument::List(all) => names(all),
            single => vec![single.name()],
        }
    }
    outputs.iter().flat_map(of_one).collect()
}

/// As in `ops.aten.add`, without the overload.
fn operator_of(node: &Node) -> String {
    match node.target.strip_prefix("torch.ops.") {
        Some(target) => format!("ops.{}", target.split('.').take(2).collect::<Vec<_>>().join(".")),
        None => node.target.clone(),
    }
}

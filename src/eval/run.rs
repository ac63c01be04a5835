//! Runs a whole model on the CPU, a node at a time, so that every tensor can be looked at.
//!
//! A node of 16-bit floats computes in FLOAT32 and rounds its results, as a GPU's kernels do.

use rustc_hash::FxHashMap;

use super::{Call, Expected, integer_products, tract};
use crate::analysis::Analysis;
use crate::diagnostic::{Code, Error, Result};
use crate::graph::{DType, Graph, Model, Node, Op, Tensor, ValueId};
use crate::profile::Envelope;

/// From this many elements on, tract's kernels make up for the time that setting them up takes.
const MANY: usize = 1 << 14;

struct Runner<'a> {
    model: &'a Model,
    tensors: FxHashMap<ValueId, Tensor>,
    observe: &'a mut dyn FnMut(ValueId, &Tensor),
}

/// Each input is cast to the type that the model declares. `observe` sees every value but constants.
pub fn run(
    model: &Model,
    inputs: &[(String, Tensor)],
    observe: &mut dyn FnMut(ValueId, &Tensor),
) -> Result<Vec<Tensor>> {
    let input = |((_, input), (_, tensor)): ((_, &crate::graph::Value), &(_, Tensor))| {
        input
            .declared
            .as_ref()
            .and_then(|declared| declared.dtype())
            .map_or(tensor.clone(), |to| cast(tensor, to))
    };
    Runner { model, tensors: FxHashMap::default(), observe }
        .graph(&model.graph, model.inputs().zip(inputs).map(input).collect())
}

/// Between any two types of numbers.
pub fn cast(tensor: &Tensor, to: DType) -> Tensor {
    let shape = tensor.shape().to_vec();
    match (tensor.ints(), tensor.floats()) {
        (Some(ints), _) if to.is_float() => Tensor::from_floats(to, shape, ints.map(|value| value as f64)),
        (_, Some(floats)) if to == DType::Bool => {
            Tensor::from_ints(to, shape, floats.map(|value| (value != 0.0).into()))
        }
        (_, Some(floats)) if to.is_integer() => {
            Tensor::from_ints(to, shape, floats.map(|value| value as i128))
        }
        _ => tensor.converted(to),
    }
}

impl Runner<'_> {
    fn graph(&mut self, graph: &Graph, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        graph.inputs.iter().zip(inputs).for_each(|(&id, tensor)| self.set(id, tensor));
        // A subgraph's values are few, and some are needed again on its next run.
        let is_main = std::ptr::eq(graph, &self.model.graph);
        let mut uses = if is_main { graph.use_counts() } else { FxHashMap::default() };
        for node in &graph.nodes {
            let results = match node.op {
                Op::If => self.branch(node)?,
                Op::Loop => self.repeat(node)?,
                _ => self.compute(node).ok_or_else(|| self.cannot_run(node))?,
            };
            node.outputs
                .iter()
                .zip(results)
                .for_each(|(id, tensor)| id.iter().for_each(|&id| self.set(id, tensor.clone())));
            node.for_each_use(&mut |id| match uses.get_mut(&id) {
                Some(1) => drop(self.tensors.remove(&id)),
                Some(left) => *left -= 1,
                None => {}
            });
        }
        let output = |output: &crate::graph::Output| self.get(output.value).cloned();
        graph
            .outputs
            .iter()
            .map(output)
            .collect::<Option<_>>()
            .ok_or_else(|| Error::refused(Code::MalformedModel, "an output has no value"))
    }

    fn branch(&mut self, node: &Node) -> Result<Vec<Tensor>> {
        let name =
            self.integer(node.input(0)).map(|flag| if flag == 0 { "else_branch" } else { "then_branch" });
        self.graph(name.and_then(|name| node.graph(name)).ok_or_else(|| self.cannot_run(node))?, vec![])
    }

    fn repeat(&mut self, node: &Node) -> Result<Vec<Tensor>> {
        let body = node.graph("body").ok_or_else(|| self.cannot_run(node))?;
        let (limit, mut goes_on) = (self.integer(node.input(0)), self.integer(node.input(1)));
        let mut carried: Vec<_> =
            node.inputs.iter().skip(2).flatten().filter_map(|&id| self.get(id).cloned()).collect();
        let mut stacks = vec![vec![]; body.outputs.len().saturating_sub(1 + carried.len())];
        let mut iteration = 0;
        while goes_on != Some(0) && limit.is_none_or(|limit| iteration < limit) {
            let head = [Tensor::scalar(DType::I64, iteration), Tensor::scalar(DType::Bool, 1)];
            let mut results =
                self.graph(body, head.into_iter().chain(carried.iter().cloned()).collect())?.into_iter();
            let condition = results.next().and_then(|flag| flag.ints()?.next());
            goes_on = goes_on.and(condition);
            carried = results.by_ref().take(carried.len()).collect();
            stacks.iter_mut().zip(results).for_each(|(stack, tensor)| stack.push(tensor));
            iteration += 1;
        }
        let stacked = stacks.iter().map(|stack| {
            let data: Vec<_> = stack.iter().map(|tensor| &tensor.data()[..]).collect();
            Tensor::new(
                stack.first()?.dtype(),
                [&[stack.len()], stack[0].shape()].concat(),
                data.concat().into(),
            )
        });
        carried
            .into_iter()
            .map(Some)
            .chain(stacked)
            .collect::<Option<_>>()
            .ok_or_else(|| self.cannot_run(node))
    }

    fn compute(&self, node: &Node) -> Option<Vec<Tensor>> {
        if !node.op.is_pure() && node.op != Op::Dropout {
            return None;
        }
        let operands = node.inputs.iter().map(|id| id.map_or(Some(None), |id| self.get(id).map(Some)));
        let mut call = Call {
            node,
            operands: operands.collect::<Option<_>>()?,
            results: node.outputs.iter().map(|_| Expected { dtype: DType::F32, shape: None }).collect(),
        };
        call.results = expected(&call)?;
        let is_half = |dtype: DType| dtype.is_float() && dtype.bits() == 16;
        let dtypes: Vec<_> = call.results.iter().map(|result| result.dtype).collect();
        let widen = |operand: &Option<&Tensor>| {
            operand
                .filter(|tensor| is_half(tensor.dtype()) && node.op != Op::Cast)
                .map(|tensor| tensor.converted(DType::F32))
        };
        let wide: Vec<_> = call.operands.iter().map(widen).collect();
        if wide.iter().any(Option::is_some) {
            call.operands
                .iter_mut()
                .zip(&wide)
                .for_each(|(operand, wide)| *operand = wide.as_ref().or(*operand));
            call.results
                .iter_mut()
                .filter(|result| is_half(result.dtype))
                .for_each(|result| result.dtype = DType::F32);
        }
        let is_variable = |index| {
            index == 0 || node.input(index).is_some_and(|id| self.model.values.constant(id).is_none())
        };
        let by_tract = || tract::run(&call, is_variable).filter(|results| call.agrees_with(results));
        let is_arithmetic = matches!(node.op, Op::Add | Op::Div | Op::Mul | Op::Softmax | Op::Sub);
        let is_large = |tensor: &Tensor| tensor.dtype() == DType::F32 && tensor.len() >= MANY;
        let results = match node.op {
            Op::Cast if call.operand(0)?.floats().is_some() && dtypes[0].is_float() => {
                Some(vec![call.operand(0)?.clone()])
            }
            op if integer_products::OPERATORS.contains(&op) => Some(vec![integer_products::run(&call)?]),
            _ if is_arithmetic && call.operands.iter().flatten().any(|tensor| is_large(tensor)) => {
                by_tract().or_else(|| call.by_own_rules())
            }
            _ => call.by_own_rules().or_else(by_tract),
        };
        Some(results?.iter().zip(dtypes).map(|(tensor, dtype)| tensor.converted(dtype)).collect())
    }

    fn get(&self, id: ValueId) -> Option<&Tensor> {
        self.model.values.constant(id).or_else(|| self.tensors.get(&id))
    }

    fn integer(&self, id: Option<ValueId>) -> Option<i128> {
        self.get(id?)?.ints()?.next()
    }

    fn set(&mut self, id: ValueId, tensor: Tensor) {
        (self.observe)(id, &tensor);
        self.tensors.insert(id, tensor);
    }

    fn cannot_run(&self, node: &Node) -> Error {
        Error::refused(
            Code::UnsupportedOperators,
            format!("kiln cannot run {} on the CPU", node.describe(&self.model.values)),
        )
    }
}

/// Only reads how many results the call has.
fn expected(call: &Call) -> Option<Vec<Expected>> {
    let (model, envelope) = (call.alone(), Envelope::default());
    let analysis = Analysis::of(&model, &envelope);
    let facts = model.graph.outputs.iter().map(|output| analysis.fact(output.value));
    facts
        .map(|fact| {
            Some(Expected { dtype: fact.dtype.filter(|_| !fact.is_container)?, shape: fact.static_shape() })
        })
        .collect()
}

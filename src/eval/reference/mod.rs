//! Runs a whole model on the CPU, a node at a time, so that every tensor can be looked at.
//!
//! The kernels share no code with lowering, whose rewrites they judge, and are held to ONNX's operator
//! tests. A node of 16-bit floats computes in FLOAT32 and rounds its results, as a GPU's kernels do.

mod arrays;
mod bands;
mod casts;
mod containers;
mod control;
mod convolutions;
mod elementwise;
mod exponentials;
mod indexing;
mod kernel;
mod layers;
mod norms;
mod panels;
mod pools;
mod products;
mod recurrent;
mod reductions;
mod resize;
mod rough;
mod sampling;
mod selection;
mod slabs;
mod small_floats;
mod spectra;
mod tiles;
mod vectors;
mod windows;

use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use arrays::{from_singles, singles};
pub use casts::{cast, rounded};
pub use vectors::{finite_magnitude, greatest_magnitude, mapped, vectorized};

use crate::diagnostic::{Code, Error, Result};
use crate::graph::{DType, Graph, Kind, Model, Node, Op, Tensor, Type, ValueId};
use layers::PlannedLayer;

/// What a plan may hold beside the model. Weights beyond that are converted on each use.
const MAX_PLAN_BYTES: usize = 1 << 30;

/// Sees each tensor that a run is given or computes, and may replace it.
pub type Hook<'a> = dyn FnMut(ValueId, &mut Tensor) + 'a;

/// A model that is ready to run, on any number of threads at once.
pub struct Reference {
    model: Model,
    /// For each node of the main graph, the values that no later node needs.
    last_uses: Vec<Vec<ValueId>>,
    /// The results of nodes that only read constants, such as dequantized weights.
    fixed: FxHashMap<ValueId, Tensor>,
    /// The weights of layers, as aligned FLOAT32.
    weights: FxHashMap<ValueId, Tensor>,
    /// In their place, those that a kernel reads in a form of its own, each by its layer's result.
    layers: FxHashMap<ValueId, PlannedLayer>,
}

/// An optional that holds something is that thing.
#[derive(Clone, Debug)]
pub enum Value {
    Tensor(Tensor),
    Sequence(Vec<Tensor>),
    EmptyOptional,
    /// It could not be computed, and neither can what depends on it.
    Missing(Arc<Error>),
}

struct Runner<'a> {
    plan: &'a Reference,
    values: FxHashMap<ValueId, Value>,
    hook: &'a mut Hook<'a>,
}

impl Reference {
    pub fn new(model: &Model) -> Self {
        Self::rough(model, &|_| false)
    }

    /// Sooner done, but the layers that `may_be_rough` names are only about as precise as in FLOAT16.
    pub fn rough(model: &Model, may_be_rough: &dyn Fn(&Node) -> bool) -> Self {
        let (fixed, weights, layers) = Default::default();
        let mut plan =
            Self { model: model.clone(), last_uses: last_uses(&model.graph), fixed, weights, layers };
        let mut bytes = 0;
        for node in &model.graph.nodes {
            if bytes < MAX_PLAN_BYTES {
                bytes += plan.fix_results(node) + plan.prepare_weights(node, may_be_rough(node));
            }
        }
        plan
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Gives every output that can be computed. Each input is cast to the type that the model declares.
    pub fn values(&self, inputs: &[(String, Tensor)], hook: &mut Hook) -> Vec<Value> {
        let mut hook = |id, tensor: &mut Tensor| hook(id, tensor);
        let mut runner = Runner { plan: self, values: FxHashMap::default(), hook: &mut hook };
        for ((id, input), (_, tensor)) in self.model.inputs().zip(inputs) {
            let dtype = input.declared.as_ref().and_then(Type::dtype).unwrap_or(tensor.dtype());
            runner.set(id, Value::Tensor(cast(tensor, dtype)));
        }
        for (node, last_uses) in self.model.graph.nodes.iter().zip(&self.last_uses) {
            runner.run_node(node);
            last_uses.iter().for_each(|id| drop(runner.values.remove(id)));
        }
        runner.outputs(&self.model.graph)
    }

    /// The same for outputs that are tensors. An error has `Code::ModelCannotRun` if the model is at fault.
    pub fn each_output(&self, inputs: &[(String, Tensor)], hook: &mut Hook) -> Vec<Result<Tensor>> {
        let tensor = |value| match value {
            Value::Tensor(tensor) => Ok(tensor),
            Value::Missing(error) => Err(Arc::unwrap_or_clone(error)),
            _ => Err(Error::refused(Code::UnsupportedInterface, "it is not a tensor")),
        };
        self.values(inputs, hook).into_iter().map(tensor).collect()
    }

    /// All outputs, or why one is missing.
    pub fn run(&self, inputs: &[(String, Tensor)], hook: &mut Hook) -> Result<Vec<Tensor>> {
        self.each_output(inputs, hook).into_iter().collect()
    }

    fn constant(&self, id: ValueId) -> Option<&Tensor> {
        self.model.values.constant(id).or_else(|| self.fixed.get(&id))
    }

    fn layer_of(&self, node: &Node) -> Option<&PlannedLayer> {
        self.layers.get(&node.output(0)?)
    }

    /// Gives the number of bytes that the plan has gained.
    fn fix_results(&mut self, node: &Node) -> usize {
        if !node.op.is_pure() || node.operands().any(|id| self.constant(id).is_none()) {
            return 0;
        }
        let operands = node.inputs.iter().map(|id| self.constant((*id)?)).collect();
        let results = kernel::compute(self, node, operands).unwrap_or_default();
        let bytes = results.iter().map(|tensor| tensor.data().len()).sum();
        self.fixed.extend(node.outputs.iter().zip(results).filter_map(|(id, tensor)| Some(((*id)?, tensor))));
        bytes
    }

    /// Likewise.
    fn prepare_weights(&mut self, node: &Node, may_be_rough: bool) -> usize {
        let layer = node.input(1).and_then(|id| PlannedLayer::of(node, self.constant(id)?, may_be_rough));
        if let Some((result, layer)) = node.output(0).zip(layer) {
            return self.layers.entry(result).or_insert(layer).bytes();
        }
        let mut bytes = 0;
        for id in node.operands().filter(|_| node.op.is(Kind::Layer)) {
            let Some(tensor) = self.constant(id).filter(|_| !self.weights.contains_key(&id)) else {
                continue;
            };
            if tensor.dtype().is_float()
                && tensor.dtype() != DType::F64
                && !arrays::is_aligned_singles(tensor)
            {
                let aligned = from_singles(tensor.shape(), singles(tensor).into_owned());
                bytes += aligned.data().len();
                self.weights.insert(id, aligned);
            }
        }
        bytes
    }
}

fn last_uses(graph: &Graph) -> Vec<Vec<ValueId>> {
    let mut last = FxHashMap::default();
    for (index, node) in graph.nodes.iter().enumerate() {
        node.for_each_use(&mut |id| _ = last.insert(id, index));
        last.extend(node.results().map(|id| (id, index)));
    }
    graph.outputs.iter().for_each(|output| _ = last.remove(&output.value));
    let mut by_node = vec![vec![]; graph.nodes.len()];
    last.into_iter().for_each(|(id, index)| by_node[index].push(id));
    by_node
}

impl Runner<'_> {
    fn run_node(&mut self, node: &Node) {
        let missing = |error| vec![Value::Missing(Arc::new(error)); node.outputs.len()];
        let results = self.results(node).unwrap_or_else(missing);
        for (id, value) in node.outputs.iter().zip(results) {
            id.inspect(|&id| self.set(id, value));
        }
    }

    fn results(&mut self, node: &Node) -> Result<Vec<Value>> {
        if node.results().next().is_some_and(|id| self.plan.fixed.contains_key(&id)) {
            return Ok(node
                .outputs
                .iter()
                .map(|id| id.map_or(Value::EmptyOptional, |id| self.get(id)))
                .collect());
        }
        let operands: Vec<_> = node.inputs.iter().map(|id| Some(self.get((*id)?))).collect();
        operands.iter().flatten().try_for_each(Value::require_present)?;
        let results = match node.op {
            Op::If => self.branch(node, &operands)?,
            Op::Loop => self.repeat(node, &operands)?,
            Op::Scan => self.scan(node, &operands)?,
            Op::SequenceMap => self.map_sequence(node, &operands)?,
            Op::Identity => operands.into_iter().collect(),
            op if containers::OPERATORS.contains(&op) => {
                containers::compute(node, &operands).map(|value| vec![value])
            }
            _ => {
                let tensors = operands.iter().map(|operand| operand.as_ref()?.tensor()).collect();
                Some(kernel::compute(self.plan, node, tensors)?.into_iter().map(Value::Tensor).collect())
            }
        };
        results.ok_or_else(|| kernel::lacking(self.plan, node))
    }

    fn run_subgraph(&mut self, graph: &Graph, inputs: impl IntoIterator<Item = Value>) -> Vec<Value> {
        graph.inputs.iter().zip(inputs).for_each(|(&id, value)| self.set(id, value));
        graph.nodes.iter().for_each(|node| self.run_node(node));
        self.outputs(graph)
    }

    fn outputs(&self, graph: &Graph) -> Vec<Value> {
        graph.outputs.iter().map(|output| self.get(output.value)).collect()
    }

    fn get(&self, id: ValueId) -> Value {
        let constant = || self.plan.constant(id).cloned().map(Value::Tensor);
        self.values.get(&id).cloned().or_else(constant).unwrap_or_else(|| {
            let message = format!("`{}` has no value", self.plan.model.values[id].name);
            Value::Missing(Error::refused(Code::MalformedModel, message).into())
        })
    }

    fn set(&mut self, id: ValueId, mut value: Value) {
        if let Value::Tensor(tensor) = &mut value {
            (self.hook)(id, tensor);
        }
        self.values.insert(id, value);
    }
}

impl Value {
    fn tensor(&self) -> Option<&Tensor> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    fn sequence(&self) -> Option<&[Tensor]> {
        match self {
            Self::Sequence(items) => Some(items),
            _ => None,
        }
    }

    fn integer(&self) -> Option<i128> {
        self.tensor()?.ints()?.next()
    }

    fn require_present(&self) -> Result<()> {
        match self {
            Self::Missing(error) => Err(Error::clone(error)),
            _ => Ok(()),
        }
    }
}

//! The layers that can be quantized, and those among them that would be slower for it.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Format;
use crate::analysis::{Analysis, Dim};
use crate::graph::{DType, Model, Node, Op, ValueId};
use crate::passes::{Contract, Fault};

/// Below this, a kernel for 8 bits mostly multiplies padding.
const LEAST_CHANNELS: usize = 16;

/// How a target differs in the attention that it gets in 8 bits.
#[derive(Clone, Copy, Serialize)]
pub struct FusedAttention {
    takes_masks: bool,
    must_be_short: bool,
}

/// What is quantized or left float as a whole. Nodes go by their position in the main graph.
pub struct Layer {
    pub node: usize,
    pub form: Form,
    /// Its share of the work, at the profile's greatest sizes.
    pub multiply_accumulates: f64,
}

pub enum Form {
    /// The second operand is a weight, with its output channels on this axis.
    Weighted { axis: usize },
    /// The product of queries and keys, and this later one with the values.
    Attention { second: usize },
}

impl FusedAttention {
    pub fn of(target: &Contract) -> Self {
        Self {
            takes_masks: target.has_fault(Fault::WideAmongLevels),
            must_be_short: target.has_fault(Fault::LongQuantizedAttention),
        }
    }

    /// The sizes are the profile's greatest.
    fn obstacle(self, head: Option<i128>, queries: Option<i128>, keys: Option<i128>) -> Option<&'static str> {
        let is_fused =
            matches!(head, Some(16 | 32 | 64)) && keys.is_some_and(|keys| keys <= 512) && queries != Some(1);
        if !is_fused {
            return Some("attention of this size has no fused kernel in 8 bits");
        }
        let has_run_rightly = keys.is_some_and(|keys| keys <= 128 && keys % 4 == 0);
        (self.must_be_short && !has_run_rightly)
            .then_some("attention of this length in 8 bits has given wrong engines")
    }
}

impl Layer {
    /// The activations that it takes in 8 bits, each as a node and an operand.
    pub fn activations(&self) -> Vec<(usize, usize)> {
        match self.form {
            Form::Weighted { .. } => vec![(self.node, 0)],
            Form::Attention { second } => vec![(self.node, 0), (self.node, 1), (second, 0), (second, 1)],
        }
    }

    /// Why TensorRT is better off with it in float, as far as shapes tell.
    pub fn obstacle(
        &self,
        model: &Model,
        analysis: &Analysis,
        format: Format,
        attention: FusedAttention,
    ) -> Option<&'static str> {
        let node = &model.graph.nodes[self.node];
        let size = |id, axis: usize| {
            Some(analysis.fact(id).shape.as_ref()?.iter().rev().nth(axis)?.range().hi.value)
        };
        if let Form::Attention { .. } = self.form {
            let (queries, scores) = (node.input(0)?, node.output(0)?);
            return attention.obstacle(size(queries, 0), size(scores, 1), size(scores, 0));
        }
        let shape = model.values.constant(node.input(1)?)?.shape();
        let is_narrow = shape[0].min(shape[1]) < LEAST_CHANNELS;
        if !matches!(node.op, Op::Conv | Op::ConvTranspose) {
            return is_narrow.then_some("it has too few channels to gain");
        }
        let kernel = &shape[2..];
        if format == Format::Fp8 {
            let has_kernel =
                shape[0].min(shape[1]) > LEAST_CHANNELS && kernel.iter().product::<usize>() <= 32;
            return (!has_kernel).then_some("a convolution of this size has no fast kernel in FP8");
        }
        let is_first = model.graph.inputs.contains(&node.input(0)?);
        let has_kernel = match node.int("group").unwrap_or(1) {
            1 => {
                shape[..2].iter().any(|side| side.is_multiple_of(8) && (is_first || *side >= LEAST_CHANNELS))
            }
            _ => shape[0].is_multiple_of(8) && kernel.iter().all(|&side| side >= 3),
        };
        (is_narrow && !has_kernel).then_some("it has too few channels to gain")
    }
}

pub fn layers(model: &Model, analysis: &Analysis, fused: FusedAttention) -> Vec<Layer> {
    let (nodes, uses) = (&model.graph.nodes, model.graph.use_counts());
    let users = nodes.iter().enumerate().flat_map(|(index, node)| node.operands().map(move |id| (id, index)));
    let only_user: FxHashMap<_, _> = users.filter(|(id, _)| uses[id] == 1).collect();
    let is_activation = |id: ValueId| analysis.fact(id).is(DType::F32) && model.values.constant(id).is_none();
    let layer = |(index, node): (usize, &Node)| {
        node.input(0).filter(|&x| is_activation(x))?;
        let Some(weight) = model.values.constant(node.input(1)?) else {
            let second = attention(model, node, &only_user, fused.takes_masks)
                .filter(|&second| nodes[second].operands().all(is_activation))?;
            return Some(Layer { node: index, form: Form::Attention { second }, multiply_accumulates: 0.0 });
        };
        let axis = match (node.op, weight.shape().len()) {
            (Op::Conv, 3..) => 0,
            (Op::ConvTranspose, 3..) if node.int("group").is_none_or(|groups| groups == 1) => 1,
            (Op::Gemm, 2) => usize::from(!node.flag("transB")),
            (Op::MatMul, 2) => 1,
            _ => return None,
        };
        // Each element of this tensor meets one slice of the weight.
        let (counted, slices) =
            if node.op == Op::ConvTranspose { (node.input(0)?, 0) } else { (node.output(0)?, axis) };
        let sizes = analysis.fact(counted).shape.iter().flatten().map(greatest_or_one);
        let multiply_accumulates =
            sizes.product::<f64>() * (weight.len().checked_div(weight.shape()[slices])? as f64);
        (weight.len() > 0).then_some(Layer {
            node: index,
            form: Form::Weighted { axis },
            multiply_accumulates,
        })
    };
    nodes.iter().enumerate().filter_map(layer).collect()
}

fn greatest_or_one(size: &Dim) -> f64 {
    if size.range().causes().is_empty() { size.range().hi.value as f64 } else { 1.0 }
}

/// The product with the values, if only a scale, a mask that is allowed and a Softmax lie between.
fn attention(
    model: &Model,
    first: &Node,
    only_user: &FxHashMap<ValueId, usize>,
    takes_masks: bool,
) -> Option<usize> {
    let nodes = &model.graph.nodes;
    let next = |node: &Node| only_user.get(&node.output(0)?).copied();
    let is_scaling = |node: &Node| {
        matches!(node.op, Op::Mul | Op::Div) && node.operands().any(|id| model.values.constant(id).is_some())
    };
    let mut later =
        std::iter::successors(next(first).filter(|_| first.op == Op::MatMul), |&index| next(&nodes[index]));
    let scaled = later.find(|&index| !is_scaling(&nodes[index]))?;
    let softmax = if takes_masks && nodes[scaled].op == Op::Add { later.next()? } else { scaled };
    later.next().filter(|&index| nodes[softmax].op == Op::Softmax && nodes[index].op == Op::MatMul)
}

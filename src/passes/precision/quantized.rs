//! The FLOAT32 values that belong to quantized layers, whether those have Quantize and Dequantize nodes or
//! float arithmetic in their place. In 16 bits, levels would round differently and their sums would overflow.

use rustc_hash::FxHashSet;

use super::Precision;
use super::marks::is_layer;
use crate::analysis::Analysis;
use crate::graph::{DType, Kind, Model, Node, Op, ValueId};
use crate::passes::{Contract, Fault};

/// How far FLOAT32 reaches around a quantized layer.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// From one rounding to the next, so that the levels are those of the model.
    Exact,
    /// Only over what a builder fuses with the layer. Behind a product that is nothing, and a transformer's
    /// attention, norms and residual stream are mostly slower in FLOAT32.
    Fused,
}

impl Reach {
    pub fn of(model: &Model, precision: Precision, target: &Contract) -> Self {
        let casts_cost_time = target.has_fault(Fault::WideAmongLevels) && has_quantized_attention(model);
        if precision.is_quantized() && !casts_cost_time { Self::Fused } else { Self::Exact }
    }
}

struct Search<'a> {
    model: &'a Model,
    analysis: &'a Analysis,
    /// The results of the Rounds that give levels, or sums of their products.
    levels: FxHashSet<ValueId>,
    /// The operands of those Rounds, and the sums, scales and ranges that go into them.
    unrounded: FxHashSet<ValueId>,
    /// Levels and dequantized activations, and what is made of nothing but those and constants.
    activations: FxHashSet<ValueId>,
    /// The same, and dequantized weights.
    dequantized: FxHashSet<ValueId>,
    /// The same, and what one layer and its activation make of them.
    quantized: FxHashSet<ValueId>,
}

pub fn quantized_values(model: &Model, analysis: &Analysis, reach: Reach) -> FxHashSet<ValueId> {
    let (nodes, levels) = (model.graph.all_nodes(), levels(model, analysis));
    let (unrounded, activations, dequantized, quantized) = Default::default();
    let mut search = Search { model, analysis, levels, unrounded, activations, dequantized, quantized };
    nodes.iter().rev().for_each(|node| search.trace_back(node));

    let (producers, mut borders) = (model.graph.producers(), FxHashSet::default());
    let is_dequantized = |id| producers.get(&id).is_some_and(|node| node.op == Op::DequantizeLinear);
    for node in nodes {
        let is_product =
            matches!(node.op, Op::Gemm | Op::MatMul) && node.operands().take(2).all(is_dequantized);
        if reach == Reach::Fused && is_product {
            borders.extend(node.results());
            continue;
        }
        if reach == Reach::Exact && node.op.is(Kind::Quantizes) {
            borders.extend(node.operands());
        }
        search.follow(node);
    }
    &(&search.quantized | &search.unrounded) | &borders
}

fn has_quantized_attention(model: &Model) -> bool {
    let producers = model.graph.producers();
    let source =
        |node: &Node, op: Op| producers.get(&node.input(0)?).copied().filter(|source| source.op == op);
    let softmax =
        |product| source(source(source(product, Op::DequantizeLinear)?, Op::QuantizeLinear)?, Op::Softmax);
    model.graph.all_nodes().into_iter().any(|node| node.op == Op::MatMul && softmax(node).is_some())
}

/// A Round quantizes if a Clip follows, with at most a zero point and a Reshape between them.
fn levels(model: &Model, analysis: &Analysis) -> FxHashSet<ValueId> {
    let producers = model.graph.producers();
    let before = |node: &Node| producers.get(&node.input(0)?).copied();
    let rounding = |node: &Node| match node.op {
        Op::Round => node.output(0).filter(|_| before(node).is_some_and(|sums| is_layer(sums, analysis))),
        Op::Clip => {
            let mut earlier = std::iter::successors(before(node), |node| before(node)).take(3);
            let first = earlier.find(|node| !matches!(node.op, Op::Add | Op::Reshape))?;
            first.output(0).filter(|_| first.op == Op::Round)
        }
        _ => None,
    };
    model.graph.all_nodes().into_iter().filter_map(rounding).collect()
}

impl Search<'_> {
    fn trace_back(&mut self, node: &Node) {
        let is_arithmetic = matches!(node.op, Op::Add | Op::Div | Op::Mul) || node.op.is(Kind::Reshapes);
        let passes_on = |id| {
            self.levels.contains(&id) || self.unrounded.contains(&id) && (is_arithmetic || self.is_single(id))
        };
        if node.results().any(passes_on) {
            self.unrounded.extend(self.variables(node));
        }
    }

    fn follow(&mut self, node: &Node) {
        let (variables, is_layer) = (self.variables(node), is_layer(node, self.analysis));
        let is_activation = match node.op {
            Op::DequantizeLinear => node.operands().any(|id| self.model.values.constant(id).is_none()),
            _ if node.results().any(|id| self.levels.contains(&id)) => true,
            _ => {
                !is_layer && !variables.is_empty() && variables.iter().all(|id| self.activations.contains(id))
            }
        };
        let is_dequantized = is_activation || node.op == Op::DequantizeLinear;
        let region = if is_layer { &self.dequantized } else { &self.quantized };
        // A scale that is computed at run time also multiplies the sums of the next layer.
        let is_scale = |id| self.unrounded.contains(&id) && self.is_single(id);
        let is_quantized = is_dequantized || variables.iter().any(|&id| region.contains(&id) || is_scale(id));
        for (holds, set) in [
            (is_activation, &mut self.activations),
            (is_dequantized, &mut self.dequantized),
            (is_quantized, &mut self.quantized),
        ] {
            set.extend(node.results().filter(|&id| holds && self.analysis.fact(id).is(DType::F32)));
        }
    }

    /// The operands of FLOAT32 that are not constants.
    fn variables(&self, node: &Node) -> Vec<ValueId> {
        let is_variable =
            |&id: &ValueId| self.analysis.fact(id).is(DType::F32) && self.model.values.constant(id).is_none();
        node.operands().filter(is_variable).collect()
    }

    fn is_single(&self, id: ValueId) -> bool {
        self.analysis.fact(id).count() == Some(1)
    }
}

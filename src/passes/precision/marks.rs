//! What the graph alone says about where FLOAT32 is needed, whatever a sample shows.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Extremes;
use super::quantized::{Reach, quantized_values};
use crate::analysis::{Analysis, Range, SMALL};
use crate::graph::buffers::GRAIN;
use crate::graph::{DType, Kind, Model, Node, Op, Operand, Tensor, ValueId};
use crate::operators::spelled_out_norms;

/// A sixteenth of the greatest FLOAT16, since other inputs give other values than the samples.
pub const NEAR_LIMIT: f64 = 4096.0;
pub const GREATEST: f64 = 65504.0;
/// FLOAT16 has every integer up to this one.
const MAX_EXACT: i128 = 2048;
/// Beyond 2^17, FLOAT32 values are at least 1/64 apart.
const COARSE: f64 = 131_072.0;

/// Sets of FLOAT32 values.
#[derive(Default)]
pub struct Marks {
    /// In a spelled-out normalization.
    pub norms: FxHashSet<ValueId>,
    /// A normalization's input less its mean.
    pub centred: FxHashSet<ValueId>,
    /// Made of integers, such as positions, or of what the model itself has cast up.
    pub exact: FxHashSet<ValueId>,
    /// Cast from integers that FLOAT16 may not tell apart.
    pub large_integers: FxHashSet<ValueId>,
    /// Decides a size or an index.
    pub sizes: FxHashSet<ValueId>,
    /// A sine or cosine, or a step towards its angle. FLOAT16 has steps of half a radian from 512 on.
    pub angles: FxHashSet<ValueId>,
    /// May hold a huge constant, as an attention mask does.
    pub huge: FxHashSet<ValueId>,
    /// The least magnitude among the constants it may hold that round off what is added to them.
    pub coarse: FxHashMap<ValueId, f64>,
    /// May hold a constant's negative infinity.
    pub infinite: FxHashSet<ValueId>,
    /// Part of a quantized layer.
    pub quantized: FxHashSet<ValueId>,
}

impl Marks {
    pub fn of(model: &Model, analysis: &Analysis, reach: Reach) -> Self {
        let mut marks = Self { quantized: quantized_values(model, analysis, reach), ..Self::default() };
        for norm in spelled_out_norms(&model.graph, &model.values) {
            marks.norms.extend(norm.members);
            marks.centred.extend(norm.centred);
        }
        for (id, tensor) in model.constants() {
            marks.huge.extend(is_huge(tensor).then_some(id));
            marks.coarse.extend(least_coarse(tensor).map(|least| (id, least)));
            marks.infinite.extend(is_infinite(tensor).then_some(id));
        }
        let nodes = model.graph.all_nodes();
        nodes.iter().for_each(|node| marks.follow(node, model, analysis));
        nodes.iter().rev().for_each(|node| marks.trace_back(node, analysis));
        marks.angles = angles(&nodes, analysis);
        marks
    }

    fn follow(&mut self, node: &Node, model: &Model, analysis: &Analysis) {
        let floats = || node.operands().filter(|&id| analysis.fact(id).is(DType::F32));
        let variables = || floats().filter(|&id| model.values.constant(id).is_none());
        let is_layer = is_layer(node, analysis);
        let is_exact = match node.op {
            Op::Cast | Op::ConstantOfShape | Op::Range if variables().next().is_none() => true,
            _ => !is_layer && variables().next().is_some() && variables().all(|id| self.exact.contains(&id)),
        };
        let is_large = |id| {
            analysis.fact(id).is_integer()
                && !Range::new(-MAX_EXACT, MAX_EXACT).covers(analysis.fact(id).range)
        };
        let passes_on = node.op.is(Kind::MovesData)
            || matches!(node.op, Op::Add | Op::Cast | Op::Mul | Op::Neg | Op::Sub | Op::Sum);
        let inherits = |set: &FxHashSet<ValueId>| passes_on && floats().any(|id| set.contains(&id));
        let is_huge = inherits(&self.huge) || node.tensor("value").is_some_and(is_huge);
        let is_infinite = inherits(&self.infinite) || node.tensor("value").is_some_and(is_infinite);
        let inherited = floats().filter(|_| passes_on).filter_map(|id| self.coarse.get(&id).copied());
        if let Some(least) = inherited.chain(node.tensor("value").and_then(least_coarse)).reduce(f64::min) {
            self.coarse.extend(node.results().map(|id| (id, least)));
        }
        for (holds, set) in [
            (is_exact, &mut self.exact),
            (node.op == Op::Cast && node.operands().any(is_large), &mut self.large_integers),
            (is_huge, &mut self.huge),
            (is_infinite, &mut self.infinite),
        ] {
            set.extend(node.results().filter(|&id| holds && analysis.fact(id).is(DType::F32)));
        }
    }

    fn trace_back(&mut self, node: &Node, analysis: &Analysis) {
        let is_small = |id| analysis.fact(id).count().is_some_and(|count| count <= SMALL);
        let makes_integers = node.op == Op::Cast && node.results().any(|id| analysis.fact(id).is_integer());
        let passes_on = !is_layer(node, analysis) && node.results().any(|id| self.sizes.contains(&id));
        for (index, id) in node.inputs.iter().enumerate().filter_map(|(index, id)| Some((index, (*id)?))) {
            let is_size =
                node.op.signature().is_some_and(|signature| signature.operand(index) == Operand::Size);
            if (is_size || makes_integers || passes_on) && is_small(id) && analysis.fact(id).is(DType::F32) {
                self.sizes.insert(id);
            }
        }
    }
}

/// The trace ends at a layer, whose rounding is that of any activation.
fn angles(nodes: &[&Node], analysis: &Analysis) -> FxHashSet<ValueId> {
    let (mut angles, mut operands) = (FxHashSet::default(), FxHashSet::default());
    for node in nodes.iter().rev() {
        let is_step = !is_layer(node, analysis) && node.results().any(|id| operands.contains(&id));
        if is_step || matches!(node.op, Op::Cos | Op::Sin | Op::Tan) {
            angles.extend(node.results());
            operands.extend(node.operands().filter(|&id| analysis.fact(id).is(DType::F32)));
        }
    }
    angles
}

fn is_huge(tensor: &Tensor) -> bool {
    let extremes = (tensor.dtype() == DType::F32).then(|| Extremes::of(tensor));
    extremes.is_some_and(|extremes| extremes.lo < -NEAR_LIMIT || extremes.hi > GREATEST)
}

fn least_coarse(tensor: &Tensor) -> Option<f64> {
    let magnitudes = is_huge(tensor).then(|| tensor.floats())??.map(f64::abs);
    magnitudes.filter(|&magnitude| magnitude > COARSE).reduce(f64::min)
}

fn is_infinite(tensor: &Tensor) -> bool {
    let has_one = |block: &[[u8; 4]]| block.contains(&f32::NEG_INFINITY.to_le_bytes());
    tensor.dtype() == DType::F32 && tensor.data().as_chunks().0.par_chunks(GRAIN).any(has_one)
}

/// Sums products. An outer product, as of positions and frequencies, does not.
pub fn is_layer(node: &Node, analysis: &Analysis) -> bool {
    let depth = || analysis.fact(node.input(0)?).shape.as_ref()?.last()?.known();
    let keeps_all_axes = || {
        let (terms, result) = node.string("equation")?.split_once("->")?;
        Some(terms.chars().filter(char::is_ascii_alphabetic).all(|label| result.contains(label)))
    };
    match node.op {
        Op::MatMul => depth() != Some(1),
        Op::Einsum => keeps_all_axes() != Some(true),
        op => op.is(Kind::Layer),
    }
}

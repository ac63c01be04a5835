//! Decides which nodes of constants are computed now. Folding must not inflate a model.

use rustc_hash::FxHashSet;

use super::duplicates::Constants;
use crate::analysis::{Analysis, Builder};
use crate::eval::{Call, Expected};
use crate::graph::{DType, Kind, Model, Node, Op, Operand, Tensor, ValueId};
use crate::mapped;
use crate::operators::Binary;
use crate::passes::formulas;
use crate::profile::Envelope;
use crate::rewrite::{Context, Rewrite, RewriteLog};

/// Growth below this is no more than the nodes that it replaces.
const FREE_GROWTH: usize = 256;
/// What one node may add. Masks and index grids need this much, and a copy of a weight needs more.
const MAX_NODE_GROWTH: usize = 1 << 20;
/// The same for a node that only repeats its operand, which costs a runtime next to nothing.
const MAX_REPETITION: usize = 256 << 10;
/// All nodes together may add [`MAX_NODE_GROWTH`], and this share of the weights.
const WEIGHTS_PER_GROWTH: usize = 32;

/// Which float results are worth computing.
pub enum Reach {
    Everything,
    /// FLOAT64, and these, from which integers or sizes are derived.
    Only(FxHashSet<ValueId>),
}

impl Reach {
    pub fn integers(model: &Model) -> Self {
        let mut wanted = FxHashSet::default();
        for node in model.graph.all_nodes().into_iter().rev() {
            let Some(signature) = node.op.signature().filter(|_| !node.op.is(Kind::ReadsShapeOnly)) else {
                continue;
            };
            let leaves_floats = matches!(node.op, Op::Cast | Op::CastLike)
                || Binary::of(node).is_some_and(Binary::is_comparison);
            let all = leaves_floats || node.results().any(|id| wanted.contains(&id));
            let operands =
                node.inputs.iter().enumerate().filter(|(i, _)| all || signature.operand(*i) == Operand::Size);
            wanted.extend(operands.filter_map(|(_, id)| *id));
        }
        Self::Only(wanted)
    }

    fn includes(&self, id: ValueId, dtype: DType) -> bool {
        match self {
            Self::Everything => true,
            Self::Only(wanted) => dtype.is_integer() || dtype == DType::F64 || wanted.contains(&id),
        }
    }
}

pub struct Evaluator {
    reach: Reach,
    constants: Constants,
    /// The bytes that may still be added. A constant that loses its last use gives its bytes back.
    allowance: usize,
}

impl Evaluator {
    pub fn new(model: &Model, reach: Reach, constants: Constants) -> Self {
        let weights: usize = model.constants().iter().map(|(_, tensor)| tensor.byte_length()).sum();
        Self { reach, constants, allowance: MAX_NODE_GROWTH + weights / WEIGHTS_PER_GROWTH }
    }

    /// Turns the node's results into constants, if analysis knows them or they can be computed now.
    pub fn fold(&mut self, b: &Context, node: &Node) -> Option<Rewrite> {
        let first = node.results().next()?;
        let known = node.results().map(|id| b.fact(id).constant()).collect::<Option<Vec<_>>>();
        let mut tensors = known.or_else(|| self.evaluate(b, node))?.into_iter();
        let constant = |result: &Option<ValueId>| {
            // What stands for a result that is left out is never read.
            let Some(id) = *result else { return first };
            let tensor = tensors.next().expect("one tensor for each result");
            let interned = self.constants.intern(id, &tensor);
            b.make_constant(id, tensor);
            interned
        };
        Some(Rewrite::Values(node.outputs.iter().map(constant).collect()))
    }

    /// The node's results, if its operands are constants and the results are small enough.
    fn evaluate(&mut self, b: &Context, node: &Node) -> Option<Vec<Tensor>> {
        // Quantize and Dequantize of weights are how a builder learns of INT8.
        if !node.op.is_pure() || node.op.is(Kind::Quantizes) {
            return None;
        }
        let values = b.values();
        let operand = |id: &Option<ValueId>| id.map_or(Some(None), |id| values.constant(id).map(Some));
        let operands: Vec<_> = node.inputs.iter().map(operand).collect::<Option<_>>()?;
        let reads_float64 = operands.iter().flatten().any(|tensor| tensor.dtype() == DType::F64);
        let expect = |&id: &Option<ValueId>| {
            let fact = b.fact(id?);
            let dtype = fact.dtype?;
            let is_wanted = !fact.is_container && (reads_float64 || self.reach.includes(id?, dtype));
            is_wanted.then(|| Expected { dtype, shape: fact.static_shape() })
        };
        let results = node.outputs.iter().map(expect).collect::<Option<_>>()?;
        let call = Call { node, operands, results };

        let distinct: FxHashSet<_> = node.operands().collect();
        let is_last_use =
            |id: &ValueId| b.use_count(*id) <= node.operands().filter(|other| other == id).count();
        let spent: Vec<_> =
            distinct.into_iter().filter(is_last_use).filter_map(|id| values.constant(id)).collect();
        let freed: usize = spent.iter().map(|tensor| tensor.byte_length()).sum();
        let max_growth = if node.op.is(Kind::Repeats) { MAX_REPETITION } else { MAX_NODE_GROWTH };
        let room = freed + max_growth.min(self.allowance).max(FREE_GROWTH);
        if node.results().try_fold(0usize, |sum, id| sum.checked_add(b.fact(id).max_bytes()?))? > room {
            return None;
        }

        let results = call.evaluate().or_else(|| by_formula(&call))?;
        // A derived result has yet to read its operand.
        if results.iter().all(|tensor| tensor.contents().derivation().is_none()) {
            spent.into_iter().for_each(|tensor| mapped::evict(tensor.data()));
        }
        let added: usize = results.iter().map(|tensor| tensor.byte_length()).sum();
        self.allowance = (self.allowance + freed).saturating_sub(added);
        Some(results)
    }
}

/// Folds an operator's formula in a model of its own, so that a failure leaves the operator whole.
fn by_formula(call: &Call) -> Option<Vec<Tensor>> {
    let (mut model, envelope) = (call.alone(), Envelope::default());
    let analysis = Analysis::of(&model, &envelope);
    let builder = Builder::new(&mut model.values, analysis);
    let results = formulas::expand(&builder, &model.graph.nodes[0])?;
    if results.len() < call.results.len() {
        return None;
    }
    model.graph.nodes = builder.take_nodes();
    model.graph.outputs.iter_mut().zip(results).for_each(|(output, result)| output.value = result);
    super::clean_up(&mut model, &envelope, &mut RewriteLog::default()).ok()?;
    model.graph.outputs.iter().map(|output| model.values.constant(output.value).cloned()).collect()
}

//! Decides for each node whether it can compute in 16 bits.

use rustc_hash::{FxHashMap, FxHashSet};

use super::marks::{GREATEST, Marks, NEAR_LIMIT};
use super::{Extremes, KeptNode, Measured, masks};
use crate::analysis::{Analysis, Dim};
use crate::graph::{DType, Kind, Model, Names, Node, Op, Operand, ValueId};
use crate::operators::{State, states};
use crate::passes::{Contract, Fault};

/// The least FLOAT16 with all its digits.
const LEAST_NORMAL: f64 = 6.1e-5;
/// A sum of more terms outgrows its digits, if not its range.
const MAX_TERMS: i128 = 1024;

/// How the reason starts for a node that stays because of the values that were measured.
pub const BY_MAGNITUDE: &str = "a tensor";
/// The first in which Conv and most others take BF16.
pub const BFLOAT16_OPSET: i64 = 22;

/// Nodes go by their first result.
#[derive(Default)]
pub struct Plan {
    pub halved: FxHashSet<ValueId>,
    /// Halved nodes that put a huge mask on a Softmax's input.
    pub masks: FxHashMap<ValueId, Masking>,
    /// The inputs of loop bodies that are carried in 16 bits.
    pub states: FxHashSet<ValueId>,
    pub kept: Vec<KeptNode>,
    /// The names of the FLOAT32 tensors that FLOAT16 would spoil, if anything is FLOAT16.
    pub wide: Vec<String>,
}

/// Which of a node's operands is which.
#[derive(Clone, Copy)]
pub struct Masking {
    pub mask: usize,
    pub scores: usize,
}

struct Chooser<'a> {
    model: &'a Model,
    analysis: &'a Analysis,
    target: &'a Contract,
    half: DType,
    /// Whether Quantize and Dequantize will take and give 16 bits.
    has_half_scales: bool,
    measured: &'a Measured,
    names: &'a Names,
    marks: &'a Marks,
    consumers: FxHashMap<ValueId, Vec<&'a Node>>,
    uses: FxHashMap<ValueId, usize>,
    halved_values: FxHashSet<ValueId>,
    plan: Plan,
}

/// Whether a halved node takes this operand in 16 bits, if it is a float.
pub fn shares_the_type(node: &Node, index: usize) -> bool {
    matches!(node.op, Op::Attention | Op::Pow | Op::RMSNormalization)
        || node.op.signature().is_some_and(|signature| signature.operand(index) == Operand::Data)
}

/// Whether a node gives the same for its operand in either type.
pub fn takes_any_type(node: &Node) -> bool {
    node.op.signature().is_some_and(|signature| signature.operands == [Operand::Any])
        && node.op.is_pure()
        && node.op != Op::EyeLike
}

/// `given` has further nodes to keep, each set with its reason.
pub fn plan(
    model: &Model,
    analysis: &Analysis,
    target: &Contract,
    half: DType,
    (marks, measured): (&Marks, &Measured),
    given: &[(&FxHashSet<ValueId>, &str)],
    has_half_scales: bool,
) -> Plan {
    let (graph, (halved_values, plan)) = (&model.graph, Default::default());
    let (consumers, uses) = (graph.consumers(), graph.use_counts());
    let names = &Names::of(model);
    let mut chooser = Chooser {
        model,
        analysis,
        target,
        half,
        has_half_scales,
        measured,
        names,
        marks,
        consumers,
        uses,
        halved_values,
        plan,
    };
    for node in graph.all_nodes() {
        let found = given.iter().find(|(set, _)| node.results().any(|id| set.contains(&id)));
        chooser.decide(node, found.map(|(_, reason)| *reason));
    }
    for node in graph.all_nodes() {
        let halved: Vec<_> =
            states(node).into_iter().filter(|&state| chooser.can_carry(node, state)).collect();
        chooser.plan.states.extend(halved.iter().map(|state| state.current));
    }
    if half == DType::F16 && !chooser.plan.halved.is_empty() {
        chooser.plan.wide = chooser.wide_tensors();
    }
    chooser.plan
}

impl Chooser<'_> {
    /// `given` is a reason to keep it that comes from outside.
    fn decide(&mut self, node: &Node, given: Option<&str>) {
        let is_float = |id: &ValueId| self.analysis.fact(*id).is(DType::F32);
        let is_idle =
            takes_any_type(node) || node.subgraphs().next().is_some() || node.op.is(Kind::Quantizes);
        let Some(id) = node.results().next().filter(|_| !is_idle && node.operands().any(|id| is_float(&id)))
        else {
            return;
        };
        let shared = (0..node.inputs.len()).filter(|&index| shares_the_type(node, index));
        let operands: Vec<_> = shared.filter_map(|index| node.input(index)).filter(is_float).collect();
        let mut variables =
            operands.iter().filter(|&&id| self.model.values.constant(id).is_none()).peekable();
        let only_looks = node.op.is(Kind::MovesData) || !is_float(&id);
        // Such a node gains nothing by a Cast in front of it.
        if only_looks && variables.peek().is_some() && variables.all(|id| !self.halved_values.contains(id)) {
            return;
        }
        let mask = self.masking(node);
        let tensors = operands.iter().copied().chain(node.results().filter(is_float));
        let reason = match () {
            () if given.is_some() => given.map(String::from),
            () if operands.is_empty() || !self.has_half_form(node) => {
                Some("it has no form in 16 bits".into())
            }
            () => self.by_graph(node).map(String::from).or_else(|| {
                let is_checked = self.half == DType::F16 && mask.is_none();
                tensors
                    .filter(|id| is_checked && !self.plan.masks.contains_key(id))
                    .find_map(|id| self.by_magnitude(id))
            }),
        };
        if let Some(reason) = reason {
            self.plan.kept.push(KeptNode {
                node: if node.name.is_empty() { self.names.get(id) } else { &node.name }.into(),
                operator: node.op.name().into(),
                reason,
            });
            return;
        }
        self.plan.halved.insert(id);
        self.plan.masks.extend(mask.map(|masking| (id, masking)));
        self.halved_values.extend(node.results());
    }

    /// Each turn rounds the state to 16 bits anyway, so only its initial value has to bear that too.
    fn can_carry(&self, node: &Node, state: State) -> bool {
        let is_halved = |id| self.halved_values.contains(&id) && !self.plan.masks.contains_key(&id);
        let bears_it = |id| is_halved(id) || self.half == DType::BF16 || self.by_magnitude(id).is_none();
        self.analysis.fact(state.current).is(DType::F32)
            && !self.marks.sizes.contains(&state.current)
            && node.graph("body").is_some_and(|body| is_halved(body.outputs[state.next].value))
            && node.input(state.initial).is_some_and(bears_it)
    }

    fn wide_tensors(&self) -> Vec<String> {
        let is_wide =
            |id: &ValueId| self.marks.large_integers.contains(id) || self.by_magnitude(*id).is_some();
        let kept = self.model.graph.definitions().into_iter().filter(|id| !self.halved_values.contains(id));
        kept.filter(is_wide).map(|id| self.names.get(id).into()).collect()
    }

    fn has_half_form(&self, node: &Node) -> bool {
        // No builder has a recurrent layer in BF16, although the standard does.
        let has_bfloat16 = !node.op.is(Kind::Recurrent)
            && node.op.row().first_opset_with(DType::BF16).is_some_and(|opset| opset <= BFLOAT16_OPSET);
        // An operand of unknown type could not be given a Cast.
        let has_known_types = node.operands().all(|id| self.analysis.fact(id).dtype.is_some());
        has_known_types
            && self.target.takes(node.op, self.half)
            && !node.op.is(Kind::NeedsFloat32)
            && (self.half != DType::BF16 || has_bfloat16)
    }

    fn by_graph(&self, node: &Node) -> Option<&'static str> {
        let Marks { angles, norms, exact, sizes, quantized, .. } = self.marks;
        let is_in = |set: &FxHashSet<ValueId>| node.results().any(|id| set.contains(&id));
        let reasons = [
            (!self.has_half_scales && is_in(quantized), "it is part of a quantized layer"),
            (is_in(norms) && !self.centres_in_16_bits(node), "it is part of a normalization"),
            (is_in(sizes), "it decides a size or an index"),
            (is_in(exact), "it computes with integers, or with what the model casts to FP32"),
            (is_in(angles), "it computes the angle of a sine or cosine"),
            (self.sums_many(node), "it sums many elements"),
            (
                self.half == DType::F16 && node.op.is(Kind::OverflowsInside),
                "its inner steps may leave the range of FP16",
            ),
        ];
        reasons.into_iter().find(|(holds, _)| *holds).map(|(_, reason)| reason)
    }

    /// Rounding the mean loses no more than rounding the input has lost already.
    fn centres_in_16_bits(&self, node: &Node) -> bool {
        self.target.has_fault(Fault::CastSplitsNorm)
            && node.results().any(|id| self.marks.centred.contains(&id))
            && node.input(0).is_some_and(|id| self.halved_values.contains(&id))
    }

    fn sums_many(&self, node: &Node) -> bool {
        let most = |id: Option<ValueId>| {
            Some(Dim::product(self.analysis.fact(id?).shape.as_ref()?).range().hi.value)
        };
        let is_few = || {
            Some(most(node.input(0)).filter(|&count| count < 1 << 31)? <= MAX_TERMS * most(node.output(0))?)
        };
        node.op.is(Kind::Reduces)
            && !matches!(node.op, Op::ReduceMax | Op::ReduceMin)
            && is_few() != Some(true)
    }

    fn by_magnitude(&self, id: ValueId) -> Option<String> {
        let (is_constant, magnitude) =
            (self.model.values.constant(id).is_some(), self.extremes(id).map(Extremes::magnitude));
        let (subject, limit) =
            if is_constant { ("a constant", GREATEST) } else { (BY_MAGNITUDE, NEAR_LIMIT) };
        match magnitude {
            Some(most) if most > limit => Some(format!("{subject} is large: {most:.1e}")),
            Some(most) if most > 0.0 && most < 4.0 * LEAST_NORMAL => {
                Some(format!("{subject} is small: {most:.1e}"))
            }
            _ => self.marks.huge.contains(&id).then(|| "it may see a huge constant".into()),
        }
    }

    /// Before a Softmax, any value far below the scores has the same effect as a huge one.
    fn masking(&self, node: &Node) -> Option<Masking> {
        let [a, b] = match node.op {
            Op::Add if self.half == DType::F16 => [0, 1],
            Op::Where if self.half == DType::F16 => [1, 2],
            _ => return None,
        };
        let result = node.output(0)?;
        let users = self.consumers.get(&result).filter(|users| users.len() == self.uses[&result])?;
        let is_mask = |id| {
            let suits = |user: &&Node| {
                user.op == Op::Softmax && masks::can_halve(id, node, user, &self.model.values, self.analysis)
            };
            self.marks.huge.contains(&id)
                && self.extremes(id).is_some_and(|mask| mask.hi <= NEAR_LIMIT)
                && users.iter().all(suits)
        };
        // An infinity among the scores is a second mask, which would outlast the first.
        let is_scores = |id| {
            self.halved_values.contains(&id)
                && !self.marks.infinite.contains(&id)
                && self.extremes(id).is_some()
        };
        // Only a computed mask that is added can cover a whole row and still round its scores.
        let rounds_in_part = |mask, scores| {
            let is_levelled = node.op == Op::Add && self.model.values.constant(mask).is_none();
            let both = self.marks.coarse.get(&mask).zip(self.extremes(scores));
            is_levelled && both.is_some_and(|(&fill, scores)| !masks::erases_scores(fill, scores.magnitude()))
        };
        [Masking { mask: a, scores: b }, Masking { mask: b, scores: a }].into_iter().find(|at| {
            let both = node.input(at.mask).zip(node.input(at.scores));
            both.is_some_and(|(mask, scores)| {
                is_scores(scores) && is_mask(mask) && !rounds_in_part(mask, scores)
            })
        })
    }

    fn extremes(&self, id: ValueId) -> Option<Extremes> {
        self.measured.get(&id).copied()
    }
}

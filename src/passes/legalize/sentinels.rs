//! Huge constants that are not data. As a Slice's bound, a Loop's trip count, a Trilu's diagonal or the limit
//! of a NonMaxSuppression, they only mean "all". Each such use gets a smaller constant of its own, and
//! any other use is left alone.

use rustc_hash::FxHashMap;

use super::Narrowing;
use super::verdict::{Unproved, Verdict};
use crate::analysis::{Analysis, Cause, Range};
use crate::graph::{DType, Graph, Kind, Model, Node, Op, Tensor, ValueId, Values};
use crate::operators::axis_index;

/// From here on a bound counts as a sentinel. Exporters also use the limits of INT32, or near them.
const HUGE: i128 = 1 << 30;
/// How many nodes a bound is followed back through.
const MAX_DEPTH: usize = 8;

/// Returns the nodes whose new bounds are only right if an unbounded dimension fits INT32.
pub fn bound(model: &mut Model, analysis: &Analysis, options: &Narrowing) -> Unproved {
    let is_candidate =
        |(id, node): &(ValueId, &Node)| has_sentinel(analysis, *id) && node.subgraphs().next().is_none();
    let producers = model
        .graph
        .producers()
        .into_iter()
        .filter(is_candidate)
        .map(|(id, node)| (id, node.clone()))
        .collect();
    let mut bounder =
        Bounder { analysis, options, values: &mut model.values, producers, unproved: Unproved::default() };
    bounder.graph(&mut model.graph);
    bounder.unproved
}

fn has_sentinel(analysis: &Analysis, id: ValueId) -> bool {
    let fact = analysis.fact(id);
    let is_sentinel = |range: Range| {
        [range.lo, range.hi].iter().any(|end| end.value.abs() >= HUGE && end.causes.is_empty())
    };
    fact.is_integer()
        && fact.dims().map_or(is_sentinel(fact.range), |dims| dims.iter().any(|dim| is_sentinel(dim.range())))
}

struct Bounder<'a> {
    analysis: &'a Analysis,
    options: &'a Narrowing,
    values: &'a mut Values,
    producers: FxHashMap<ValueId, Node>,
    unproved: Unproved,
}

impl Bounder<'_> {
    fn graph(&mut self, graph: &mut Graph) {
        for mut node in std::mem::take(&mut graph.nodes) {
            node.subgraphs_mut().for_each(|subgraph| self.graph(subgraph));
            match node.op {
                Op::Slice => self.slice(&mut node, &mut graph.nodes),
                Op::NonMaxSuppression => self.count(&mut node, 2, &[1], &mut graph.nodes),
                Op::Trilu => self.count(&mut node, 1, &[-2, -1], &mut graph.nodes),
                Op::Loop => self.trip_count(&mut node),
                _ => None,
            };
            graph.nodes.push(node);
        }
    }

    /// A loop that also has a condition needs no trip count at all.
    fn trip_count(&self, node: &mut Node) -> Option<()> {
        let count = self.analysis.fact(node.input(0)?).range.exact()?;
        (node.input(1).is_some() && count > i32::MAX.into()).then(|| node.inputs[0] = None)
    }

    fn slice(&mut self, node: &mut Node, nodes: &mut Vec<Node>) -> Option<()> {
        let is_huge = |&index: &usize| node.input(index).is_some_and(|id| has_sentinel(self.analysis, id));
        let operands: Vec<_> = [1, 2, 4].into_iter().filter(is_huge).collect();
        if operands.is_empty() {
            return None;
        }
        let limits = self.limits(node, self.sliced_sizes(node))?;
        for index in operands {
            node.inputs[index] = Some(self.clamped(node.input(index)?, &limits, nodes, MAX_DEPTH));
        }
        Some(())
    }

    /// Bounds an operand that counts along these axes of the first one, by the greatest of their sizes.
    fn count(&mut self, node: &mut Node, index: usize, axes: &[i64], nodes: &mut Vec<Node>) -> Option<()> {
        let count = node.input(index).filter(|&id| has_sentinel(self.analysis, id))?;
        let shape = self.analysis.fact(node.input(0)?).shape.as_deref().unwrap_or_default();
        let size = |&axis| Some(shape[axis_index(axis, shape.len())?].range());
        let limit = self.limits(node, axes.iter().map(size).collect())?.into_iter().max()?;
        node.inputs[index] = Some(self.clamped(count, &[limit], nodes, MAX_DEPTH));
        Some(())
    }

    /// For each size, a bound that is past its end. `None` if the sentinels should stay.
    fn limits(&mut self, node: &Node, sizes: Vec<Option<Range>>) -> Option<Vec<i128>> {
        let mut limits = vec![];
        for size in sizes {
            let verdict = size.map_or(Verdict::Unknown(vec![Cause::Size(node.input(0)?)]), |size| {
                Verdict::of_range(self.analysis, size, DType::I32)
            });
            limits.push(match (&verdict, size) {
                (Verdict::Fits, Some(size)) if !self.options.target.has_open_slices => size.hi.value.max(1),
                (Verdict::Fits, _) => i32::MAX.into(),
                (Verdict::Unknown(_), _) if !self.options.may_keep_int64() => i32::MAX.into(),
                _ => return None,
            });
            self.unproved.add(node.output(0)?, &verdict);
        }
        Some(limits).filter(|limits| !limits.is_empty())
    }

    /// The size of each sliced axis. Where those are not known, one size that covers every axis.
    fn sliced_sizes(&self, slice: &Node) -> Vec<Option<Range>> {
        let fact = |index| slice.input(index).map(|id| self.analysis.fact(id));
        let Some(shape) = fact(0).and_then(|data| data.shape.as_ref()) else { return vec![None] };
        let count = fact(1).and_then(|starts| starts.count()).filter(|&count| count <= shape.len());
        let axes = match fact(3) {
            Some(axes) => axes.ints(),
            None => count.map(|count| (0..count as i64).collect()),
        };
        let size = |axis| Some(Some(shape[axis_index(axis, shape.len())?].range()));
        let sizes = axes.and_then(|axes| axes.into_iter().map(size).collect());
        sizes.unwrap_or_else(|| vec![Range::spanning(shape.iter().map(|dim| dim.range()))])
    }

    /// A copy of a value with its sentinels clamped. Clamping commutes with operators that only
    /// select elements, so it moves through copies of those, up to the constants.
    fn clamped(&mut self, id: ValueId, limits: &[i128], nodes: &mut Vec<Node>, depth: usize) -> ValueId {
        if !has_sentinel(self.analysis, id) {
            return id;
        }
        if let Some(tensor) = self.values.constant(id) {
            let values = tensor
                .ints()
                .into_iter()
                .flatten()
                .zip(limits.iter().cycle())
                .map(|(value, &limit)| clamp(value, limit));
            let bounded = Tensor::from_ints(tensor.dtype(), tensor.shape().into(), values);
            return self.values.derive_constant(id, "bounded", bounded);
        }
        let Some(mut node) = self.producers.get(&id).filter(|_| depth > 0).cloned() else { return id };
        let selected = match node.op {
            Op::Concat | Op::Max | Op::Min => 0..node.inputs.len(),
            Op::Where => 1..3,
            Op::Expand | Op::Gather | Op::Slice | Op::Tile | Op::Transpose => 0..1,
            op if op.is(Kind::Scatters) && node.string("reduction") == Some("none") => 0..3,
            Op::Cast if self.analysis.fact(id).is(DType::I64) => 0..1,
            _ if node.op.is(Kind::Reshapes) => 0..1,
            _ => return id,
        };
        // Which element ends up on which axis is no longer known, so the widest limit serves all.
        let widest = [limits.iter().copied().max().unwrap_or(HUGE)];
        for input in node.inputs.iter_mut().take(selected.end).skip(selected.start).flatten() {
            *input = self.clamped(*input, &widest, nodes, depth - 1);
        }
        let copy = self.values.derive(id, "bounded");
        nodes.push(Node { outputs: vec![Some(copy)], ..node });
        copy
    }
}

/// `limit` is past the last element, and `-limit - 1` before the first.
fn clamp(value: i128, limit: i128) -> i128 {
    if value.abs() >= HUGE { value.clamp(-limit - 1, limit) } else { value }
}

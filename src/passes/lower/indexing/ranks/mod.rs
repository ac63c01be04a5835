//! Tensors with more dimensions than a target has.
//!
//! Each node on such tensors becomes one on fewer, merged axes, between two Reshapes. The next node then
//! reads what is in front of that Reshape, so all those to a high rank die, unless something else needs them.

mod along_axis;
mod elementwise;
mod transpose;

use std::iter::successors;

use super::pointwise::is_pointwise;
use super::tensors::{again, dims, product, reshape_to, size, vector};
use crate::graph::{Kind, Node, Op, ValueId};
use crate::passes::lower::dynamic_reshapes::result_sizes;
use crate::passes::lower::later_forms::partial_shape;
use crate::rewrite::{Context, Rewrite, Rule};

/// No framework has more, and the work on a tensor's sizes grows fast with their number.
const MAX_GIVEN_RANK: i64 = 64;

pub fn rules<'a>(max_rank: usize) -> [Rule<'a>; 9] {
    let rule = |ops: Vec<Op>, apply: fn(&Ranks, &Node) -> Option<Rewrite>| {
        Rule::new("fewer-dimensions", ops, move |b, node| {
            let rank = node.operands().chain(node.results()).filter_map(|id| b.rank(id)).max()?;
            if rank <= max_rank as i64 || rank > MAX_GIVEN_RANK {
                return None;
            }
            apply(&Ranks { b, max_rank }, node)
        })
    };
    [
        rule(Op::of_kind(Kind::Reshapes).collect(), reshape),
        rule(vec![Op::Shape], shape),
        rule(vec![Op::Transpose], transpose::in_steps),
        // Other rules put Casts around a Reshape, so rewriting those would never end. `source` moves them.
        rule(Op::all().filter(|&op| is_pointwise(op) && op != Op::Cast).collect(), elementwise::pointwise),
        rule(Op::of_kind(Kind::Reduces).collect(), elementwise::reduction),
        rule(vec![Op::Concat, Op::LogSoftmax, Op::Softmax, Op::Split], along_axis::with_axis_attribute),
        rule(vec![Op::Gather], along_axis::gather),
        rule(vec![Op::Slice], along_axis::slice),
        rule(vec![Op::Expand, Op::Tile], along_axis::repetition),
    ]
}

struct Ranks<'a, 'b> {
    b: &'a Context<'b>,
    max_rank: usize,
}

/// Neighbouring axes that become one. Those of size 1 may be in no group.
type Groups = Vec<Vec<usize>>;

impl Ranks<'_, '_> {
    fn is_allowed(&self, id: ValueId) -> bool {
        self.b.rank(id).is_some_and(|rank| rank as usize <= self.max_rank)
    }

    /// The value in front of any Casts, and those Casts from the last to the first.
    fn before_casts(&self, id: ValueId) -> (ValueId, Vec<&Node>) {
        let cast_behind = |id| self.b.made_by(id, Op::Cast);
        let casts: Vec<_> = successors(cast_behind(id), |cast| cast_behind(cast.input(0)?)).collect();
        (casts.last().and_then(|cast| cast.input(0)).unwrap_or(id), casts)
    }

    /// The node that makes this tensor of one with an allowed rank.
    fn reshape_behind(&self, id: ValueId) -> Option<&Node> {
        let reshape = self.b.producer(id).filter(|node| node.op.is(Kind::Reshapes))?;
        self.is_allowed(reshape.input(0)?).then_some(reshape)
    }

    /// A tensor of an allowed rank with the same elements in the same order.
    fn source(&self, id: ValueId) -> Option<ValueId> {
        if self.is_allowed(id) {
            return Some(id);
        }
        let (id, casts) = self.before_casts(id);
        let source = match self.b.tensor(id) {
            Some(tensor) => self.b.derive_constant(id, "flat", tensor.reshaped(vec![tensor.len()])?),
            None => self.reshape_behind(id)?.input(0)?,
        };
        Some(casts.into_iter().rfold(source, |source, cast| again(self.b, cast, vec![Some(source)])))
    }

    /// The sizes as scalars, computed without the tensor if its rank is too high.
    fn sizes(&self, id: ValueId) -> Option<Vec<ValueId>> {
        let (b, shape) = (self.b, dims(self.b, id)?);
        if self.is_allowed(id) || b.fact(id).count().is_some() {
            return Some((0..shape.len()).map(|axis| size(b, id, axis)).collect());
        }
        let reshape = self.reshape_behind(self.before_casts(id).0)?;
        result_sizes(b, reshape, &dims(b, reshape.input(0)?)?, &shape)
    }

    /// The tensor with one axis for each group of `sizes`.
    fn merged(&self, id: ValueId, sizes: &[ValueId], groups: &Groups) -> Option<ValueId> {
        let merge = |group: &Vec<usize>| product(self.b, group.iter().map(|&axis| sizes[axis]));
        let sizes: Vec<_> = groups.iter().map(merge).collect();
        (groups.len() <= self.max_rank).then_some(reshape_to(self.b, self.source(id)?, &sizes))
    }
}

fn reshape(ranks: &Ranks, node: &Node) -> Option<Rewrite> {
    let (b, x) = (ranks.b, node.input(0).filter(|&x| !ranks.is_allowed(x))?);
    let source = ranks.source(x)?;
    let sizes = result_sizes(b, node, &dims(b, x)?, &dims(b, node.output(0)?)?)?;
    Some(reshape_to(b, source, &sizes).into())
}

fn shape(ranks: &Ranks, node: &Node) -> Option<Rewrite> {
    let sizes = ranks.sizes(node.input(0)?)?;
    partial_shape(ranks.b, node).or_else(|| Some(vector(ranks.b, &sizes).into()))
}

//! Operators for which neighbouring axes that they treat alike may as well be one.

use super::{Groups, Ranks};
use crate::analysis::Dim;
use crate::graph::{DType, Node, ValueId};
use crate::operators::axis_index;
use crate::passes::lower::indexing::tensors::{again, as_axes, dims, reshape_to};
use crate::rewrite::Rewrite;

/// Axes are alike if the same operands are broadcast along them.
pub fn pointwise(ranks: &Ranks, node: &Node) -> Option<Rewrite> {
    let (b, shape) = (ranks.b, dims(ranks.b, node.output(0)?)?);
    let one = b.number(DType::I64, 1.0);
    let operands: Vec<_> =
        node.operands().map(|id| Aligned::of(ranks, id, &shape, one)).collect::<Option<_>>()?;
    let groups = alike(&shape, |axis| operands.iter().map(|operand| operand.spans[axis]).collect::<Vec<_>>());

    let mut inputs = node.inputs.clone();
    for (id, operand) in inputs.iter_mut().flatten().zip(&operands) {
        if b.rank(*id)? > 0 {
            *id = ranks.merged(*id, &operand.sizes, &groups)?;
        }
    }
    let size = |axis| operands.iter().find(|operand| operand.spans[axis]).map(|operand| operand.sizes[axis]);
    let sizes: Vec<_> = (0..shape.len()).map(size).collect::<Option<_>>()?;
    Some(reshape_to(b, again(b, node, inputs), &sizes).into())
}

/// Axes are alike if both are reduced, or neither is.
pub fn reduction(ranks: &Ranks, node: &Node) -> Option<Rewrite> {
    let (b, x) = (ranks.b, node.input(0)?);
    let shape = dims(b, x)?;
    let axes: Vec<_> = match node.input(1) {
        Some(axes) => {
            b.fact(axes).ints()?.iter().map(|&axis| axis_index(axis, shape.len())).collect::<Option<_>>()?
        }
        None if node.flag("noop_with_empty_axes") => return None,
        None => (0..shape.len()).collect(),
    };
    let groups = alike(&shape, |axis| axes.contains(&axis));
    let reduced: Vec<_> = (0..groups.len()).filter(|&group| axes.contains(&groups[group][0])).collect();
    if reduced.is_empty() {
        return None;
    }
    let sizes = ranks.sizes(x)?;
    let result = b.reduce(node.op, ranks.merged(x, &sizes, &groups)?, &as_axes(&reduced), true);
    let left = |(axis, size): (usize, ValueId)| match axes.contains(&axis) {
        true => node.flag("keepdims").then(|| b.number(DType::I64, 1.0)),
        false => Some(size),
    };
    Some(reshape_to(b, result, &sizes.into_iter().enumerate().filter_map(left).collect::<Vec<_>>()).into())
}

fn alike<T: PartialEq>(shape: &[Dim], treatment: impl Fn(usize) -> T) -> Groups {
    let wide: Vec<_> = (0..shape.len()).filter(|&axis| shape[axis] != Dim::ONE).collect();
    wide.chunk_by(|&a, &b| treatment(a) == treatment(b)).map(<[usize]>::to_vec).collect()
}

/// An operand as it lines up with the axes of the result.
struct Aligned {
    sizes: Vec<ValueId>,
    /// Whether it has the result's size. If not, it has the size 1.
    spans: Vec<bool>,
}

impl Aligned {
    /// `None` if only a run can tell whether it is broadcast along some axis.
    fn of(ranks: &Ranks, id: ValueId, result: &[Dim], one: ValueId) -> Option<Self> {
        let own = dims(ranks.b, id)?;
        let lacking = result.len().checked_sub(own.len())?;
        let own = [vec![Dim::ONE; lacking], own].concat();
        let spans = own
            .iter()
            .zip(result)
            .map(|(own, whole)| (own == whole || *own == Dim::ONE).then_some(own == whole));
        Some(Self {
            sizes: [vec![one; lacking], ranks.sizes(id)?].concat(),
            spans: spans.collect::<Option<_>>()?,
        })
    }
}

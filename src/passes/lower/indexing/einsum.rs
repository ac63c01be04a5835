//! Any Einsum as plain ones: two operands of floats, with one lower-case letter for each axis and nothing
//! to broadcast.

use super::tensors::{arithmetic_type, as_axes, dims, permuted, size};
use crate::analysis::{Builder, Dim};
use crate::graph::{DType, Node, Op, ValueId};
use crate::passes::Contract;
use crate::passes::lower::refused::is_refused;
use crate::rewrite::{Context, Rewrite};

/// Choosing the order takes time that grows with the cube of their number.
const MAX_OPERANDS: usize = 128;

/// A tensor with a label for each axis.
struct Term {
    value: ValueId,
    labels: Vec<usize>,
}

pub fn in_pairs(b: &Context, node: &Node, target: &Contract) -> Option<Rewrite> {
    arithmetic_type(b, node.input(0)?).filter(|_| node.inputs.len() <= MAX_OPERANDS)?;
    let subscripts = b.analysis().subscripts(node)?;
    let given: Vec<_> =
        node.operands().zip(subscripts.operands).map(|(value, labels)| Term { value, labels }).collect();
    let plain = |term: &Term| term.without_broadcasts(b, &given).without_diagonals(b);
    let mut rest: Vec<_> = given.iter().map(plain).collect();

    let result = subscripts.result;
    let is_needed =
        |label: &usize, others: &[Term]| result.contains(label) || others.iter().any(|term| term.has(label));
    let mut total = rest.remove(0).summed(b, |label| is_needed(label, &rest));
    while let Some(index) = (0..rest.len()).min_by_key(|&index| total.growth_by(b, &rest[index])) {
        let next = rest.remove(index).summed(b, |label| total.has(label) || is_needed(label, &rest));
        let kept = match rest.is_empty() {
            true => result.clone(),
            false => total.union(&next).into_iter().filter(|label| is_needed(label, &rest)).collect(),
        };
        total = contract(b, &total, &next, kept, target)?;
    }
    Some(total.laid_out_as(b, &result).into())
}

/// Multiplies two terms, and sums over the labels that are not kept.
fn contract(b: &Context, left: &Term, right: &Term, kept: Vec<usize>, target: &Contract) -> Option<Term> {
    let all = left.union(right);
    if kept.len() == all.len() || !b.dtype(left.value)?.is_float() {
        let order = if kept.len() == all.len() { kept.clone() } else { all };
        let value = b.op(Op::Mul, [left, right].map(|term| term.laid_out_as(b, &order)));
        return Some(Term { value, labels: order }.summed(b, |label| kept.contains(label)));
    }
    let letter = |label: &usize| ('a'..='z').nth(all.iter().position(|other| other == label)?);
    let spell = |labels: &[usize]| labels.iter().map(letter).collect::<Option<String>>();
    let equation = format!("{},{}->{}", spell(&left.labels)?, spell(&right.labels)?, spell(&kept)?);
    let value = b.value("Einsum");
    let plain = Node::new(Op::Einsum, [left.value, right.value], value).with("equation", equation[..].into());
    b.push(plain.clone());
    (!is_refused(b, &plain, target)).then_some(Term { value, labels: kept })
}

impl Term {
    fn has(&self, label: &usize) -> bool {
        self.labels.contains(label)
    }

    fn union(&self, other: &Self) -> Vec<usize> {
        self.labels.iter().chain(other.labels.iter().filter(|label| !self.has(label))).copied().collect()
    }

    fn axes_where(&self, condition: impl Fn(usize, &usize) -> bool) -> Vec<usize> {
        (0..self.labels.len()).filter(|&axis| condition(axis, &self.labels[axis])).collect()
    }

    /// For a `value` that lacks these axes.
    fn without(&self, axes: &[usize], value: ValueId) -> Self {
        let others = self.axes_where(|axis, _| !axes.contains(&axis));
        Self { value, labels: others.into_iter().map(|axis| self.labels[axis]).collect() }
    }

    /// An axis of size 1 needs no label where another operand gives that label its size.
    fn without_broadcasts(&self, b: &Builder, all: &[Self]) -> Self {
        let is_one = |term: &Self, axis: usize| b.known_size(term.value, axis as i64) == Some(1);
        let widens = |term: &Self, label| {
            !term.axes_where(|axis, own| *own == label && !is_one(term, axis)).is_empty()
        };
        let axes =
            self.axes_where(|axis, &label| is_one(self, axis) && all.iter().any(|term| widens(term, label)));
        self.without(&axes, b.squeeze(self.value, &as_axes(&axes)))
    }

    /// Gathers the diagonal of all axes that share a label, and puts it first.
    fn without_diagonals(self, b: &Builder) -> Self {
        let axes_of = |label: &usize| self.axes_where(|_, own| own == label);
        let Some(axes) = self.labels.iter().map(axes_of).find(|axes| axes.len() > 1) else { return self };
        let order = [axes.clone(), self.axes_where(|axis, _| !axes.contains(&axis))].concat();
        let steps = b.unsqueeze(b.count_to(size(b, self.value, axes[0]), DType::I64), &[1]);
        let diagonal =
            b.op(Op::GatherND, [permuted(b, self.value, &order), b.concat(vec![steps; axes.len()], 1)]);
        let mut term = self.without(&axes, diagonal);
        term.labels.insert(0, self.labels[axes[0]]);
        term.without_diagonals(b)
    }

    fn summed(self, b: &Builder, is_kept: impl Fn(&usize) -> bool) -> Self {
        let axes = self.axes_where(|_, label| !is_kept(label));
        if axes.is_empty() {
            return self;
        }
        self.without(&axes, b.reduce(Op::ReduceSum, self.value, &as_axes(&axes), false))
    }

    /// The factor by which the labels that only `other` has would enlarge this term.
    fn growth_by(&self, b: &Builder, other: &Self) -> i128 {
        let shape = dims(b, other.value).unwrap_or_default();
        let new = other.labels.iter().zip(&shape).filter(|(label, _)| !self.has(label));
        Dim::product(new.map(|(_, dim)| dim)).range().hi.value
    }

    /// The value with its axes in the order of `labels`, and with the size 1 for those that it lacks.
    fn laid_out_as(&self, b: &Builder, labels: &[usize]) -> ValueId {
        let place = |label| self.labels.iter().position(|own| own == label);
        let value = permuted(b, self.value, &labels.iter().filter_map(place).collect::<Vec<_>>());
        let lacking: Vec<_> = (0..labels.len()).filter(|&axis| !self.has(&labels[axis])).collect();
        if lacking.is_empty() { value } else { b.unsqueeze(value, &as_axes(&lacking)) }
    }
}

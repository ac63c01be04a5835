//! A node as an inference rule sees it.

use std::cell::RefCell;

use super::cause::{Cause, CauseTable, Causes};
use super::dim::Dim;
use super::fact::Fact;
use super::range::Range;
use crate::diagnostic::join;
use crate::graph::{Node, ValueId};
use crate::operators::axis_index;

/// Why a rule gives no answer.
pub enum Stop {
    /// Too little is known.
    Unknown,
    /// The node cannot run on these operands.
    Invalid(String),
}

pub type Inferred<T> = Result<T, Stop>;

pub fn invalid<T>(reason: String) -> Inferred<T> {
    Err(Stop::Invalid(reason))
}

pub fn show(shape: &[Dim]) -> String {
    format!("[{}]", join(shape, ", "))
}

pub struct Site<'a> {
    pub node: &'a Node,
    pub operands: Vec<Option<&'a Fact>>,
    /// The node's first result, which is blamed for whatever a rule cannot bound.
    pub result: ValueId,
    pub causes: &'a RefCell<CauseTable>,
}

impl<'a> Site<'a> {
    pub fn has(&self, index: usize) -> bool {
        self.node.input(index).is_some()
    }

    pub fn fact(&self, index: usize) -> Inferred<&'a Fact> {
        self.operands.get(index).copied().flatten().ok_or(Stop::Unknown)
    }

    pub fn facts(&self) -> impl Iterator<Item = &'a Fact> + '_ {
        self.operands.iter().flatten().copied()
    }

    pub fn shape(&self, index: usize) -> Inferred<&'a [Dim]> {
        self.fact(index)?.shape.as_deref().ok_or(Stop::Unknown)
    }

    /// The shape of an operand that must have exactly `N` dimensions.
    pub fn ranked<const N: usize>(&self, index: usize) -> Inferred<&'a [Dim; N]> {
        self.shape(index)?.try_into().map_err(|_| Stop::Unknown)
    }

    pub fn range(&self, index: usize) -> Inferred<Range> {
        Ok(self.fact(index)?.range)
    }

    /// The elements of an integer operand.
    pub fn dims(&self, index: usize) -> Inferred<Vec<Dim>> {
        self.fact(index)?.dims().ok_or(Stop::Unknown)
    }

    /// The only element of an integer operand.
    pub fn dim(&self, index: usize) -> Inferred<Dim> {
        self.dims(index)?.pop().ok_or(Stop::Unknown)
    }

    /// The elements of an integer operand that may be left out.
    pub fn list(&self, index: usize) -> Inferred<Option<Vec<Dim>>> {
        self.has(index).then(|| self.dims(index)).transpose()
    }

    /// Like [`Self::list`], for axes of a tensor of the given rank.
    pub fn axes(&self, index: usize, rank: usize) -> Inferred<Option<Vec<usize>>> {
        let resolve = |axis: &Dim| resolve_axis(axis.known().ok_or(Stop::Unknown)? as i64, rank);
        self.list(index)?.map(|axes| axes.iter().map(resolve).collect()).transpose()
    }

    /// An attribute that lists sizes.
    pub fn sizes_in(&self, attribute: &str) -> Inferred<Vec<Dim>> {
        let sizes = self.node.ints(attribute).ok_or(Stop::Unknown)?;
        Ok(sizes.iter().map(|&size| Dim::Known(size.into())).collect())
    }

    /// An attribute that lists axes, if the node has it.
    pub fn axes_in(&self, attribute: &str, rank: usize) -> Inferred<Option<Vec<usize>>> {
        self.node
            .ints(attribute)
            .map(|axes| axes.iter().map(|&axis| resolve_axis(axis, rank)).collect())
            .transpose()
    }

    pub fn int(&self, attribute: &str) -> Inferred<i64> {
        self.node.int(attribute).ok_or(Stop::Unknown)
    }

    /// The `axis` attribute.
    pub fn axis(&self, rank: usize) -> Inferred<usize> {
        resolve_axis(self.int("axis")?, rank)
    }

    pub fn blame(&self, cause: fn(ValueId) -> Cause) -> Causes {
        self.causes.borrow_mut().intern(cause(self.result))
    }

    /// A dimension about which nothing is known.
    pub fn unknown_dim(&self) -> Dim {
        Dim::any_size(Range::any_size(self.blame(Cause::Size)))
    }

    pub fn unknown_dims(&self, rank: usize) -> Vec<Dim> {
        (0..rank).map(|_| self.unknown_dim()).collect()
    }
}

pub fn resolve_axis(axis: i64, rank: usize) -> Inferred<usize> {
    axis_index(axis, rank).map_or_else(|| invalid(format!("a tensor of rank {rank} has no axis {axis}")), Ok)
}

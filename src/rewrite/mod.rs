//! Applies named rules to a model, in one walk in which analysis and rewriting feed each other.
//!
//! Each node is offered to the rules for its operator, in their order, once its operands and results
//! have facts. What a rule writes is offered in its turn, so a rule need only take one step. It must
//! not apply again to its own output. Nodes that lose their last use are left for the caller to remove.

mod context;
mod driver;
mod log;
#[cfg(test)]
mod tests;

pub use context::Context;
pub use driver::rewrite;
pub use log::RewriteLog;

use crate::graph::{Node, Op, ValueId};

/// Gives `None` if it does not apply, and whatever it has built by then is dropped.
type Apply<'a> = dyn FnMut(&Context, &Node) -> Option<Rewrite> + 'a;

pub struct Rule<'a> {
    /// As the report counts it.
    name: &'static str,
    ops: Vec<Op>,
    apply: Box<Apply<'a>>,
}

/// What takes a node's place, after the nodes that the rule has built.
pub enum Rewrite {
    /// A value for each of its results. Only unused ones may be left off the end.
    Values(Vec<ValueId>),
    /// A node that defines the same results.
    Node(Node),
}

impl<'a> Rule<'a> {
    pub fn new(
        name: &'static str,
        ops: impl IntoIterator<Item = Op>,
        apply: impl FnMut(&Context, &Node) -> Option<Rewrite> + 'a,
    ) -> Self {
        Self { name, ops: ops.into_iter().collect(), apply: Box::new(apply) }
    }

    #[cfg(test)]
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn ops(&self) -> &[Op] {
        &self.ops
    }

    /// The same rule, but only for the nodes that meet a condition.
    pub fn only_where(self, condition: impl Fn(&Context, &Node) -> bool + 'a) -> Self {
        let Self { name, ops, mut apply } = self;
        Self::new(
            name,
            ops,
            move |context, node| if condition(context, node) { apply(context, node) } else { None },
        )
    }
}

impl From<ValueId> for Rewrite {
    fn from(value: ValueId) -> Self {
        Self::Values(vec![value])
    }
}

impl From<Node> for Rewrite {
    fn from(node: Node) -> Self {
        Self::Node(node)
    }
}

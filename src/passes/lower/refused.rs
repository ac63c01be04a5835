//! Keeps a rule to the nodes that a target needs it for.

use crate::graph::Node;
use crate::passes::Contract;
use crate::rewrite::{Context, Rule};

/// The same rules, but only for the nodes that the contract does not allow.
pub fn where_refused<'a>(target: &'a Contract, rules: impl IntoIterator<Item = Rule<'a>>) -> Vec<Rule<'a>> {
    rules.into_iter().map(|rule| rule.only_where(|b, node| is_refused(b, node, target))).collect()
}

pub fn is_refused(b: &Context, node: &Node, target: &Contract) -> bool {
    let first_opset = node.input(0).and_then(|x| node.op.row().first_opset_with(b.dtype(x)?));
    first_opset > Some(target.newest_opset) || target.objection(node, &b.analysis(), &b.values()).is_some()
}

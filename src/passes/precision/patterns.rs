//! The patterns of `--keep-fp32` and `--keep-float`.

use rustc_hash::FxHashSet;

use crate::diagnostic::{Code, Warning};
use crate::graph::{Graph, Model, Names, Node, ValueId, matches_pattern};

/// The results of the nodes that the patterns name, and of those in their subgraphs.
/// A result also goes by the name that a file gives it.
pub fn named<'a>(
    model: &'a Model,
    option: &str,
    patterns: &[String],
    warnings: &mut Vec<Warning>,
) -> FxHashSet<ValueId> {
    let (nodes, names, mut named) = (model.graph.all_nodes(), Names::of(model), FxHashSet::default());
    for pattern in patterns {
        let is_named = |node: &&&Node| {
            let results = node.results().flat_map(|id| [&model.values[id].name, names.get(id)]);
            [&node.name, node.op.name()].into_iter().chain(results).any(|name| matches_pattern(pattern, name))
        };
        let within = |node: &&'a Node| node.results().chain(node.subgraphs().flat_map(Graph::definitions));
        let results: Vec<_> = nodes.iter().filter(is_named).flat_map(within).collect();
        let hint = "it takes a node, a tensor or an operator of the prepared model, with * for any text";
        warnings.extend(results.is_empty().then(|| {
            Warning::new(Code::PatternUnmatched, format!("{option} `{pattern}` matches nothing")).hint(hint)
        }));
        named.extend(results);
    }
    named
}

//! The patterns of `--keep-fp32`.

use rustc_hash::FxHashSet;

use crate::diagnostic::{Code, Warning};
use crate::graph::{Graph, Model, Names, Node, ValueId};

/// The results of the nodes that the patterns name, and of those in their subgraphs.
/// A result also goes by the name that a file gives it.
pub fn named<'a>(model: &'a Model, patterns: &[String], warnings: &mut Vec<Warning>) -> FxHashSet<ValueId> {
    let (nodes, names, mut named) = (model.graph.all_nodes(), Names::of(model), FxHashSet::default());
    for pattern in patterns {
        let is_named = |node: &&&Node| {
            let results = node.results().flat_map(|id| [&model.values[id].name, names.get(id)]);
            [&node.name, node.op.name()].into_iter().chain(results).any(|name| matches(pattern, name))
        };
        let within = |node: &&'a Node| node.results().chain(node.subgraphs().flat_map(Graph::definitions));
        let results: Vec<_> = nodes.iter().filter(is_named).flat_map(within).collect();
        let hint = "it takes a node, a tensor or an operator of the prepared model, with * for any text";
        warnings.extend(results.is_empty().then(|| {
            Warning::new(Code::PatternUnmatched, format!("--keep-fp32 `{pattern}` matches nothing"))
                .hint(hint)
        }));
        named.extend(results);
    }
    named
}

/// Only `*` is special, since names are full of brackets and dots.
fn matches(pattern: &str, name: &str) -> bool {
    let literal: Vec<_> =
        pattern.split('*').filter(|part| !part.is_empty()).map(glob::Pattern::escape).collect();
    let [before, after] = [pattern.starts_with('*'), pattern.ends_with('*') && !literal.is_empty()]
        .map(|is_open| if is_open { "*" } else { "" });
    glob::Pattern::new(&format!("{before}{}{after}", literal.join("*")))
        .is_ok_and(|pattern| pattern.matches(name))
}

//! What an output is computed from, as far as that excuses a difference.

use rustc_hash::FxHashMap;

use super::noise::ranked_values;
use crate::analysis::Analysis;
use crate::graph::{Graph, Kind, Model, Node, Op};
use crate::profile::Envelope;

#[derive(Clone, Copy, Default)]
pub struct Lineage {
    /// Rounding can reach it.
    pub has_floats: bool,
    /// TopK or NonMaxSuppression decides the order of its rows.
    pub is_ranked: bool,
    /// It follows a ranking that leaves the order open: an unsorted one, or one of integers, which are often equal.
    pub has_open_order: bool,
}

/// One for each output.
pub fn lineages(model: &Model) -> Vec<Lineage> {
    let (analysis, ranked) = (Analysis::of(model, &Envelope::default()), ranked_values(&model.graph));
    let own = |node: &Node| Lineage {
        has_floats: !node.op.is(Kind::ReadsShapeOnly)
            && node.operands().any(|id| !analysis.fact(id).is_integer()),
        is_ranked: matches!(node.op, Op::NonMaxSuppression | Op::TopK),
        has_open_order: node.op == Op::TopK && !node.flag("sorted")
            || node.op.is(Kind::FindsIndices)
                && node.operands().any(|id| ranked.contains(&id) && analysis.fact(id).is_integer()),
    };
    let mut known = FxHashMap::<_, Lineage>::default();
    for node in &model.graph.nodes {
        let mut lineage = node.subgraphs().flat_map(Graph::all_nodes).map(own).fold(own(node), Lineage::join);
        node.for_each_use(&mut |id| lineage = lineage.join(known.get(&id).copied().unwrap_or_default()));
        known.extend(node.results().map(|id| (id, lineage)));
    }
    model.graph.outputs.iter().map(|output| known.get(&output.value).copied().unwrap_or_default()).collect()
}

impl Lineage {
    fn join(self, other: Self) -> Self {
        Self {
            has_floats: self.has_floats || other.has_floats,
            is_ranked: self.is_ranked || other.is_ranked,
            has_open_order: self.has_open_order || other.has_open_order,
        }
    }
}

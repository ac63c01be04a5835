//! How a model mixes FLOAT32 with 16-bit floats, which a builder without strong typing can get wrong.

use serde::{Deserialize, Serialize};

use crate::analysis::Analysis;
use crate::graph::{DType, Kind, Model, Node, Op, ValueId};
use crate::operators::{possible_dtypes, states};
use crate::profile::Envelope;

/// Empty for a model without 16-bit floats.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Mixture {
    /// A node other than a Cast gives FLOAT32.
    pub computes_in_fp32: bool,
    /// The labels of the Loops and Scans with a FLOAT32 state, and of the recurrent layers whose last
    /// FLOAT32 state is used.
    pub loops: Vec<String>,
}

impl Mixture {
    pub fn of(model: &Model) -> Self {
        // This spares most models an analysis.
        if !possible_dtypes(model).overlaps(DType::F16 | DType::BF16) {
            return Self::default();
        }
        let (envelope, nodes, uses) =
            (Envelope::default(), model.graph.all_nodes(), model.graph.use_counts());
        let analysis = Analysis::of(model, &envelope);
        let is_fp32 = |id: ValueId| analysis.fact(id).is(DType::F32);
        let carries_fp32 = |node: &&&Node| match node.op {
            op if op.is(Kind::Recurrent) => {
                node.outputs.iter().skip(1).flatten().any(|&id| uses.contains_key(&id) && is_fp32(id))
            }
            _ => states(node).iter().any(|state| is_fp32(state.current)),
        };
        Self {
            computes_in_fp32: nodes.iter().any(|node| node.op != Op::Cast && node.results().any(is_fp32)),
            loops: nodes.iter().filter(carries_fp32).map(|node| node.label(&model.values).into()).collect(),
        }
    }
}

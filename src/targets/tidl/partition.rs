//! Predicts how TI's compiler will share a model between the accelerator and Arm.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::chips::Sdk;
use super::limits::{Site, Verdict};
use super::{OffloadCounts, TidlOptions};
use crate::analysis::Analysis;
use crate::diagnostic::{Code, Error, Result, name_list};
use crate::graph::{Kind, Model, Node, Op, ValueId};
use crate::operators::layer_norm_members;
use crate::profile::Envelope;

const MAX_SUBGRAPHS: usize = 16;
const MAX_INPUTS_OR_OUTPUTS: usize = 32;

/// A prediction from TI's documented limits. Only its compiler has the last word.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Partition {
    /// The chip.
    pub soc: String,
    /// The release of the tools whose limits were applied.
    pub tools: String,
    /// Of nodes and subgraphs.
    #[serde(flatten)]
    pub counts: OffloadCounts,
    /// In the whole model's convolutions and matrix products.
    pub multiply_accumulates: u64,
    /// Those on the accelerator.
    pub offloaded_multiply_accumulates: u64,
    /// The nodes that stay on Arm. All others run on the accelerator.
    pub fallbacks: Vec<Fallback>,
}

/// A node that stays on Arm.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fallback {
    /// Its name, or that of its first result.
    pub node: String,
    /// Its operator.
    pub operator: String,
    /// The limit that it is outside of.
    pub reason: String,
    /// Its place among the nodes, from 0.
    #[serde(default)]
    pub position: usize,
}

impl Partition {
    /// Without tools, the board's SDK tells their release.
    pub(crate) fn of(model: &Model, options: &TidlOptions, tools: Option<&super::Tools>) -> Result<Self> {
        let line =
            tools.and_then(|tools| tools.version).map(|version| version.line()).or(options.board_sdk()?);
        let envelope = Envelope::default();
        let (analysis, nodes) = (Analysis::of(model, &envelope), &model.graph.nodes);
        let is_recent = line >= Some(Sdk(11, 2));
        let fixed = fixed_values(model);
        let mut verdicts = verdicts(model, &analysis, &fixed, options, is_recent)?;
        let work: Vec<_> =
            nodes.iter().map(|node| multiply_accumulates(node, &analysis).unwrap_or(0)).collect();
        let mut groups = groups(nodes, &verdicts, &fixed);
        groups.sort_by_key(|group| Reverse(group.iter().map(|&index| work[index]).sum::<u64>()));
        let (uses, mut subgraphs) = (model.graph.use_counts(), 0);
        for group in groups {
            let members: Vec<_> = group.iter().map(|&index| &nodes[index]).collect();
            let verdict = match () {
                () if members.iter().all(|node| only_moves(node)) => {
                    Err("its group has no node that computes")
                }
                () if width(&members, model, &uses) > MAX_INPUTS_OR_OUTPUTS => {
                    Err("its group has over 32 inputs or outputs")
                }
                () if subgraphs == MAX_SUBGRAPHS => Err("its group is not among the 16 costliest"),
                () => Ok(()),
            };
            subgraphs += usize::from(verdict.is_ok());
            group.into_iter().for_each(|index| verdicts[index] = verdict);
        }
        let fallback = |(position, (node, verdict)): (usize, (&Node, &Verdict))| {
            let reason = verdict.err()?.into();
            Some(Fallback {
                node: node.label(&model.values).into(),
                operator: node.op.name().into(),
                reason,
                position,
            })
        };
        let fallbacks: Vec<_> = nodes.iter().zip(&verdicts).enumerate().filter_map(fallback).collect();
        let offloaded_work = work.iter().zip(&verdicts).filter(|(_, verdict)| verdict.is_ok());
        Ok(Self {
            soc: options.chip()?.name().into(),
            tools: if is_recent { "11.2" } else { "11.0" }.into(),
            counts: OffloadCounts {
                nodes: nodes.len(),
                offloaded_nodes: nodes.len() - fallbacks.len(),
                subgraphs,
            },
            multiply_accumulates: work.iter().sum(),
            offloaded_multiply_accumulates: offloaded_work.map(|(work, _)| work).sum(),
            fallbacks,
        })
    }

    /// A line for each operator and reason, with the nodes that it holds for.
    pub fn reasons(&self) -> Vec<String> {
        let mut nodes = BTreeMap::<_, Vec<_>>::new();
        for Fallback { node, operator, reason, .. } in &self.fallbacks {
            nodes.entry((operator, reason)).or_default().push(node);
        }
        let line = |((operator, reason), nodes): (_, Vec<_>)| match nodes.len() {
            ..=2 => format!("{operator}: {reason} ({})", name_list(nodes)),
            count => format!("{operator}: {reason} (`{}` and {} more)", nodes[0], count - 1),
        };
        nodes.into_iter().map(line).collect()
    }
}

/// Constants, and what quantizing makes of them.
fn fixed_values(model: &Model) -> FxHashSet<ValueId> {
    let mut fixed: FxHashSet<_> = model.constants().into_iter().map(|(id, _)| id).collect();
    for node in model.graph.nodes.iter().filter(|node| node.op.is(Kind::Quantizes)) {
        if node.operands().all(|id| fixed.contains(&id)) {
            fixed.extend(node.results());
        }
    }
    fixed
}

fn verdicts(
    model: &Model,
    analysis: &Analysis,
    fixed: &FxHashSet<ValueId>,
    options: &TidlOptions,
    is_recent: bool,
) -> Result<Vec<Verdict>> {
    let (nodes, values, chip) = (&model.graph.nodes, &model.values, options.chip()?);
    if let Some(name) =
        options.deny_nodes.iter().find(|name| !nodes.iter().any(|node| node.label(values) == *name))
    {
        return Err(Error::refused(
            Code::UnknownName,
            format!("--deny-node names `{name}`, which is not in the prepared model"),
        )
        .hint("write that model with --target onnx --for tidl, to see its names"));
    }
    let (in_layer_norm, producers) = (layer_norm_members(&model.graph, values), model.graph.producers());
    let is_fused = |node: &Node| {
        let is_scaled = |id| producers.get(&id).is_some_and(|node| matches!(node.op, Op::Div | Op::Mul));
        let is_in_gelu = node.op == Op::Erf && chip.has_lookup_tables && node.operands().all(is_scaled);
        is_in_gelu || node.results().any(|id| in_layer_norm.contains(&id))
    };
    let (is_fixed, is_16_bit) = (&|id| fixed.contains(&id), options.tensor_bits == Some(16));
    let verdict = |node: &Node| match () {
        () if options.deny_operators.iter().any(|name| name == node.op.name()) => Err("--deny-op"),
        () if options.deny_nodes.iter().any(|name| name == node.label(values)) => Err("--deny-node"),
        () if is_fused(node) => Ok(()),
        () => Site { node, model, analysis, chip, is_recent, is_16_bit, is_fixed }.verdict(),
    };
    Ok(nodes.iter().map(verdict).collect())
}

/// Connected nodes that the accelerator takes, and that no path through Arm leads from one to another of.
fn groups(nodes: &[Node], verdicts: &[Verdict], fixed: &FxHashSet<ValueId>) -> Vec<Vec<usize>> {
    // A node's round is how often the longest path to it has left the accelerator.
    let (mut rounds, mut leaders, mut sources) =
        (vec![], Vec::from_iter(0..nodes.len()), FxHashMap::default());
    for (index, node) in nodes.iter().enumerate() {
        let mut earlier: Vec<usize> = vec![];
        node.for_each_use(&mut |id| earlier.extend(sources.get(&id)));
        let leaves = |from: usize| usize::from(verdicts[from].is_ok() && verdicts[index].is_err());
        rounds.push(earlier.iter().map(|&from| rounds[from] + leaves(from)).max().unwrap_or(0));
        for from in earlier.into_iter().filter(|&from| verdicts[from].is_ok() && verdicts[index].is_ok()) {
            // A quantized weight has no round of its own, and goes with the first node that uses it.
            let is_weight = |index: usize| nodes[index].results().all(|id| fixed.contains(&id));
            let head = leader(&mut leaders, from);
            if rounds[head] == rounds[index] || is_weight(head) {
                leaders[head] = index;
            }
        }
        sources.extend(node.results().map(|id| (id, index)));
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for index in (0..nodes.len()).filter(|&index| verdicts[index].is_ok()) {
        groups.entry(leader(&mut leaders, index)).or_default().push(index);
    }
    groups.into_values().collect()
}

fn leader(leaders: &mut [usize], mut index: usize) -> usize {
    while leaders[index] != index {
        leaders[index] = leaders[leaders[index]];
        index = leaders[index];
    }
    index
}

fn only_moves(node: &Node) -> bool {
    node.op.is(Kind::Reshapes) || node.op == Op::Cast || node.op.is(Kind::Quantizes)
}

/// The number of a group's inputs or of its outputs, whichever is greater.
fn width(members: &[&Node], model: &Model, uses: &FxHashMap<ValueId, usize>) -> usize {
    let mut inner_uses = FxHashMap::<_, usize>::default();
    members.iter().flat_map(|node| node.operands()).for_each(|id| *inner_uses.entry(id).or_default() += 1);
    let results: FxHashSet<_> = members.iter().flat_map(|node| node.results()).collect();
    let inputs =
        inner_uses.keys().filter(|id| !results.contains(id) && model.values.constant(**id).is_none());
    inputs.count().max(results.iter().filter(|id| uses.get(id) > inner_uses.get(id)).count())
}

fn multiply_accumulates(node: &Node, analysis: &Analysis) -> Option<u64> {
    let shape = |id: Option<ValueId>| analysis.fact(id?).static_shape();
    let (x, weights, y) = (shape(node.input(0))?, shape(node.input(1))?, shape(node.output(0))?);
    let count = |sizes: &[usize]| sizes.iter().map(|&size| size as u64).product::<u64>();
    match node.op {
        Op::Conv => count(&y).checked_mul(count(weights.get(1..)?)),
        Op::ConvTranspose => count(&x).checked_mul(count(weights.get(1..)?)),
        Op::Gemm => count(&x).checked_mul(*y.last()? as u64),
        Op::MatMul => count(&y).checked_mul(*x.last()? as u64),
        _ => None,
    }
}

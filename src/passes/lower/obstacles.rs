//! Names, in one message, all that is left which a target lacks or would silently get wrong.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use super::{defaults, windows};
use crate::analysis::Analysis;
use crate::diagnostic::{Code, Error, Result, Warning, join, name_list};
use crate::graph::dtype_set::F8;
use crate::graph::{Model, NEWEST_OPSET, Node, Op};
use crate::operators::states;
use crate::opsets::Speller;
use crate::passes::{Contract, Fault, Runtime, contrib};

const MAX_NAMED_NODES: usize = 20;

pub fn refuse_any(model: &Model, analysis: &Analysis, target: &Contract) -> Result<()> {
    let judge = Judge { model, analysis, speller: OnceCell::new() };
    let has_plugins = target.runtime == (Runtime::Plugins { are_loaded: true });
    let mut nodes_by_obstacle = BTreeMap::<_, Vec<_>>::new();
    for node in
        model.graph.all_nodes().into_iter().filter(|node| !has_plugins || target.has_operator(node.op))
    {
        if let Some(obstacle) = judge.obstacle(node, target) {
            let obstacle = format!("{} {obstacle}", node.op).trim_end().to_owned();
            nodes_by_obstacle.entry(obstacle).or_default().push(node);
        }
    }
    if nodes_by_obstacle.is_empty() {
        return Ok(());
    }
    let releases = (target.releases)();
    let (mut lines, mut is_all_elsewhere) = (vec![], true);
    for (obstacle, nodes) in &nodes_by_obstacle {
        let takes_all = |release: &Contract| nodes.iter().all(|node| judge.obstacle(node, release).is_none());
        let takers = spans(&releases, takes_all);
        is_all_elsewhere &= !takers.is_empty();
        let elsewhere = match takers.is_empty() {
            _ if releases.is_empty() => String::new(),
            true => " (in no release)".into(),
            false => format!(" (in {})", join(takers, " and ")),
        };
        lines.push(format!("{obstacle}: {}{elsewhere}", labels(nodes, model)));
    }
    let hint = match target.runtime {
        Runtime::Plugins { .. } if is_all_elsewhere => {
            "use a release that has them, export the model without them, or load plugins for them with --plugin"
        }
        Runtime::Plugins { .. } => "export the model without them, or load plugins for them with --plugin",
        _ => "export the model without them",
    };
    let hint = nodes_by_obstacle.values().flatten().find_map(|node| contrib::hint(node)).unwrap_or(hint);
    let message = format!("the model has operators that {} does not support", target.name);
    Err(Error::refused(Code::UnsupportedOperators, message).details(lines).hint(hint))
}

fn labels(nodes: &[&Node], model: &Model) -> String {
    let named = name_list(nodes.iter().take(MAX_NAMED_NODES).map(|node| node.label(&model.values)));
    match nodes.len().saturating_sub(MAX_NAMED_NODES) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// Names the releases that meet a condition, with neighbours of one product as "TensorRT 10.5 to 11.1".
fn spans(releases: &[Contract], condition: impl Fn(&Contract) -> bool) -> Vec<String> {
    let described: Vec<_> = releases
        .iter()
        .filter_map(|release| Some((condition(release), release.name.rsplit_once(' ')?)))
        .collect();
    let runs = described.chunk_by(|(a, (product, _)), (b, (other, _))| (a, product) == (b, other));
    let span = |run: &[(bool, (&str, &str))]| match run {
        [(true, (product, version))] => Some(format!("{product} {version}")),
        [(true, (product, first)), .., (_, (_, last))] => Some(format!("{product} {first} to {last}")),
        _ => None,
    };
    runs.filter_map(span).collect()
}

struct Judge<'a> {
    model: &'a Model,
    analysis: &'a Analysis,
    speller: OnceCell<Speller<'a>>,
}

impl Judge<'_> {
    /// What keeps a target from taking a node, in words that follow its operator's name.
    fn obstacle(&self, node: &Node, target: &Contract) -> Option<String> {
        let exposures = || target.faults.iter().find_map(|&fault| exposure(fault, node, self.analysis));
        (target.objection(node, self.analysis, &self.model.values))
            .or_else(|| {
                contrib::objection(node).filter(|_| matches!(target.runtime, Runtime::Plugins { .. }))
            })
            .or_else(|| self.too_new(node, target.newest_opset))
            .or_else(|| exposures().map(String::from))
    }

    /// A form that only older opsets have is no obstacle to going down.
    fn too_new(&self, node: &Node, opset: i64) -> Option<String> {
        if opset >= NEWEST_OPSET {
            return None;
        }
        let lack = self.speller.get_or_init(|| Speller::of(self.model)).spell(node, opset).err()?;
        lack.since.map(|_| lack.what)
    }
}

/// How a node would meet a fault that no rule has worked around, in words that follow its operator's name.
fn exposure(fault: Fault, node: &Node, analysis: &Analysis) -> Option<&'static str> {
    let result_dtype = || analysis.fact(node.output(0)?).dtype;
    match (fault, node.op) {
        (Fault::FullLengthStack, Op::Loop) if stacks_until_condition(node, analysis) => {
            Some("that stacks values and stops on a condition, where the stack would keep its full length")
        }
        (Fault::WindowInPadding, Op::AveragePool | Op::LpPool | Op::MaxPool)
            if windows::may_gain_a_window(node, analysis) =>
        {
            Some("with ceil_mode, whose last window may start in the padding")
        }
        (Fault::TransposedPadding, Op::ConvTranspose) if node.ints("output_shape").is_some() => {
            Some("with output_shape, on sizes that vary")
        }
        (Fault::SqueezeWithoutAxes, Op::Squeeze) => {
            let has_shape = analysis.fact(node.input(0)?).shape.is_some();
            (has_shape && defaults::squeezes_any_axis(node, analysis))
                .then_some("without axes, on a size that may or may not be 1")
        }
        (Fault::AlwaysSaturates, Op::QuantizeLinear)
            if node.int("saturate")? == 0 && F8.contains(result_dtype()?) =>
        {
            Some("with saturate 0")
        }
        (Fault::HammingCoefficients, Op::HammingWindow) if !has_first_coefficients(node) => {
            Some("with the coefficients of opset 29")
        }
        _ => None,
    }
}

fn stacks_until_condition(node: &Node, analysis: &Analysis) -> bool {
    let may_stop = node.input(1).is_some() && !analysis.has_idle_condition(node);
    may_stop && node.outputs.len() > states(node).len()
}

fn has_first_coefficients(node: &Node) -> bool {
    (node.float("alpha"), node.float("beta")) == (Some(25.0 / 46.0), Some(21.0 / 46.0))
}

/// Names the operators from outside the standard, unless the user has loaded plugins for them.
pub fn plugins_needed(model: &Model, target: &Contract) -> Option<Warning> {
    if target.runtime != (Runtime::Plugins { are_loaded: false }) {
        return None;
    }
    let is_unknown = |op: &Op| {
        matches!(op, Op::Custom(_)) && !(op.domain().is_empty() && Op::standard(op.name()).is_some())
    };
    let unknown: BTreeSet<_> =
        model.graph.all_nodes().into_iter().map(|node| node.op).filter(is_unknown).collect();
    if unknown.is_empty() {
        return None;
    }
    let message =
        format!("operators from outside the standard pass unchecked, as plugins: {}", name_list(unknown));
    Some(
        Warning::new(Code::PluginOperator, message)
            .hint("unless TensorRT comes with them, load them with --plugin LIB"),
    )
}

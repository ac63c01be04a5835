//! Names, in one message, all that is left which a target lacks or would silently get wrong.

use std::collections::{BTreeMap, BTreeSet};

use super::{defaults, loops, windows};
use crate::analysis::Analysis;
use crate::diagnostic::{Code, Error, Result, Warning, name_list};
use crate::graph::dtype_set::F8;
use crate::graph::{DType, Model, NEWEST_OPSET, Node, Op};
use crate::operators::states;
use crate::opsets::Speller;
use crate::passes::{Contract, Fault, Runtime};

const MAX_NAMED_NODES: usize = 3;

pub fn refuse_any(model: &Model, analysis: &Analysis, target: &Contract) -> Result<()> {
    let speller = (target.newest_opset < NEWEST_OPSET).then(|| Speller::of(model));
    let mut nodes_by_obstacle = BTreeMap::<_, Vec<_>>::new();
    for node in model.graph.all_nodes() {
        if !target.has_operator(node.op) && target.runtime == (Runtime::Plugins { are_loaded: true }) {
            continue;
        }
        // A form that only older opsets have is no obstacle to going down.
        let too_new =
            || speller.as_ref()?.spell(node, target.newest_opset).err().filter(|lack| lack.since.is_some());
        let obstacle = (target.objection(node, analysis, &model.values))
            .or_else(|| too_new().map(|lack| lack.what))
            .or_else(|| {
                target.faults.iter().find_map(|&fault| exposure(fault, node, analysis)).map(String::from)
            });
        if let Some(obstacle) = obstacle {
            let obstacle = format!("{} {obstacle}", node.op).trim_end().to_owned();
            nodes_by_obstacle.entry(obstacle).or_default().push(node.label(&model.values));
        }
    }
    if nodes_by_obstacle.is_empty() {
        return Ok(());
    }
    let line = |(obstacle, nodes): (&String, &Vec<&str>)| match nodes.split_at_checked(MAX_NAMED_NODES) {
        Some((named, rest @ [_, ..])) => format!("{obstacle}: {} and {} more", name_list(named), rest.len()),
        _ => format!("{obstacle}: {}", name_list(nodes)),
    };
    Err(Error::refused(
        Code::UnsupportedOperators,
        format!("the model has operators that {} does not support", target.name),
    )
    .details(nodes_by_obstacle.iter().map(line))
    .hint(match target.runtime {
        Runtime::Plugins { .. } => {
            "export it without them, use another release of TensorRT, or load plugins for them with --plugin"
        }
        _ => "export it without them",
    }))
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
        (Fault::UnsignedAsSigned, Op::QuantizeLinear) if result_dtype()? == DType::U8 => {
            Some("to uint8, which would saturate as int8")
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
    let may_stop = node.input(1).is_some() && !loops::has_idle_condition(node, analysis);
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

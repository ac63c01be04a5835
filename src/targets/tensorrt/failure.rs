//! Puts the failures of TensorRT's parser, builder and runtime into kiln's words.

use std::collections::{BTreeMap, BTreeSet};

use super::ffi::ParserFault;
use super::nodes::{Nodes, Place};
use super::{Flavor, Release};
use crate::diagnostic::{Code, Error, join, name_list};
use crate::graph::{Model, Op};
use crate::opsets::spell;

const MAX_LINES: usize = 12;
const MAX_NAMED_NODES: usize = 3;
const NO_DRIVER: &str = "CUDA driver version is insufficient";
const MISSING_PLUGIN: [&str; 3] =
    ["Plugin not found", "not found in plugin registry", "not found in the plugin registry"];
const SHOW_MODEL: &str = "--target onnx with --for writes the model that it was given";

/// Why a parser has no layer at all for a node.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lack {
    /// It knows the operator, and refuses every form of it.
    Operator,
    Plugin,
}

/// `log` has the parser's error lines, for a failure that belongs to no node.
pub fn of_parser(release: Release, model: &Model, faults: &[ParserFault], log: &[String]) -> Error {
    let spelled = spell(model);
    let nodes = Nodes::of(spelled.as_deref().unwrap_or(model));
    let (mut lacking, mut others) = (BTreeMap::<_, Vec<_>>::new(), vec![]);
    for fault in faults {
        let place = fault.node.as_ref().and_then(|name| nodes.named(name));
        match (place, lack(&fault.description)) {
            (Some(place), Some(lack)) => lacking.entry((place.node.op, lack)).or_default().push(place),
            _ => others.push(describe(fault, place)),
        }
    }
    others.extend(relevant(release, log).into_iter().filter(|_| faults.is_empty()));
    others.dedup();
    others.truncate(MAX_LINES);
    if lacking.is_empty() {
        let error = Error::builder(Code::ParserRejected, format!("{release} cannot parse the model"));
        return error.details(others).hint(SHOW_MODEL);
    }
    let operators: BTreeSet<_> = lacking.keys().map(|&(op, _)| op).collect();
    // Older parsers stop at the first, and each further one would cost the user another try.
    let all = model.graph.all_nodes().into_iter().map(|node| node.op);
    let untried: BTreeSet<_> = all.filter(|op| !op.domain().is_empty() && !operators.contains(op)).collect();
    let untried = (release.major == 8 && !untried.is_empty())
        .then(|| format!("also from outside the standard: {}", name_list(untried)));
    Error::builder(Code::ParserRejected, format!("the model has operators that {release} does not support"))
        .details(lacking.iter().map(|(&(op, lack), places)| list_lacking(op, lack, places)))
        .details(untried)
        .details(others)
        .hint(remedy(release, &operators))
}

pub fn of_builder(release: Release, model: &Model, log: &[String]) -> Error {
    let lines = relevant(release, log);
    if lines.iter().any(|line| line.contains("Unable to load library: libnvinfer_lean")) {
        let message = format!("{release} lacks libnvinfer_lean, the runtime of a version-compatible engine");
        return Error::toolchain(Code::ToolchainBroken, message)
            .hint("put that library beside TensorRT's others, or leave out --version-compatible");
    }
    let spelled = spell(model);
    let nodes = Nodes::of(spelled.as_deref().unwrap_or(model));
    let named: Vec<_> = nodes.mentioned_in(&lines).take(MAX_LINES).map(Place::describe).collect();
    Error::builder(Code::BuildFailed, format!("{release} could not build the engine"))
        .details(&lines)
        .details((!named.is_empty()).then(|| format!("it names {}", named.join(", "))))
        .hint(SHOW_MODEL)
}

pub fn of_loading(release: Release, log: &[String]) -> Error {
    if log.iter().any(|line| line.contains("HostCodeAllowed")) {
        let message = "the engine holds code for the CPU, as a version-compatible one does";
        return Error::refused(Code::HostCodeRefused, message)
            .hint("if you trust the file as you would a program, add --allow-host-code");
    }
    Error::toolchain(Code::EngineFailed, format!("{release} cannot load the engine")).details(log).hint(
        "an engine needs the TensorRT version and the kind of GPU that its manifest names, \
         and --plugin LIB for its plugins",
    )
}

/// RTX builds without a GPU, and complains of the driver all the same.
pub fn is_irrelevant(release: Release, line: &str) -> bool {
    release.flavor == Flavor::Rtx && line.contains(NO_DRIVER)
}

/// The reasons in error lines that bear on a failure.
pub fn relevant(release: Release, log: &[String]) -> Vec<String> {
    log.iter().filter(|line| !is_irrelevant(release, line)).map(|line| reason(line)).collect()
}

fn lack(description: &str) -> Option<Lack> {
    let is_plugin = MISSING_PLUGIN.iter().any(|words| description.contains(words));
    // That is the whole condition of an assertion which the parser has for each operator that it lacks.
    (description.trim() == "false").then_some(Lack::Operator).or(is_plugin.then_some(Lack::Plugin))
}

fn list_lacking(op: Op, lack: Lack, places: &[&Place]) -> String {
    let named = join(places.iter().take(MAX_NAMED_NODES).map(|place| &place.label), ", ");
    let rest = places.len().saturating_sub(MAX_NAMED_NODES);
    let rest = if rest == 0 { String::new() } else { format!(" and {rest} more") };
    let why = match lack {
        Lack::Operator => "its parser lacks this operator",
        Lack::Plugin => "neither built in nor a loaded plugin",
    };
    format!("{op} {named}{rest}: {why}")
}

fn describe(fault: &ParserFault, place: Option<&Place>) -> String {
    let why = match lack(&fault.description) {
        Some(Lack::Operator) => "its parser lacks the operator".into(),
        _ => reason(&fault.description),
    };
    let node = place.map(Place::describe).or_else(|| Some(format!("the node `{}`", fault.node.as_ref()?)));
    let why = fault.node.as_ref().map_or(why.clone(), |name| why.replace(&format!("{name}: "), ""));
    node.map_or(why.clone(), |node| format!("{node}: {why}"))
}

/// Only names a release whose contract has all of the operators.
fn remedy(release: Release, operators: &BTreeSet<Op>) -> String {
    let has_all = |other: &Release| {
        let contract = other.contract();
        *other != release && operators.iter().all(|&op| contract.has_operator(op))
    };
    let other =
        [release.flavor, Flavor::TensorRt, Flavor::Rtx].map(Release::newest).into_iter().find(has_all);
    let other = other.map_or(String::new(), |other| format!(" use {other},"));
    format!("export it without them,{other} or load plugins for them with --plugin LIB")
}

/// A message on one line, without the places and conditions in TensorRT's source that frame it.
fn reason(message: &str) -> String {
    let lines =
        message.lines().filter(|line| !line.starts_with("Invalid Node - ") || !message.contains('\n'));
    let text = join(lines.flat_map(str::split_whitespace), " ");
    let explained = quoted_explanation(&text).or_else(|| coded_explanation(&text));
    explained.unwrap_or(&text).to_owned()
}

/// The words in `CONDITION && "Words."`.
fn quoted_explanation(text: &str) -> Option<&str> {
    Some(text.strip_suffix('"')?.split_once("&& \"")?.1)
}

/// The words in `PLACE: Error Code 4: Kind (Words. In function at /file.cpp:12)`.
fn coded_explanation(text: &str) -> Option<&str> {
    let (_, inside) = text.strip_suffix(')')?.split_once("Error Code ")?.1.split_once(" (")?;
    let without_place = inside.rsplit_once(" In ").filter(|(_, place)| place.contains(" at /"));
    Some(without_place.map_or(inside, |(words, _)| words).trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::text;

    fn release(name: &str) -> Release {
        Release::parse(name).unwrap()
    }

    #[test]
    fn a_reason_loses_its_frame() {
        for (message, words) in [
            (r#"Assertion failed: (p == 1 || p == 2) && "Only L1 and L2.""#, "Only L1 and L2."),
            (
                "Invalid Node - n\nITensor::f: Error Code 4: Misuse (Too (very) big. In g at /a.cpp:1)\n",
                "Too (very) big.",
            ),
            ("10: [a.cpp::f::3] Error Code 10: Internal Error (No kernel.)", "No kernel."),
            ("Assertion failed: rank < 9", "Assertion failed: rank < 9"),
        ] {
            assert_eq!(reason(message), words);
        }
    }

    #[test]
    fn a_builder_s_failure_names_its_nodes_and_only_a_driver_that_matters() {
        let model =
            text::parse("input x: float32[2]; a = Abs(x); ab = Neg(a); y = Exp(ab); output y").unwrap();
        let log = [format!("Cuda Runtime ({NO_DRIVER})"), "No kernel for [node_of_ab...node_of_y]".into()];
        assert_eq!(
            of_builder(release("rtx-1.7"), &model, &log).message,
            "TensorRT-RTX 1.7 could not build the engine\n  No kernel for [node_of_ab...node_of_y]\n  it names Neg `ab`, Exp `y`"
        );
        assert!(of_builder(release("10.3"), &model, &log).message.contains(NO_DRIVER));
    }

    #[test]
    fn a_hint_names_only_another_release_that_has_the_operators() {
        let hint = |name, op| remedy(release(name), &[op].into());
        let newest = Release::newest(Flavor::TensorRt).to_string();
        assert!(hint("8.5", Op::LayerNormalization).contains(&newest));
        assert!(!hint("11.4", Op::NonZero).contains(&newest));
        assert!(!hint("8.5", Op::Det).contains("TensorRT"));
    }
}

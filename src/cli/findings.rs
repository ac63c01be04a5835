//! What a report says beyond its stages and warnings, as lines for the terminal.

use std::collections::BTreeMap;

use modelkiln::{Comparison, KeptNode, Offload, Report, Verification};

use super::terminal::inert;
use super::tidl;

const MAX_INPUTS: usize = 3;

pub fn all(report: &Report) -> Vec<String> {
    let offload = report.offload.iter().flat_map(offload);
    kept(&report.kept_fp32)
        .into_iter()
        .chain(offload)
        .chain(report.verification.iter().flat_map(verification))
        .collect()
}

pub fn explanation(report: &Report) -> Vec<String> {
    match &report.changes {
        None if report.error.is_some() => vec![],
        None => vec!["this output has not been built with this cache before".into()],
        Some(changes) if changes.is_empty() => vec!["nothing has changed since the last build".into()],
        Some(changes) => changes.iter().map(|change| inert(change)).collect(),
    }
}

fn kept(nodes: &[KeptNode]) -> Vec<String> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for node in nodes {
        by_reason.entry(node.reason.split(':').next().unwrap_or_default()).or_default().push(&node.node);
    }
    let line = |(reason, nodes): (_, Vec<&String>)| {
        let others = if nodes.len() > 1 { format!(" and {} more", nodes.len() - 1) } else { String::new() };
        format!("kept in FP32: `{}`{others} ({reason})", inert(nodes[0]))
    };
    by_reason.into_iter().map(line).collect()
}

pub fn offload(Offload { predicted, compiled, .. }: &Offload) -> Vec<String> {
    let compiled = compiled.iter().map(|compiled| {
        let similarity = compiled
            .similarity
            .map_or(String::new(), |score| format!("; emulated, its similarity is {score:.4}"));
        format!("TI's compiler: {}{similarity}", compiled.counts)
    });
    [tidl::describe(predicted)].into_iter().chain(compiled).collect()
}

fn verification(found: &Verification) -> Vec<String> {
    let line = |Comparison { subject, reference, output, inputs, distance, passed, .. }: &Comparison| {
        let inputs =
            if inputs.len() > MAX_INPUTS { format!("{} inputs", inputs.len()) } else { inputs.join(", ") };
        let verdict = if *passed { "agrees" } else { "differs" };
        inert(&format!("`{output}` {verdict}: {distance} ({subject} against {reference}, on {inputs})"))
    };
    found
        .comparisons
        .iter()
        .map(line)
        .chain(found.latency_ms.map(|ms| format!("latency: {ms:.3} ms")))
        .collect()
}

//! What a report says beyond its stages and warnings, as lines for the terminal.

use std::collections::BTreeMap;

use modelkiln::{Comparison, Distance, KeptNode, Offload, Quantization, Report, Verification};

use super::terminal::inert;
use super::tidl;

const MAX_INPUTS: usize = 3;

pub fn all(report: &Report) -> Vec<String> {
    let offload = report.offload.iter().flat_map(offload);
    report
        .quantization
        .iter()
        .flat_map(quantization)
        .chain(kept(&report.kept_fp32))
        .chain(report.refit.iter().map(|refit| match &refit.reason {
            Some(reason) => format!("built in full, since {}", inert(reason)),
            None => "refitted an earlier engine with the new weights".into(),
        }))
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
    by_reason("kept in FP32", nodes.iter().map(|node| (&node.node, &node.reason)))
}

/// One line for each reason among nodes and their reasons.
fn by_reason<'a>(heading: &str, nodes: impl Iterator<Item = (&'a String, &'a String)>) -> Vec<String> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for (node, reason) in nodes {
        by_reason.entry(reason.split(':').next().unwrap_or_default()).or_default().push(node);
    }
    let line = |(reason, nodes): (_, Vec<&String>)| {
        let others = if nodes.len() > 1 { format!(" and {} more", nodes.len() - 1) } else { String::new() };
        format!("{heading}: `{}`{others} ({reason})", inert(nodes[0]))
    };
    by_reason.into_iter().map(line).collect()
}

fn quantization(found: &Quantization) -> Vec<String> {
    let (count, all) = (found.layers.iter().filter(|layer| layer.quantized).count(), found.layers.len());
    let method =
        found.calibration.map_or("a calibration cache".into(), |method| format!("{method:?}").to_lowercase());
    let smoothing = if found.smoothed { " with smoothed channels" } else { "" };
    let mut lines = vec![format!(
        "quantized {count} of {all} layers, {:.0}% of their work, by {method}{smoothing}",
        100.0 * found.quantized_share
    )];
    if let Some(error) = found.relative_error {
        let top_1 = found
            .top_1_agreement
            .map_or(String::new(), |share| format!(", top-1 agreement {:.1}%", 100.0 * share));
        lines.push(format!("against float, on {} runs: relative error {error:.3}{top_1}", found.measured_on));
    }
    lines.extend(by_reason(
        "kept float",
        found.layers.iter().filter_map(|layer| Some((&layer.node, layer.reason.as_ref()?))),
    ));
    lines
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

/// One line for each pair that was compared, about its worst output. The JSON has them all.
fn verification(found: &Verification) -> Vec<String> {
    let mut by_pair = Vec::<Vec<&Comparison>>::new();
    for comparison in &found.comparisons {
        let is_like = |group: &&mut Vec<&Comparison>| {
            (&group[0].subject, &group[0].reference) == (&comparison.subject, &comparison.reference)
        };
        match by_pair.iter_mut().find(is_like) {
            Some(group) => group.push(comparison),
            None => by_pair.push(vec![comparison]),
        }
    }
    let line = |group: Vec<&Comparison>| {
        let badness = |comparison: &Comparison| {
            let Distance { relative_error, agreement, .. } = comparison.distance;
            (!comparison.passed, relative_error.or(agreement.map(|share| 1.0 - share)))
        };
        let worst = group.iter().copied().reduce(|a, b| if badness(b) > badness(a) { b } else { a })?;
        let Comparison { subject, reference, output, inputs, distance, passed, .. } = worst;
        let inputs =
            if inputs.len() > MAX_INPUTS { format!("{} inputs", inputs.len()) } else { inputs.join(", ") };
        let verdict = match group.len() {
            _ if !passed => format!("`{output}` differs"),
            1 => format!("`{output}` agrees"),
            count => format!("{count} outputs agree, and `{output}` least"),
        };
        Some(inert(&format!("{verdict}: {distance} ({subject} against {reference}, on {inputs})")))
    };
    by_pair
        .into_iter()
        .filter_map(line)
        .chain(found.latency_ms.map(|ms| format!("latency: {ms:.3} ms")))
        .collect()
}

//! `--report`: one page of HTML with no script and no outside file. maud escapes all that comes from a model.

mod charts;

use std::collections::{BTreeMap, BTreeSet};

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::inference::InferenceReport;
use super::job::Job;
use super::report::{Offload, Port, Report, Verification};
use crate::diagnostic::{Code, Result, join};
use crate::passes::Quantization;

const MAX_LAYERS: usize = 20;
/// Longer tables start closed.
const MAX_OPEN_ROWS: usize = 40;

/// `timed` is a run of the engine with each layer timed, if it can run here.
pub fn render(job: &Job, report: &Report, timed: Option<&Result<InferenceReport>>) -> String {
    let [model, output] =
        [&job.model, &job.output].map(|path| path.file_name().unwrap_or_default().to_string_lossy());
    let [target, precision] = [serde_json::json!(job.target), serde_json::json!(job.precision)];
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "kiln: " (model) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { (model) " → " (output) }
                p {
                    @if report.error.is_some() { span.badge.bad { "Failed" } } @else { span.badge.good { "Converted" } }
                    " " (target.as_str().unwrap_or_default()) ", " (precision.as_str().unwrap_or_default())
                    ", by kiln " (env!("CARGO_PKG_VERSION"))
                }
                @if let Some(error) = &report.error { (diagnostic("error", error.code, &error.message, &error.hint)) }
                @for warning in &report.warnings { (diagnostic("warning", warning.code, &warning.message, &warning.hint)) }
                (stages(report))
                (bindings(report))
                @if let Some(found) = &report.verification { (check(found)) }
                (precisions(report))
                @if let Some(timed) = timed { (slowest_layers(timed)) }
                @if let Some(offload) = &report.offload { (partition(offload)) }
                (operators(report))
                (rewrites(report))
            }
        }
    };
    page.into_string()
}

fn diagnostic(severity: &str, code: Code, message: &str, hint: &Option<String>) -> Markup {
    html! {
        div.diagnostic.(severity) {
            b { (severity) } " " code { (serde_json::json!(code).as_str().unwrap_or_default()) }
            pre { (message) @if let Some(hint) = hint { "\nhint: " (hint) } }
        }
    }
}

/// Nothing at all if there are no rows.
fn section<const N: usize>(
    title: &str,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [Markup; N]>,
) -> Markup {
    let rows: Vec<_> = rows.into_iter().collect();
    html! {
        @if !rows.is_empty() {
            details open[rows.len() <= MAX_OPEN_ROWS] {
                summary { h2 { (title) } }
                table {
                    tr { @for heading in headings { th { (heading) } } }
                    @for row in rows { tr { @for cell in row { td { (cell) } } } }
                }
            }
        }
    }
}

fn text(text: impl ToString) -> Markup {
    html! { (text.to_string()) }
}

fn name(name: &str) -> Markup {
    html! { code { (name) } }
}

fn stages(report: &Report) -> Markup {
    let longest = report.stages.iter().map(|stage| stage.seconds).fold(0.0, f64::max);
    let rows = report.stages.iter().map(|stage| {
        let source = if stage.cached { "from the cache" } else { "ran" };
        [
            text(stage.name.name()),
            text(source),
            text(format!("{:.2} s", stage.seconds)),
            charts::bar(stage.seconds, longest),
        ]
    });
    html! {
        (section("Stages", ["Stage", "Result", "Time", ""], rows))
        @if let Some(changes) = report.changes.as_ref().filter(|changes| !changes.is_empty()) {
            p { "Since the last build, " (changes.join("; ")) "." }
        }
        @if let Some(refit) = &report.refit {
            p { @if let Some(reason) = &refit.reason { "Built in full, since " (reason) "." } @else { "An earlier engine was refitted." } }
        }
    }
}

fn bindings(report: &Report) -> Markup {
    let row = |role: &str, port: &Port| {
        let shape = port.shape.as_ref().map_or(String::new(), |shape| format!("[{}]", join(shape, ", ")));
        [text(role), name(&port.name), text(&port.dtype), text(shape)]
    };
    let inputs = report.inputs.iter().map(|port| row("input", port));
    section(
        "Inputs and outputs",
        ["", "Name", "Type", "Shape"],
        inputs.chain(report.outputs.iter().map(|port| row("output", port))),
    )
}

fn check(found: &Verification) -> Markup {
    let rows = found.comparisons.iter().map(|compared| {
        let verdict = html! { @if compared.passed { "agrees" } @else { span.badge.bad { "differs" } } };
        [
            name(&compared.output),
            text(format!("{} against {}", compared.subject, compared.reference)),
            verdict,
            text(&compared.distance),
        ]
    });
    html! {
        (section("The check", ["Output", "Compared", "Verdict", "Distance"], rows))
        @for reason in &found.not_run { p { "Not checked: " (reason) "." } }
        @if let Some(ms) = found.latency_ms { p { "The engine's latency is " (format!("{ms:.3}")) " ms." } }
    }
}

fn precisions(report: &Report) -> Markup {
    let layers = report.quantization.iter().flat_map(|found| &found.layers);
    html! {
        @if !report.tensor_errors.is_empty() {
            h2 { "The error along the graph" }
            p { "The relative error of each tensor against the original model, on the CPU and on one input." }
            (charts::errors(&report.tensor_errors))
        }
        @if let Some(found) = &report.quantization { p { (quantized(found)) } }
        (by_reason("Not quantized", layers.filter_map(|layer| Some((&layer.node, layer.reason.as_ref()?)))))
        (by_reason("Kept in FP32", report.kept_fp32.iter().map(|node| (&node.node, &node.reason))))
        (by_reason("Kept in INT64", report.kept_int64.iter().map(|tensor| (&tensor.name, &tensor.reason))))
    }
}

fn quantized(found: &Quantization) -> String {
    let error =
        found.relative_error.map_or(String::new(), |error| format!(", for a relative error of {error:.3}"));
    let top_1 = found
        .top_1_agreement
        .map_or(String::new(), |share| format!(" and a top-1 agreement of {:.1}%", 100.0 * share));
    format!("{:.0}% of the layers' work is quantized{error}{top_1}.", 100.0 * found.quantized_share)
}

/// One row for each reason, however many names it holds for. What follows a colon in a reason is about one name.
fn by_reason<'a>(title: &str, named: impl Iterator<Item = (&'a String, &'a String)>) -> Markup {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (named, reason) in named {
        let (reason, detail) = reason.split_once(':').unwrap_or((reason, ""));
        groups.entry(reason).or_default().push(html! { (name(named)) (detail) });
    }
    let row = |(reason, names): (&str, Vec<Markup>)| {
        let listed = html! {
            @if let [only] = &names[..] { (only) } @else {
                details { summary { (names[0]) " and " (names.len() - 1) " more" } ul { @for name in &names[1..] { li { (name) } } } }
            }
        };
        [text(reason), text(names.len()), listed]
    };
    section(title, ["Why", "Count", "Which"], groups.into_iter().map(row))
}

fn slowest_layers(timed: &Result<InferenceReport>) -> Markup {
    let layers = match timed {
        Ok(timed) => &timed.layers,
        Err(error) => return html! { p { "The layers could not be timed: " (error.message) } },
    };
    let rows = layers.iter().take(MAX_LAYERS).map(|layer| {
        let precision = layer.precision.as_deref().unwrap_or_default();
        [
            name(&layer.name),
            text(precision),
            text(format!("{:.3} ms", layer.ms)),
            charts::bar(layer.ms, layers[0].ms),
        ]
    });
    section("The slowest layers", ["Layer", "Precision", "Time", ""], rows)
}

fn partition(Offload { predicted, compiled }: &Offload) -> Markup {
    html! {
        h2 { "The partition on the " (predicted.soc) }
        p {
            "kiln predicts " (predicted.counts.to_string()) "."
            @if let Some(compiled) = compiled { " TI's compiler put " (compiled.counts.to_string()) "." }
        }
        (charts::partition(predicted))
        (by_reason("On Arm", predicted.fallbacks.iter().map(|fallback| (&fallback.node, &fallback.reason))))
    }
}

fn operators(report: &Report) -> Markup {
    let mut graphs = report.stages.iter().map(|stage| &stage.operators).filter(|counts| !counts.is_empty());
    let Some(before) = graphs.next() else { return html! {} };
    let after = graphs.next_back().unwrap_or(before);
    let totals = [before, after].map(|counts| counts.values().sum::<usize>());
    let row = |op: &String| {
        let [old, new] = [before, after].map(|counts| counts.get(op).copied().unwrap_or(0));
        [name(op), text(old), html! { @if old == new { (new) } @else { b { (new) } } }]
    };
    let rows = before.keys().chain(after.keys()).collect::<BTreeSet<_>>().into_iter().map(row);
    section(
        &format!("Operators: {} nodes before, {} after", totals[0], totals[1]),
        ["Operator", "Before", "After"],
        rows,
    )
}

fn rewrites(report: &Report) -> Markup {
    let rows = report.stages.iter().flat_map(|stage| {
        stage.rewrites.iter().map(|(rule, count)| [text(stage.name.name()), name(rule), text(count)])
    });
    section("Rewrites", ["Stage", "Rule", "Times"], rows)
}

//! `kiln inspect`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use clap::{ArgMatches, Args};
use indicatif::HumanBytes;
use modelkiln::{Error, Inspection, Int64Tensor, ModelSummary, Port, Preview};
use serde_json::Value;

use super::shapes::ShapeOptions;
use super::terminal::{self, inert, table};
use super::{tidl, values};

/// The rest follow from the first ones, and `--json` has them all.
const MAX_VERDICTS: usize = 10;

#[derive(Args)]
pub struct Inspect {
    /// A model, an engine with its manifest beside it, a TIDL folder, or a manifest
    #[arg(value_name = "MODEL|ARTIFACT")]
    path: PathBuf,
    /// Show what would be rewritten and refused for tensorrt-VERSION or tensorrt-rtx, or which nodes tidl offloads
    #[arg(long = "for", value_name = "TARGET", conflicts_with = "graph")]
    prepare_for: Option<String>,
    /// Print the graph as text, with the type and shape of each tensor
    #[arg(long)]
    graph: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// How long it may take [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = values::timeout)]
    timeout: Option<values::Timeout>,
    #[command(flatten)]
    shapes: ShapeOptions,
    #[command(flatten)]
    chip: tidl::Chip,
}

impl Inspect {
    pub fn run(self, matches: &ArgMatches) -> Result<(), Error> {
        let refusal = self.show(matches).inspect_err(|error| {
            _ = self.json.then(|| terminal::print_json(&serde_json::json!({"error": error})))
        })?;
        refusal.map_or(Ok(()), Err)
    }

    /// Gives the target's refusal of a model, which comes after what is shown of it.
    fn show(&self, matches: &ArgMatches) -> Result<Option<Error>, Error> {
        let (kiln, shapes) = (super::kiln()?, self.shapes.resolve(matches)?);
        let timeouts = values::timeouts(self.timeout.as_slice());
        if let Some(target) = self.prepare_for.as_ref().filter(|target| !target.eq_ignore_ascii_case("tidl"))
        {
            let preview = kiln.preview(&self.path, &shapes, target, &timeouts)?;
            if self.json {
                terminal::print_json(&preview);
            } else {
                preview.warnings.iter().for_each(terminal::warning);
                terminal::print(describe_preview(&preview));
            }
            return Ok(preview.error);
        }
        if self.prepare_for.is_some() {
            let partition = kiln.predict(&self.path, &shapes, &self.chip.options(), &timeouts)?;
            match self.json {
                true => {
                    terminal::print_json(&serde_json::json!({"format_version": 1, "predicted": partition}))
                }
                false => terminal::print(tidl::describe(&partition)),
            }
            return Ok(None);
        }
        match kiln.inspect(&self.path, &shapes, self.graph, &timeouts)? {
            Inspection::Model(summary) if self.json => terminal::print_json(&summary),
            Inspection::Model(summary) => {
                summary.warnings.iter().for_each(terminal::warning);
                terminal::print(
                    summary
                        .inferred_graph
                        .as_deref()
                        .map_or_else(|| describe_model(&summary), |graph| graph.trim_end().into()),
                );
            }
            Inspection::Manifest(manifest) if self.json => terminal::print_json(&manifest),
            Inspection::Manifest(manifest) => match serde_json::from_value(manifest["offload"].clone()) {
                Ok(offload) => terminal::print(
                    [super::findings::offload(&offload).join("\n"), bindings(&manifest)].join("\n"),
                ),
                Err(_) => terminal::print(describe_engine(&manifest)),
            },
            _ => unreachable!("the command and the library are built together"),
        }
        Ok(None)
    }
}

pub fn ports(ports: &[Port]) -> String {
    let row = |port: &Port| {
        let shape = port
            .shape
            .as_ref()
            .map(|shape| format!("[{}]", list(shape.iter().map(ToString::to_string).collect())));
        [port.name.clone(), port.dtype.clone(), shape.unwrap_or_default()]
    };
    table(ports.iter().map(row))
}

fn list(items: Vec<String>) -> String {
    inert(&items.join(", "))
}

fn describe_model(model: &ModelSummary) -> String {
    let verdicts = |verdict: &str, tensors: &[Int64Tensor]| {
        let rows = tensors
            .iter()
            .take(MAX_VERDICTS)
            .map(|tensor| [verdict.into(), tensor.name.clone(), tensor.reason.clone()]);
        rows.collect::<Vec<_>>()
    };
    let int64 = &model.int64;
    [
        format!(
            "opsets: {}",
            list(model.opsets.iter().map(|(domain, version)| format!("{domain} {version}")).collect())
        ),
        format!("weights: {}", HumanBytes(model.weight_bytes as u64)),
        format!("inputs:{}", ports(&model.inputs)),
        format!("outputs:{}", ports(&model.outputs)),
        format!(
            "operators:{}",
            table(model.operators.iter().map(|(op, count)| [op.clone(), count.to_string()]))
        ),
        format!(
            "INT64 tensors: {} fit INT32, {} unknown, {} can overflow{}",
            int64.fit,
            int64.unknown.len(),
            int64.can_overflow.len(),
            table(
                [verdicts("can overflow", &int64.can_overflow), verdicts("unknown", &int64.unknown)].concat()
            )
        ),
    ]
    .join("\n")
}

fn describe_preview(preview: &Preview) -> String {
    let (before, after) = (&preview.operators_before, &preview.operators_after);
    let count = |counts: &BTreeMap<String, usize>, op: &str| counts.get(op).unwrap_or(&0).to_string();
    let changed: BTreeSet<_> =
        before.keys().chain(after.keys()).filter(|&op| before.get(op) != after.get(op)).collect();
    let changes =
        changed.into_iter().map(|op| [op.clone(), format!("{} -> {}", count(before, op), count(after, op))]);
    let rewrites = preview.rewrites.iter().map(|(rule, count)| [rule.clone(), count.to_string()]);
    let or_none = |rows: String| if rows.is_empty() { " none".into() } else { rows };
    [
        format!("target: {}", preview.target),
        format!("rewrites:{}", or_none(table(rewrites))),
        format!("operators that change:{}", or_none(table(changes))),
    ]
    .join("\n")
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), inert)
}

fn items<'a>(manifest: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    manifest[key].as_array().into_iter().flatten()
}

fn bindings(manifest: &Value) -> String {
    let row = |binding: &Value| ["name", "dtype", "shape"].map(|field| text(&binding[field]));
    ["inputs", "outputs"].map(|key| format!("{key}:{}", table(items(manifest, key).map(row)))).join("\n")
}

fn describe_engine(manifest: &Value) -> String {
    let profile = |(index, profile): (usize, &Value)| {
        let bounds = |(name, bounds): (&String, &Value)| {
            let [min, opt, max] = ["min", "opt", "max"].map(|point| format!("{point} {}", bounds[point]));
            [name.clone(), min, opt, max]
        };
        format!("profile {index}:{}", table(profile.as_object().into_iter().flatten().map(bounds)))
    };
    let toolchain = &manifest["toolchain"];
    let gpu = toolchain["gpu"].get("name").map_or(String::new(), |name| format!(", {}", text(name)));
    // The manifest of an earlier release may lack them.
    let or_unknown = |value: &Value| value.as_str().map_or("not recorded".into(), inert);
    let head = [
        format!(
            "engine: {} bytes, SHA-256 {}",
            manifest["engine"]["bytes"],
            text(&manifest["engine"]["sha256"])
        ),
        format!(
            "built by: {} {} on {}{gpu}",
            text(&toolchain["name"]),
            text(&toolchain["version"]),
            text(&toolchain["platform"])
        ),
        format!("precision: {}", or_unknown(&manifest["precision"])),
        format!("check: {}", or_unknown(&manifest["check"]["verdict"])),
        format!("options: {}", manifest["options"]),
        bindings(manifest),
    ];
    head.into_iter()
        .chain(items(manifest, "profiles").enumerate().map(profile))
        .collect::<Vec<_>>()
        .join("\n")
}

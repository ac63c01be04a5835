//! `kiln run`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use modelkiln::{Error, Inference, InferenceReport, LayerTime};

use super::machine::Machine;
use super::{inspect, terminal, values};

/// The outputs of seeded inputs say nothing, so such a run is for timing.
const SEEDED_REPEATS: u32 = 100;
const MAX_NODES_SHOWN: usize = 3;

#[derive(Args)]
pub struct Run {
    /// The engine
    engine: PathBuf,
    /// An .npz file with an array for each input, under its name [default: seeded inputs at the opt shape]
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// Save the outputs as .npz
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Time this many further runs, and report their percentiles [default: 100 without --data]
    #[arg(long, value_name = "N")]
    repeat: Option<u32>,
    /// Show the time, precision and nodes of each layer, the slowest first
    #[arg(long)]
    per_layer: bool,
    /// The optimization profile to use
    #[arg(long, value_name = "N", default_value_t = 0)]
    profile: u32,
    /// Load a library of plugins
    #[arg(long, value_name = "LIB")]
    plugin: Vec<PathBuf>,
    /// Run the code inside a version-compatible engine; trust the file as you would a program
    #[arg(long)]
    allow_host_code: bool,
    #[command(flatten)]
    machine: Machine,
    /// The limit for all of it [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    timeout: Option<Duration>,
    /// Print the outputs' shapes and the latency as JSON
    #[arg(long)]
    json: bool,
}

impl Run {
    pub fn run(self) -> Result<(), Error> {
        let repeats = self.repeat.unwrap_or(if self.data.is_some() { 0 } else { SEEDED_REPEATS });
        let mut inference = Inference::new(self.engine, self.data.unwrap_or_default());
        (inference.output, inference.plugins) = (self.output, self.plugin);
        (inference.profile, inference.repeats, inference.per_layer) = (self.profile, repeats, self.per_layer);
        (inference.tensorrt, inference.device) = (self.machine.tensorrt(), self.machine.device);
        inference.allow_host_code = self.allow_host_code;
        inference.timeout = self.timeout.unwrap_or(inference.timeout);
        let report = super::kiln()?.run(&inference)?;
        report.warnings.iter().for_each(terminal::warning);
        if self.json {
            terminal::print_json(&report);
        } else {
            terminal::print(format_args!("outputs:{}", inspect::ports(&report.outputs)));
            [latency(&report), layers(&report.layers)].into_iter().flatten().for_each(terminal::print);
        }
        Ok(())
    }
}

fn latency(report: &InferenceReport) -> Option<String> {
    let at = |name: &str| Some(format!("{name} {:.3}", report.percentiles_ms.get(name)?));
    let others: Vec<_> = ["min", "p90", "p99", "max"].into_iter().filter_map(at).collect();
    Some(format!("latency: {:.3} ms ({})", report.latency_ms?, others.join(", ")))
}

fn layers(layers: &[LayerTime]) -> Option<String> {
    let total: f64 = layers.iter().map(|layer| layer.ms).sum();
    let row = |layer: &LayerTime| {
        let (shown, hidden) = layer.nodes.split_at(layer.nodes.len().min(MAX_NODES_SHOWN));
        let more = if hidden.is_empty() { String::new() } else { format!(" and {} more", hidden.len()) };
        let precision = layer.precision.clone().unwrap_or("?".into());
        [
            format!("{:.3}", layer.ms),
            format!("{:.1}%", 100.0 * layer.ms / total),
            precision,
            shown.join(", ") + &more,
        ]
    };
    let heading = ["ms", "share", "precision", "nodes"].map(String::from);
    let advice = match layers.iter().all(|layer| layer.precision.is_none()) {
        true => "\nfor the precisions, build the engine with --profiling-verbosity detailed",
        false => "",
    };
    let table = terminal::table([heading].into_iter().chain(layers.iter().map(row)));
    (!layers.is_empty()).then(|| format!("layers:{table}{advice}"))
}

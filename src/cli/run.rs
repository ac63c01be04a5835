//! `kiln run`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use modelkiln::{Error, Inference};

use super::machine::Machine;
use super::{inspect, terminal, values};

#[derive(Args)]
pub struct Run {
    /// The engine
    engine: PathBuf,
    /// An .npz file with an array for each input, under its name
    #[arg(long, value_name = "FILE")]
    data: PathBuf,
    /// Save the outputs as .npz
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Time this many further runs, and report the median
    #[arg(long, value_name = "N", default_value_t = 0)]
    repeat: u32,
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
        let mut inference = Inference::new(self.engine, self.data);
        (inference.output, inference.plugins) = (self.output, self.plugin);
        (inference.profile, inference.repeats) = (self.profile, self.repeat);
        (inference.tensorrt, inference.device) = (self.machine.tensorrt(), self.machine.device);
        inference.allow_host_code = self.allow_host_code;
        inference.timeout = self.timeout.unwrap_or(inference.timeout);
        let report = super::kiln()?.run(&inference)?;
        report.warnings.iter().for_each(terminal::warning);
        if self.json {
            terminal::print_json(&report);
        } else {
            terminal::print(format_args!("outputs:{}", inspect::ports(&report.outputs)));
            report.latency_ms.inspect(|ms| terminal::print(format_args!("latency: {ms:.3} ms")));
        }
        Ok(())
    }
}

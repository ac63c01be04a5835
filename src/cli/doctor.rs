//! `kiln doctor`.

use std::time::Duration;

use clap::Args;
use modelkiln::{Checkup, Code, Error, ErrorKind, Installation};

use super::machine::Machine;
use super::{terminal, values};

#[derive(Args)]
pub struct Doctor {
    /// Build a tiny engine with each toolchain, and run it where a GPU can
    #[arg(long)]
    self_test: bool,
    #[command(flatten)]
    machine: Machine,
    /// The limit for the driver and for each toolchain
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = values::duration)]
    timeout: Duration,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub fn run(self) -> Result<(), Error> {
        let folder = self.machine.tensorrt();
        let checkup =
            super::kiln()?.doctor(folder.as_deref(), self.machine.device, self.self_test, self.timeout)?;
        if self.json {
            terminal::print_json(&checkup)
        } else {
            show(&checkup)
        }
        if checkup.toolchains.iter().any(|toolchain| toolchain.problem.is_none()) {
            return Ok(());
        }
        let mut error = Error::new(ErrorKind::Toolchain, "no TensorRT here can build an engine")
            .with_code(Code::ToolchainMissing);
        error.hint = Some("`kiln setup tensorrt-rtx` installs one that needs no GPU".into());
        Err(error)
    }
}

fn show(Checkup { platform, driver, toolchains, .. }: &Checkup) {
    terminal::print(format_args!("kiln {} on {platform}", env!("CARGO_PKG_VERSION")));
    match &driver.cuda {
        Some(cuda) => terminal::print(format_args!("NVIDIA driver for CUDA {cuda}")),
        None => terminal::print("no GPU"),
    }
    for (index, gpu) in driver.gpus.iter().enumerate() {
        terminal::print(format_args!("  GPU {index}: {}", terminal::inert(&gpu.to_string())));
    }
    driver.problem.iter().for_each(show_problem);
    toolchains.iter().for_each(show_toolchain);
}

fn show_toolchain(
    Installation { name, library, version, has_been_run, self_test, problem, .. }: &Installation,
) {
    let version = version.as_ref().map_or(String::new(), |version| format!(" {version}"));
    terminal::print(format_args!("{name}{version} in {}", terminal::inert(&library.display().to_string())));
    match problem {
        Some(problem) => show_problem(problem),
        None => terminal::print(format_args!("  {}", self_test.as_deref().unwrap_or("loads"))),
    }
    if problem.is_none() && !has_been_run {
        terminal::print("  kiln's binding to this release was checked against its headers only");
    }
}

fn show_problem(problem: &Error) {
    problem.to_string().lines().for_each(|line| terminal::print(format_args!("  {line}")));
}

//! From arguments to a call of the library, and from its answer to the terminal.

mod cache;
mod convert;
mod doctor;
mod inspect;
mod machine;
mod progress;
mod run;
mod setup;
mod shapes;
mod terminal;
mod values;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use modelkiln::{Error, ErrorKind, Kiln, Report};
use signal_hook::consts::{SIGINT, SIGTERM};

/// Turns ONNX and TorchScript models into TensorRT engines, in cached stages.
#[derive(Parser)]
#[command(name = "kiln", version, args_override_self = true, max_term_width = 110)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Convert one model to one artifact
    Convert(Box<convert::Convert>),
    /// Show a model's inputs, outputs, operators and INT64 verdicts, or an engine's manifest
    Inspect(inspect::Inspect),
    /// Run an engine on sample data, and time it
    Run(run::Run),
    /// List the toolchains and GPUs, and what is wrong with them
    Doctor(doctor::Doctor),
    /// Install the builder that needs no GPU
    Setup(setup::Setup),
    /// Look after the cache
    Cache(cache::CacheCommand),
}

pub fn main() -> ExitCode {
    let parsed = Arguments::command()
        .try_get_matches()
        .and_then(|matches| Ok((Arguments::from_arg_matches(&matches)?, matches)));
    let (arguments, matches) = parsed.unwrap_or_else(|error| {
        if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") {
            let text = error.to_string();
            let message = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
            terminal::print_json(&Report::of_error(Error::new(ErrorKind::Usage, message)));
        }
        error.exit()
    });
    let matches = matches.subcommand().map_or(&matches, |(_, matches)| matches);
    let outcome = match arguments.command {
        Command::Convert(convert) => convert.run(matches),
        Command::Inspect(inspect) => inspect.run(matches),
        Command::Run(run) => run.run(),
        Command::Doctor(doctor) => doctor.run(),
        Command::Setup(setup) => setup.run(),
        Command::Cache(cache) => cache.run(),
    };
    outcome.map_or_else(
        |error| {
            terminal::error(&error);
            error.kind.exit_code().into()
        },
        |()| ExitCode::SUCCESS,
    )
}

/// A `Kiln` that stops its worker on SIGINT and SIGTERM.
fn kiln() -> Result<Kiln, Error> {
    let kiln = Kiln::new()?;
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_usize(signal, kiln.stop_flag(), signal as usize)
            .map_err(|cause| Error::new(ErrorKind::Internal, format!("cannot handle signals: {cause}")))?;
    }
    Ok(kiln)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        Arguments::command().debug_assert();
    }
}

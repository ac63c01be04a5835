//! From arguments to a call of the library, and from its answer to the terminal.

mod build;
mod cache;
mod caching;
mod convert;
mod doctor;
mod edits;
mod findings;
mod formats;
mod inspect;
mod layers;
mod machine;
mod manual;
mod pipeline_file;
mod progress;
mod reduce;
mod run;
mod samples;
mod setup;
mod shapes;
mod terminal;
mod tidl;
mod trtexec;
mod values;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use modelkiln::{Code, Error, ErrorKind, Kiln, Report};
use signal_hook::consts::{SIGINT, SIGTERM};

/// Turns ONNX and PyTorch models into TensorRT engines or TI TIDL artifacts, in cached stages.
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
    /// Convert the models of a pipeline file
    Build(Box<build::Build>),
    /// Find the smallest part of a model whose conversion still fails
    Reduce(Box<reduce::Reduce>),
    /// Show a model's inputs, outputs, operators and INT64 verdicts, or an artifact's manifest
    Inspect(Box<inspect::Inspect>),
    /// Run an engine on sample data, and time it
    Run(run::Run),
    /// List the toolchains and GPUs, and what is wrong with them
    Doctor(doctor::Doctor),
    /// Install the builder that needs no GPU
    Setup(setup::Setup),
    /// Look after the cache
    Cache(cache::CacheCommand),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
}

pub fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::error(&error);
            error.kind.exit_code().into()
        }
    }
}

fn run() -> Result<(), Error> {
    let (command, matches) = parse()?;
    let matches = matches.subcommand().map_or(&matches, |(_, matches)| matches);
    match command {
        Command::Convert(convert) => return convert.run(matches),
        Command::Build(build) => return build.run(matches),
        Command::Reduce(reduce) => return reduce.run(matches),
        Command::Inspect(inspect) => return inspect.run(matches),
        Command::Run(run) => return run.run(),
        Command::Doctor(doctor) => return doctor.run(),
        Command::Setup(setup) => return setup.run(),
        Command::Cache(cache) => return cache.run(),
        Command::Completions { shell } => manual::completions(shell, Arguments::command()),
        Command::Man => manual::man_page(Arguments::command()),
    }
    Ok(())
}

fn parse() -> Result<(Command, ArgMatches), Error> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let wants_json = arguments.iter().any(|argument| argument == "--json");
    let report =
        |error: &Error| _ = wants_json.then(|| terminal::print_json(&Report::of_error(error.clone())));
    if arguments.get(1).is_some_and(|command| command == "convert" || command == "reduce") {
        let (translated, warnings) = trtexec::translate(arguments).inspect_err(report)?;
        warnings.iter().for_each(terminal::warning);
        arguments = translated;
    }
    let read = |matches: ArgMatches| Ok((Arguments::from_arg_matches(&matches)?.command, matches));
    Ok(Arguments::command().try_get_matches_from(arguments).and_then(read).unwrap_or_else(
        |error: clap::Error| {
            error.use_stderr().then(|| report(&usage_error(&error)));
            error.exit()
        },
    ))
}

fn usage_error(error: &clap::Error) -> Error {
    Error::new(
        ErrorKind::Usage,
        error.to_string().trim_start_matches("error: ").split("\n\n").next().unwrap_or_default(),
    )
    .with_code(Code::InvalidOption)
}

/// Those of a command's long options that were typed, as they could be typed again.
fn typed_options(command: &clap::Command, matches: &ArgMatches) -> Vec<OsString> {
    let is_typed = |option: &&clap::Arg| {
        matches.value_source(option.get_id().as_str()) == Some(ValueSource::CommandLine)
    };
    let again = |option: &clap::Arg| {
        let flag = OsString::from(format!("--{}", option.get_long()?));
        let values = matches.get_raw(option.get_id().as_str()).filter(|_| option.get_action().takes_values());
        Some(values.map_or(vec![flag.clone()], |values| {
            values.map(|value| [&*flag, value].join("=".as_ref())).collect()
        }))
    };
    command.get_arguments().filter(is_typed).filter_map(again).flatten().collect()
}

/// A `Kiln` that stops its worker on SIGINT and SIGTERM.
fn kiln() -> Result<Kiln, Error> {
    let kiln = Kiln::new()?;
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_usize(signal, kiln.stop_flag(), signal as usize).map_err(|cause| {
            Error::new(ErrorKind::Internal, format!("cannot handle signals: {cause}"))
                .with_code(Code::Internal)
        })?;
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

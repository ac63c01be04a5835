//! `kiln build`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use clap::{ArgMatches, Args};
use indicatif::MultiProgress;
use modelkiln::{Code, Error, ErrorKind, Kiln, Report};
use serde_json::{Value, json};

use super::caching::Caching;
use super::machine::Machine;
use super::pipeline_file::{self, Entry};
use super::progress::Display;
use super::{findings, terminal};

#[derive(Args)]
pub struct Build {
    /// The pipeline file
    #[arg(value_name = "FILE.toml")]
    file: PathBuf,
    /// The models to convert [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// How many to convert at once [default: the number of processors, up to 4]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Go on with the others after one has failed
    #[arg(short, long)]
    keep_going: bool,
    /// List the models, and convert nothing
    #[arg(long)]
    list: bool,
    /// Take every Nth model only, counting from 0, as in 2/8
    #[arg(long, value_name = "I/N", value_parser = super::values::shard)]
    shard: Option<(usize, usize)>,
    /// Say what has changed since each output was last built
    #[arg(long)]
    explain: bool,
    /// Print the reports, or the list, as JSON
    #[arg(long)]
    json: bool,
    /// Show only warnings and errors
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    caching: Caching,
}

/// `None` for a model that was not started.
type Outcome = Option<(Report, f64)>;

impl Build {
    pub fn run(self, matches: &ArgMatches) -> Result<(), Error> {
        let entries = self.entries(matches).inspect_err(|error| {
            if self.json {
                terminal::print_json(&json!({"format_version": 1, "models": [], "error": error}));
            }
        })?;
        if self.list {
            self.show_list(&entries);
            return Ok(());
        }
        let outcomes = self.convert_all(&super::kiln()?, &entries);
        let error = failure(&entries, &outcomes);
        if self.json {
            let model = |(entry, outcome): (&Entry, &Outcome)| json!({"name": entry.name, "report": outcome.as_ref().map(|(report, _)| report)});
            let models: Vec<_> = entries.iter().zip(&outcomes).map(model).collect();
            terminal::print_json(&json!({"format_version": 1, "models": models, "error": error}));
        } else if !self.quiet {
            let heading = ["model", "result", "time", "output"].map(String::from);
            terminal::print(
                &terminal::table([heading].into_iter().chain(entries.iter().zip(&outcomes).map(row)))[1..],
            );
        }
        error.map_or(Ok(()), Err)
    }

    fn entries(&self, matches: &ArgMatches) -> Result<Vec<Entry>, Error> {
        let shared = Caching::augment_args(Machine::augment_args(clap::Command::new("")));
        let mut entries = pipeline_file::read(&self.file, &super::typed_options(&shared, matches))?;
        if let Some(name) = self.names.iter().find(|name| !entries.iter().any(|entry| entry.name == **name)) {
            let mut error =
                Error::new(ErrorKind::Usage, format!("{} has no model `{name}`", self.file.display()))
                    .with_code(Code::UnknownName);
            error.hint = Some(format!(
                "it has {}",
                entries.iter().map(|entry| format!("`{}`", entry.name)).collect::<Vec<_>>().join(", ")
            ));
            return Err(error);
        }
        entries.retain(|entry| self.names.is_empty() || self.names.contains(&entry.name));
        let (first, step) = self.shard.unwrap_or((0, 1));
        Ok(entries.into_iter().skip(first).step_by(step).collect())
    }

    fn show_list(&self, entries: &[Entry]) {
        let model = |Entry { name, job }: &Entry| json!({"name": name, "source": job.model.to_string_lossy(), "output": job.output.to_string_lossy(), "target": job.target});
        match self.json {
            true => terminal::print_json(
                &json!({"format_version": 1, "models": entries.iter().map(model).collect::<Value>()}),
            ),
            false => entries.iter().for_each(|entry| terminal::print(terminal::inert(&entry.name))),
        }
    }

    fn convert_all(&self, kiln: &Kiln, entries: &[Entry]) -> Vec<Outcome> {
        let processors = std::thread::available_parallelism().map_or(1, |count| count.get().min(4));
        let (next, is_over, lines) = (AtomicUsize::new(0), AtomicBool::new(false), MultiProgress::new());
        let outcomes: Vec<_> = entries.iter().map(|_| std::sync::OnceLock::new()).collect();
        let work = || {
            while let Some(index) = Some(next.fetch_add(1, Relaxed))
                .filter(|&index| index < entries.len() && !is_over.load(Relaxed))
            {
                let outcome = outcomes[index].get_or_init(|| self.convert(kiln, &entries[index], &lines));
                let is_stopped = kiln.stop_flag().load(Relaxed) != 0;
                is_over.fetch_or(is_stopped || outcome.0.error.is_some() && !self.keep_going, Relaxed);
            }
        };
        let threads = self.jobs.map_or(processors, NonZeroUsize::get).min(entries.len());
        std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
        outcomes.into_iter().map(std::sync::OnceLock::into_inner).collect()
    }

    fn convert(&self, kiln: &Kiln, entry: &Entry, lines: &MultiProgress) -> (Report, f64) {
        let (start, mut display) = (Instant::now(), Display::of_model(&entry.name, lines, self.quiet));
        let report = kiln.convert(&entry.job, |progress| display.show(progress));
        let explanation = self.explain.then(|| findings::explanation(&report));
        explanation
            .into_iter()
            .flatten()
            .chain(findings::all(&report).into_iter().filter(|_| !self.quiet))
            .for_each(|line| display.say(&line));
        display.conclude(result(&report), report.error.as_ref());
        (report, start.elapsed().as_secs_f64())
    }
}

fn result(report: &Report) -> &'static str {
    match report.stages.iter().find(|stage| stage.name == modelkiln::Stage::Emit) {
        _ if report.error.is_some() => "failed",
        Some(emit) if emit.cached => "cached",
        _ => "built",
    }
}

fn row((entry, outcome): (&Entry, &Outcome)) -> [String; 4] {
    let (result, time) = outcome.as_ref().map_or(("not started", String::new()), |(report, seconds)| {
        (result(report), format!("{seconds:.1}s"))
    });
    [entry.name.clone(), result.into(), time, entry.job.output.display().to_string()]
}

/// Has the exit code of a signal, or else of the first model in the file that failed.
fn failure(entries: &[Entry], outcomes: &[Outcome]) -> Option<Error> {
    let failed: Vec<_> = entries
        .iter()
        .zip(outcomes)
        .filter_map(|(entry, outcome)| {
            Some((format!("`{}`", entry.name), outcome.as_ref()?.0.error.as_ref()?.kind))
        })
        .collect();
    let (names, kinds): (Vec<_>, Vec<_>) = failed.into_iter().unzip();
    let signal = kinds.iter().find(|kind| matches!(kind, ErrorKind::Interrupted | ErrorKind::Terminated));
    Some(
        Error::new(
            *signal.or(kinds.first())?,
            format!("{} of {} models failed: {}", names.len(), entries.len(), names.join(", ")),
        )
        .with_code(Code::ModelsFailed),
    )
}

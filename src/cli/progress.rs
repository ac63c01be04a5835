//! Progress: a spinner for each conversion on a terminal, and plain lines anywhere else.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use modelkiln::{Error, Progress};

use super::terminal;

/// How often a CI log hears of a long build. Some runners kill a job that stays silent.
const PLAIN_INTERVAL: Duration = Duration::from_secs(30);

pub struct Display {
    spinner: Option<ProgressBar>,
    is_quiet: bool,
    /// For one of several models, its name and a colon. Its stages then get no lines of their own.
    model: String,
    stage: String,
    last_line: Instant,
}

impl Display {
    /// When `is_quiet`, only warnings are shown.
    pub fn new(first_stage: &str, is_quiet: bool) -> Self {
        Self::start(first_stage, String::new(), &MultiProgress::new(), is_quiet)
    }

    pub fn of_model(name: &str, lines: &MultiProgress, is_quiet: bool) -> Self {
        Self::start("import", format!("{}: ", terminal::inert(name)), lines, is_quiet)
    }

    fn start(stage: &str, model: String, lines: &MultiProgress, is_quiet: bool) -> Self {
        let is_interactive =
            std::io::stderr().is_terminal() && std::env::var("TERM").is_ok_and(|term| term != "dumb");
        let spinner = (is_interactive && !is_quiet).then(|| {
            let look =
                ProgressStyle::with_template("{spinner:.cyan} {prefix:8.bold} {elapsed:>8}  {wide_msg:.dim}");
            let spinner =
                lines.add(ProgressBar::new_spinner().with_style(look.expect("the template is valid")));
            spinner.enable_steady_tick(Duration::from_millis(100));
            spinner
        });
        let display = Self { spinner, is_quiet, model, stage: stage.into(), last_line: Instant::now() };
        display.spin("");
        display
    }

    pub fn say(&self, text: &str) {
        self.above_spinner(|| terminal::note(format_args!("{}{text}", self.model)));
    }

    /// Replaces the spinner of one of several models.
    pub fn conclude(mut self, result: &str, error: Option<&Error>) {
        match error {
            Some(error) => self.above_spinner(|| terminal::error(&format_args!("{}{error}", self.model))),
            None => self.line('✓', result, ""),
        }
    }

    pub fn show(&mut self, progress: Progress) {
        match progress {
            Progress::Working(stage) => {
                stage.clone_into(&mut self.stage);
                self.spin("");
            }
            Progress::Waiting(stage) => {
                self.line(' ', stage, "waiting for another run with the same key or GPU")
            }
            Progress::Retrying => self.line(' ', "emit", "out of time; trying cheaper settings"),
            Progress::Phase(phase) if self.spinner.is_some() => self.spin(&terminal::inert(phase)),
            Progress::Phase(phase) if self.last_line.elapsed() >= PLAIN_INTERVAL => {
                self.line(' ', &self.stage.clone(), &terminal::inert(phase));
            }
            Progress::Finished(stage) if self.model.is_empty() => {
                let outcome = if stage.cached { "cached".into() } else { format!("{:.2}s", stage.seconds) };
                self.line('✓', stage.name.name(), &format!("{outcome:>8}"));
                self.spinner.iter().for_each(ProgressBar::reset_elapsed);
            }
            Progress::Warning(warning) => {
                self.above_spinner(|| terminal::warning(&format_args!("{}{warning}", self.model)))
            }
            Progress::Log(line) => self.say(&terminal::inert(line)),
            _ => {}
        }
    }

    fn spin(&self, message: &str) {
        if let Some(spinner) = &self.spinner {
            spinner.set_prefix(format!("{}{}", self.model, self.stage));
            spinner.set_message(message.to_owned());
        }
    }

    fn line(&mut self, mark: char, stage: &str, text: &str) {
        self.last_line = Instant::now();
        let mark =
            self.spinner.as_ref().map_or(String::new(), |_| format!("{} ", style(mark).for_stderr().green()));
        if !self.is_quiet {
            self.above_spinner(|| terminal::note(format!("{mark}{}{stage:8} {text}", self.model).trim_end()));
        }
    }

    fn above_spinner(&self, print: impl FnOnce()) {
        match &self.spinner {
            Some(spinner) => spinner.suspend(print),
            None => print(),
        }
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.spinner.iter().for_each(ProgressBar::finish_and_clear);
    }
}

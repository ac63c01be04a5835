//! Shrinks a model that fails to the smallest part that fails in the same way.
//!
//! The calling process only searches (`search`). Workers cut each part out (`cut`) and convert it.

mod search;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use fs_err as fs;
use serde::Serialize;

use super::cut::{Cut, Part};
use super::deliver;
use super::job::{Job, Stage, Target};
use super::supervise::{Kiln, Task};
use crate::diagnostic::{Code, Error, ErrorKind, Result};
use crate::graph::matches_pattern;

/// A conversion that fails, and how to shrink it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reduction {
    /// Its `output` is where the small model goes.
    pub job: Job,
    /// When this is spent, the smallest failing part so far is the result. Default: 1 h.
    pub budget: Duration,
    /// Replace all names and weights.
    pub anonymize: bool,
}

/// The small model that a [`Reduction`] wrote.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Reduced {
    /// The version of this format. Keys may be added without a change to it.
    pub format_version: u32,
    /// In the original model.
    pub original_nodes: usize,
    /// In the small one.
    pub nodes: usize,
    /// How many conversions it took.
    pub builds: usize,
    /// False if the budget ran out first.
    pub is_minimal: bool,
    /// The small model's `--dim` and `--range` options, and for a wrong result its `--data`.
    pub shape_options: Vec<String>,
    /// How the small model fails.
    pub failure: Error,
    /// The builder's log of that failure.
    #[serde(skip)]
    pub log: String,
}

struct Reducer<'a> {
    kiln: &'a Kiln,
    job: &'a Job,
    scratch: &'a Path,
    end: Instant,
    builds: usize,
    /// Whether a part gets the values that reach it inside the model, and not seeded ones.
    needs_values: bool,
}

impl Reduction {
    /// Within an hour, and with names and weights as they are.
    pub fn new(job: Job) -> Self {
        Self { job, budget: Duration::from_hours(1), anonymize: false }
    }
}

impl Kiln {
    /// `observe` is told the number of nodes in each part that is tried, and whether it still failed.
    pub fn reduce(&self, reduction: &Reduction, mut observe: impl FnMut(usize, bool)) -> Result<Reduced> {
        let Reduction { job, budget, anonymize } = reduction;
        if job
            .output
            .canonicalize()
            .is_ok_and(|output| job.model.canonicalize().is_ok_and(|model| model == output))
        {
            return Err(Error::usage(Code::OutputReplacesInput, "the output would replace the model")
                .hint("give -o another name"));
        }
        if !job.edits.is_empty() {
            return Err(Error::usage(Code::ConflictingOptions, "reduce takes a model as it is, without edits")
                .hint("write the edited model with convert -o edited.onnx --skip legalize,fold,lower, and reduce that"));
        }
        let scratch = deliver::scratch_folder(&job.output, false)?;
        let end = Instant::now() + (*budget).min(Duration::from_hours(24 * 365));
        let mut reducer = Reducer {
            kiln: self,
            job,
            scratch: scratch.path(),
            end,
            builds: 0,
            needs_values: !anonymize && !job.data.paths.is_empty() && job.target != Target::Tidl,
        };
        let whole = reducer.cut(None, false)?;
        let original = reducer.failure_of_whole(&whole)?;
        observe(whole.nodes, true);
        // They would give the user's data and weights away.
        reducer.needs_values =
            !anonymize && matches!(original.code, Code::ResultDiffers | Code::EngineFailed);

        let (mut best, mut is_minimal) = (None, true);
        let kept = search::minimize(&whole.operands, |nodes| {
            let part = reducer.cut(Some(nodes), false)?;
            let Some(outcome) = reducer.convert(&part, reducer.end)? else {
                is_minimal = false;
                return Ok(None);
            };
            let failure = outcome.filter(|error| is_same_failure(error, &original));
            observe(part.nodes, failure.is_some());
            Ok(Some(failure.map(|error| best = Some(error)).is_some()))
        })?;
        let part = reducer.cut(Some(&kept), *anonymize)?;
        let failure = if *anonymize { reducer.confirm(&part, &original)? } else { best.unwrap_or(original) };
        fs::rename(reducer.part_file(), &job.output).map_err(Error::output)?;
        let (failure, log) = without_log(failure);
        let (original_nodes, builds, mut shape_options) = (whole.nodes, reducer.builds, part.options());
        shape_options.extend(part.has_samples.then(|| reducer.deliver_samples()).transpose()?);
        Ok(Reduced {
            format_version: 1,
            original_nodes,
            nodes: part.nodes,
            builds,
            is_minimal,
            shape_options,
            failure,
            log,
        })
    }
}

impl Reducer<'_> {
    fn part_file(&self) -> PathBuf {
        self.scratch.join("part.onnx")
    }

    /// Puts them beside the small model, and gives the option that names them.
    fn deliver_samples(&self) -> Result<String> {
        let folder = Cut::samples_folder(&self.job.output);
        for file in fs::read_dir(Cut::samples_folder(&self.part_file())).map_err(Error::output)? {
            let file = file.map_err(Error::output)?;
            deliver::place(
                &folder.join(file.file_name()),
                &fs::read(file.path()).map_err(Error::output)?,
                true,
            )?;
        }
        Ok(format!("--data={}", folder.file_name().unwrap_or_default().display()))
    }

    fn cut(&self, nodes: Option<&[usize]>, anonymize: bool) -> Result<Part> {
        let Job { model, shapes, timeouts, .. } = self.job;
        let cut = Cut {
            model: model.clone(),
            shapes: shapes.clone(),
            nodes: nodes.map(Vec::from),
            anonymize,
            samples: self.needs_values.then(|| self.job.data.clone()),
            to: self.part_file(),
        };
        let stage = Stage::Import.name();
        self.kiln.run_once(&Task::Cut(cut), stage, timeouts.of(stage), Some(self.scratch), &mut |_| {})
    }

    fn failure_of_whole(&mut self, whole: &Part) -> Result<Error> {
        match self.convert(whole, self.end)? {
            None => {
                Err(Error::new(ErrorKind::Timeout, "the budget ran out before the whole model had failed")
                    .with_code(Code::TimedOut)
                    .hint("give it more with --budget, or make it fail sooner with --timeout"))
            }
            Some(None) => Err(Error::refused(
                Code::NotReproduced,
                "the conversion does not fail, so there is nothing to reduce",
            )
            .hint("reduce takes the first profile only and the first three runs of --data, or with --anonymize none")),
            Some(Some(error))
                if matches!(error.kind, ErrorKind::Usage | ErrorKind::Toolchain | ErrorKind::Output) =>
            {
                Err(error)
            }
            Some(Some(error)) => Ok(error),
        }
    }

    /// The budget does not cut this short, since nothing could be written without it.
    fn confirm(&mut self, part: &Part, original: &Error) -> Result<Error> {
        let failure = self.convert(part, Instant::now() + Duration::from_hours(24 * 365))?.flatten();
        failure.filter(|error| is_same_failure(error, original)).ok_or_else(|| {
            Error::refused(
                Code::NotReproduced,
                format!(
                    "with other names and weights, the {} nodes that are left no longer fail",
                    part.nodes
                ),
            )
            .hint("leave out --anonymize, and look at what the small model gives away")
        })
    }

    /// The error of a part, if it has one. `None` if `end` came first.
    fn convert(&mut self, part: &Part, end: Instant) -> Result<Option<Option<Error>>> {
        let Some(left) = end.checked_duration_since(Instant::now()) else { return Ok(None) };
        let mut job = self.job.clone();
        (job.model, job.output) = (self.part_file(), self.scratch.join("artifact"));
        (job.cache, job.remote, job.depfile, job.triton, job.timing_cache) =
            (Some(self.scratch.join("cache")), None, None, None, None);
        (job.log, job.report) = (None, None);
        job.io_types.retain(|pattern, _| part.ports.iter().any(|name| matches_pattern(pattern, name)));
        // A part has other inputs and outputs, so positions say nothing about it.
        for types in [&mut job.input_types, &mut job.output_types] {
            types.truncate(usize::from(types.len() == 1));
        }
        job.verify
            .iter_mut()
            .for_each(|tolerances| tolerances.outputs.retain(|name, _| part.ports.contains(name)));
        job.shapes = part.shapes()?;
        job.data.paths.clear();
        if part.has_samples {
            job.data.paths.push(Cut::samples_folder(&self.part_file()));
        } else if job.target == Target::Tidl {
            job.data.paths.push(self.part_file().with_extension("npz"));
        }
        for stage in Stage::ALL {
            job.timeouts.stages.insert(stage, self.job.timeouts.of(stage.name()).min(left));
        }
        self.builds += 1;
        match self.kiln.convert(&job, |_| {}).error {
            Some(error) if matches!(error.kind, ErrorKind::Interrupted | ErrorKind::Terminated) => Err(error),
            Some(error) if error.kind == ErrorKind::Timeout && Instant::now() >= end => Ok(None),
            error => Ok(Some(error)),
        }
    }
}

/// Goes by the headline and the first cause, without the names and numbers that cutting changes.
fn is_same_failure(a: &Error, b: &Error) -> bool {
    let gist = |error: &Error| {
        let is_cause = |line: &&str| {
            !["|", "in the phase", "the full log"].iter().any(|start| line.trim().starts_with(start))
        };
        let lines = if error.kind == ErrorKind::Mismatch { 1 } else { 2 };
        let text: String = error
            .message
            .lines()
            .filter(is_cause)
            .take(lines)
            .flat_map(|line| line.split('`').take(1).chain(line.rsplit('`').take(1)))
            .collect();
        let words = text
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty() && !word.contains(char::is_numeric));
        words.filter(|word| !["and", "more"].contains(word)).map(String::from).collect::<Vec<_>>()
    };
    a.kind == b.kind && a.stage == b.stage && gist(a) == gist(b)
}

/// The log's file goes with the scratch folder.
fn without_log(mut error: Error) -> (Error, String) {
    let Some((message, path)) = error.message.rsplit_once("\n  the full log is ") else {
        return (error, String::new());
    };
    let log = String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into();
    error.message = message.into();
    (error, log)
}

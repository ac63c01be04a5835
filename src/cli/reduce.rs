//! `kiln reduce`.

use std::time::Duration;

use clap::{ArgMatches, Args};
use modelkiln::{Code, Error, ErrorKind, Kiln, Reduced, Reduction, Target};

use super::convert::Convert;
use super::{terminal, values};

/// The small model has shapes of its own, and the others say nothing about the failure.
const NOT_REPEATED: &str = "output dim shapes min-shapes opt-shapes max-shapes profile range dtype data cache-dir cache-max-size \
                            remote-cache remote-read-only remote-timeout timing-cache log depfile triton-repo json quiet target";
/// These name parts of the model, or places on this machine.
const NOT_ANONYMOUS: &str =
    "io-type keep-fp32 keep-float calib layer-precisions tolerance deny-node tensorrt tidl-tools tidl-python";

#[derive(Args)]
#[command(mut_arg("output", |output| output.value_name("SMALL.onnx").help("Where to write the small model; its report goes to SMALL.onnx.txt")))]
pub struct Reduce {
    /// When to stop, and write the smallest failing part so far [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    budget: Option<Duration>,
    /// Replace all names and weights, and make sure that it still fails
    #[arg(long)]
    anonymize: bool,
    #[command(flatten)]
    convert: Convert,
}

impl Reduce {
    pub fn run(self, matches: &ArgMatches) -> Result<(), Error> {
        let outcome = self.reduce(matches);
        match &outcome {
            Ok(reduced) if self.convert.json => terminal::print_json(reduced),
            Err(error) if self.convert.json => {
                terminal::print_json(&serde_json::json!({"format_version": 1, "error": error}))
            }
            _ => {}
        }
        outcome.map(drop)
    }

    fn reduce(&self, matches: &ArgMatches) -> Result<Reduced, Error> {
        let mut reduction = Reduction::new(self.convert.job(matches)?);
        let job = &mut reduction.job;
        job.target = self.convert.target.unwrap_or(if job.prepare_for.is_some() {
            Target::Onnx
        } else {
            Target::TensorRt
        });
        (reduction.budget, reduction.anonymize) = (self.budget.unwrap_or(reduction.budget), self.anonymize);
        let say = |line: String| (!self.convert.quiet).then(|| terminal::note(line));
        let kiln = super::kiln()?;
        let reduced = kiln.reduce(&reduction, |nodes, fails| {
            _ = say(format!("{nodes:6} nodes: {}", if fails { "fails" } else { "does not fail so" }))
        })?;
        let (small, report) = (&reduction.job.output, reduction.job.output.with_added_extension("txt"));
        fs_err::write(&report, self.bug_report(&kiln, &reduction, &reduced, matches)?)
            .map_err(|cause| Error::new(ErrorKind::Output, cause.to_string()).with_code(Code::WriteFailed))?;
        let Reduced { nodes, original_nodes, builds, .. } = reduced;
        let end = if reduced.is_minimal { "" } else { ", when the budget ran out" };
        say(format!(
            "wrote {} and {}: {nodes} of {original_nodes} nodes, after {builds} builds{end}",
            small.display(),
            report.display()
        ));
        Ok(reduced)
    }

    fn bug_report(
        &self,
        kiln: &Kiln,
        Reduction { job, .. }: &Reduction,
        reduced: &Reduced,
        matches: &ArgMatches,
    ) -> Result<String, Error> {
        let hidden = || {
            NOT_REPEATED.split_whitespace().chain(NOT_ANONYMOUS.split_whitespace().filter(|_| self.anonymize))
        };
        let typed = super::typed_options(&Convert::command(), matches)
            .into_iter()
            .map(|option| option.to_string_lossy().into_owned());
        let typed = typed.filter(|option| !hidden().any(|name| option[2..].split('=').next() == Some(name)));
        let target = serde_json::json!(job.target);
        let head = [
            job.output.file_name().unwrap_or_default().to_string_lossy().into(),
            "--output=out".into(),
            format!("--target={}", target.as_str().unwrap_or_default()),
        ];
        let words: Vec<String> = head.into_iter().chain(typed).chain(reduced.shape_options.clone()).collect();
        let command = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();

        let checkup = kiln.doctor(job.tensorrt.as_deref(), job.device, false, Duration::from_mins(1))?;
        let toolchains = checkup
            .toolchains
            .iter()
            .filter_map(|found| Some(format!("{} {}", found.name, found.version.as_ref()?)));
        let versions: Vec<_> = ([format!("kiln {} on {}", env!("CARGO_PKG_VERSION"), checkup.platform)]
            .into_iter())
        .chain(toolchains)
        .chain(checkup.driver.cuda.iter().map(|cuda| format!("NVIDIA driver for CUDA {cuda}")))
        .chain(checkup.driver.gpus.iter().map(ToString::to_string))
        .collect();
        let (failure, log) = (&reduced.failure, &reduced.log);
        let code = failure.kind.exit_code();
        Ok(format!(
            "Command\nkiln convert {command}\n\nVersions\n{}\n\nFailure, with exit code {code}\n{failure}\n\nLog\n{log}",
            versions.join("\n")
        ))
    }
}

//! Runs a bundle's script, and collects what TI's compiler has produced.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use fs_err as fs;
use serde::{Deserialize, Serialize};

use super::bundle::SCRIPT;
use super::chips::ToolsVersion;
use super::{Files, TidlOptions, Tools};
use crate::diagnostic::{Code, Error, Result};
use crate::worker::Channel;

/// How a model is shared between the accelerator and Arm.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OffloadCounts {
    /// In the whole model.
    pub nodes: usize,
    /// On the accelerator.
    pub offloaded_nodes: usize,
    /// The pieces that those fall into.
    pub subgraphs: usize,
}

/// What TI's compiler made of a model.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Compilation {
    /// As it counts them.
    #[serde(flatten)]
    pub counts: OffloadCounts,
    /// As its log has it.
    pub tools_version: Option<String>,
    /// Of the emulated output that is least like the float model's. `None` if none could be compared.
    pub similarity: Option<f64>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Outcome {
    Failed { error: String, evidence: Vec<String>, hint: String },
    Compiled(Compilation),
}

impl Tools {
    /// Compiles the bundle in a folder. `work` is an empty folder with a short and plain path.
    pub fn compile(&self, bundle: &Path, work: &Path) -> Result<(Compilation, Files)> {
        let mut command = Command::new(&self.python);
        command
            .arg("-u")
            .arg(bundle.join(SCRIPT))
            .arg("--work")
            .arg(work)
            .env("TIDL_TOOLS_PATH", &self.folder);
        let lost = |cause| {
            Error::builder(Code::ToolchainBroken, format!("cannot run `{}`: {cause}", self.python.display()))
        };
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().map_err(lost)?;
        for line in child
            .stdout
            .take()
            .into_iter()
            .flat_map(|pipe| BufReader::new(pipe).lines().map_while(std::io::Result::ok))
        {
            line.strip_prefix("phase: ").inspect(|phase| Channel::phase(phase));
            eprintln!("{line}");
        }
        let status = child.wait().map_err(lost)?;
        match fs::read(bundle.join("result.json")).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
            Some(Outcome::Compiled(compilation)) => {
                Ok((compilation, artifacts(bundle).map_err(Error::output)?))
            }
            Some(Outcome::Failed { error, evidence, hint }) => {
                Err(Error::builder(Code::BuildFailed, error).details(evidence).hint(hint))
            }
            None => Err(Error::builder(
                Code::BuilderCrashed,
                format!("the script that drives TI's compiler ended with {status}"),
            )),
        }
    }

    /// Older tools only tell their release in the log.
    pub fn require_sdk(&self, compilation: &Compilation, options: &TidlOptions) -> Result<()> {
        let Some(sdk) = options.board_sdk()? else { return Ok(()) };
        let logged = compilation.tools_version.as_deref().and_then(ToolsVersion::find);
        let unknown = || {
            Error::toolchain(
                Code::ToolchainMismatch,
                "the tools do not say their release, so --ti-sdk cannot be checked",
            )
        };
        logged.or(self.version).ok_or_else(unknown)?.require_suits(sdk)
    }
}

fn artifacts(bundle: &Path) -> std::io::Result<Files> {
    let mut files = Files::new();
    for folder in ["artifacts", "tempDir"].into_iter().filter(|folder| bundle.join(folder).exists()) {
        for entry in fs::read_dir(bundle.join(folder))? {
            let entry = entry?;
            files.insert(
                format!("{folder}/{}", entry.file_name().to_string_lossy()),
                fs::read(entry.path())?.into(),
            );
        }
    }
    Ok(files)
}

impl OffloadCounts {
    /// Of nodes on the accelerator.
    pub fn percent(&self) -> f64 {
        100.0 * self.offloaded_nodes as f64 / self.nodes.max(1) as f64
    }

    /// What `--min-offload` or `--max-subgraphs` has against these.
    pub(crate) fn shortfall(&self, options: &TidlOptions) -> Option<String> {
        let too_little = options.min_offload.filter(|&least| self.percent() < least);
        let too_many = options.max_subgraphs.filter(|&most| self.subgraphs > most);
        too_little
            .map(|least| format!("{self}, but --min-offload is {least}%"))
            .or(too_many.map(|most| format!("{self}, but --max-subgraphs is {most}")))
    }
}

impl std::fmt::Display for OffloadCounts {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { nodes, offloaded_nodes, subgraphs } = self;
        let plural = if *subgraphs == 1 { "" } else { "s" };
        write!(
            f,
            "{offloaded_nodes} of {nodes} nodes ({:.1}%) on the C7x, in {subgraphs} subgraph{plural}",
            self.percent()
        )
    }
}

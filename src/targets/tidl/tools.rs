//! Finds TI's tools, and holds them against the chip and the board's SDK.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use walkdir::WalkDir;

use super::TidlOptions;
use super::chips::{Chip, ToolsVersion};
use crate::diagnostic::{Code, Error, Result, Warning};
use crate::mapped::MappedFile;

/// Without this library the compiler crashes, and says nothing useful.
const IMPORTER: &str = "tidl_model_import_onnx.so";
const INSTALL: &str = "install TI's edgeai-tidl-tools for the board's SDK, and name their tidl_tools folder with \
                       --tidl-tools; or use --prepare-only, and compile the bundle in TI's container";
const PROBE: &str = "import onnxruntime as o; print(o.__version__, *o.get_available_providers())";

pub struct Tools {
    pub(super) folder: PathBuf,
    pub(super) python: PathBuf,
    /// `None` if neither `version.txt` nor the folder's path tells.
    pub(super) version: Option<ToolsVersion>,
    /// The version of TI's ONNX Runtime.
    pub runtime: String,
}

impl Tools {
    pub fn find(options: &TidlOptions, warnings: &mut Vec<Warning>) -> Result<Self> {
        let chip = options.chip()?;
        let given = options.tools.as_deref().ok_or_else(|| {
            Error::toolchain(Code::ToolchainMissing, "TI's TIDL tools are not here").hint(INSTALL)
        })?;
        let folder = locate(given, chip).ok_or_else(|| {
            Error::toolchain(Code::ToolchainMissing, format!("`{}` has no {IMPORTER}", given.display()))
                .hint(INSTALL)
        })?;
        let described = std::fs::read_to_string(folder.join("version.txt")).unwrap_or_default();
        require_for_chip(&folder, &described, chip, warnings)?;
        let version =
            ToolsVersion::find(&described).or_else(|| ToolsVersion::find(&folder.to_string_lossy()));
        version.zip(options.board_sdk()?).map(|(version, sdk)| version.require_suits(sdk)).transpose()?;
        let python = options.python.clone().unwrap_or_else(|| "python3".into());
        let runtime = probe(&python, &folder)?;
        Ok(Self { folder, python, version, runtime })
    }

    /// Every file of the tools, under its relative path.
    pub fn files(&self) -> impl Iterator<Item = Result<(String, MappedFile)>> {
        let entries =
            WalkDir::new(&self.folder).sort_by_file_name().into_iter().filter_map(|entry| entry.ok());
        entries.filter(|entry| entry.path().is_file()).map(|entry| {
            let (path, name) =
                (entry.path(), entry.path().strip_prefix(&self.folder).unwrap_or(entry.path()));
            let unreadable = |cause| {
                Error::toolchain(Code::ToolchainBroken, format!("cannot read `{}`: {cause}", path.display()))
            };
            Ok((name.to_string_lossy().into(), MappedFile::open(path).map_err(unreadable)?))
        })
    }
}

/// TI's setup puts the tools of each chip in `tools/CHIP/tidl_tools`. Any folder on that way will do.
fn locate(given: &Path, chip: &Chip) -> Option<PathBuf> {
    let names = chip.names.iter().flat_map(|name| [name.to_string(), name.to_lowercase()]);
    let by_chip = names.flat_map(|name| [given.join(&name), given.join("tools").join(name)]);
    let mut candidates =
        [given.to_owned()].into_iter().chain(by_chip).flat_map(|folder| [folder.join("tidl_tools"), folder]);
    candidates.find(|folder| folder.join(IMPORTER).is_file())?.canonicalize().ok()
}

/// The folder alone decides which chip is compiled for.
fn require_for_chip(folder: &Path, described: &str, chip: &Chip, warnings: &mut Vec<Warning>) -> Result<()> {
    let values = described.lines().filter_map(|line| Some(line.split_once('=')?.1.trim().trim_matches('"')));
    let parts = folder.iter().rev().take(2).filter_map(|part| part.to_str());
    let (folder, wanted) = (folder.display(), chip.name());
    match values.chain(parts).find_map(Chip::find) {
        Some(actual) if actual != chip => {
            return Err(Error::toolchain(
                Code::ToolchainMismatch,
                format!("the tools in `{folder}` are for the {}, not the {wanted}", actual.name()),
            )
            .hint("each chip has a tidl_tools folder of its own"));
        }
        Some(_) => {}
        None => warnings.push(
            Warning::new(
                Code::ChipUnchecked,
                format!("nothing says which chip the tools in `{folder}` are for"),
            )
            .hint(format!("the artifacts only run on the {wanted} if these are its tools")),
        ),
    }
    Ok(())
}

fn probe(python: &Path, tools: &Path) -> Result<String> {
    let unfit = |why: String| {
        Error::toolchain(Code::ToolchainBroken, format!("`{}` {why}", python.display()))
            .hint("name a Python 3.10 that has TI's onnxruntime_tidl wheel with --tidl-python, or use --prepare-only")
    };
    let inherited = std::env::var_os("LD_LIBRARY_PATH");
    let folders = [tools.into(), tools.join("osrt_deps")]
        .into_iter()
        .chain(inherited.iter().flat_map(std::env::split_paths));
    let mut command = Command::new(python);
    command.args(["-c", PROBE]).env("LD_LIBRARY_PATH", std::env::join_paths(folders).unwrap_or_default());
    let output = command
        .stdin(Stdio::null())
        .output()
        .map_err(|cause| unfit(format!("cannot be started: {cause}")))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    match stdout.lines().last().and_then(|line| line.split_once(' ')) {
        Some((version, providers)) if providers.contains("TIDLCompilationProvider") => Ok(version.into()),
        Some(_) if output.status.success() => {
            Err(unfit("has an ONNX Runtime without TIDLCompilationProvider".into()))
        }
        _ => Err(unfit("cannot import onnxruntime".into()).details(stderr.lines().last())),
    }
}

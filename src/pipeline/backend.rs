//! What a conversion emits with. It is found before the passes run, since they must know its contract.

use std::path::Path;

use super::job::{Job, Stage, Target};
use super::report::Event;
use super::run::Run;
use super::tidl;
use crate::diagnostic::{Code, Error, Result, Warning};
use crate::mapped::MappedFile;
use crate::passes::Contract;
use crate::store::Digest;
use crate::targets::tensorrt::{self, Checkup, Flavor, Identity, Release, Toolchain};
use crate::targets::{self, contract_for};
use crate::worker::{Activity, Channel};

pub enum Backend {
    Onnx(Contract),
    TensorRt(Box<Platform>),
    /// Without a compiler for `--prepare-only`.
    Tidl(Option<tidl::Compiler>),
}

/// All that an engine depends on, apart from the model and the options.
pub struct Platform {
    pub release: Release,
    pub identity: Identity,
    pub plugins: Vec<Digest>,
    /// `None` for another machine's, whose engines can only be fetched.
    pub toolchain: Option<Toolchain>,
}

impl Backend {
    /// Gives `find` a head start, since the driver takes as long to start as a large model to hash.
    pub fn wake(job: &Job) {
        if job.target == Target::TensorRt && job.platform.is_none() {
            tensorrt::wake_driver();
        }
    }

    /// Its time counts toward `emit`'s timeout.
    pub fn find(run: &Run, notices: &mut Vec<Warning>) -> Result<Self> {
        let job = run.job;
        let enter = || Channel::enter(Stage::Emit.name(), Activity::Vendor);
        let flavor = match job.target {
            Target::Onnx => {
                return job.prepare_for.as_deref().map_or(Ok(Contract::onnx()), contract_for).map(Self::Onnx);
            }
            Target::Tidl if job.tidl.prepare_only => return Ok(Self::Tidl(None)),
            Target::Tidl => {
                enter();
                return Ok(Self::Tidl(Some(tidl::Compiler::find(run, notices)?)));
            }
            Target::TensorRt => Flavor::TensorRt,
            Target::TensorRtRtx => Flavor::Rtx,
        };
        enter();
        if job.verbose {
            tensorrt::observe_log(|line| Channel::event(&Event::Log(line.into())));
        }
        let (release, identity, toolchain) = match &job.platform {
            Some(path) => described(path, flavor).map(|(release, identity)| (release, identity, None))?,
            // The only engine that it runs is the one that this job has asked to be version-compatible.
            None => Toolchain::find(flavor, job.tensorrt.as_deref(), job.device)
                .map(|found| found.allowing_host_code(job.builder.version_compatible))
                .map(|found| (found.release, found.identity.clone(), Some(found)))?,
        };
        identity.require_precision(job.precision, &job.builder)?;
        let linked = job.plugins.iter().flat_map(|plugin| tensorrt::linked_libraries(plugin));
        let files: Vec<_> = job
            .plugins
            .iter()
            .cloned()
            .chain(linked)
            .map(|path| read("the plugin", &path))
            .collect::<Result<_>>()?;
        let plugins = files.iter().map(|file| Digest::of(&file.bytes)).collect();
        run.plugin_files.replace(files);
        Ok(Self::TensorRt(Platform { release, identity, plugins, toolchain }.into()))
    }

    pub fn contract(&self) -> Contract {
        match self {
            Self::Onnx(abilities) => abilities.clone(),
            Self::TensorRt(platform) => platform.release.contract(),
            Self::Tidl(_) => targets::tidl::contract(),
        }
    }
}

fn read(what: &str, path: &Path) -> Result<MappedFile> {
    MappedFile::open(path).map_err(|cause| {
        Error::toolchain(Code::UnreadableFile, format!("cannot read {what} `{}`: {cause}", path.display()))
    })
}

/// The toolchain that a conversion on the described machine would choose.
fn described(path: &Path, flavor: Flavor) -> Result<(Release, Identity)> {
    let unfit = |why: String| {
        Error::toolchain(Code::InvalidPlatform, format!("`{}` {why}", path.display()))
            .hint("save it with `kiln doctor --json` on the machine that builds")
    };
    let file = read("the platform", path)?;
    let checkup: Checkup =
        serde_json::from_slice(file.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&file.bytes))
            .map_err(|cause| unfit(format!("is not a description of a machine: {cause}")))?;
    if checkup.format_version > 1 {
        return Err(unfit(format!("is in format {}, from a newer kiln", checkup.format_version)));
    }
    let first = checkup.toolchains.into_iter().find(|installation| installation.name == flavor.to_string());
    let identity = first.and_then(|installation| installation.identity);
    let release = identity
        .as_ref()
        .and_then(|identity| Release::parse(&identity.version))
        .map(|release| Release { flavor, ..release });
    release.zip(identity).ok_or_else(|| unfit(format!("has no {flavor} that works")))
}

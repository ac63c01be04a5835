//! Installs TensorRT-RTX from NVIDIA's wheel. pip does the download, so its mirrors and proxies apply.

use std::io::{self, Cursor};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use etcetera::BaseStrategy;
use fs_err as fs;
use serde::{Deserialize, Serialize};

use crate::diagnostic::{Code, Error, Result, join};
use crate::mapped::MappedFile;
use crate::store::Digest;
use crate::worker::Channel;

const PACKAGE: &str = "tensorrt-rtx-cu13-libs";
const LICENCE: &str = "LICENSE.txt";
const FILES: [&str; 3] = ["libtensorrt_rtx.so.1", "libtensorrt_onnxparser_rtx.so.1", LICENCE];

struct Wheel {
    version: &'static str,
    arch: &'static str,
    sha256: &'static str,
}

/// The newest version comes first.
const WHEELS: [Wheel; 3] = [
    Wheel {
        version: "1.7.1.116",
        arch: "x86_64",
        sha256: "e3fd45fed001240d63304e77a2d4006319b839994237cb294b6e7ad72acaabcd",
    },
    Wheel {
        version: "1.7.1.116",
        arch: "aarch64",
        sha256: "ec8b6cb95a8ea61e31d544dbc5039d35219b311999f92c518a3889aaae74359c",
    },
    Wheel {
        version: "1.4.0.76",
        arch: "x86_64",
        sha256: "736d89b60514f997fc23c729534f2721c01b4791d8b88ae75a4c1f8e9fa4eda6",
    },
];

/// A request to install TensorRT-RTX.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Setup {
    /// A release such as `1.4`. Default: the newest that kiln has a hash for.
    pub release: Option<String>,
    /// Where to put the libraries. Default: in the user's data folder, where kiln looks for them.
    pub folder: Option<PathBuf>,
    /// A wheel that is already downloaded, for a machine without a network.
    pub wheel: Option<PathBuf>,
}

/// An installation of TensorRT-RTX.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Installed {
    /// The full version.
    pub version: String,
    /// The folder with the libraries.
    pub folder: PathBuf,
    /// NVIDIA's licence, which governs their use.
    pub licence: PathBuf,
    /// Whether it had to be installed, and was not there already.
    pub is_new: bool,
}

/// kiln's part of the user's data folder.
pub fn home() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.data_dir().join("kiln"))
}

impl Setup {
    pub(crate) fn run(&self) -> Result<Installed> {
        let wheel = self.pinned_wheel()?;
        let folder =
            self.folder.clone().or_else(|| Some(home()?.join(format!("tensorrt-rtx-{}", wheel.version))));
        let folder = folder.ok_or_else(|| {
            Error::usage(Code::NoHomeFolder, "there is no home folder to install into")
                .hint("name one with --dir")
        })?;
        let stamp = folder.join("wheel.sha256");
        let is_whole = FILES.iter().all(|file| folder.join(file).exists());
        let is_new = !(is_whole && fs::read_to_string(&stamp).is_ok_and(|sha256| sha256 == wheel.sha256));
        if is_new {
            fs::create_dir_all(&folder).map_err(Error::output)?;
            let scratch = tempfile::tempdir_in(&folder).map_err(Error::output)?;
            let path = self.wheel.clone().map_or_else(|| download(wheel, scratch.path()), Ok)?;
            let bytes = checked(&path, wheel)?;
            Channel::phase("unpacking");
            unpack(&bytes, scratch.path(), &folder)
                .and_then(|()| fs::write(stamp, wheel.sha256))
                .map_err(Error::output)?;
        }
        Ok(Installed { version: wheel.version.into(), licence: folder.join(LICENCE), folder, is_new })
    }

    fn pinned_wheel(&self) -> Result<&'static Wheel> {
        let (os, arch) = (std::env::consts::OS, std::env::consts::ARCH);
        let available = || WHEELS.iter().filter(|wheel| os == "linux" && wheel.arch == arch);
        let is_wanted = |wheel: &&Wheel| {
            self.release.as_ref().is_none_or(|r| format!("{}.", wheel.version).starts_with(&format!("{r}.")))
        };
        available().find(is_wanted).ok_or_else(|| match available().next() {
            Some(_) => Error::usage(Code::InvalidOption, "kiln has no hash for that release of TensorRT-RTX")
                .hint(format!("it can install {}", join(available().map(|wheel| wheel.version), " and "))),
            None => {
                Error::toolchain(Code::SetupFailed, format!("there is no TensorRT-RTX for {os} on {arch}"))
            }
        })
    }
}

fn download(wheel: &Wheel, folder: &Path) -> Result<PathBuf> {
    let requirement = format!("{PACKAGE}=={}", wheel.version);
    Channel::phase(&format!("downloading {requirement}"));
    let by_hand = format!(
        "install Python 3 with pip, or fetch the wheel of {requirement} elsewhere and pass it with --wheel"
    );
    let mut pip = Command::new("python3");
    pip.args([
        "-m",
        "pip",
        "download",
        "--quiet",
        "--no-input",
        "--no-deps",
        "--only-binary=:all:",
        "--dest",
    ]);
    let output = (pip.arg(folder).arg(&requirement).stdin(Stdio::null()).output()).map_err(|cause| {
        Error::toolchain(Code::SetupFailed, format!("cannot run python3: {cause}")).hint(&by_hand)
    })?;
    let file =
        fs::read_dir(folder).map_err(Error::output)?.flatten().next().filter(|_| output.status.success());
    file.map(|file| file.path()).ok_or_else(|| {
        let complaint = String::from_utf8_lossy(&output.stderr);
        Error::toolchain(Code::SetupFailed, format!("pip could not download {requirement}"))
            .details(complaint.lines().take(8))
            .hint(by_hand)
    })
}

fn checked(path: &Path, wheel: &Wheel) -> Result<bytes::Bytes> {
    let file = MappedFile::open(path).map_err(|cause| {
        Error::toolchain(Code::UnreadableFile, format!("cannot read `{}`: {cause}", path.display()))
    })?;
    let actual = Digest::of(&file.bytes).to_string();
    if actual == wheel.sha256 {
        return Ok(file.bytes);
    }
    Err(Error::toolchain(
        Code::SetupFailed,
        format!("the wheel is not NVIDIA's {PACKAGE} {}, and was not installed", wheel.version),
    )
    .details([format!("expected SHA-256 {}", wheel.sha256), format!("found    SHA-256 {actual}")]))
}

/// Each file arrives by rename, so a build that has the old one loaded is not disturbed.
fn unpack(wheel: &[u8], scratch: &Path, folder: &Path) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(Cursor::new(wheel))?;
    for index in 0..archive.len() {
        let mut member = archive.by_index(index)?;
        let path = member.enclosed_name().unwrap_or_default();
        if let Some(name) = FILES.iter().find(|name| path.ends_with(name)) {
            io::copy(&mut member, &mut fs::File::create(scratch.join(name))?)?;
            fs::rename(scratch.join(name), folder.join(name))?;
        }
    }
    Ok(())
}

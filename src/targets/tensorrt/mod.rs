//! TensorRT and TensorRT-RTX, loaded at run time. Only a worker may load them: they can hang or crash.

mod abi;
mod build;
mod discover;
#[allow(unsafe_code)]
mod ffi;
mod machine;
mod options;
mod setup;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use abi::{Flavor, Release};
pub use build::{Binding, Built, ProfileBounds, Request};
pub use machine::Gpu;
pub use options::{BuilderOptions, HardwareCompatibility};
pub use setup::{Installed, Setup};

use crate::diagnostic::{Error, Result, Warning};
use crate::worker::Channel;
use discover::Libraries;

/// A TensorRT that is loaded and fit for this machine.
pub struct Toolchain {
    library: ffi::Library,
    pub release: Release,
    pub folder: PathBuf,
    pub identity: Identity,
}

/// All about a toolchain and its machine that an engine depends on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub name: String,
    pub version: String,
    /// Tells apart builds that report the same version, such as those for different CUDA releases.
    pub library_bytes: [u64; 2],
    pub platform: String,
    /// `None` for RTX, which builds for a list of compute capabilities and not for the GPU at hand.
    pub gpu: Option<Gpu>,
}

impl Toolchain {
    /// Loads the TensorRT in `folder`, or else the first that a search finds.
    pub fn find(flavor: Flavor, folder: Option<&Path>, device: u32) -> Result<Self> {
        Self::load(&discover::first(flavor, folder)?, device)
    }

    fn load(libraries: &Libraries, device: u32) -> Result<Self> {
        Channel::phase("loading TensorRT");
        let library = ffi::Library::load(libraries)?;
        let release = library.release;
        let gpu =
            (release.flavor == Flavor::TensorRt).then(|| machine::select_gpu(release, device)).transpose()?;
        let bytes = |path: &PathBuf| {
            Ok(fs_err::metadata(path).map_err(|cause| Error::toolchain(cause.to_string()))?.len())
        };
        let identity = Identity {
            name: release.flavor.to_string(),
            version: library.version.clone(),
            library_bytes: [bytes(&libraries.core)?, bytes(&libraries.parser)?],
            platform: format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH),
            gpu,
        };
        Ok(Self { library, release, folder: libraries.folder().into(), identity })
    }

    /// Says so if kiln has never been run with this release.
    pub fn caveat(&self) -> Option<Warning> {
        let message = format!(
            "kiln's binding to {} was checked against its headers, but has never been run",
            self.release
        );
        (!self.release.has_been_run())
            .then(|| Warning::new(message).hint("`kiln doctor --self-test` tries it"))
    }
}

//! TensorRT and TensorRT-RTX, loaded at run time. Only a worker may load them: they can hang or crash.

mod abi;
mod budget;
mod build;
mod checkup;
mod contract;
mod discover;
mod failure;
#[allow(unsafe_code)]
mod ffi;
mod layers;
mod linked;
mod machine;
mod nodes;
mod options;
mod plugins;
mod precision;
mod refit;
mod run;
mod setup;
mod timing;

use std::cell::RefCell;
use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use abi::{Flavor, Release};
pub use build::{Binding, Built, Request};
pub use checkup::{Checkup, Driver, Installation};
pub use discover::Libraries;
pub use ffi::observe_log;
pub use layers::LayerTime;
pub use linked::linked_libraries;
pub use machine::{Gpu, wake_driver};
pub use nodes::name_nodes;
pub use options::{BuilderOptions, HardwareCompatibility, ProfilingVerbosity};
pub use precision::Rounding;
pub use run::Loaded;
pub use setup::{Installed, Setup};
pub use timing::Timings;

use crate::diagnostic::{Code, Error, Result, Warning};
use crate::store::lock_file;
use crate::worker::{Activity, Channel};

/// A TensorRT that is loaded and fit for this machine.
pub struct Toolchain {
    library: ffi::Library,
    pub release: Release,
    device: u32,
    pub identity: Identity,
    /// The loaded libraries that list their plugins, which each builder and runtime must register.
    listing_plugins: RefCell<Vec<PathBuf>>,
    allows_host_code: bool,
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
        let libraries = &discover::first(flavor, folder)?;
        Self::around(ffi::Library::load(libraries)?, libraries, device)
    }

    fn around(library: ffi::Library, libraries: &Libraries, device: u32) -> Result<Self> {
        let release = library.release;
        let gpu = (release.flavor == Flavor::TensorRt)
            .then(|| machine::suitable_gpu(release, device))
            .transpose()?;
        let bytes = |path: &PathBuf| {
            Ok(fs_err::metadata(path)
                .map_err(|cause| Error::toolchain(Code::ToolchainBroken, cause.to_string()))?
                .len())
        };
        let identity = Identity {
            name: release.flavor.to_string(),
            version: library.version.clone(),
            library_bytes: [bytes(&libraries.core)?, bytes(&libraries.parser)?],
            platform: machine::platform(),
            gpu,
        };
        Ok(Self {
            library,
            release,
            device,
            identity,
            listing_plugins: RefCell::default(),
            allows_host_code: false,
        })
    }

    /// Whether engines may run code of their own on the CPU, as version-compatible ones do.
    pub fn allowing_host_code(self, allows_host_code: bool) -> Self {
        Self { allows_host_code, ..self }
    }

    /// Why engines cannot run here, or else on what.
    pub fn gpu_to_run_on(&self) -> Result<Gpu> {
        self.identity.gpu.clone().map_or_else(|| machine::select_gpu(self.release, self.device), Ok)
    }

    /// Makes the GPU that this builds for the current one. A conversion that finds its engine never needs to.
    fn occupy_gpu(&self) -> Result<()> {
        self.identity.gpu.iter().try_for_each(|_| ffi::Cuda::get()?.select(self.device))
    }

    /// RTX builds for a list of compute capabilities, which need not have the GPU at hand.
    pub fn builds_for(&self, gpu: &Gpu, options: &BuilderOptions) -> bool {
        let (major, minor) = gpu.compute_capability;
        match &options.compute_capabilities[..] {
            _ if self.release.flavor != Flavor::Rtx => true,
            [] => major >= 8,
            listed => listed.contains(&(10 * major + minor)),
        }
    }

    /// Waits until no other kiln on this machine is timing anything on the GPU, and keeps them from it
    /// until the result is dropped. Two at once would each measure the other's kernels too.
    pub fn take_turn(&self, stage: &str) -> Option<File> {
        let uuid = ffi::Cuda::get().and_then(|cuda| cuda.uuid(self.device));
        let name = format!("/tmp/kiln-gpu-{}.lock", uuid.map_or(self.device.to_string(), hex::encode));
        let lock = lock_file(name.as_ref(), || Channel::enter(stage, Activity::Waiting));
        Channel::enter(stage, Activity::Vendor);
        lock.ok()
    }

    /// Says so if kiln has never been run with this release.
    pub fn caveat(&self) -> Option<Warning> {
        let message = format!(
            "kiln's binding to {} was checked against its headers, but has never been run",
            self.release
        );
        (!self.release.has_been_run()).then(|| {
            Warning::new(Code::UntestedToolchain, message).hint("`kiln doctor --self-test` tries it")
        })
    }
}

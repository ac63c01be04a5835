//! Holds the GPU and its driver against a TensorRT release, before any time goes into a build.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::ffi::Cuda;
use super::{Flavor, Release};
use crate::diagnostic::{Code, Error, Result};
use crate::worker::Channel;

/// A model of GPU. Engines are tuned to it, so it is part of their keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gpu {
    /// As the driver names it.
    pub name: String,
    /// Major and minor.
    pub compute_capability: (u32, u32),
}

/// Starts the driver on another thread, for a caller with other work to do first. Whoever needs it hears of a failure.
pub fn wake_driver() {
    std::thread::spawn(|| drop(Cuda::get()));
}

/// Makes a GPU the current one, if it suits the release.
pub fn select_gpu(release: Release, device: u32) -> Result<Gpu> {
    let gpu = suitable_gpu(release, device)?;
    Cuda::get()?.select(device).map(|()| gpu)
}

/// Creates no context on it, which takes time and the GPU's memory.
pub fn suitable_gpu(release: Release, device: u32) -> Result<Gpu> {
    Channel::phase("probing the GPU");
    let cuda = Cuda::get()?;
    let gpus = cuda.gpus()?;
    let gpu = gpus.get(device as usize).cloned().ok_or_else(|| {
        Error::toolchain(Code::GpuUnfit, format!("there is no GPU {device}"))
            .details(gpus.iter().enumerate().map(|(index, gpu)| format!("GPU {index} is {gpu}")))
            .hint("choose one with --device, and see CUDA_VISIBLE_DEVICES")
    })?;
    check(release, &gpu, cuda.version()?)?;
    Ok(gpu)
}

/// `cuda` is the newest CUDA version that the driver runs.
fn check(release: Release, gpu: &Gpu, cuda: (u32, u32)) -> Result<()> {
    if release.flavor == Flavor::Rtx && !matches!(gpu.compute_capability, (7, 5) | (8, 0 | 6 | 9) | (12, _)) {
        return Err(Error::toolchain(Code::GpuUnfit, format!("{release} does not run on {gpu}"))
            .hint("use --target tensorrt there"));
    }
    // The least and greatest compute capability, and the oldest CUDA that has a build of the release.
    let (least, greatest, least_cuda) = match (release.major, release.minor) {
        (8, 5) => ((3, 5), Some((9, 0)), (10, 2)),
        (8, _) => ((5, 0), Some((9, 0)), (11, 0)),
        (10, 0..=4) => ((7, 0), Some((9, 0)), (11, 0)),
        (10, _) => ((7, 5), None, (11, 0)),
        _ => ((7, 5), None, (12, 0)),
    };
    let (complaint, hint) = if gpu.compute_capability < least {
        (
            format!("{release} needs compute capability {}, but the GPU is {gpu}", dotted(least)),
            "use an older TensorRT, or a newer GPU",
        )
    } else if let Some(greatest) = greatest.filter(|&greatest| gpu.compute_capability > greatest) {
        (
            format!(
                "{release} has no kernels past compute capability {}, but the GPU is {gpu}",
                dotted(greatest)
            ),
            "use a newer TensorRT",
        )
    } else if cuda < least_cuda {
        (
            format!(
                "{release} needs a driver for CUDA {}, but this one is for {}",
                dotted(least_cuda),
                dotted(cuda)
            ),
            "update the NVIDIA driver",
        )
    } else {
        return Ok(());
    };
    Err(Error::toolchain(Code::GpuUnfit, complaint).hint(hint))
}

pub fn platform() -> String {
    format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH)
}

pub fn dotted((major, minor): (u32, u32)) -> String {
    format!("{major}.{minor}")
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} (compute capability {})", self.name, dotted(self.compute_capability))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(release: &str, compute_capability: (u32, u32), cuda: (u32, u32)) -> String {
        let gpu = Gpu { name: "G".into(), compute_capability };
        check(Release::parse(release).unwrap(), &gpu, cuda)
            .map_or_else(|error| error.message, |()| "fit".into())
    }

    #[test]
    fn a_gpu_may_be_too_old_or_too_new() {
        assert_eq!(verdict("8.6", (6, 1), (12, 0)), "fit");
        assert!(verdict("10.3", (6, 1), (12, 0)).contains("needs compute capability 7.0"));
        assert!(verdict("8.5", (12, 0), (13, 0)).contains("no kernels past compute capability 9.0"));
        assert_eq!(verdict("rtx-1.7", (8, 9), (13, 0)), "fit");
        assert!(verdict("rtx-1.7", (9, 0), (13, 0)).contains("does not run on G"));
    }

    #[test]
    fn a_driver_may_be_too_old() {
        assert!(verdict("11.0", (8, 6), (11, 8)).contains("needs a driver for CUDA 12.0"));
    }
}

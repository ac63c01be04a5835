//! The few functions of the CUDA driver that kiln needs. Their signatures have never changed.

use std::ffi::c_char;
use std::path::Path;

use super::{Handle, Pointer, from_c, function, open};
use crate::diagnostic::{Error, Result};
use crate::targets::tensorrt::Gpu;

/// Calls a function of the driver, and turns its status into a `Result`.
macro_rules! driver {
    ($cuda:expr, $name:literal, ($($argument:expr => $type:ty),*)) => {
        $cuda.check($name, function::<extern "C" fn($($type),*) -> i32>($cuda.0, $name).map(|f| f($($argument),*)))
    };
}

#[derive(Clone, Copy)]
pub struct Cuda(&'static Handle);

impl Cuda {
    pub fn get() -> Result<Self> {
        let without_gpu = "install the NVIDIA driver; --target tensorrt-rtx builds without a GPU";
        let library = open(Path::new("libcuda.so.1"));
        let cuda =
            Self(library.map_err(|_| {
                Error::toolchain("there is no NVIDIA driver (libcuda.so.1)").hint(without_gpu)
            })?);
        driver!(cuda, "cuInit", (0 => u32))
            .map_err(|error| error.hint("check the GPU with nvidia-smi, and CUDA_VISIBLE_DEVICES"))?;
        Ok(cuda)
    }

    /// The newest CUDA version that the driver runs.
    pub fn version(self) -> Result<(u32, u32)> {
        let mut code = 0;
        driver!(self, "cuDriverGetVersion", (&mut code => *mut u32))?;
        Ok((code / 1000, code % 1000 / 10))
    }

    pub fn gpus(self) -> Result<Vec<Gpu>> {
        const CAPABILITY_MAJOR: i32 = 75;
        const CAPABILITY_MINOR: i32 = 76;
        let mut count = 0;
        driver!(self, "cuDeviceGetCount", (&mut count => *mut u32))?;
        let gpu = |index| {
            let (device, mut name, mut major, mut minor) = (self.device(index)?, [0; 256], 0, 0);
            driver!(self, "cuDeviceGetName", (name.as_mut_ptr() => *mut c_char, 255 => i32, device => i32))?;
            driver!(self, "cuDeviceGetAttribute", (&mut major => *mut u32, CAPABILITY_MAJOR => i32, device => i32))?;
            driver!(self, "cuDeviceGetAttribute", (&mut minor => *mut u32, CAPABILITY_MINOR => i32, device => i32))?;
            Ok(Gpu { name: from_c(name.as_ptr()), compute_capability: (major, minor) })
        };
        (0..count).map(gpu).collect()
    }

    /// TensorRT works on the GPU whose primary context is current.
    pub fn select(self, index: u32) -> Result<()> {
        let mut context = std::ptr::null_mut();
        let device = self.device(index)?;
        driver!(self, "cuDevicePrimaryCtxRetain", (&mut context => *mut Pointer, device => i32))?;
        driver!(self, "cuCtxSetCurrent", (context => Pointer))
    }

    fn device(self, index: u32) -> Result<i32> {
        let mut device = 0;
        driver!(self, "cuDeviceGet", (&mut device => *mut i32, index => u32))?;
        Ok(device)
    }

    fn check(self, name: &str, status: Option<i32>) -> Result<()> {
        let status = status.ok_or_else(|| Error::toolchain(format!("the NVIDIA driver has no {name}")))?;
        let mut reason = std::ptr::null();
        match function::<extern "C" fn(i32, *mut *const c_char) -> i32>(self.0, "cuGetErrorString") {
            _ if status == 0 => return Ok(()),
            Some(describe) => _ = describe(status, &mut reason),
            None => {}
        }
        Err(Error::toolchain(format!(
            "the NVIDIA driver failed in {name}: {} (error {status})",
            from_c(reason)
        )))
    }
}

//! The few functions of the CUDA driver that kiln needs. Their signatures have never changed.

use std::ffi::c_char;
use std::path::Path;

use super::{Handle, Pointer, from_c, function, open};
use crate::diagnostic::{Code, Error, Result};
use crate::targets::tensorrt::Gpu;

/// Calls a function of the driver, and turns its status into a `Result`.
macro_rules! driver {
    ($cuda:expr, $name:literal, ($($argument:expr => $type:ty),*)) => {
        $cuda.check($name, function::<extern "C" fn($($type),*) -> i32>($cuda.0, $name).map(|f| f($($argument),*)))
    };
}

#[derive(Clone, Copy)]
pub struct Cuda(&'static Handle);

#[derive(Clone, Copy)]
pub struct DeviceMemory {
    pub address: u64,
    pub size: usize,
    is_shared: bool,
}

#[derive(Clone, Copy)]
pub struct Stream(pub(super) Pointer);

impl Cuda {
    pub fn get() -> Result<Self> {
        let without_gpu = "install the NVIDIA driver; --target tensorrt-rtx builds without a GPU";
        let library = open(Path::new("libcuda.so.1"));
        let cuda = Self(library.map_err(|_| {
            Error::toolchain(Code::DriverUnavailable, "there is no NVIDIA driver (libcuda.so.1)")
                .hint(without_gpu)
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

    /// The same in every process, whatever `CUDA_VISIBLE_DEVICES` does to the index.
    pub fn uuid(self, index: u32) -> Result<[u8; 16]> {
        let (device, mut uuid) = (self.device(index)?, [0; 16]);
        driver!(self, "cuDeviceGetUuid", (uuid.as_mut_ptr() => *mut u8, device => i32)).map(|()| uuid)
    }

    /// TensorRT works on the GPU whose primary context is current.
    pub fn select(self, index: u32) -> Result<()> {
        let mut context = std::ptr::null_mut();
        let device = self.device(index)?;
        driver!(self, "cuDevicePrimaryCtxRetain", (&mut context => *mut Pointer, device => i32))?;
        driver!(self, "cuCtxSetCurrent", (context => Pointer))
    }

    /// Never empty, since TensorRT takes a null address for one that was not set.
    pub fn allocate(self, size: usize) -> Result<DeviceMemory> {
        let mut address = 0;
        driver!(self, "cuMemAlloc_v2", (&mut address => *mut u64, size.max(1) => usize))?;
        Ok(DeviceMemory { address, size, is_shared: false })
    }

    /// Memory that the CPU and the GPU both reach at the same address.
    pub fn allocate_shared(self, size: usize) -> Result<DeviceMemory> {
        let mut address = 0;
        driver!(self, "cuMemAllocHost_v2", (&mut address => *mut u64, size.max(1) => usize))?;
        Ok(DeviceMemory { address, size, is_shared: true })
    }

    /// It only fails once the GPU has failed, which is reported where that happened.
    pub fn free(self, memory: DeviceMemory) {
        _ = match memory.is_shared {
            true => driver!(self, "cuMemFreeHost", (memory.address => u64)),
            false => driver!(self, "cuMemFree_v2", (memory.address => u64)),
        };
    }

    pub fn upload(self, bytes: &[u8]) -> Result<DeviceMemory> {
        let memory = self.allocate(bytes.len())?;
        driver!(self, "cuMemcpyHtoD_v2", (memory.address => u64, bytes.as_ptr() => *const u8, bytes.len() => usize))?;
        Ok(memory)
    }

    pub fn download(self, memory: DeviceMemory, size: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; size.min(memory.size)];
        driver!(self, "cuMemcpy", (bytes.as_mut_ptr() => *mut u8, memory.address => u64, bytes.len() => usize))?;
        Ok(bytes)
    }

    /// Its work waits for earlier uploads.
    pub fn stream(self) -> Result<Stream> {
        let mut stream = std::ptr::null_mut();
        driver!(self, "cuStreamCreate", (&mut stream => *mut Pointer, 0 => u32))?;
        Ok(Stream(stream))
    }

    pub fn wait(self, stream: Stream) -> Result<()> {
        driver!(self, "cuStreamSynchronize", (stream.0 => Pointer))
    }

    fn device(self, index: u32) -> Result<i32> {
        let mut device = 0;
        driver!(self, "cuDeviceGet", (&mut device => *mut i32, index => u32))?;
        Ok(device)
    }

    fn check(self, name: &str, status: Option<i32>) -> Result<()> {
        let status = status.ok_or_else(|| {
            Error::toolchain(Code::DriverUnavailable, format!("the NVIDIA driver has no {name}"))
        })?;
        let mut reason = std::ptr::null();
        match function::<extern "C" fn(i32, *mut *const c_char) -> i32>(self.0, "cuGetErrorString") {
            _ if status == 0 => return Ok(()),
            Some(describe) => _ = describe(status, &mut reason),
            None => {}
        }
        Err(Error::toolchain(
            Code::DriverUnavailable,
            format!("the NVIDIA driver failed in {name}: {} (error {status})", from_c(reason)),
        ))
    }
}

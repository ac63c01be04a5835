//! All calls into TensorRT and the CUDA driver.
//!
//! TensorRT's public objects are `{vptr, impl}`, and its methods are slots in `impl`'s vtable. Each
//! call here is sound if the slot and signature match the release, which `abi.txt` vouches for.
//! No object is ever destroyed, and no library unloaded: the worker is killed once it has answered.

mod builder;
mod callbacks;
mod companions;
mod cuda;
mod parser;
mod plugins;
mod refitter;
mod runtime;

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::Path;

use libloading::os::unix::{Library as Handle, RTLD_GLOBAL, RTLD_LAZY};

pub use builder::{Builder, Config, Layer, Network, Setting, TimingCache};
pub use callbacks::{Severity, observe_log, take_layer_times, take_log};
pub use cuda::{Cuda, DeviceMemory, Stream};
pub use parser::{Parser, ParserFault};
pub use plugins::open_plugin;
pub use refitter::Refitter;
pub use runtime::{Context, LateOutput, Runtime, Slot};

use super::abi::{Abi, Release};
use super::discover::Libraries;
use crate::diagnostic::{Code, Error, Result};
use crate::worker::Channel;

type Pointer = *mut c_void;

/// Calls a method by its row in `abi.txt`. Panics if the release lacks it.
macro_rules! call {
    ($object:expr, $method:expr, ($($argument:expr => $type:ty),*) $(-> $result:ty)?) => {{
        let (this, method) = $object.method($method);
        // SAFETY: the table gives this method's slot, and the types are those of its header.
        unsafe { std::mem::transmute::<Pointer, extern "C" fn(Pointer $(, $type)*) $(-> $result)?>(method)(this $(, $argument)*) }
    }};
}
use call;

pub struct Library {
    core: &'static Handle,
    parser: &'static Handle,
    files: Libraries,
    abi: &'static Abi,
    /// What `getInferLibVersion` returned, which the factories want back.
    code: i32,
    pub release: Release,
    pub version: String,
}

impl Library {
    pub fn load(libraries: &Libraries) -> Result<Self> {
        Channel::phase("loading TensorRT");
        let core = open(&libraries.core)?;
        let number = |name| Some(function::<extern "C" fn() -> i32>(core, name)?());
        let code = number("getInferLibVersion").ok_or_else(|| {
            Error::toolchain(
                Code::ToolchainBroken,
                format!("`{}` is not a TensorRT library", libraries.core.display()),
            )
        })?;
        let (release, patch) = Release::from_code(libraries.flavor, code as u32);
        let abi = release.abi_of_patch(patch).ok_or_else(|| {
            Error::toolchain(
                Code::ToolchainMismatch,
                format!("kiln does not know the ABI of {release}, in `{}`", libraries.folder().display()),
            )
            .hint(format!("it knows {}; name another with --tensorrt", Release::all_known()))
        })?;
        let build = number("getInferLibBuildVersion").map_or(String::new(), |build| format!(".{build}"));
        if let Some(plugins) = &libraries.plugins {
            let register = function::<extern "C" fn(Pointer, *const c_char) -> bool>(
                open(plugins)?,
                "initLibNvInferPlugins",
            );
            register.inspect(|register| _ = register(callbacks::logger(abi), c"".as_ptr()));
        }
        let version = format!("{}.{}.{patch}{build}", release.major, release.minor);
        Ok(Self {
            core,
            parser: open(&libraries.parser)?,
            files: libraries.clone(),
            abi,
            code,
            release,
            version,
        })
    }

    /// Calls one of the `create..._INTERNAL` functions.
    fn create(&self, factory: &str) -> Option<Object> {
        let factory = function::<extern "C" fn(Pointer, i32) -> Pointer>(self.core, factory)?;
        Object::new(factory(callbacks::logger(self.abi), self.code), self.abi)
    }
}

/// Globally, so that the parser and plugins bind to the core library that was chosen.
fn open(path: &Path) -> Result<&'static Handle> {
    // SAFETY: a library's initializers may do anything, and that is what the worker is for.
    let handle = unsafe { Handle::open(Some(path), RTLD_LAZY | RTLD_GLOBAL) }.map_err(|error| {
        let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
        let missing = cause
            .split_once(": cannot open shared object")
            .map(|(name, _)| name)
            .filter(|name| Path::new(name) != path);
        let error =
            Error::toolchain(Code::ToolchainBroken, format!("cannot load `{}`: {cause}", path.display()));
        missing.map_or(error.clone(), |missing| error.hint(remedy(missing)))
    })?;
    Ok(Box::leak(Box::new(handle)))
}

fn remedy(missing: &str) -> String {
    let package = match missing.split('.').next().unwrap_or_default() {
        "libcuda" | "libnvidia-ml" => return format!("install the NVIDIA driver, which has {missing}"),
        "libcublas" | "libcublasLt" => "cuBLAS",
        "libcudnn" => "cuDNN",
        "libcudart" | "libnvrtc" => "the CUDA toolkit",
        _ => "the package",
    };
    format!("install {package} that has {missing}, and put its folder on LD_LIBRARY_PATH")
}

/// `F` must be the function pointer type that the header declares.
fn function<F: Copy>(library: &Handle, name: &str) -> Option<F> {
    // SAFETY: see above; the library is never unloaded.
    unsafe { library.get::<F>(name.as_bytes()).ok().map(|symbol| *symbol) }
}

/// An object that TensorRT owns.
#[derive(Clone, Copy)]
struct Object {
    pointer: Pointer,
    abi: &'static Abi,
}

impl Object {
    fn new(pointer: Pointer, abi: &'static Abi) -> Option<Self> {
        (!pointer.is_null()).then_some(Self { pointer, abi })
    }

    /// Another object of the same release.
    fn wrap(self, pointer: Pointer) -> Option<Self> {
        Self::new(pointer, self.abi)
    }

    /// The `this` and the address of a method. The parser's classes have no separate `impl`.
    fn method(self, name: &str) -> (Pointer, Pointer) {
        let slot = self.abi.get(name).unwrap_or_else(|| panic!("this release has no {name}"));
        // SAFETY: the object is alive, and laid out as the module's comment says.
        unsafe {
            let this =
                if name.starts_with('V') { *self.pointer.cast::<Pointer>().add(1) } else { self.pointer };
            (this, *(*this.cast::<*const Pointer>()).add(slot as usize))
        }
    }

    fn has_wide_dims(self) -> bool {
        self.abi.get("Dims::bits") == Some(64)
    }

    /// The contents of an `IHostMemory`.
    fn host_memory(self) -> bytes::Bytes {
        let (data, size) = (
            call!(self, "VHostMemory::data", () -> *const u8),
            call!(self, "VHostMemory::size", () -> usize),
        );
        // SAFETY: the memory is never freed or changed.
        if size == 0 {
            bytes::Bytes::new()
        } else {
            bytes::Bytes::from_static(unsafe { std::slice::from_raw_parts(data, size) })
        }
    }
}

/// TensorRT's `Dims`, whose sizes are `i32` up to 8.x and `i64` since.
#[repr(C)]
#[derive(Clone, Copy)]
struct Dims<T> {
    rank: i32,
    sizes: [T; 8],
}

impl<T: Copy + Default + TryFrom<i64> + Into<i64>> Dims<T> {
    fn new(shape: &[i64]) -> Option<Self> {
        let mut dims = Self { rank: shape.len() as i32, sizes: Default::default() };
        for (axis, &size) in shape.iter().enumerate() {
            *dims.sizes.get_mut(axis)? = size.try_into().ok()?;
        }
        Some(dims)
    }

    fn to_vec(self) -> Vec<i64> {
        self.sizes.into_iter().take(self.rank.max(0) as usize).map(Into::into).collect()
    }
}

fn to_c(text: impl Into<Vec<u8>>) -> CString {
    CString::new(text).unwrap_or_default()
}

fn from_c(text: *const c_char) -> String {
    // SAFETY: TensorRT and CUDA give out only null or terminated strings.
    if text.is_null() {
        String::new()
    } else {
        unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
    }
}

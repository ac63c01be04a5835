//! The libraries that TensorRT opens by their bare names, which the loader only looks for on its own path.
//!
//! `LD_LIBRARY_PATH` is read when a process starts, before kiln has found an SDK. But the loader takes
//! a library that it already has under that name, so kiln loads each one first.

use std::ffi::{c_char, c_int};
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library as Handle, RTLD_LAZY, RTLD_LOCAL};

use super::{Library, Pointer, function, to_c};

const BUILDER_RESOURCE: &str = "libnvinfer_builder_resource";
/// NVIDIA's plugins for version-compatible engines.
const VC_PLUGINS: &str = "libnvinfer_vc_plugin";
/// The runtime that goes into such an engine.
const LEAN_RUNTIME: &str = "libnvinfer_lean";

/// The start of the loader's `link_map`.
#[repr(C)]
struct LinkMap {
    address: usize,
    name: *const c_char,
}

unsafe extern "C" {
    fn dlinfo(handle: Pointer, request: c_int, answer: *mut *mut LinkMap) -> c_int;
}

impl Library {
    /// Lets the builder find its kernels, and the parser its plugins, in the folder of the core library.
    pub(super) fn expose_companions(&self) {
        self.expose(VC_PLUGINS);
        let folder = self.folder();
        let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let is_hidden = |name: &String| {
            name.starts_with(BUILDER_RESOURCE) && !name.contains("_win") && load(name.as_ref()).is_none()
        };
        let hidden: Vec<_> = names.filter(is_hidden).collect();
        if hidden.is_empty() || self.set_internal_path(&folder) {
            return;
        }
        // The soname of a resource is not the name that TensorRT asks for.
        hidden.iter().for_each(|name| load_as(&folder.join(name), name));
    }

    pub fn expose_lean_runtime(&self) {
        self.expose(LEAN_RUNTIME);
    }

    /// After a RoiAlign, the parser opens the library of plugins for version-compatible engines only to
    /// learn its path, and throws without it. Where it is missing, the usual plugins take its name.
    pub fn stand_in_for_vc_plugins(&self) {
        let name = self.soname(VC_PLUGINS);
        if let Some(plugins) = self.files.plugins.as_ref().filter(|_| load(name.as_ref()).is_none()) {
            load_as(plugins, &name);
        }
    }

    /// For a library whose soname is the name that TensorRT asks for. It keeps its path, which TensorRT reads.
    fn expose(&self, stem: &str) {
        load(&self.folder().join(self.soname(stem))).map(Handle::into_raw);
    }

    fn soname(&self, stem: &str) -> String {
        format!("{stem}.so.{}", self.release.major)
    }

    fn folder(&self) -> PathBuf {
        std::path::absolute(self.files.folder()).unwrap_or_default()
    }

    /// False before TensorRT 10.16.
    fn set_internal_path(&self, folder: &Path) -> bool {
        let prefix = to_c(folder.join("").as_os_str().as_encoded_bytes());
        function::<extern "C" fn(*const c_char) -> bool>(self.core, "setInternalLibraryPath")
            .is_some_and(|set| set(prefix.as_ptr()))
    }
}

/// A failure is left for TensorRT to report, since it may never need this library.
fn load(path: &Path) -> Option<Handle> {
    // SAFETY: a library's initializers may do anything, and that is what the worker is for.
    unsafe { Handle::open(Some(path), RTLD_LAZY | RTLD_LOCAL) }.ok()
}

/// Loads a library for good, and has the loader know it by `name`.
fn load_as(path: &Path, name: &str) {
    const RTLD_DI_LINKMAP: c_int = 2;
    let Some(handle) = load(path).map(Handle::into_raw) else { return };
    let mut map = std::ptr::null_mut();
    // SAFETY: the field is public. The loader frees it only when it unloads the library, which it never does.
    unsafe {
        if dlinfo(handle, RTLD_DI_LINKMAP, &raw mut map) == 0 {
            (*map).name = to_c(name).into_raw();
        }
    }
}

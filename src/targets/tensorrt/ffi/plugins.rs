//! Libraries of plugins, which come in two kinds.

use std::ffi::c_char;
use std::path::Path;

use super::{Object, Pointer, call, function, open, to_c};
use crate::diagnostic::Result;

/// The second is the name from before TensorRT 10.
const LISTS_OF_CREATORS: [&str; 2] = ["getCreators", "getPluginCreators"];

/// Loads a library, which may register its plugins itself. True if it lists them for a registry to load.
pub fn open_plugin(path: &Path) -> Result<bool> {
    let library = open(path)?;
    Ok(LISTS_OF_CREATORS.iter().any(|name| function::<extern "C" fn()>(library, name).is_some()))
}

/// `getter` is the method that gives the registry of this builder or runtime.
pub(super) fn register(owner: Object, getter: &str, library: &Path) -> bool {
    let registry = owner.abi.has(getter).then(|| call!(owner, getter, () -> Pointer));
    let Some(registry) = registry.and_then(|registry| owner.wrap(registry)) else { return false };
    let path = to_c(library.as_os_str().as_encoded_bytes());
    !call!(registry, "IPluginRegistry::loadLibrary", (path.as_ptr() => *const c_char) -> Pointer).is_null()
}

//! The libraries that a plugin links to. Its kernels are often in one of those.

use std::path::{Path, PathBuf};
use std::process::Command;

/// The system's runtimes and NVIDIA's own libraries, which differ between machines that build alike.
const GIVEN: &str = "ld-linux libc. libm. libdl. libpthread. librt. libutil. libstdc++. libgcc_s. libgomp. libz. \
    libcuda libcublas libcudnn libcufft libcurand libcusolver libcusparse libnv libtensorrt";

/// As the loader finds them, by their names in order.
pub fn linked_libraries(plugin: &Path) -> Vec<PathBuf> {
    let listing = std::path::absolute(plugin).and_then(|plugin| Command::new("ldd").arg(plugin).output());
    let listing =
        listing.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    let mut found: Vec<_> = listing.lines().filter_map(|line| line.trim().split_once(" => ")).collect();
    found.retain(|(name, _)| !GIVEN.split_whitespace().any(|given| name.starts_with(given)));
    found.sort_unstable();
    found.into_iter().filter_map(|(_, place)| Some(place.rsplit_once(" (0x")?.0.into())).collect()
}

//! Finds TensorRT's libraries without loading them.

use std::env;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Flavor, setup};
use crate::diagnostic::{Code, Error, Result};

/// Where libraries sit below a folder that a user names: in an SDK, or in a pip package.
const INSIDE: [&str; 7] =
    ["", "lib", "lib64", "targets/*/lib", "tensorrt_rtx_libs", "tensorrt_libs", "tensorrt"];
const SYSTEM: [&str; 7] = [
    "/usr/lib/*-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/usr/local/lib",
    "/usr/local/cuda/lib64",
    "/usr/local/[Tt]ensor[Rr][Tt]*",
    "/opt/[Tt]ensor[Rr][Tt]*",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Libraries {
    pub flavor: Flavor,
    pub core: PathBuf,
    pub parser: PathBuf,
    /// NVIDIA's own plugins, which the parsers of TensorRT proper rely on.
    pub plugins: Option<PathBuf>,
}

impl Libraries {
    pub fn folder(&self) -> &Path {
        self.core.parent().unwrap_or(&self.core)
    }
}

pub fn first(flavor: Flavor, folder: Option<&Path>) -> Result<Libraries> {
    let found = all(folder);
    if let Some(libraries) = found.iter().find(|libraries| libraries.flavor == flavor) {
        return Ok(libraries.clone());
    }
    let place = folder.map_or("on this machine".into(), |folder| format!("in `{}`", folder.display()));
    let other = found.first().map(|other| {
        format!("there is {} in {}, but its engines differ", other.flavor, other.folder().display())
    });
    let message = format!("there is no {flavor} ({}) {place}", stems(flavor).0);
    Err(Error::toolchain(Code::ToolchainMissing, message).details(other).hint(match flavor {
        Flavor::Rtx => "run `kiln setup tensorrt-rtx`, or name its folder with --tensorrt",
        Flavor::TensorRt => "name its folder with --tensorrt; with no GPU, run `kiln setup tensorrt-rtx` and use --target tensorrt-rtx",
    }))
}

/// Every installation in `folder`, or else on this machine, in order of preference.
pub fn all(folder: Option<&Path>) -> Vec<Libraries> {
    let roots = folder.map_or_else(search_path, |folder| vec![folder.into()]);
    let mut found: Vec<Libraries> = vec![];
    for folder in roots.iter().flat_map(|root| INSIDE.iter().flat_map(|inside| expand(root, inside))) {
        for libraries in
            [Flavor::TensorRt, Flavor::Rtx].into_iter().flat_map(|flavor| in_folder(flavor, &folder))
        {
            if !found.iter().any(|known| known.core.canonicalize().ok() == libraries.core.canonicalize().ok())
            {
                found.push(libraries);
            }
        }
    }
    found
}

fn search_path() -> Vec<PathBuf> {
    let paths = |variable| env::var_os(variable).map_or(vec![], |value| env::split_paths(&value).collect());
    let pythons = paths("PATH")
        .into_iter()
        .filter(|bin| bin.join("python3").exists())
        .filter_map(|bin| Some(bin.parent()?.into()));
    // The environment that pip has installed kiln into need not be active.
    let own = env::current_exe().ok().and_then(|program| Some(program.parent()?.parent()?.into()));
    let prefixes = (paths("VIRTUAL_ENV").into_iter().chain(paths("CONDA_PREFIX")).chain(own).chain(pythons))
        .chain(env::home_dir().map(|home| home.join(".local")))
        .chain(["/usr/local".into()]);
    let installed = setup::home().map_or(vec![], |home| expand(&home, "tensorrt-rtx-*"));
    (paths("LD_LIBRARY_PATH").into_iter().filter(|folder| folder.is_absolute()))
        .chain(installed.into_iter().rev())
        .chain(prefixes.flat_map(|prefix| expand(&prefix, "lib/python3*/*-packages")))
        .chain(SYSTEM.iter().flat_map(|pattern| expand(Path::new(""), pattern)))
        .collect()
}

fn stems(flavor: Flavor) -> (&'static str, &'static str) {
    match flavor {
        Flavor::TensorRt => ("libnvinfer.so", "libnvonnxparser.so"),
        Flavor::Rtx => ("libtensorrt_rtx.so", "libtensorrt_onnxparser_rtx.so"),
    }
}

/// One for each major version, the newest first. The parser may be missing, which loading reports.
fn in_folder(flavor: Flavor, folder: &Path) -> Vec<Libraries> {
    let (core, parser) = stems(flavor);
    let suffix = |path: &PathBuf| Some(path.file_name()?.to_str()?.strip_prefix(core)?.to_owned());
    let major = |suffix: &String| suffix.split('.').nth(1).and_then(|major| major.parse::<u32>().ok());
    let mut suffixes: Vec<_> = expand(folder, &format!("{core}*")).iter().filter_map(suffix).collect();
    suffixes.sort_by_key(|suffix| (std::cmp::Reverse(major(suffix)), suffix.len()));
    suffixes.dedup_by_key(|suffix| major(suffix));
    let libraries = |suffix: &String| {
        let path = |stem| folder.join(format!("{stem}{suffix}"));
        let plugins =
            Some(path("libnvinfer_plugin.so")).filter(|path| flavor == Flavor::TensorRt && path.exists());
        Libraries { flavor, core: path(core), parser: path(parser), plugins }
    };
    suffixes.iter().map(libraries).collect()
}

fn expand(base: &Path, pattern: &str) -> Vec<PathBuf> {
    let base = glob::Pattern::escape(&base.to_string_lossy());
    glob::glob(&Path::new(&base).join(pattern).to_string_lossy()).into_iter().flatten().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_sdk_and_pip_layouts_with_the_newest_major_first() {
        let root = tempfile::Builder::new().prefix("sdk [1]").tempdir().unwrap();
        for file in [
            "lib/libnvinfer.so.8",
            "lib/libnvinfer.so.8.6.1",
            "lib/libnvinfer.so.10",
            "tensorrt_rtx_libs/libtensorrt_rtx.so.1",
        ] {
            std::fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(file), "").unwrap();
        }
        let parsers: Vec<_> = all(Some(root.path())).into_iter().map(|found| found.parser).collect();
        let expected = [
            "lib/libnvonnxparser.so.10",
            "lib/libnvonnxparser.so.8",
            "tensorrt_rtx_libs/libtensorrt_onnxparser_rtx.so.1",
        ];
        assert_eq!(parsers, expected.map(|file| root.path().join(file)));
    }
}

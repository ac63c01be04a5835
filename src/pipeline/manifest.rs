//! The JSON file beside an engine or in a TIDL folder, which says what it takes and what built it.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;
use serde_json::{Value, json};

use super::job::Job;
use super::report::{Interface, Offload, Verification};
use super::source::Source;
use crate::diagnostic::{Code, Error, Result};
use crate::mapped::MappedFile;
use crate::profile::Profiles;
use crate::store::Digest;
use crate::targets::tensorrt::{BuilderOptions, Built, Identity};

/// Keys may be added without a change to this.
const FORMAT_VERSION: u64 = 1;

pub const IN_FOLDER: &str = "manifest.json";

/// What any artifact was made from.
pub struct Origin<'a> {
    pub job: &'a Job,
    pub source: &'a Source,
    pub profiles: &'a Profiles,
}

/// What a manifest says of an engine.
pub struct EngineFacts<'a> {
    pub key: Digest,
    pub sha256: Digest,
    pub bytes: usize,
    pub built: &'a Built,
    pub toolchain: &'a Identity,
    pub options: &'a BuilderOptions,
    /// The flags that `--retry-cheaper` fell back to.
    pub cheaper: Option<&'a str>,
}

/// It holds no path and no time, so the same key and verdict give the same manifest anywhere.
pub fn of_engine(Origin { job, source, profiles }: Origin, engine: &EngineFacts) -> Value {
    let EngineFacts { key, sha256, bytes, built, toolchain, options, cheaper } = engine;
    json!({
        "format_version": FORMAT_VERSION,
        "kiln": env!("CARGO_PKG_VERSION"),
        "target": job.target,
        "key": key,
        "engine": {"sha256": sha256, "bytes": bytes},
        "toolchain": toolchain,
        "options": options,
        "precision": job.precision,
        "cheaper": cheaper,
        "inputs": built.inputs,
        "outputs": built.outputs,
        "profiles": built.profiles,
        "ranges": profiles.ranges,
        "float_ranges": profiles.float_ranges,
        "metadata": source.properties(),
    })
}

/// An engine's manifest as a file, with what the `verify` stage has found. Why something was not run is
/// for the report alone, since it differs between machines that deliver the same engine.
pub fn with_verdict(mut manifest: Value, found: &Verification) -> Bytes {
    let compared: Vec<_> = found.of_engine().collect();
    let verdict = match () {
        () if found.clears_the_engine() => "agrees",
        () if compared.is_empty() => "unchecked",
        () => "inconclusive",
    };
    manifest["check"] = json!({"verdict": verdict, "comparisons": compared});
    format!("{manifest:#}\n").into()
}

pub fn of_folder(
    Origin { job, source, profiles }: Origin,
    key: Digest,
    files: &BTreeMap<String, Digest>,
    interface: &Interface,
    offload: &Offload,
) -> Bytes {
    let manifest = json!({
        "format_version": FORMAT_VERSION,
        "kiln": env!("CARGO_PKG_VERSION"),
        "target": job.target,
        "key": key,
        "files": files,
        "inputs": interface.inputs,
        "outputs": interface.outputs,
        "ranges": profiles.ranges,
        "offload": offload,
        "metadata": source.properties(),
    });
    format!("{manifest:#}\n").into()
}

/// The manifest that `path` is, or else the one in it or beside it. `None` if there is none.
pub fn find(path: &Path) -> Result<Option<Value>> {
    let read = |path: &Path| {
        let manifest: Value = serde_json::from_slice(&MappedFile::open(path).ok()?.bytes).ok()?;
        (manifest["format_version"].is_u64() && manifest["kiln"].is_string()).then_some(manifest)
    };
    let (own, beside) =
        (read(path).or_else(|| read(&path.join(IN_FOLDER))), path.with_added_extension("json"));
    let Some(manifest) = own.clone().or_else(|| read(&beside).filter(|_| path.exists())) else {
        return Ok(None);
    };
    if manifest["format_version"].as_u64() > Some(FORMAT_VERSION) {
        return Err(Error::refused(
            Code::UnsupportedVersion,
            format!("the manifest is in format {}, from a newer kiln", manifest["format_version"]),
        ));
    }
    let is_described = || {
        MappedFile::open(path)
            .is_ok_and(|file| manifest["engine"]["sha256"] == json!(Digest::of(&file.bytes)))
    };
    if own.is_none() && !is_described() {
        return Err(Error::refused(
            Code::ManifestMismatch,
            format!("`{}` is not the engine that `{}` describes", path.display(), beside.display()),
        )
        .hint("it is damaged or was replaced; convert the model again"));
    }
    Ok(Some(manifest))
}

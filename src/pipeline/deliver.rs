//! Gets the output into place whole or not at all.
//!
//! The worker writes into a scratch folder beside the output, and the parent renames. So a worker
//! that is killed, at whatever moment, leaves an older output as it was.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use fs_err as fs;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::{Artifact, Job};
use crate::diagnostic::{Error, Result};
use crate::mapped::MappedFile;
use crate::store::Digest;

/// Names in the scratch folder. Those of companions are also their extensions beside the output.
pub const MAIN: &str = "main";
pub const MANIFEST: &str = "json";
pub const DATA: &str = "data";

/// The files that a worker has left in the scratch folder.
#[derive(Serialize, Deserialize)]
pub struct Staged {
    pub sha256: Digest,
    pub companion: Option<String>,
    pub cheaper: Option<String>,
}

/// Also finds out now, and not after the build, whether the output can be written.
pub fn scratch_folder(output: &Path) -> Result<TempDir> {
    let refuse = |cause: &dyn std::fmt::Display| {
        Error::output(format!("cannot write `{}`: {cause}", output.display()))
    };
    let names_a_folder =
        output.file_name().is_none() || output.as_os_str().as_encoded_bytes().ends_with(b"/");
    // A rename would replace a device or a pipe, and not write to it.
    if names_a_folder || std::fs::metadata(output).is_ok_and(|metadata| !metadata.is_file()) {
        return Err(refuse(&"it is not a regular file").hint("give -o the name of a file"));
    }
    let folder = output.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)
        .and_then(|()| tempfile::Builder::new().prefix(".kiln-").tempdir_in(folder))
        .map_err(|cause| refuse(&cause))
}

pub fn refuse_to_overwrite(job: &Job, sources: &[MappedFile]) -> Result<()> {
    let companion = if job.target.flavor().is_some() { MANIFEST } else { DATA };
    let outputs =
        [job.output.clone(), job.output.with_added_extension(companion)].map(|path| path.canonicalize().ok());
    match sources
        .iter()
        .find(|source| source.path.canonicalize().is_ok_and(|path| outputs.contains(&Some(path))))
    {
        Some(source) => Err(Error::usage(format!(
            "the output would replace `{}`, which is part of the model",
            source.path.display()
        ))
        .hint("give -o another name")),
        None => Ok(()),
    }
}

/// The name that a companion will have beside the output.
pub fn file_name(output: &Path, companion: &str) -> String {
    output.with_added_extension(companion).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn write(scratch: &Path, name: &str, pieces: &[Bytes]) -> Result<()> {
    let write = || {
        let mut file = BufWriter::with_capacity(1 << 16, fs::File::create(scratch.join(name))?);
        pieces.iter().try_for_each(|piece| file.write_all(piece))?;
        file.flush()
    };
    write().map_err(Error::output)
}

/// The output itself comes last, since Make takes its arrival for success.
pub fn publish(staged: &Staged, scratch: &Path, output: &Path) -> Result<Artifact> {
    let mut companions: Vec<PathBuf> = vec![];
    if let Some(companion) = &staged.companion {
        companions.push(output.with_added_extension(companion));
        fs::rename(scratch.join(companion), &companions[0]).map_err(Error::output)?;
    }
    fs::rename(scratch.join(MAIN), output).map_err(Error::output)?;
    Ok(Artifact {
        path: output.into(),
        sha256: staged.sha256.to_string(),
        companions,
        cheaper: staged.cheaper.clone(),
    })
}

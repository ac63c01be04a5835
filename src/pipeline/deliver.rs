//! Gets the output into place whole or not at all.
//!
//! The worker writes into a scratch folder beside the output, and the parent renames. So a worker
//! that is killed, at whatever moment, leaves an older output as it was.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, sync_channel};

use bytes::Bytes;
use fs_err as fs;
use rustix::fs::{CWD, FallocateFlags, RenameFlags};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::job::Job;
use super::report::Artifact;
use super::source::Source;
use super::{depfile, manifest};
use crate::data::Dataset;
use crate::diagnostic::{Code, Error, Result};
use crate::onnx::Encoded;
use crate::store::{Digest, shared_temporary_file};

/// Names in the scratch folder. Those of companions are also their extensions beside the output.
pub const MAIN: &str = "main";
pub const MANIFEST: &str = "json";
pub const DATA: &str = "data";

/// The files that a worker has left in the scratch folder.
#[derive(Serialize, Deserialize)]
pub struct Staged {
    pub sha256: Option<Digest>,
    pub companion: Option<String>,
    pub cheaper: Option<String>,
    /// Further files that are in their places already.
    pub written: Vec<PathBuf>,
    /// All that the conversion has read.
    pub read: Vec<PathBuf>,
}

impl Staged {
    pub fn of(sha256: Option<Digest>) -> Self {
        Self { sha256, companion: None, cheaper: None, written: vec![], read: vec![] }
    }
}

/// Also finds out now, and not after the build, whether the output can be written.
pub fn scratch_folder(output: &Path, is_folder: bool) -> Result<TempDir> {
    let names_a_folder = output.as_os_str().as_encoded_bytes().ends_with(b"/");
    // A rename would replace a device or a pipe, and not write to it.
    let is_no_file = names_a_folder || std::fs::metadata(output).is_ok_and(|metadata| !metadata.is_file());
    if output.file_name().is_none() || is_no_file && !is_folder {
        let hint = if is_folder { "give -o the name of a new folder" } else { "give -o the name of a file" };
        return Err(unwritable(output, "it is not a regular file").hint(hint));
    }
    if is_folder {
        require_replaceable(output)?;
    }
    fs::create_dir_all(folder_of(output))
        .and_then(|()| tempfile::Builder::new().prefix(".kiln-").tempdir_in(folder_of(output)))
        .map_err(|cause| unwritable(output, cause))
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

fn unwritable(output: &Path, cause: impl std::fmt::Display) -> Error {
    Error::output(format!("cannot write `{}`: {cause}", output.display()))
}

/// A folder is replaced whole, so it must hold nothing but what kiln or its script put there.
fn require_replaceable(folder: &Path) -> Result<()> {
    if folder.is_symlink() || folder.exists() && !folder.is_dir() {
        return Err(unwritable(folder, "it is not a folder"));
    }
    let listed = manifest::find(&folder.join(manifest::IN_FOLDER))?;
    let is_own = |name: &Path| {
        let is_compiled =
            name.starts_with("artifacts") || name.starts_with("tempDir") || name == "result.json";
        listed.as_ref().is_some_and(|listed| {
            is_compiled
                || name == manifest::IN_FOLDER
                || listed["files"].get(&*name.to_string_lossy()).is_some()
        })
    };
    let files =
        walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| !entry.file_type().is_dir());
    match files.into_iter().find(|entry| !entry.path().strip_prefix(folder).is_ok_and(is_own)) {
        Some(entry) => Err(unwritable(
            folder,
            format!("it holds `{}`, which kiln did not write", entry.path().display()),
        )
        .hint("move that away, or give -o another folder")),
        None => Ok(()),
    }
}

/// The files and folders that a conversion reads. None of them may be replaced by what it writes.
pub fn files_read(job: &Job, source: &Source, dataset: &Dataset) -> Result<Vec<PathBuf>> {
    let mapped = source.files().iter().chain(&dataset.files).map(|file| &file.path);
    let named = job
        .plugins
        .iter()
        .chain(&job.platform)
        .chain(&job.quantization.cache_file)
        .chain(&job.tidl.labels)
        .chain(job.tidl.meta_architecture.as_ref().map(|(_, path)| path));
    let read: Vec<_> = mapped.chain(&dataset.folders).chain(named).cloned().collect();
    let companion = job.output.with_added_extension(if job.target.is_engine() { MANIFEST } else { DATA });
    let outputs: Vec<_> = [&job.output, &companion]
        .into_iter()
        .chain(&job.depfile)
        .chain(&job.log)
        .filter_map(|path| path.canonicalize().ok())
        .collect();
    let is_replaced = |file: &&PathBuf| {
        file.canonicalize().is_ok_and(|file| outputs.iter().any(|output| file.starts_with(output)))
    };
    if let Some(file) = read.iter().find(is_replaced) {
        let message =
            format!("the output would replace `{}`, which is part of the model or its data", file.display());
        return Err(Error::usage(Code::OutputReplacesInput, message).hint("give -o another name"));
    }
    job.depfile.as_ref().map(|_| depfile::rule(&job.output, &read)).transpose()?;
    Ok(read)
}

/// The name that a companion will have beside the output.
pub fn file_name(output: &Path, companion: &str) -> String {
    output.with_added_extension(companion).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn write(scratch: &Path, name: &str, pieces: impl IntoIterator<Item = Bytes> + Send) -> Result<()> {
    fill(fs::File::create(scratch.join(name)).map_err(Error::output)?, pieces)
}

/// The same for an ONNX output or its data, which `publish` is to move from `path` to `destination`.
pub fn write_for(destination: &Path, path: &Path, contents: &Encoded) -> Result<()> {
    let file = fs::File::create(path).map_err(Error::output)?;
    // Reserving the blocks saves a third of the time. But only without that does ext4 write a file out before
    // it lets it replace another, so that a power cut leaves one of the two.
    if !destination.exists() {
        _ = rustix::fs::fallocate(&file, FallocateFlags::KEEP_SIZE, 0, contents.len() as u64);
    }
    fill(file, contents.stream())
}

/// Another thread draws the pieces, since they may be computed as they come.
fn fill(file: fs::File, pieces: impl IntoIterator<Item = Bytes> + Send) -> Result<()> {
    const PIECES_AHEAD: usize = 8;
    /// For longer writes the kernel looks for long runs of free pages, which a virtual machine is slow to give.
    const LONGEST_WRITE: usize = 1 << 19;
    let write = |pieces: Receiver<Bytes>| {
        let mut file = BufWriter::with_capacity(1 << 16, file);
        for piece in pieces {
            piece.chunks(LONGEST_WRITE).try_for_each(|chunk| file.write_all(chunk))?;
        }
        file.flush()
    };
    let (sender, receiver) = sync_channel(PIECES_AHEAD);
    std::thread::scope(|scope| {
        scope.spawn(move || pieces.into_iter().try_for_each(|piece| sender.send(piece)));
        write(receiver).map_err(Error::output)
    })
}

/// The output itself comes last, since Make takes its arrival for success.
pub fn publish(staged: Staged, scratch: &Path, job: &Job) -> Result<Artifact> {
    let (output, mut companions) = (&job.output, vec![]);
    if let Some(path) = &job.depfile {
        place(path, &depfile::rule(output, &staged.read)?, true)?;
    }
    if let Some(companion) = &staged.companion {
        companions.push(output.with_added_extension(companion));
        fs::rename(scratch.join(companion), &companions[0]).map_err(Error::output)?;
    }
    let main = scratch.join(MAIN);
    if main.is_dir() && output.exists() {
        require_replaceable(output)?;
        let exchange = rustix::fs::renameat_with(CWD, &main, CWD, output, RenameFlags::EXCHANGE);
        // Some file systems cannot exchange, and there the folder is gone for a moment.
        exchange.or_else(|_| fs::rename(output, scratch.join("old")).and_then(|()| fs::rename(main, output)))
    } else {
        fs::rename(main, output)
    }
    .map_err(Error::output)?;
    companions.extend(job.depfile.iter().cloned().chain(staged.written));
    Ok(Artifact {
        path: output.into(),
        sha256: staged.sha256.map(String::from).unwrap_or_default(),
        companions,
        cheaper: staged.cheaper,
    })
}

/// Writes a single file by rename, so that no reader sees a part of it.
pub fn place(path: &Path, bytes: &[u8], may_replace: bool) -> Result<()> {
    let write = || {
        fs::create_dir_all(folder_of(path))?;
        let mut file = shared_temporary_file(folder_of(path))?;
        file.write_all(bytes)?;
        if may_replace { file.persist(path) } else { file.persist_noclobber(path) }
            .map_err(|failure| failure.error)
    };
    write().map(drop).map_err(|cause| unwritable(path, cause))
}

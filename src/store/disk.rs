//! The store's files.
//!
//! ```text
//! CACHEDIR.TAG
//! store-v1/entries/KEY      a checksum line, then the entry as JSON
//!          blobs/DIGEST
//!          locks/KEY
//!          notes/SUBJECT    like entries, but never shared
//!          logs/            of failed runs
//!          tmp/             files on their way to a rename
//! ```

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bytes::Bytes;
use fs_err as fs;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Digest;
use crate::mapped::MappedFile;

/// Holds the version of the layout and of the entries' format.
pub const BUCKET: &str = "store-v1";
const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n# kiln's cache. Backups may skip it.\n";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry<T> {
    /// The stored blobs that `record` leads to. They are kept as long as the entry is.
    pub blobs: Vec<Digest>,
    pub record: T,
}

#[derive(Clone, Copy)]
pub enum Shelf {
    Entries,
    Blobs,
    Locks,
    Logs,
    Notes,
    Tmp,
}

impl Shelf {
    pub fn name(self) -> &'static str {
        ["entries", "blobs", "locks", "logs", "notes", "tmp"][self as usize]
    }
}

impl<T> Entry<T> {
    /// `None` if it is damaged, or was written for another key.
    pub fn decode(key: Digest, bytes: &[u8]) -> Option<Self>
    where
        T: DeserializeOwned,
    {
        let (sum, json) = str::from_utf8(bytes).ok()?.split_once('\n')?;
        serde_json::from_str(json).ok().filter(|_| Digest::parse(sum) == Some(checksum(key, json)))
    }

    pub fn encode(&self, key: Digest) -> Bytes
    where
        T: Serialize,
    {
        let json = serde_json::to_string(self).expect("records are plain data");
        format!("{}\n{json}", checksum(key, &json)).into()
    }
}

#[derive(Clone, Debug)]
pub struct Disk {
    pub root: PathBuf,
}

impl Disk {
    pub fn bucket(&self) -> PathBuf {
        self.root.join(BUCKET)
    }

    pub fn folder(&self, shelf: Shelf) -> PathBuf {
        self.bucket().join(shelf.name())
    }

    pub fn path(&self, shelf: Shelf, name: Digest) -> PathBuf {
        self.folder(shelf).join(name.to_string())
    }

    /// `None` if the blob is missing or does not match its digest.
    pub fn read_blob(&self, digest: Digest) -> Option<Bytes> {
        Some(MappedFile::open(&self.path(Shelf::Blobs, digest)).ok()?.bytes)
            .filter(|bytes| Digest::of(bytes) == digest)
    }

    pub fn read(&self, shelf: Shelf, name: Digest) -> Option<Bytes> {
        fs::read(self.path(shelf, name)).ok().map(Bytes::from)
    }

    /// Marks an entry as used, for pruning. A read-only cache still serves hits.
    pub fn touch(&self, key: Digest) {
        let _ =
            File::open(self.path(Shelf::Entries, key)).and_then(|file| file.set_modified(SystemTime::now()));
    }

    /// Publishes a file by rename, so that no reader sees a part of it.
    pub fn write(&self, shelf: Shelf, name: Digest, bytes: &[u8]) -> io::Result<()> {
        self.create(shelf)?;
        let mut file = shared_temporary_file(&self.create(Shelf::Tmp)?)?;
        file.write_all(bytes)?;
        file.persist(self.path(shelf, name))?;
        Ok(())
    }

    pub fn create(&self, shelf: Shelf) -> io::Result<PathBuf> {
        let folder = self.folder(shelf);
        if !folder.is_dir() {
            // The tag hides a folder from backups, so one that holds anything else must not get it.
            let is_ours = is_empty(&self.root) || self.root.join("CACHEDIR.TAG").exists();
            fs::create_dir_all(&folder)?;
            fs::write(if is_ours { self.root.clone() } else { self.bucket() }.join("CACHEDIR.TAG"), TAG)?;
        }
        Ok(folder)
    }
}

/// Subject to the umask like any other file, so that a team can share a cache.
pub fn shared_temporary_file(folder: &Path) -> io::Result<tempfile::NamedTempFile> {
    tempfile::Builder::new().permissions(std::fs::Permissions::from_mode(0o666)).tempfile_in(folder)
}

/// The lock lasts until the file is closed. `on_wait` is called before waiting for another holder.
pub fn lock_file(path: &Path, on_wait: impl FnOnce()) -> io::Result<File> {
    let file =
        fs::File::create(path).map(fs::File::into_file).or_else(|denied| File::open(path).or(Err(denied)))?;
    // Where a file system has no locks, the worst that follows is a second build.
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        on_wait();
        file.lock()?;
    }
    Ok(file)
}

fn checksum(key: Digest, json: &str) -> Digest {
    Digest::of_pieces([&key.to_string(), json])
}

fn is_empty(folder: &Path) -> bool {
    std::fs::read_dir(folder).map_or(true, |mut children| children.next().is_none())
}

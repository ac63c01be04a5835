//! The content-addressed cache. It knows bytes and keys, and nothing of graphs.
//!
//! Whatever is read is checked against its digest, so a damaged cache costs time and nothing else.

mod digest;
mod disk;
mod housekeeping;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use digest::Digest;
pub use disk::{lock_file, shared_temporary_file};
pub use housekeeping::{Cache, CacheUsage};

use crate::diagnostic::{Error, Result};
use disk::{Disk, Entry, Shelf};

/// The store as one conversion sees it: the files on disk, and the blobs that are in memory.
pub struct Store {
    /// `None` with `--no-cache`, when blobs live in memory alone.
    disk: Option<Disk>,
    memory: RefCell<Memory>,
}

#[derive(Default)]
struct Memory {
    by_digest: FxHashMap<Digest, Blob>,
    /// Spares a weight from being hashed at every stage. Holding its bytes keeps the address valid.
    by_address: FxHashMap<*const [u8], (Digest, Bytes)>,
}

struct Blob {
    bytes: Bytes,
    is_borrowed: bool,
}

impl Store {
    pub fn new(root: Option<&Path>) -> Self {
        Self { disk: root.map(|root| Disk { root: root.into() }), memory: RefCell::default() }
    }

    /// Where the logs of failed runs are kept.
    pub fn log_folder(root: Option<&Path>) -> PathBuf {
        root.map_or_else(std::env::temp_dir, |root| Disk { root: root.into() }.folder(Shelf::Logs))
    }

    /// Serves pieces of the user's own files as blobs, without a copy on disk. Any run that reaches
    /// an entry through these pieces' digests has the same pieces to lend.
    pub fn borrow(&self, pieces: &[Bytes]) -> Vec<Digest> {
        let digests: Vec<_> = pieces.par_iter().with_max_len(1).map(|piece| Digest::of(piece)).collect();
        pieces.iter().zip(&digests).for_each(|(piece, &digest)| self.remember(digest, piece, true));
        digests
    }

    pub fn put(&self, bytes: &Bytes) -> Result<Digest> {
        self.put_all(&[bytes])?;
        Ok(self.digest(bytes))
    }

    /// Stores blobs in parallel, except those that are already known.
    pub fn put_all(&self, blobs: &[&Bytes]) -> Result<()> {
        let is_new = |bytes: &&Bytes| !self.memory.borrow().by_address.contains_key(&address(bytes));
        let blobs: Vec<_> = blobs.iter().copied().filter(is_new).collect();
        let digests: Vec<_> = blobs.par_iter().with_max_len(1).map(|bytes| Digest::of(bytes)).collect();
        let is_absent =
            |(digest, _): &(&Digest, &&Bytes)| !self.memory.borrow().by_digest.contains_key(digest);
        let absent: Vec<_> = digests.iter().zip(&blobs).filter(is_absent).collect();
        if let Some(disk) = &self.disk {
            absent
                .par_iter()
                .try_for_each(|&(&digest, bytes)| disk.write(Shelf::Blobs, digest, bytes))
                .map_err(unwritable)?;
        }
        blobs.iter().zip(digests).for_each(|(bytes, digest)| self.remember(digest, bytes, false));
        Ok(())
    }

    pub fn digest(&self, bytes: &Bytes) -> Digest {
        self.memory
            .borrow()
            .by_address
            .get(&address(bytes))
            .map_or_else(|| Digest::of(bytes), |(digest, _)| *digest)
    }

    pub fn get(&self, digest: Digest) -> Option<Bytes> {
        let known = self.memory.borrow().by_digest.get(&digest).map(|blob| blob.bytes.clone());
        known.or_else(|| {
            self.disk.as_ref()?.read_blob(digest).inspect(|bytes| self.remember(digest, bytes, false))
        })
    }

    pub fn lookup<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        let disk = self.disk.as_ref()?;
        disk.read_entry(key).inspect(|_| disk.touch(key)).map(|entry| entry.record)
    }

    pub fn publish<T: Serialize>(&self, key: Digest, record: &T, mut blobs: Vec<Digest>) -> Result<()> {
        blobs
            .retain(|digest| self.memory.borrow().by_digest.get(digest).is_none_or(|blob| !blob.is_borrowed));
        self.disk
            .iter()
            .try_for_each(|disk| disk.write_entry(key, &Entry { blobs: blobs.clone(), record }))
            .map_err(unwritable)
    }

    /// Excludes other processes from a key until the result is dropped, or this process dies.
    /// `on_wait` is called before waiting for one of them.
    pub fn lock(&self, key: Digest, on_wait: impl FnOnce()) -> Result<Option<File>> {
        let lock = |disk: &Disk| {
            disk.create(Shelf::Locks)?;
            lock_file(&disk.path(Shelf::Locks, key), on_wait)
        };
        self.disk.as_ref().map(lock).transpose().map_err(unwritable)
    }

    fn remember(&self, digest: Digest, bytes: &Bytes, is_borrowed: bool) {
        let mut memory = self.memory.borrow_mut();
        memory.by_digest.entry(digest).or_insert_with(|| Blob { bytes: bytes.clone(), is_borrowed });
        memory.by_address.insert(address(bytes), (digest, bytes.clone()));
    }
}

fn address(bytes: &Bytes) -> *const [u8] {
    std::ptr::from_ref::<[u8]>(bytes)
}

fn unwritable(cause: io::Error) -> Error {
    Error::output(format!("cannot write to the cache: {cause}"))
        .hint("choose another with --cache-dir, or use --no-cache")
}

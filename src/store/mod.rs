//! The content-addressed cache. It knows bytes and keys, and nothing of graphs.
//!
//! Whatever is read is checked against its digest, so a damaged cache costs time and nothing else.

mod address;
mod digest;
mod disk;
mod housekeeping;
mod remote;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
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

pub use remote::{RemoteCache, TRANSFERS};

use crate::diagnostic::{Code, Error, Result, Warning};
use disk::{Disk, Entry, Shelf};
use remote::Remote;

/// The store as one conversion sees it: the files on disk, and the blobs that are in memory.
pub struct Store {
    /// `None` with `--no-cache`, when blobs live in memory alone.
    disk: Option<Disk>,
    memory: RefCell<Memory>,
    remote: Option<Remote>,
    /// Whether the remote cache has a blob or an entry whole, for those where that has come up.
    is_shared: RefCell<FxHashMap<Digest, bool>>,
    /// Whether this conversion has added to the cache.
    has_grown: Cell<bool>,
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
        let (memory, is_shared, has_grown) = Default::default();
        Self { disk: root.map(|root| Disk { root: root.into() }), memory, remote: None, is_shared, has_grown }
    }

    /// From now on, what is missing here is looked for there, and what is used here is uploaded.
    pub fn connect(&mut self, cache: &RemoteCache, warnings: &mut Vec<Warning>) -> Result<()> {
        self.remote = Remote::open(cache)?
            .map_err(|warning| warnings.push(warning))
            .ok()
            .filter(|_| self.disk.is_some());
        Ok(())
    }

    /// Keeps the cache within its size, and gives what went wrong with the remote one.
    pub fn close(&self, max_bytes: u64) -> Vec<Warning> {
        let cache = self.disk.as_ref().filter(|_| self.has_grown.get()).map(|disk| Cache::at(&disk.root));
        let too_large = cache.filter(|cache| cache.usage().is_ok_and(|usage| usage.bytes > max_bytes));
        let failure = too_large.and_then(|cache| cache.prune(Some(max_bytes), None).err());
        let failure = failure.map(|error| {
            Warning::new(Code::CacheNotPruned, format!("the cache could not be pruned: {}", error.message))
        });
        self.remote.iter().flat_map(Remote::take_warnings).chain(failure).collect()
    }

    /// Where the logs of failed runs are kept.
    pub fn log_folder(root: Option<&Path>) -> PathBuf {
        root.map_or_else(std::env::temp_dir, |root| Disk { root: root.into() }.folder(Shelf::Logs))
    }

    /// Serves pieces of the user's own files as blobs, without a copy on disk. Any run that reaches
    /// an entry through these pieces' digests has the same pieces to lend.
    pub fn borrow(&self, pieces: &[Bytes]) -> Vec<Digest> {
        let digests = Digest::of_each(pieces);
        pieces.iter().zip(&digests).for_each(|(piece, &digest)| self.remember(digest, piece, true));
        digests
    }

    pub fn put(&self, bytes: &Bytes) -> Result<Digest> {
        self.put_all(&[bytes])?;
        Ok(self.digest(bytes))
    }

    /// Stores blobs in parallel, except those that are already known.
    pub fn put_all(&self, blobs: &[&Bytes]) -> Result<()> {
        let digests = self.digests(blobs);
        let is_absent =
            |(digest, _): &(&Digest, &&Bytes)| !self.memory.borrow().by_digest.contains_key(digest);
        let absent: Vec<_> = digests.iter().zip(blobs).filter(is_absent).collect();
        if let Some(disk) = &self.disk {
            absent
                .par_iter()
                .try_for_each(|&(&digest, bytes)| disk.write(Shelf::Blobs, digest, bytes))
                .map_err(unwritable)?;
        }
        blobs.iter().zip(digests).for_each(|(bytes, digest)| self.remember(digest, bytes, false));
        Ok(())
    }

    /// Hashes in parallel those that have not been hashed yet, and stores nothing.
    pub fn digests(&self, blobs: &[&Bytes]) -> Vec<Digest> {
        let is_new = |bytes: &&Bytes| !self.memory.borrow().by_address.contains_key(&address(bytes));
        let new: Vec<_> = blobs.iter().copied().filter(is_new).collect();
        for (bytes, digest) in new.iter().zip(Digest::of_each(&new)) {
            self.memory.borrow_mut().by_address.insert(address(bytes), (digest, Bytes::clone(bytes)));
        }
        blobs.iter().map(|bytes| self.digest(bytes)).collect()
    }

    /// The digest of these very bytes, if they are a blob that the store has given, borrowed or been given.
    pub fn name_of(&self, bytes: &Bytes) -> Option<Digest> {
        let memory = self.memory.borrow();
        let (digest, _) = memory.by_address.get(&address(bytes))?;
        memory.by_digest.contains_key(digest).then_some(*digest)
    }

    pub fn digest(&self, bytes: &Bytes) -> Digest {
        self.memory
            .borrow()
            .by_address
            .get(&address(bytes))
            .map_or_else(|| Digest::of(bytes), |(digest, _)| *digest)
    }

    pub fn get(&self, digest: Digest) -> Option<Bytes> {
        let is_whole = |bytes: &Bytes| Digest::of(bytes) == digest;
        let fetch = || {
            self.fetch(Shelf::Blobs, digest, is_whole).inspect(|bytes| self.remember(digest, bytes, false))
        };
        self.get_local(digest).or_else(fetch)
    }

    pub fn lookup<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        let (disk, decode) = (self.disk.as_ref()?, |bytes: &Bytes| Entry::<T>::decode(key, bytes));
        let Some((entry, bytes)) =
            disk.read(Shelf::Entries, key).and_then(|bytes| Some((decode(&bytes)?, bytes)))
        else {
            return Some(decode(&self.fetch(Shelf::Entries, key, |bytes| decode(bytes).is_some())?)?.record);
        };
        disk.touch(key);
        self.share(key, &entry.blobs, bytes);
        Some(entry.record)
    }

    pub fn publish<T: Serialize>(&self, key: Digest, record: &T, mut blobs: Vec<Digest>) -> Result<()> {
        let Some(disk) = &self.disk else { return Ok(()) };
        blobs
            .retain(|digest| self.memory.borrow().by_digest.get(digest).is_none_or(|blob| !blob.is_borrowed));
        let bytes = Entry { blobs: blobs.clone(), record }.encode(key);
        disk.write(Shelf::Entries, key, &bytes).map_err(unwritable)?;
        self.has_grown.set(true);
        self.is_shared.borrow_mut().insert(key, false);
        self.share(key, &blobs, bytes);
        Ok(())
    }

    /// What [`Self::set_note`] last wrote about a subject on this machine.
    pub fn note<T: DeserializeOwned>(&self, subject: Digest) -> Option<T> {
        Some(Entry::decode(subject, &self.disk.as_ref()?.read(Shelf::Notes, subject)?)?.record)
    }

    /// Nothing depends on a note, so it does not matter if it cannot be written.
    pub fn set_note(&self, subject: Digest, record: &impl Serialize) {
        let bytes = Entry { blobs: vec![], record }.encode(subject);
        self.disk.iter().for_each(|disk| drop(disk.write(Shelf::Notes, subject, &bytes)));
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

    fn get_local(&self, digest: Digest) -> Option<Bytes> {
        let known = self.memory.borrow().by_digest.get(&digest).map(|blob| blob.bytes.clone());
        known.or_else(|| {
            self.disk.as_ref()?.read_blob(digest).inspect(|bytes| self.remember(digest, bytes, false))
        })
    }

    fn fetch(&self, shelf: Shelf, name: Digest, is_whole: impl Fn(&Bytes) -> bool) -> Option<Bytes> {
        let remote = self.remote.as_ref()?;
        let bytes = remote.download(shelf, name)?;
        let is_whole = is_whole(&bytes);
        self.is_shared.borrow_mut().insert(name, is_whole);
        if !is_whole {
            remote.note_damage(shelf, name);
            return None;
        }
        self.has_grown.set(self.disk.as_ref()?.write(shelf, name, &bytes).is_ok());
        Some(bytes)
    }

    /// The entry goes last, so that whoever finds it finds its blobs.
    fn share(&self, key: Digest, blobs: &[Digest], entry: Bytes) -> Option<()> {
        let remote = self.remote.as_ref().filter(|remote| remote.can_write())?;
        let known = |name| self.is_shared.borrow().get(&name).copied();
        if !known(key).unwrap_or_else(|| remote.size(Shelf::Entries, key) > Some(0)) {
            for &digest in blobs.iter().filter(|&&digest| known(digest) != Some(true)) {
                let bytes = self.get_local(digest)?;
                if known(digest).is_some() || remote.size(Shelf::Blobs, digest) != Some(bytes.len() as u64) {
                    remote.upload(Shelf::Blobs, digest, bytes)?;
                }
                self.is_shared.borrow_mut().insert(digest, true);
            }
            remote.upload(Shelf::Entries, key, entry)?;
        }
        self.is_shared.borrow_mut().insert(key, true).map(drop)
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
        .with_code(Code::CacheUnwritable)
        .hint("choose another with --cache-dir, or use --no-cache")
}

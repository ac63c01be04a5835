//! Looking after the store. All of it is safe beside running builds, which hold what they need in
//! memory and treat a missing file as a miss.

use std::cmp::Reverse;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use etcetera::BaseStrategy;
use fs_err as fs;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use serde::de::IgnoredAny;

use super::Digest;
use super::disk::{Disk, Entry, Shelf};
use crate::diagnostic::{Code, Error, Result};

/// A temporary file, lock or log of this age belongs to no running build.
const ABANDONED: Duration = Duration::from_secs(24 * 3600);

const UNCLAIMED: Duration = Duration::from_mins(10);
const FORGOTTEN: Duration = Duration::from_hours(24 * 90);

/// A cache folder.
#[derive(Clone, Debug)]
pub struct Cache(Disk);

/// An amount of a cache's contents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CacheUsage {
    /// Records of finished stages.
    pub entries: usize,
    /// Graphs, weights and engines.
    pub blobs: usize,
    /// The size of all files, logs included.
    pub bytes: u64,
}

struct Item {
    shelf: Shelf,
    path: PathBuf,
    name: Option<Digest>,
    bytes: u64,
    age: Duration,
}

impl Cache {
    /// The cache in a folder, which need not exist.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self(Disk { root: folder.into() })
    }

    /// The cache in the user's cache folder.
    pub fn for_user() -> Result<Self> {
        let folders = etcetera::choose_base_strategy().map_err(|_| {
            Error::usage(Code::NoHomeFolder, "there is no home folder for the cache")
                .hint("name one with --cache-dir")
        })?;
        Ok(Self::at(folders.cache_dir().join("kiln")))
    }

    /// Where the cache is.
    pub fn folder(&self) -> &Path {
        &self.0.root
    }

    /// What the cache holds.
    pub fn usage(&self) -> Result<CacheUsage> {
        Ok(total(&self.items(&ALL_SHELVES)?))
    }

    /// Checks every entry and blob, and removes those that are damaged. Returns what was removed.
    pub fn verify(&self) -> Result<CacheUsage> {
        let mut damaged = self.items(&[Shelf::Blobs])?;
        damaged.retain(|blob| blob.name.and_then(|digest| self.0.read_blob(digest)).is_none());
        // A blob that is only absent may be in a remote cache.
        let lost: FxHashSet<_> = damaged.iter().filter_map(|blob| blob.name).collect();
        let is_sound = |entry: &Item| {
            self.blobs_of(entry).is_some_and(|blobs| !blobs.iter().any(|blob| lost.contains(blob)))
        };
        damaged.extend(self.items(&[Shelf::Entries])?.into_iter().filter(|entry| !is_sound(entry)));
        remove(&damaged)
    }

    /// Keeps the most recently used entries within both limits. Returns what was removed.
    pub fn prune(&self, max_bytes: Option<u64>, older_than: Option<Duration>) -> Result<CacheUsage> {
        let (mut entries, blobs) = (self.items(&[Shelf::Entries])?, self.items(&[Shelf::Blobs])?);
        let mut unclaimed: FxHashMap<_, _> = blobs.into_iter().map(|blob| (blob.name, blob)).collect();
        let (mut doomed, mut size, mut given_up) = (vec![], 0, FxHashSet::default());
        entries.sort_by_key(|entry| Reverse(entry.age));
        while let Some(entry) = entries.pop() {
            let needed = self.blobs_of(&entry).filter(|_| older_than.is_none_or(|limit| entry.age < limit));
            let own_blobs = needed.iter().flatten().filter_map(|&digest| unclaimed.get(&Some(digest)));
            let grown = size + entry.bytes + own_blobs.map(|blob| blob.bytes).sum::<u64>();
            match needed.filter(|_| max_bytes.is_none_or(|limit| grown <= limit)) {
                Some(needed) => {
                    size = grown;
                    needed.into_iter().for_each(|digest| drop(unclaimed.remove(&Some(digest))));
                }
                None => {
                    given_up.extend(self.blobs_of(&entry).into_iter().flatten().map(Some));
                    doomed.push(entry);
                }
            }
        }
        // A running build writes its blobs before the entry that claims them.
        doomed.extend(
            unclaimed.into_values().filter(|blob| given_up.contains(&blob.name) || blob.age > UNCLAIMED),
        );
        doomed.extend(
            self.items(&[Shelf::Notes])?
                .into_iter()
                .filter(|note| note.age > older_than.unwrap_or(FORGOTTEN)),
        );
        doomed.extend(
            self.items(&[Shelf::Locks, Shelf::Logs, Shelf::Tmp])?
                .into_iter()
                .filter(|item| item.age > ABANDONED),
        );
        remove(&doomed)
    }

    /// Removes all that kiln put in the folder, and nothing else. Returns what was removed.
    pub fn clean(&self) -> Result<CacheUsage> {
        remove(&self.items(&ALL_SHELVES)?)
    }

    fn blobs_of(&self, entry: &Item) -> Option<Vec<Digest>> {
        Some(Entry::<IgnoredAny>::decode(entry.name?, &self.0.read(Shelf::Entries, entry.name?)?)?.blobs)
    }

    fn items(&self, shelves: &[Shelf]) -> Result<Vec<Item>> {
        let mut items = vec![];
        for &shelf in shelves {
            for child in unless_gone(fs::read_dir(self.0.folder(shelf)))?.into_iter().flatten() {
                let path = child.map_err(Error::output)?.path();
                let Some(metadata) = unless_gone(fs::metadata(&path))? else { continue };
                let age =
                    metadata.modified().ok().and_then(|time| SystemTime::now().duration_since(time).ok());
                let name = path.file_name().and_then(|name| Digest::parse(name.to_str()?));
                items.push(Item { shelf, path, name, bytes: metadata.len(), age: age.unwrap_or_default() });
            }
        }
        Ok(items)
    }
}

const ALL_SHELVES: [Shelf; 6] =
    [Shelf::Entries, Shelf::Blobs, Shelf::Locks, Shelf::Logs, Shelf::Notes, Shelf::Tmp];

fn total(items: &[Item]) -> CacheUsage {
    CacheUsage {
        entries: items.iter().filter(|item| matches!(item.shelf, Shelf::Entries)).count(),
        blobs: items.iter().filter(|item| matches!(item.shelf, Shelf::Blobs)).count(),
        bytes: items.iter().map(|item| item.bytes).sum(),
    }
}

fn remove(items: &[Item]) -> Result<CacheUsage> {
    items.iter().try_for_each(|item| unless_gone(fs::remove_file(&item.path)).map(drop))?;
    Ok(total(items))
}

/// Another process may remove a file at any time.
fn unless_gone<T>(result: io::Result<T>) -> Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some).map_err(Error::output),
    }
}

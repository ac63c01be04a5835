//! Files mapped into memory.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;
use memmap2::{Mmap, UncheckedAdvice};

/// Lets [`evict`] tell a view of a file from other memory.
static MAPS: Mutex<Vec<Weak<Mmap>>> = Mutex::new(vec![]);

struct Shared(Arc<Mmap>);

/// A read-only map of a file, which can tell whether the file has been written to since.
pub struct MappedFile {
    pub path: PathBuf,
    pub bytes: Bytes,
    stamp: Stamp,
}

/// Inode, length and time of the last change. Unlike the time of the last write, `cp -p` cannot set that back.
type Stamp = (u64, u64, i64, i64);

impl MappedFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        // Checked first, because opening a FIFO waits for its writer.
        if !std::fs::metadata(path)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let file = std::fs::File::open(path)?;
        let stamp = stamp(&file.metadata()?);
        // SAFETY: another process may write to the file. The store never does so in place, and
        // nothing derived from a user's file is kept unless `is_unchanged` still holds.
        #[allow(unsafe_code)]
        let map = Arc::new(unsafe { Mmap::map(&file)? });
        MAPS.lock().expect("no holder panics").push(Arc::downgrade(&map));
        Ok(Self { path: path.into(), bytes: Bytes::from_owner(Shared(map)), stamp })
    }

    pub fn in_memory(bytes: Bytes) -> Self {
        Self { path: PathBuf::new(), bytes, stamp: Stamp::default() }
    }

    /// All of the file in pieces, each of `parts` being one. Those are views of it.
    pub fn cut_around(&self, mut parts: Vec<Bytes>) -> Vec<Bytes> {
        parts.sort_by_key(|part| (part.as_ptr(), part.len()));
        let (mut pieces, mut end) = (vec![], 0);
        for part in parts {
            let start = part.as_ptr().addr() - self.bytes.as_ptr().addr();
            if start >= end {
                pieces.push(self.bytes.slice(end..start));
                end = start + part.len();
                pieces.push(part);
            }
        }
        pieces.push(self.bytes.slice(end..));
        pieces
    }

    pub fn is_unchanged(&self) -> bool {
        std::fs::metadata(&self.path).is_ok_and(|metadata| stamp(&metadata) == self.stamp)
    }
}

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// Takes a large view of a file out of this process's memory, until it is read again.
pub fn evict(bytes: &[u8]) {
    const LEAST_BYTES: usize = 1 << 16;
    if bytes.len() < LEAST_BYTES {
        return;
    }
    let maps = MAPS.lock().expect("no holder panics");
    if let Some(map) =
        maps.iter().filter_map(Weak::upgrade).find(|map| map.as_ptr_range().contains(&bytes.as_ptr()))
    {
        let offset = bytes.as_ptr().addr() - map.as_ptr().addr();
        // SAFETY: the map is shared and read-only, so its pages come back from the file as they were.
        #[allow(unsafe_code)]
        let _ = unsafe { map.unchecked_advise_range(UncheckedAdvice::DontNeed, offset, bytes.len()) };
    }
}

fn stamp(metadata: &std::fs::Metadata) -> Stamp {
    (metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_is_noticed_although_the_length_and_the_time_are_restored() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "old").unwrap();
        let (mapped, time) =
            (MappedFile::open(file.path()).unwrap(), file.as_file().metadata().unwrap().modified().unwrap());
        assert!(mapped.is_unchanged());
        // A file's times move in ticks.
        std::thread::sleep(std::time::Duration::from_millis(20));
        std::fs::write(&file, "new").unwrap();
        file.as_file().set_modified(time).unwrap();
        assert!(!mapped.is_unchanged());
    }

    #[test]
    fn evicting_loses_nothing_of_a_file_or_of_other_memory() {
        let (contents, file) = (vec![7; 1 << 20], tempfile::NamedTempFile::new().unwrap());
        std::fs::write(&file, &contents).unwrap();
        let mapped = MappedFile::open(file.path()).unwrap().bytes;
        for bytes in [&mapped[..], &contents] {
            evict(&bytes[5..]);
            assert!(bytes.iter().all(|&byte| byte == 7));
        }
    }
}

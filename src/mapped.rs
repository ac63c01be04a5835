//! Files mapped into memory.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;

/// A read-only map of a file, which can tell whether the file has been written to since.
pub struct MappedFile {
    pub path: PathBuf,
    pub bytes: Bytes,
    stamp: Stamp,
}

/// Inode, length and time of the last write.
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
        let map = unsafe { memmap2::Mmap::map(&file)? };
        Ok(Self { path: path.into(), bytes: Bytes::from_owner(map), stamp })
    }

    #[cfg(any(test, feature = "fuzzing"))]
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

fn stamp(metadata: &std::fs::Metadata) -> Stamp {
    (metadata.ino(), metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

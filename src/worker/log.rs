//! A worker's log: whole on disk if the run fails, and its end in the error.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

const TAIL_LINES: usize = 8;
const TAIL_WIDTH: usize = 240;

pub struct Log {
    folder: PathBuf,
    /// Created with the first line, and removed when dropped.
    file: Option<BufWriter<NamedTempFile>>,
    copy: Option<BufWriter<File>>,
    tail: VecDeque<String>,
    pub tells_of_failed_allocation: bool,
}

impl Log {
    pub fn new(folder: PathBuf, copy: Option<&Path>) -> io::Result<Self> {
        let copy = copy
            .map(|path| File::options().create(true).append(true).open(path).map(BufWriter::new))
            .transpose()?;
        Ok(Self { folder, file: None, copy, tail: VecDeque::new(), tells_of_failed_allocation: false })
    }

    /// A log that cannot be written is no reason to fail a build.
    pub fn push(&mut self, line: &str) {
        self.tells_of_failed_allocation |= line.starts_with("memory allocation of ");
        if self.tail.is_empty() {
            let _ = std::fs::create_dir_all(&self.folder);
            let mut builder = tempfile::Builder::new();
            builder.prefix("kiln-").suffix(".log");
            self.file =
                builder.tempfile_in(&self.folder).or_else(|_| builder.tempfile()).ok().map(BufWriter::new);
        }
        if let Some(file) = &mut self.file {
            let _ = writeln!(file, "{line}");
        }
        if let Some(copy) = &mut self.copy {
            let _ = writeln!(copy, "{line}");
        }
        if self.tail.len() == TAIL_LINES {
            self.tail.pop_front();
        }
        self.tail.push_back(line.chars().take(TAIL_WIDTH).collect());
    }

    /// Keeps the file, and gives the lines with which an error shows it.
    pub fn keep(&mut self, with_tail: bool) -> Vec<String> {
        let path = self.file.take().and_then(|file| Some(file.into_inner().ok()?.keep().ok()?.1));
        let tail = self.tail.iter().filter(|_| with_tail).map(|line| format!("| {line}"));
        tail.chain(path.map(|path| format!("the full log is {}", path.display()))).collect()
    }
}

//! The Make rule that lists the files which a conversion has read.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::diagnostic::{Code, Error, Result};

/// Each file also gets an empty rule, so that Make rebuilds when one is gone, and does not stop.
pub fn rule(output: &Path, files: &[PathBuf]) -> Result<Vec<u8>> {
    let mut text = [word(output, true)?, b":".into()].concat();
    for file in files {
        text.extend([&b" \\\n  "[..], &word(file, false)?].concat());
    }
    text.push(b'\n');
    for file in files {
        text.extend([&b"\n"[..], &word(file, true)?, b":\n"].concat());
    }
    Ok(text)
}

fn word(path: &Path, is_target: bool) -> Result<Vec<u8>> {
    let (bytes, mut word) = (path.as_os_str().as_bytes(), vec![]);
    let inexpressible = || {
        Error::usage(Code::InvalidOption, format!("Make has no way to name `{}`", path.display()))
            .hint("rename it, or leave out --depfile")
    };
    // Make would take these for a member of an archive, and for a home folder.
    if bytes.ends_with(b")") && bytes.contains(&b'(') || bytes.starts_with(b"~") {
        return Err(inexpressible());
    }
    for &byte in bytes {
        match byte {
            b'\n' | b'\r' | b'\t' | b';' | b'\\' => return Err(inexpressible()),
            b'$' => word.extend(b"$$"),
            b'=' => word.extend(b"$(strip =)"),
            b'%' if is_target => word.extend(b"\\%"),
            b'|' if !is_target => word.extend(b"\\|"),
            b' ' | b'#' | b':' | b'*' | b'?' | b'[' => word.extend([b'\\', byte]),
            _ => word.push(byte),
        }
    }
    Ok(word)
}

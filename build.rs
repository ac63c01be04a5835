//! Hashes kiln's sources. The hash goes into the keys of the graph stages, so that no change to a
//! pass can be forgotten in a version number.

use std::path::Path;
use std::{fs, io};

use sha2::{Digest, Sha256};

fn main() -> io::Result<()> {
    let mut hasher = Sha256::new();
    // The lock file pins tract, whose arithmetic ends up in folded weights.
    for path in ["src", "Cargo.lock"].map(Path::new).into_iter().filter(|path| path.exists()) {
        println!("cargo::rerun-if-changed={}", path.display());
        hash(path, &mut hasher)?;
    }
    println!("cargo::rustc-env=KILN_SOURCE_HASH={}", hex::encode(hasher.finalize()));
    Ok(())
}

fn hash(path: &Path, hasher: &mut Sha256) -> io::Result<()> {
    if path.is_file() {
        hasher.update(path.as_os_str().as_encoded_bytes());
        hasher.update(Sha256::digest(fs::read(path)?));
        return Ok(());
    }
    let mut children = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    children.sort();
    children.iter().try_for_each(|child| hash(child, hasher))
}

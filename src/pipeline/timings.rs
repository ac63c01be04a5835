//! Keeps the timing cache: one in the store for each GPU and release, and one in the user's file.
//!
//! Timings only speed a build up, so they are in no key, and trouble with them is only a warning.

use std::io::Write;
use std::path::Path;

use bytes::Bytes;
use serde_json::json;

use super::backend::Platform;
use super::job::Stage;
use super::keys::Key;
use super::run::Run;
use crate::diagnostic::{Code, Result, Warning};
use crate::mapped::MappedFile;
use crate::store::Digest;
use crate::targets::tensorrt::{Flavor, HardwareCompatibility, Identity, Timings};
use crate::worker::{Activity, Channel};

pub struct TimingCache<'a> {
    run: &'a Run<'a>,
    key: Digest,
    file: Option<&'a Path>,
}

impl<'a> TimingCache<'a> {
    /// `None` for RTX, which times its kernels on the GPU that runs the engine.
    pub fn of(run: &'a Run, platform: &Platform, warnings: &mut Vec<Warning>) -> Option<Self> {
        let file = run.job.timing_cache.as_deref();
        if platform.release.flavor == Flavor::Rtx {
            warnings.extend(file.map(|_| {
                Warning::new(
                    Code::OptionIgnored,
                    "TensorRT-RTX times no tactics, so --timing-cache is ignored",
                )
            }));
            return None;
        }
        let hardware = run.job.builder.hardware_compatibility;
        Some(Self { run, key: key(&platform.identity, hardware), file })
    }

    pub fn load_into(&self, timings: &Timings) {
        self.stored().inspect(|bytes| _ = timings.absorb(bytes));
        self.file
            .and_then(|file| MappedFile::open(file).ok())
            .inspect(|file| _ = timings.absorb(&file.bytes));
    }

    /// Takes in what other builds have saved meanwhile, and saves the whole.
    pub fn save(&self, timings: &Timings, warnings: &mut Vec<Warning>) -> Result<()> {
        let store = &self.run.store;
        let _lock = store.lock(self.key, wait)?;
        Channel::enter(Stage::Emit.name(), Activity::Vendor);
        self.stored().inspect(|bytes| _ = timings.absorb(bytes));
        if let Some(bytes) = timings.to_bytes() {
            let blob = store.put(&bytes)?;
            store.publish(self.key, &blob, vec![blob])?;
        }
        self.update_file(warnings, |old| old.is_empty() || timings.absorb(old), || timings.to_bytes());
        Ok(())
    }

    /// After a hit there is no builder to merge with, but a file that is asked for should exist.
    pub fn create_file(&self, warnings: &mut Vec<Warning>) {
        if self.file.is_some_and(|file| !file.exists()) {
            self.update_file(warnings, |_| true, || self.stored());
        }
    }

    fn stored(&self) -> Option<Bytes> {
        self.run.store.get(self.run.store.lookup(self.key)?)
    }

    fn update_file(
        &self,
        warnings: &mut Vec<Warning>,
        absorb: impl Fn(&[u8]) -> bool,
        contents: impl Fn() -> Option<Bytes>,
    ) {
        let Some(path) = self.file else { return };
        let update = || {
            let path = std::fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
            let folder = path.parent().unwrap_or(&path);
            fs_err::create_dir_all(folder)?;
            let _lock = crate::store::lock_file(&path.with_added_extension("lock"), wait)?;
            Channel::enter(Stage::Emit.name(), Activity::Vendor);
            if path.exists() && !absorb(&MappedFile::open(&path)?.bytes) {
                return Err(std::io::Error::other("it is not one for this GPU and TensorRT"));
            }
            let Some(contents) = contents() else { return Ok(()) };
            let mut file = crate::store::shared_temporary_file(folder)?;
            file.write_all(&contents)?;
            file.persist(&path).map(drop).map_err(|failure| failure.error)
        };
        if let Err(cause) = update() {
            warnings.push(Warning::new(
                Code::TimingCacheUnchanged,
                format!("the timing cache `{}` is left as it was: {cause}", path.display()),
            ));
        }
    }
}

pub fn key(toolchain: &Identity, hardware: Option<HardwareCompatibility>) -> Digest {
    Key::stable("Timings", &json!({"toolchain": toolchain, "hardware": hardware})).digest()
}

fn wait() {
    Channel::enter(Stage::Emit.name(), Activity::Waiting);
}

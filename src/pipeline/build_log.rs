//! `--log`: keeps all that the workers of a conversion have printed, which is the builder's log.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::deliver;
use super::job::{Job, Stage};
use super::report::Report;
use crate::diagnostic::{Error, Result};
use crate::worker::Update;

pub struct BuildLog<'a> {
    /// The user's file, and a folder beside it for the log while it grows.
    place: Option<(&'a Path, TempDir)>,
    has_reached_emit: bool,
}

impl<'a> BuildLog<'a> {
    /// Finds out now, and not after the build, whether the file can be written.
    pub fn of(job: &'a Job) -> Result<Self> {
        let place = job.log.as_deref().map(|path| Ok((path, deliver::scratch_folder(path, false)?)));
        Ok(Self { place: place.transpose()?, has_reached_emit: false })
    }

    pub fn file(&self) -> Option<PathBuf> {
        self.place.as_ref().map(|(_, folder)| folder.path().join(deliver::MAIN))
    }

    pub fn follow<T>(&mut self, update: &Update<T>) {
        self.has_reached_emit |= matches!(update, Update::Entered(stage, _) if *stage == Stage::Emit.name());
    }

    /// A conversion that has built nothing leaves the log of the one that did.
    pub fn keep(&self, report: &Report) -> Result<()> {
        let Some(((path, _), file)) = self.place.as_ref().zip(self.file()).filter(|_| self.has_reached_emit)
        else {
            return Ok(());
        };
        let is_hit = report.stages.iter().any(|stage| stage.name == Stage::Emit && stage.cached);
        match () {
            () if is_hit && path.exists() => Ok(()),
            () if is_hit => {
                deliver::place(path, b"The artifact came from the cache, so no builder ran.\n", true)
            }
            () if file.exists() => fs_err::rename(file, path).map_err(Error::output),
            () => deliver::place(path, b"", true),
        }
    }
}

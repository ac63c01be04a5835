//! `kiln cache`.

use std::ffi::OsString;
use std::time::Duration;

use clap::{Args, Subcommand};
use indicatif::HumanBytes;
use modelkiln::{Cache, CacheUsage, Code, Error, ErrorKind};

use super::{terminal, values};

#[derive(Args)]
pub struct CacheFolder {
    /// The cache [default: kiln in the user's cache folder]
    #[arg(long, value_name = "DIR", env = "KILN_CACHE_DIR", global = true, value_hint = clap::ValueHint::DirPath)]
    cache_dir: Option<OsString>,
}

impl CacheFolder {
    pub fn resolve(&self) -> Result<Cache, Error> {
        self.cache_dir
            .as_ref()
            .filter(|folder| !folder.is_empty())
            .map_or_else(Cache::for_user, |folder| Ok(Cache::at(folder)))
    }
}

#[derive(Args)]
pub struct CacheCommand {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    folder: CacheFolder,
    /// Print the counts as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// Show where the cache is and what it holds
    Stats,
    /// Check every file against its digest; remove the damaged ones, and exit with 1 if there were any
    Verify,
    /// Remove what no entry needs, and the least recently used entries beyond the limits
    Prune {
        /// The size to shrink to, as in 20G
        #[arg(long, value_name = "SIZE", value_parser = values::size)]
        max_size: Option<u64>,
        /// Remove entries that have not been used for this long, as in 30d
        #[arg(long, value_name = "DURATION", value_parser = values::duration)]
        older_than: Option<Duration>,
    },
    /// Remove everything
    Clean,
}

impl CacheCommand {
    pub fn run(self) -> Result<(), Error> {
        let cache = self.folder.resolve()?;
        let removed = match self.action {
            Action::Stats => None,
            Action::Verify => Some(cache.verify()?),
            Action::Prune { max_size, older_than } => Some(cache.prune(max_size, older_than)?),
            Action::Clean => Some(cache.clean()?),
        };
        let (usage, folder) = (cache.usage()?, cache.folder().display().to_string());
        if self.json {
            let CacheUsage { entries, blobs, bytes, .. } = usage;
            terminal::print_json(&serde_json::json!({
                "format_version": 1, "folder": folder, "entries": entries, "blobs": blobs, "bytes": bytes, "removed": removed,
            }));
        } else {
            removed.iter().for_each(|removed| terminal::print(format_args!("removed {}", describe(removed))));
            terminal::print(format_args!("{folder} holds {}", describe(&usage)));
        }
        match (self.action, removed) {
            (Action::Verify, Some(removed)) if removed != CacheUsage::default() => Err(Error::new(
                ErrorKind::Refused,
                "the cache had damaged files; they are removed, and will be built again",
            )
            .with_code(Code::CacheDamaged)),
            _ => Ok(()),
        }
    }
}

fn describe(usage: &CacheUsage) -> String {
    format!("{} entries and {} blobs, {}", usage.entries, usage.blobs, HumanBytes(usage.bytes))
}

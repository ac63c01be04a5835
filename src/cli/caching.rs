//! The options that say where results are kept, and fetched from.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::FalseyValueParser;
use clap::{Args, ValueHint};
use modelkiln::{Error, Job, RemoteCache};

use super::cache::CacheFolder;
use super::values;

#[derive(Args)]
#[command(next_help_heading = "Cache")]
pub struct Caching {
    #[command(flatten)]
    folder: CacheFolder,
    /// Beyond this size, the least recently used entries are removed [default: 20G]
    #[arg(long, value_name = "SIZE", env = "KILN_CACHE_MAX_SIZE", value_parser = values::size)]
    cache_max_size: Option<u64>,
    /// Neither read nor write any cache
    #[arg(long)]
    no_cache: bool,
    /// A cache to share: s3://bucket/prefix with the usual AWS_* variables, https://, or file://
    #[arg(long, value_name = "URL", env = "KILN_REMOTE_CACHE", hide_env_values = true, value_hint = ValueHint::Url)]
    remote_cache: Option<String>,
    /// Upload nothing to it, as for a pull request
    #[arg(long, env = "KILN_REMOTE_READ_ONLY", value_parser = FalseyValueParser::new())]
    remote_read_only: bool,
    /// The limit for all transfers of one conversion [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    remote_timeout: Option<Duration>,
    /// Exit with 3 if the artifact would have to be built
    #[arg(long)]
    cache_only: bool,
    /// Fetch the engine of the machine that `kiln doctor --json` describes in FILE; implies --cache-only
    #[arg(long, value_name = "FILE")]
    platform: Option<PathBuf>,
}

impl Caching {
    pub fn apply(&self, job: &mut Job) -> Result<(), Error> {
        job.cache = if self.no_cache { None } else { Some(self.folder.resolve()?.folder().into()) };
        job.cache_max_bytes = self.cache_max_size.unwrap_or(job.cache_max_bytes);
        job.remote = self.remote_cache.as_ref().filter(|url| !url.is_empty()).map(RemoteCache::new);
        if let Some(remote) = &mut job.remote {
            (remote.read_only, remote.timeout) =
                (self.remote_read_only, self.remote_timeout.unwrap_or(remote.timeout));
        }
        (job.cache_only, job.platform) = (self.cache_only, self.platform.clone());
        Ok(())
    }
}

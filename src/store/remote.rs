//! A cache that machines share, with the layout of the local one.
//!
//! Nothing here fails or takes longer than its time: trouble is a warning, and then a miss.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::TryStreamExt;
use humantime::format_duration;
use object_store::path::Path;
use object_store::{GetResultPayload, ObjectStore, ObjectStoreExt};
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use super::Digest;
use super::address::Address;
use super::disk::{BUCKET, Shelf};
use crate::diagnostic::{Code, Result, Warning};
use crate::worker::Channel;

/// The name under which the time of transfers is kept apart from that of the stages.
pub const TRANSFERS: &str = "remote";
/// How long a server may keep silent.
const PATIENCE: Duration = Duration::from_secs(10);
/// A transfer that shows no progress is held to this many bytes a second instead.
const SLOWEST_TRANSFER: f64 = 250e3;

/// A cache that machines share. Whoever can write to it decides what they get.
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RemoteCache {
    /// `s3://bucket/prefix`, `https://host/path`, `file:///folder`, or a folder.
    pub url: String,
    /// Never upload.
    pub read_only: bool,
    /// For all transfers of one conversion. Default: 10 min.
    pub timeout: Duration,
}

pub struct Remote {
    store: Box<dyn ObjectStore>,
    address: Address,
    /// Only `None` while it is dropped.
    runtime: Option<Runtime>,
    time_left: Cell<Duration>,
    can_read: Cell<bool>,
    can_write: Cell<bool>,
    /// Whether a refusal was taken for a miss, and whether any transfer has shown the credentials to work.
    was_denied: Cell<bool>,
    has_access: Cell<bool>,
    warnings: RefCell<Vec<Warning>>,
}

type Attempt<T> = std::result::Result<T, Box<dyn std::error::Error>>;

impl RemoteCache {
    /// For reading and writing.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), read_only: false, timeout: Duration::from_mins(10) }
    }
}

/// The URL may hold a password.
impl fmt::Debug for RemoteCache {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("RemoteCache").field("read_only", &self.read_only).finish_non_exhaustive()
    }
}

impl Remote {
    /// Only a malformed URL is an error.
    pub fn open(cache: &RemoteCache) -> Result<std::result::Result<Self, Warning>> {
        let address = Address::parse(&cache.url)?;
        let ignored_profile =
            ignored_profile(&address, |name| std::env::var_os(name).is_some_and(|value| !value.is_empty()));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let parts = runtime
            .map_err(Into::into)
            .and_then(|runtime| Attempt::Ok((address.connect(cache.read_only)?, runtime)));
        Ok(match parts {
            Err(cause) => Err(complaint(&address, "is not used", &*cause)),
            Ok((store, runtime)) => Ok(Self {
                store,
                address,
                runtime: Some(runtime),
                time_left: cache.timeout.into(),
                can_read: true.into(),
                can_write: (!cache.read_only).into(),
                was_denied: false.into(),
                has_access: false.into(),
                warnings: ignored_profile.into_iter().collect::<Vec<_>>().into(),
            }),
        })
    }

    pub fn can_write(&self) -> bool {
        self.can_read.get() && self.can_write.get()
    }

    pub fn download(&self, shelf: Shelf, name: Digest) -> Option<Bytes> {
        let download = async {
            let Some(found) =
                self.unless_absent(patiently(PATIENCE, self.store.get(&path(shelf, name))).await?)?
            else {
                return Ok(None);
            };
            // A file's stream goes to another thread for every 8 KB.
            if matches!(found.payload, GetResultPayload::File(..)) {
                let limit = patience_for(found.meta.size);
                return Ok(Some(patiently(limit, found.bytes()).await??));
            }
            let (mut chunks, mut bytes) = (found.into_stream(), vec![]);
            while let Some(chunk) = patiently(PATIENCE, chunks.try_next()).await?? {
                bytes.extend_from_slice(&chunk);
            }
            Ok(Some(bytes.into()))
        };
        self.attempt(&self.can_read, download)?
    }

    pub fn size(&self, shelf: Shelf, name: Digest) -> Option<u64> {
        let size = async {
            Ok(self.unless_absent(patiently(PATIENCE, self.store.head(&path(shelf, name))).await?)?)
        };
        Some(self.attempt(&self.can_read, size)??.size)
    }

    pub fn upload(&self, shelf: Shelf, name: Digest, bytes: Bytes) -> Option<()> {
        let limit = patience_for(bytes.len() as u64);
        let upload = async { Ok(patiently(limit, self.store.put(&path(shelf, name), bytes.into())).await??) };
        self.attempt(&self.can_write, upload).map(|_| self.has_access.set(true))
    }

    pub fn note_damage(&self, shelf: Shelf, name: Digest) {
        let message = format!(
            "the remote cache {} has a damaged file, which is ignored: {}",
            self.address,
            path(shelf, name)
        );
        let (warning, mut warnings) = (Warning::new(Code::CacheDamaged, message), self.warnings.borrow_mut());
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub fn take_warnings(&self) -> Vec<Warning> {
        let mut warnings = self.warnings.take();
        if self.was_denied.take() && !self.has_access.get() && warnings.is_empty() {
            let message =
                format!("the remote cache {} denied every read, which is taken for a miss", self.address);
            warnings.push(
                Warning::new(Code::RemoteCacheUnavailable, message)
                    .hint("allow s3:GetObject; with s3:ListBucket too, a miss is no denial"),
            );
        }
        warnings
    }

    fn unless_absent<T>(&self, result: object_store::Result<T>) -> object_store::Result<Option<T>> {
        const OF_CREDENTIALS: [&str; 4] =
            ["InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken"];
        match result {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            // S3 only tells those who may list a bucket that a file is missing.
            Err(denied @ object_store::Error::PermissionDenied { .. })
                if self.address.is_s3()
                    && !OF_CREDENTIALS.iter().any(|code| denied.to_string().contains(code)) =>
            {
                self.was_denied.set(true);
                Ok(None)
            }
            result => result.map(Some).inspect(|_| self.has_access.set(true)),
        }
    }

    /// One failure ends that kind of transfer for the run, so that a dead server costs its time once.
    fn attempt<T>(&self, is_allowed: &Cell<bool>, transfer: impl Future<Output = Attempt<T>>) -> Option<T> {
        let runtime = self.runtime.as_ref().filter(|_| is_allowed.get() && self.can_read.get())?;
        let (start, left) = (Instant::now(), self.time_left.get());
        let outcome = Channel::aside(TRANSFERS, || runtime.block_on(async { timeout(left, transfer).await }));
        self.time_left.set(left.saturating_sub(start.elapsed()));
        let cause = match outcome {
            Ok(Ok(value)) => return Some(value),
            Ok(Err(cause)) => cause,
            Err(_) => "its --remote-timeout is used up".into(),
        };
        is_allowed.set(false);
        let state = if self.can_read.get() { "is not written to" } else { "is not used" };
        self.warnings.borrow_mut().push(complaint(&self.address, state, &*cause));
        None
    }
}

/// A lookup of a name, or a read of a dead mount, may still be running and is not waited for.
impl Drop for Remote {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

fn path(shelf: Shelf, name: Digest) -> Path {
    Path::from(format!("{BUCKET}/{}/{name}", shelf.name()))
}

fn patience_for(bytes: u64) -> Duration {
    PATIENCE + Duration::from_secs((bytes as f64 / SLOWEST_TRANSFER) as u64)
}

async fn patiently<T>(limit: Duration, step: impl Future<Output = T>) -> Attempt<T> {
    timeout(limit, step).await.map_err(|_| format!("it gave no answer for {}", format_duration(limit)).into())
}

/// Beside a key in the environment, AWS's own tools ignore the profile too.
fn ignored_profile(address: &Address, is_set: impl Fn(&str) -> bool) -> Option<Warning> {
    (address.is_s3() && is_set("AWS_PROFILE") && !is_set("AWS_ACCESS_KEY_ID")).then(|| {
        Warning::new(Code::OptionIgnored, "AWS_PROFILE is ignored, since kiln reads none of AWS's files")
            .hint("run eval \"$(aws configure export-credentials --format env)\" first, and set AWS_REGION")
    })
}

/// The innermost cause is the one that says what happened.
fn complaint(address: &Address, state: &str, error: &(dyn std::error::Error + 'static)) -> Warning {
    let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    // A server's own page may quote the request, with its signature and token.
    let text = address.without_secrets(&cause.to_string());
    let text: String = text
        .split(['<', '\n'])
        .next()
        .unwrap_or_default()
        .trim_end_matches([' ', ':'])
        .chars()
        .take(200)
        .collect();
    Warning::new(Code::RemoteCacheUnavailable, format!("the remote cache {address} {state}: {text}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_is_a_warning_only_where_aws_s_own_tools_would_use_it() {
        let warns = |url, set: &[&str]| {
            ignored_profile(&Address::parse(url).unwrap(), |name| set.contains(&name)).is_some()
        };
        assert!(warns("s3://bucket", &["AWS_PROFILE"]));
        assert!(!warns("s3://bucket", &["AWS_PROFILE", "AWS_ACCESS_KEY_ID"]));
        assert!(!warns("file:///folder", &["AWS_PROFILE"]));
    }
}

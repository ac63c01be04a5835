//! Where a remote cache is, and how to reach it without ever showing a credential.

use std::fmt;
use std::time::Duration;

use base64::Engine;
use object_store::aws::AmazonS3Builder;
use object_store::http::HttpBuilder;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, ClientOptions, HeaderMap, HeaderValue, ObjectStore, RetryConfig};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::diagnostic::{Code, Error, Result};

const SECRET_VARIABLES: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

pub struct Address {
    /// Without the user and the password.
    url: Url,
    /// `user:password`.
    login: Option<String>,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let malformed = || {
            Error::usage(Code::InvalidOption, "--remote-cache is not a URL that kiln knows")
                .hint("write it like s3://bucket/prefix, https://user:password@host/path or file:///folder")
        };
        let parsed = match text.contains("://") {
            true => Url::parse(text.trim()).ok(),
            false => std::path::absolute(text).ok().and_then(|path| Url::from_file_path(path).ok()),
        };
        let mut url = parsed.ok_or_else(malformed)?;
        let decoded = |part| percent_decode_str(part).decode_utf8_lossy();
        let has_login = !url.username().is_empty() || url.password().is_some();
        let login = has_login
            .then(|| format!("{}:{}", decoded(url.username()), decoded(url.password().unwrap_or_default())));
        let is_known = match url.scheme() {
            "http" | "https" => true,
            "s3" => url.has_host() && !has_login,
            "file" => url.to_file_path().is_ok(),
            _ => false,
        };
        _ = (url.set_username(""), url.set_password(None));
        if is_known && url.query().is_none() && url.fragment().is_none() {
            Ok(Self { url, login })
        } else {
            Err(malformed())
        }
    }

    pub fn is_s3(&self) -> bool {
        self.url.scheme() == "s3"
    }

    pub fn connect(&self, read_only: bool) -> Result<Box<dyn ObjectStore>, Box<dyn std::error::Error>> {
        let retry =
            RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(5), ..RetryConfig::default() };
        Ok(match self.url.scheme() {
            "s3" => {
                // Only an endpoint that the user has set can be plain HTTP. The deadlines are kiln's own.
                let builder =
                    AmazonS3Builder::from_env().with_bucket_name(self.url.host_str().unwrap_or_default());
                let builder = builder.with_allow_http(true).with_retry(retry);
                let timeout = object_store::aws::AmazonS3ConfigKey::Client(ClientConfigKey::Timeout);
                let prefix = object_store::path::Path::from_url_path(self.url.path())?;
                Box::new(PrefixStore::new(builder.with_config(timeout, "24h").build()?, prefix))
            }
            "file" => {
                let folder = self.url.to_file_path().unwrap_or_default();
                // Its parent must exist, or a share that is not mounted would go unnoticed.
                if !read_only && !folder.exists() {
                    fs_err::create_dir(&folder)
                        .or_else(|cause| if folder.exists() { Ok(()) } else { Err(cause) })?;
                }
                Box::new(LocalFileSystem::new_with_prefix(folder)?)
            }
            _ => {
                let mut headers = HeaderMap::new();
                if let Some(login) = self.encoded_login() {
                    headers.insert("authorization", HeaderValue::from_str(&format!("Basic {login}"))?);
                }
                let client = ClientOptions::new()
                    .with_allow_http(true)
                    .with_timeout_disabled()
                    .with_default_headers(headers);
                Box::new(
                    HttpBuilder::new()
                        .with_url(self.url.as_str())
                        .with_client_options(client)
                        .with_retry(retry)
                        .build()?,
                )
            }
        })
    }

    pub fn without_secrets(&self, text: &str) -> String {
        let own = self
            .login
            .iter()
            .flat_map(|login| login.split(':').map(String::from))
            .chain(self.encoded_login());
        let secrets = SECRET_VARIABLES.into_iter().filter_map(|name| std::env::var(name).ok()).chain(own);
        secrets
            .filter(|secret| !secret.is_empty())
            .fold(text.into(), |text, secret| text.replace(&secret, "***"))
    }

    fn encoded_login(&self) -> Option<String> {
        self.login.as_ref().map(|login| base64::prelude::BASE64_STANDARD.encode(login))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.url.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_decoded_and_never_shown() {
        let address = Address::parse("https://ci:p%40ss@cache.example/kiln").unwrap();
        assert_eq!(
            (address.to_string().as_str(), address.login.as_deref()),
            ("https://cache.example/kiln", Some("ci:p@ss"))
        );
        assert_eq!(address.without_secrets("p@ss or Y2k6cEBzcw=="), "*** or ***");
    }

    #[test]
    fn a_malformed_url_is_not_repeated() {
        for url in
            ["ftp://u:secret@host", "s3://u:secret@bucket", "https://host/?token=secret", "https://u:secret@"]
        {
            assert!(!Address::parse(url).err().unwrap().to_string().contains("secret"));
        }
    }
}

//! From a URL and settings to a remote.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::list::PaginatedListStore;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};
use url::Url;

use super::backend::{Background, ObjectBackend, STALL, describe};
use super::{Bucket, Remote};
use crate::fs::{Dir, DiskFs};
use crate::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(40);

/// How to reach a [`Remote`]. At first there are no settings, not even the environment's.
///
/// ```
/// # use sessionlog::remote::Remote;
/// let remote = Remote::options()
///     .setting("AWS_ENDPOINT_URL", "http://127.0.0.1:8333")
///     .setting("AWS_ACCESS_KEY_ID", "agent")
///     .setting("AWS_SECRET_ACCESS_KEY", "not-a-real-key")
///     .open("s3://sessions/team")?;
/// # Ok::<(), sessionlog::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct RemoteOptions {
    settings: Vec<(String, String)>,
    ambient_credentials: bool,
}

impl RemoteOptions {
    /// Adds every `AWS_*` variable of the environment that means something to the S3 client.
    #[must_use]
    pub fn environment(mut self) -> Self {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        self.settings.extend(variables.filter(|(name, _)| name.starts_with("AWS_") && key(name).is_ok()));
        self
    }

    /// Sets what the environment variable of this name would, such as `AWS_REGION`. The last value counts.
    #[must_use]
    pub fn setting(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.push((name.into(), value.into()));
        self
    }

    /// If no keys are set, asks the cloud for the role of this instance, container or pod. That sends requests to
    /// the cloud's metadata address, so it is off unless you turn it on.
    #[must_use]
    pub fn ambient_credentials(self, ambient_credentials: bool) -> Self {
        Self { ambient_credentials, ..self }
    }

    /// Opens `s3://bucket/prefix` or `file:///folder`. It sends no request yet.
    ///
    /// For S3 this makes `ring` the process's default TLS provider for `rustls`, unless one is already set.
    ///
    /// # Errors
    ///
    /// `invalid` for another kind of URL, a bad setting or missing keys.
    pub fn open(self, url: &str) -> Result<Remote> {
        // A URL that is refused is not quoted: it may have a password in it.
        let invalid =
            || Error::invalid("a remote is s3://bucket/prefix or file:///absolute/path, with no keys in it");
        let parsed = plain_url(url).ok_or_else(invalid)?;
        let runtime = Background::start()
            .map_err(|cause| Error::Remote { url: url.to_owned(), cause: cause.to_string() })?;
        let backend = match (parsed.scheme(), parsed.host_str()) {
            ("file", None) => {
                let folder = parsed.to_file_path().map_err(|()| invalid())?;
                ObjectBackend {
                    store: Arc::new(LocalFileSystem::new().with_fsync(true)),
                    ordered: None,
                    prefix: Path::from_absolute_path(&folder).map_err(|_| invalid())?,
                    folder: Some(Dir::new(Arc::new(DiskFs), folder)),
                    secrets: Vec::new(),
                    runtime,
                    stall: STALL,
                }
            }
            ("s3", Some(bucket)) if is_name(bucket) && parsed.port().is_none() => {
                let prefix = Path::from_url_path(parsed.path()).map_err(|_| invalid())?;
                let (s3, secrets) = self.s3(bucket)?;
                let s3 = Arc::new(s3);
                // Directory buckets are the ones that list in no order.
                let ordered =
                    (!bucket.ends_with("--x-s3")).then(|| s3.clone() as Arc<dyn PaginatedListStore>);
                ObjectBackend {
                    store: s3 as Arc<dyn ObjectStore>,
                    ordered,
                    prefix,
                    folder: None,
                    secrets,
                    runtime,
                    stall: STALL,
                }
            }
            _ => return Err(invalid()),
        };
        Ok(Remote::on(Bucket::new(Box::new(backend), url, FIRST_PAUSE)))
    }

    /// The client, and the values that no message may show.
    fn s3(&self, bucket: &str) -> Result<(AmazonS3, Vec<String>)> {
        // Plain HTTP is used only if an endpoint says `http://`. We notice stalls ourselves, so a slow download may take long.
        let mut builder = AmazonS3Builder::new()
            .with_allow_http(true)
            .with_config(Key::Client(ClientConfigKey::Timeout), "10m");
        let mut secrets = Vec::new();
        for (name, value) in self.settings.iter().filter(|(_, value)| !value.is_empty()) {
            let key = key(name)?;
            // The client panics on what it cannot put in a header or an address.
            let usable = match key {
                Key::AccessKeyId | Key::SecretAccessKey | Key::Token => {
                    secrets.push(value.clone());
                    value.bytes().all(|byte| byte.is_ascii_graphic())
                }
                Key::Endpoint | Key::S3Endpoint => plain_url(value).is_some_and(|url| {
                    ["http", "https"].contains(&url.scheme())
                        && value.bytes().all(|byte| byte.is_ascii_graphic())
                }),
                Key::Region | Key::DefaultRegion => is_name(value),
                _ => true,
            };
            if !usable {
                return Err(Error::invalid(format!("{name} has a value that cannot be used")));
            }
            builder = builder.with_config(key, value);
        }
        let has = |key| builder.get_config_value(&key).is_some();
        if !(self.ambient_credentials || has(Key::AccessKeyId) && has(Key::SecretAccessKey)) {
            return Err(Error::invalid(
                "S3 needs keys: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or ask for ambient credentials",
            ));
        }
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange; a program can install its own provider first"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // We retry for ourselves, since only we know how to find out whether a write got through.
        let built = builder
            .with_bucket_name(bucket)
            .with_retry(RetryConfig { max_retries: 0, ..Default::default() })
            .build();
        built.map_err(|error| Error::invalid(describe(&error, &secrets))).map(|s3| (s3, secrets))
    }
}

impl fmt::Debug for RemoteOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.settings.iter().map(|(name, _)| name).collect();
        f.debug_struct("RemoteOptions").field("settings", &names).finish_non_exhaustive()
    }
}

fn key(name: &str) -> Result<Key> {
    name.to_ascii_lowercase()
        .parse()
        .map_err(|_| Error::invalid(format!("{name} is no setting of the S3 client")))
}

/// A URL with no user, password, query or fragment.
fn plain_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok().filter(|_| text.contains("://"))?;
    (url.username().is_empty() && url.password().or(url.query()).or(url.fragment()).is_none()).then_some(url)
}

fn is_name(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

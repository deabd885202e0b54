//! The few requests that we make of object storage, as blocking calls on `object_store`.

use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{GetOptions, MultipartUpload, ObjectStore, PutMode};
use tokio::runtime::Runtime;

use crate::error::or_warn;
use crate::fs::Dir;

/// Why a request failed. The text holds no credential.
#[derive(Debug)]
pub(super) enum Failure {
    /// Trying again may help. If it was a write, it may have happened all the same.
    Passing(String),
    Lasting(String),
}

pub(super) type Result<T> = std::result::Result<T, Failure>;

/// A connection on which nothing moves for this long has stalled.
pub(super) const STALL: Duration = Duration::from_secs(20);
/// An upload shows no progress, so it is given this much time for each byte as well: that of 256 KiB a second.
const UPLOAD_TIME_PER_BYTE: Duration = Duration::from_nanos(3815);

/// An upload in parts. The object appears when it is completed, and dropping it before then takes the parts back.
pub(super) trait Upload {
    fn add(&mut self, part: Bytes) -> Result<()>;
    fn complete(&mut self) -> Result<()>;
}

/// Keys are relative to the remote's prefix. No object is ever changed or deleted.
pub(super) trait Backend: Send + Sync {
    /// Overwrites an object, or with `None` deletes it. Only an erasure does either.
    fn replace(&self, key: &str, bytes: Option<Bytes>) -> Result<()>;

    /// Creates an object, or says that it was not created because of another with that key.
    fn create(&self, key: &str, bytes: Bytes) -> Result<bool>;
    /// Starts to upload a large object. It replaces one with that key, so the key must determine the bytes.
    fn upload(&self, key: &str) -> Result<Box<dyn Upload + '_>>;
    /// An object, or a range of it.
    fn get(&self, key: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>>;
    /// Removes what interrupted uploads have left in a folder.
    fn sweep(&self, folder: &str);
    /// The names of the objects and folders directly in a folder, in any order, through every page.
    fn list(&self, folder: &str) -> Result<Vec<String>>;
    /// Some names from that list, the one that sorts first among them.
    fn list_first(&self, folder: &str) -> Result<Vec<String>>;
}

pub(super) struct ObjectBackend {
    pub store: Arc<dyn ObjectStore>,
    /// The same store, if it lists in order.
    pub ordered: Option<Arc<dyn PaginatedListStore>>,
    pub prefix: Path,
    /// For a `file://` remote, the folder, which is made private before anything goes into it.
    pub folder: Option<Dir>,
    pub secrets: Vec<String>,
    pub runtime: Background,
    pub stall: Duration,
}

/// A runtime that can be used and dropped from inside another, which `block_on` and a plain drop cannot.
pub(super) struct Background(Option<Runtime>);

impl Background {
    pub fn start() -> std::io::Result<Self> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        Ok(Self(Some(builder.worker_threads(2).thread_name("sessionlog-remote").enable_all().build()?)))
    }

    fn run<T: Send + 'static>(&self, future: impl Future<Output = T> + Send + 'static) -> Option<T> {
        let (sender, receiver) = mpsc::channel();
        self.0.as_ref()?.spawn(async move { _ = sender.send(future.await) });
        receiver.recv().ok()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

async fn within<T>(
    time: Duration,
    step: impl Future<Output = object_store::Result<T>>,
) -> object_store::Result<T> {
    let stalled =
        || object_store::Error::Generic { store: "remote", source: "the connection has stalled".into() };
    tokio::time::timeout(time, step).await.unwrap_or_else(|_| Err(stalled()))
}

impl ObjectBackend {
    /// `send` must put a limit on each of its steps.
    fn request<T, F>(&self, key: &str, send: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        // `parse` keeps the key as it is, where `from` would escape the `~` in a folder's name.
        let path = Path::parse(format!("{}/{key}", self.prefix))
            .map_err(|error| Failure::Lasting(error.to_string()))?;
        self.run(send(self.store.clone(), path))
    }

    fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.runtime.run(work).ok_or_else(|| Failure::Lasting("the request was dropped".into()))?.map_err(
            |error| {
                let text = describe(&error, &self.secrets);
                if matches!(error, object_store::Error::Generic { .. }) {
                    Failure::Passing(text)
                } else {
                    Failure::Lasting(text)
                }
            },
        )
    }

    fn time_to_send(&self, bytes: &Bytes) -> Duration {
        self.stall + UPLOAD_TIME_PER_BYTE.saturating_mul(bytes.len().try_into().unwrap_or(u32::MAX))
    }

    fn make_folder(&self) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let made =
            folder.exists().and_then(|exists| if exists { Ok(()) } else { folder.create_with_parents() });
        made.map_err(|error| Failure::Lasting(crate::Error::from(error).to_string()))
    }
}

struct Parts<'a> {
    backend: &'a ObjectBackend,
    /// None once it is complete.
    upload: Option<Box<dyn MultipartUpload>>,
}

impl Upload for Parts<'_> {
    fn add(&mut self, part: Bytes) -> Result<()> {
        let Some(upload) = &mut self.upload else { return Ok(()) };
        self.backend.run(within(self.backend.time_to_send(&part), upload.put_part(part.into())))
    }

    fn complete(&mut self) -> Result<()> {
        let Some(mut upload) = self.upload.take() else { return Ok(()) };
        self.backend.run(within(2 * self.backend.stall, async move { upload.complete().await.map(drop) }))
    }
}

impl Drop for Parts<'_> {
    fn drop(&mut self) {
        let Some(mut upload) = self.upload.take() else { return };
        if let Err(failure) =
            self.backend.run(within(self.backend.stall / 4, async move { upload.abort().await }))
        {
            log::warn!(target: "sessionlog", "cannot take back an unfinished upload: {failure:?}");
        }
    }
}

fn if_found<T>(result: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

fn names(listed: object_store::ListResult) -> Vec<String> {
    let paths = listed.objects.into_iter().map(|object| object.location).chain(listed.common_prefixes);
    paths.filter_map(|path| path.filename().map(str::to_owned)).collect()
}

impl Backend for ObjectBackend {
    fn replace(&self, key: &str, bytes: Option<Bytes>) -> Result<()> {
        self.request(key, |store, path| async move {
            match bytes {
                Some(bytes) => store.put_opts(&path, bytes.into(), PutMode::Overwrite.into()).await.map(drop),
                None => if_found(object_store::ObjectStoreExt::delete(&store, &path).await).map(drop),
            }
        })
    }

    fn create(&self, key: &str, bytes: Bytes) -> Result<bool> {
        self.make_folder()?;
        let time = self.time_to_send(&bytes);
        self.request(key, |store, path| async move {
            match within(time, store.put_opts(&path, bytes.into(), PutMode::Create.into())).await {
                Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                other => other.map(|_| true),
            }
        })
    }

    fn upload(&self, key: &str) -> Result<Box<dyn Upload + '_>> {
        self.make_folder()?;
        let begin = |store: Arc<dyn ObjectStore>, path| {
            within(self.stall, async move { store.put_multipart_opts(&path, Default::default()).await })
        };
        Ok(Box::new(Parts { backend: self, upload: Some(self.request(key, begin)?) }))
    }

    fn get(&self, key: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>> {
        let (options, stall) = (GetOptions::new().with_range(range), self.stall);
        self.request(key, |store, path| async move {
            let Some(object) = if_found(within(stall, store.get_opts(&path, options)).await)? else {
                return Ok(None);
            };
            let (mut pieces, mut bytes) = (object.into_stream(), Vec::new());
            while let Some(piece) = within(stall, pieces.try_next()).await? {
                bytes.extend_from_slice(&piece);
            }
            Ok(Some(bytes.into()))
        })
    }

    fn sweep(&self, folder: &str) {
        let Some(folder) = self.folder.as_ref().map(|root| root.child(folder)) else { return };
        let names = folder.list().unwrap_or_default();
        for name in &names {
            // An upload to a folder is first written as `NAME#1`. Once the object is there, that has no use.
            let (object, number) = name.rsplit_once('#').unwrap_or_default();
            if number.parse::<u32>().is_ok() && names.binary_search(&object.to_owned()).is_ok() {
                or_warn(folder.remove(name), "remove an unfinished upload");
            }
        }
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        // A listing can have many pages, and shows no progress.
        self.request(folder, |store, path| {
            within(self.stall * 5 / 2, async move { store.list_with_delimiter(Some(&path)).await.map(names) })
        })
    }

    fn list_first(&self, folder: &str) -> Result<Vec<String>> {
        let Some(ordered) = self.ordered.clone() else { return self.list(folder) };
        let page = self.request(folder, |_, path| {
            let options = PaginatedListOptions { max_keys: Some(1), ..Default::default() };
            within(
                self.stall,
                async move { ordered.list_paginated(Some(&format!("{path}/")), options).await },
            )
        })?;
        // A page may be empty although more follow.
        if page.result.objects.is_empty() && page.page_token.is_some() {
            self.list(folder)
        } else {
            Ok(names(page.result))
        }
    }
}

/// An error and its root cause in words. A server's answer can quote the key id and the session token back, so of
/// that only the code is kept.
pub(super) fn describe(error: &dyn std::error::Error, secrets: &[String]) -> String {
    let mut text = error.to_string();
    let root = std::iter::successors(error.source(), |error| error.source()).last().map(ToString::to_string);
    if let Some(root) = root.filter(|root| !text.contains(root)) {
        text = format!("{text}: {root}");
    }
    if let Some((before, answer)) = text.split_once('<') {
        let code = answer.split_once("Code>").and_then(|(_, rest)| rest.split('<').next());
        text = format!("{before}{}", code.unwrap_or_default());
    }
    secrets.iter().fold(text, |text, secret| text.replace(secret, "***"))
}

//! S3 and the stores that speak its protocol.

use std::collections::HashMap;
use std::error::Error as _;
use std::iter::successors;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use object_store::aws::AmazonS3;
use object_store::buffered::BufWriter;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use parking_lot::Mutex;
use tokio::time::timeout;
use tributary_spi::{Error, ErrorCode, Result};

use super::s3_config::S3Config;
use super::{Entry, FileEntry, Location, cannot_list, cannot_write};

/// Reading across a gap this small is quicker than a second request.
pub const MAX_GAP_TO_READ: u64 = 256 << 10;
/// How long a server may take to begin its answer, retries included.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

/// Of one file, 10 MB each.
const CONCURRENT_PARTS: usize = 4;

/// Makes a client for each bucket on first use, and keeps it for its connections.
#[derive(Default)]
pub struct S3 {
    config: S3Config,
    buckets: Mutex<HashMap<String, Bucket>>,
}

impl std::fmt::Debug for S3 {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.config.fmt(f)
    }
}

impl S3 {
    pub fn new(config: S3Config) -> Self {
        Self {
            config,
            buckets: Mutex::default(),
        }
    }

    /// Empty for the one of the environment.
    pub fn endpoint(&self) -> &str {
        self.config.endpoint.as_ref().map_or("", |it| it.as_str())
    }

    pub fn bucket(&self, name: &str) -> Result<Bucket> {
        let mut buckets = self.buckets.lock();
        if let Some(bucket) = buckets.get(name) {
            return Ok(bucket.clone());
        }
        let cannot_open = |problem| {
            Error::new(
                ErrorCode::HiveFilesystemError,
                format!("Cannot open s3://{name}: {problem}"),
            )
        };
        let bucket = Bucket {
            name: name.to_owned(),
            client: self.config.client(name).map_err(cannot_open)?,
        };
        buckets.insert(name.to_owned(), bucket.clone());
        Ok(bucket)
    }
}

#[derive(Clone)]
pub struct Bucket {
    name: String,
    client: AmazonS3,
}

impl std::fmt::Debug for Bucket {
    /// Leaves out the client, which holds credentials.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "s3://{}", self.name)
    }
}

impl Bucket {
    /// A key that is no object is taken for a folder, since S3 has no record of those.
    pub async fn entry(&self, key: &str) -> Result<Option<Entry>> {
        let folder = Some(Entry::Folder(self.location(key)));
        if key.is_empty() {
            return Ok(folder);
        }
        match answer(self.client.head(&parse(key)?)).await {
            Ok(object) => Ok(Some(Entry::File(self.file(object)))),
            Err(object_store::Error::NotFound { .. }) => Ok(folder),
            Err(error) => Err(cannot_list(self.location(key), describe(&error))),
        }
    }

    pub async fn modified(&self, key: &str) -> Result<Option<i64>> {
        match answer(self.client.head(&parse(key)?)).await {
            // It is given in whole seconds, and must not seem older than it is.
            Ok(object) => Ok(Some(object.last_modified.timestamp_millis() + 1000)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(cannot_list(self.location(key), describe(&error))),
        }
    }

    pub async fn list(&self, key: &str) -> Result<Vec<Entry>> {
        let prefix = (!key.is_empty()).then(|| format!("{key}/"));
        let (mut entries, mut page_token) = (Vec::new(), None);
        loop {
            let options = PaginatedListOptions {
                delimiter: Some("/".into()),
                page_token,
                ..Default::default()
            };
            let page = answer(self.client.list_paginated(prefix.as_deref(), options)).await;
            let page = page.map_err(|error| cannot_list(self.location(key), describe(&error)))?;
            entries.extend(
                page.result
                    .common_prefixes
                    .iter()
                    .map(|folder| Entry::Folder(self.location(folder.as_ref()))),
            );
            entries.extend(
                page.result
                    .objects
                    .into_iter()
                    .map(|object| Entry::File(self.file(object))),
            );
            page_token = page.page_token;
            if page_token.is_none() {
                return Ok(entries);
            }
        }
    }

    pub async fn walk(&self, key: &str) -> Result<Vec<FileEntry>> {
        let mut objects = self.client.list(Some(&parse(key)?));
        let mut files = Vec::new();
        loop {
            match answer(async { objects.next().await.transpose() }).await {
                Ok(Some(object)) => files.push(self.file(object)),
                Ok(None) => return Ok(files),
                Err(error) => return Err(cannot_list(self.location(key), describe(&error))),
            }
        }
    }

    pub async fn read(&self, key: &str, entry: &FileEntry, range: Range<u64>) -> Result<Bytes> {
        let if_match = Some(entry.tag.clone()).filter(|etag| !etag.is_empty());
        let options = GetOptions {
            range: Some(range.into()),
            if_match,
            ..Default::default()
        };
        let failed = |error| match error {
            object_store::Error::Precondition { .. } => entry.changed(),
            object_store::Error::NotFound { .. } => {
                entry.error(ErrorCode::HiveCannotOpenSplit, "it no longer exists")
            }
            other => entry.error(ErrorCode::HiveFilesystemError, describe(&other)),
        };
        answer(self.client.get_opts(&parse(key)?, options))
            .await
            .map_err(failed)?
            .bytes()
            .await
            .map_err(failed)
    }

    /// Returns whether it did, which it does not if the key is taken and must not be replaced.
    pub async fn put(&self, key: &str, content: Bytes, replace: bool) -> Result<bool> {
        let mode = if replace {
            PutMode::Overwrite
        } else {
            PutMode::Create
        };
        match self
            .client
            .put_opts(&parse(key)?, content.into(), mode.into())
            .await
        {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            outcome => self.changed(key, outcome).map(|_| true),
        }
    }

    pub fn create(&self, key: &str) -> Result<BufWriter> {
        let writer = BufWriter::new(Arc::new(self.client.clone()), parse(key)?);
        Ok(writer.with_max_concurrency(CONCURRENT_PARTS))
    }

    pub async fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.changed(to, self.client.rename(&parse(from)?, &parse(to)?).await)
    }

    pub async fn delete(&self, keys: &[&str]) -> Result<()> {
        let paths: Vec<_> = keys.iter().map(|key| parse(key)).collect::<Result<_>>()?;
        let mut outcomes = self
            .client
            .delete_stream(stream::iter(paths).map(Ok).boxed());
        while let Some(outcome) = outcomes.next().await {
            self.changed(keys.first().unwrap_or(&""), outcome)?;
        }
        Ok(())
    }

    fn changed<T>(&self, key: &str, outcome: object_store::Result<T>) -> Result<T> {
        outcome.map_err(|error| cannot_write(&self.location(key), describe(&error)))
    }

    fn location(&self, key: &str) -> Location {
        Location::S3 {
            bucket: self.name.clone(),
            key: key.to_owned(),
        }
    }

    fn file(&self, object: ObjectMeta) -> FileEntry {
        FileEntry {
            location: self.location(object.location.as_ref()),
            size: object.size,
            tag: object.e_tag.unwrap_or_default(),
        }
    }
}

fn parse(key: &str) -> Result<Path> {
    Path::parse(key).map_err(|error| Error::new(ErrorCode::HiveFilesystemError, error.to_string()))
}

async fn answer<T>(
    request: impl Future<Output = object_store::Result<T>>,
) -> object_store::Result<T> {
    timeout(ANSWER_TIMEOUT, request).await.unwrap_or_else(|_| {
        let source = format!(
            "the server did not answer within {} seconds",
            ANSWER_TIMEOUT.as_secs()
        )
        .into();
        Err(object_store::Error::Generic {
            store: "S3",
            source,
        })
    })
}

/// The client's message leaves out the root cause, such as a refused connection.
fn describe(error: &object_store::Error) -> String {
    let message = error.to_string();
    match successors(error.source(), |cause| (*cause).source())
        .last()
        .map(ToString::to_string)
    {
        Some(cause) if !message.contains(&cause) => format!("{message}: {cause}"),
        _ => message,
    }
}

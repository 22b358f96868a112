//! Writes, moves and deletes files. Folders come into being with the first file in them.

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::{fs, slice};

use bytes::Bytes;
use hdfs_native::HdfsError;
use itertools::Itertools;
use object_store::buffered::BufWriter;
use tokio::io::AsyncWriteExt;
use tributary_spi::{Error, Result};

use super::{Entry, Location, Storage, blocking, cannot_write, hdfs, local};

impl Storage {
    /// Writes a small file at once, in place of any that is there.
    pub async fn put(&self, location: &Location, content: Bytes) -> Result<()> {
        self.put_if(location, content, true).await.map(drop)
    }

    /// As `put`, unless the file exists. Of several who try at once, exactly one is told `true`.
    pub async fn put_new(&self, location: &Location, content: Bytes) -> Result<bool> {
        self.put_if(location, content, false).await
    }

    async fn put_if(&self, location: &Location, content: Bytes, replace: bool) -> Result<bool> {
        match location {
            Location::Local(path) => {
                let put = move |path: PathBuf| match local::put(&path, &content, replace) {
                    Err(error) if error.kind() == ErrorKind::AlreadyExists && path.is_file() => {
                        Ok(false)
                    }
                    outcome => outcome.map(|()| true),
                };
                on_disk(path.clone(), put).await
            }
            Location::S3 { bucket, key } => {
                self.s3.bucket(bucket)?.put(key, content, replace).await
            }
            Location::Hdfs { name_node, key } => {
                match self.hdfs.at(name_node, key)?.put(content, replace).await {
                    Err(HdfsError::AlreadyExists(_)) => Ok(false),
                    outcome => on_hdfs(location, outcome).map(|()| true),
                }
            }
        }
    }

    pub(crate) async fn create(&self, location: &Location) -> Result<Upload> {
        let sink = match location {
            Location::Local(path) => Sink::Local(
                on_disk(path.clone(), |path| local::create(&path)).await?,
                path.clone(),
            ),
            Location::S3 { bucket, key } => {
                Sink::S3(Box::new(self.s3.bucket(bucket)?.create(key)?))
            }
            Location::Hdfs { name_node, key } => Sink::Hdfs(Box::new(on_hdfs(
                location,
                self.hdfs.at(name_node, key)?.create().await,
            )?)),
        };
        let location = location.clone();
        Ok(Upload { location, sink })
    }

    /// Moves a file within its store or, except on S3, a folder.
    pub async fn rename(&self, from: &Location, to: &Location) -> Result<()> {
        use Location::{Hdfs, Local, S3};
        match (from.clone(), to) {
            (Local(from), Local(to)) => {
                on_disk(to.clone(), move |to| local::rename(&from, &to)).await
            }
            (
                S3 { bucket, key },
                S3 {
                    bucket: other,
                    key: to,
                },
            ) if bucket == *other => self.s3.bucket(&bucket)?.rename(&key, to).await,
            (
                Hdfs { name_node, key },
                Hdfs {
                    name_node: other,
                    key: new,
                },
            ) if name_node == *other => {
                on_hdfs(to, self.hdfs.at(&name_node, &key)?.rename(new).await)
            }
            _ => Err(Error::not_supported(format!(
                "{from} cannot be moved to {to}, which is in another store"
            ))),
        }
    }

    pub async fn make_folder(&self, folder: &Location) -> Result<()> {
        match folder {
            Location::Local(path) => on_disk(path.clone(), fs::create_dir_all).await,
            Location::S3 { .. } => Ok(()),
            Location::Hdfs { name_node, key } => {
                on_hdfs(folder, self.hdfs.at(name_node, key)?.make_folder().await)
            }
        }
    }

    /// A file that does not exist counts as deleted.
    pub async fn delete(&self, files: &[Location]) -> Result<()> {
        let mut in_buckets = Vec::new();
        for file in files {
            match file {
                Location::Local(path) => {
                    let remove = |path: PathBuf| {
                        local::remove_checksum(&path);
                        if_present(fs::remove_file(path))
                    };
                    on_disk(path.clone(), remove).await?
                }
                Location::S3 { bucket, key } => in_buckets.push((bucket.as_str(), key.as_str())),
                Location::Hdfs { name_node, key } => {
                    on_hdfs(file, self.hdfs.at(name_node, key)?.delete(false).await)?
                }
            }
        }
        for (bucket, keys) in in_buckets.into_iter().into_group_map() {
            self.s3.bucket(bucket)?.delete(&keys).await?;
        }
        Ok(())
    }

    /// For files that no table refers to, which are only a waste of space if they stay.
    pub async fn discard(&self, files: &[Location]) {
        if let Err(error) = self.delete(files).await {
            tracing::warn!(%error, "unused files are left behind");
        }
    }

    pub async fn delete_file(&self, file: &Location) -> Result<()> {
        self.delete(slice::from_ref(file)).await
    }

    /// With all that it holds.
    pub async fn delete_folder(&self, folder: &Location) -> Result<()> {
        match folder {
            Location::Local(path) => {
                on_disk(path.clone(), |path| if_present(fs::remove_dir_all(path))).await
            }
            Location::S3 { bucket, key } => {
                let files = self.s3.bucket(bucket)?.walk(key).await?;
                self.delete(&files.into_iter().map(|file| file.location).collect_vec())
                    .await
            }
            Location::Hdfs { name_node, key } => {
                on_hdfs(folder, self.hdfs.at(name_node, key)?.delete(true).await)
            }
        }
    }

    /// Leaves it if it holds a file at any depth.
    pub async fn delete_empty_folder(&self, folder: &Location) -> Result<()> {
        match folder {
            Location::Local(path) => {
                on_disk(path.clone(), |path| if_present(local::prune(&path))).await
            }
            Location::S3 { .. } => Ok(()),
            Location::Hdfs { name_node, key } => {
                let entries = self
                    .hdfs
                    .at(name_node, key)?
                    .list(true)
                    .await?
                    .unwrap_or_default();
                match entries
                    .iter()
                    .all(|entry| matches!(entry, Entry::Folder(_)))
                {
                    true => self.delete_folder(folder).await,
                    false => Ok(()),
                }
            }
        }
    }
}

/// A file that is being written.
pub(crate) struct Upload {
    location: Location,
    sink: Sink,
}

enum Sink {
    Local(fs::File, PathBuf),
    S3(Box<BufWriter>),
    Hdfs(Box<hdfs_native::file::FileWriter>),
}

impl Upload {
    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        let location = &self.location;
        match &mut self.sink {
            _ if bytes.is_empty() => Ok(()),
            // It only reaches the page cache, which is not worth another thread.
            Sink::Local(file, _) => file
                .write_all(&bytes)
                .map_err(|error| cannot_write(location, error)),
            Sink::S3(object) => object
                .put(bytes)
                .await
                .map_err(|error| cannot_write(location, error)),
            Sink::Hdfs(file) => on_hdfs(location, file.write(bytes).await).map(drop),
        }
    }

    pub async fn finish(self) -> Result<()> {
        let location = &self.location;
        match self.sink {
            Sink::Local(file, path) => {
                on_disk(path, move |path| {
                    file.sync_all().and_then(|()| local::sync_parent(&path))
                })
                .await
            }
            Sink::S3(mut object) => object
                .shutdown()
                .await
                .map_err(|error| cannot_write(location, error)),
            Sink::Hdfs(mut file) => on_hdfs(location, file.close().await),
        }
    }
}

async fn on_disk<T: Send + 'static>(
    path: PathBuf,
    change: impl FnOnce(PathBuf) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let location = Location::Local(path.clone());
    blocking(move || change(path).map_err(|error| cannot_write(&location, error))).await
}

fn on_hdfs<T>(location: &Location, outcome: hdfs_native::Result<T>) -> Result<T> {
    outcome.map_err(|error| cannot_write(location, hdfs::describe(&error)))
}

fn if_present(outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

//! HDFS, over its own protocol.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;
use std::{fmt, fs};

use bytes::Bytes;
use hdfs_native::client::FileStatus;
use hdfs_native::file::{FileReader, FileWriter};
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};
use parking_lot::Mutex;
use tokio::time::timeout;
use tributary_config::{ConfigError, Properties, named_file};
use tributary_spi::{Error, ErrorCode, Result};
use uuid::Uuid;

use super::block_hosts::BlockHosts;
use super::{Entry, FileEntry, Location, cannot_list};

const RESOURCES: &str = "hive.config.resources";
const AUTHENTICATION: &str = "hive.hdfs.authentication.type";
/// For a call to the name node, with its retries and failovers.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
const FOLDER_PERMISSIONS: u32 = 0o755;

/// Makes a client for each name node on first use.
#[derive(Default)]
pub struct Hdfs {
    pub hosts: BlockHosts,
    config: BTreeMap<String, String>,
    clients: Mutex<HashMap<String, Client>>,
}

impl fmt::Debug for Hdfs {
    /// Leaves out the configuration, which may hold secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Hdfs")
    }
}

impl Hdfs {
    pub fn new(properties: &mut Properties, base_dir: &Path) -> Result<Self, ConfigError> {
        properties.flag("fs.hadoop.enabled")?;
        let mut config = BTreeMap::new();
        let files = properties.text(RESOURCES).unwrap_or_default();
        for file in files.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            config.extend(
                read_site_file(&named_file(base_dir, file)).map_err(|problem| {
                    properties.invalid(
                        RESOURCES,
                        format_args!("names {file}, which cannot be read: {problem}"),
                    )
                })?,
            );
        }
        let written = properties.text(AUTHENTICATION);
        let asked = written
            .iter()
            .chain(config.get("hadoop.security.authentication"));
        if let Some(kind) = asked
            .into_iter()
            .find(|it| !["none", "simple"].contains(&&*it.to_lowercase()))
        {
            return Err(properties.invalid(
                AUTHENTICATION,
                format_args!("cannot be {kind}: Kerberos is not supported"),
            ));
        }
        Ok(Self {
            hosts: BlockHosts::new(&config),
            config,
            clients: Mutex::default(),
        })
    }

    pub fn at(&self, name_node: &str, key: &str) -> Result<Place> {
        let mut clients = self.clients.lock();
        let client = match clients.get(name_node) {
            Some(client) => client.clone(),
            None => {
                let mut builder = ClientBuilder::new().with_config(self.config.clone());
                if !name_node.is_empty() {
                    builder = builder.with_url(format!("hdfs://{name_node}"));
                }
                let client = builder.build().map_err(|error| {
                    let message = format!("Cannot open hdfs://{name_node}: {}", describe(&error));
                    Error::new(ErrorCode::HiveFilesystemError, message)
                })?;
                clients.insert(name_node.to_owned(), client.clone());
                client
            }
        };
        Ok(Place {
            client,
            name_node: name_node.to_owned(),
            path: format!("/{key}"),
        })
    }
}

fn read_site_file(file: &Path) -> Result<Vec<(String, String)>, Box<dyn std::error::Error>> {
    let text = fs::read_to_string(file)?;
    let document = roxmltree::Document::parse(&text)?;
    let pair = |property: roxmltree::Node<'_, '_>| {
        let child = |tag| {
            Some(
                property
                    .children()
                    .find(|it| it.has_tag_name(tag))?
                    .text()?
                    .trim()
                    .to_owned(),
            )
        };
        child("name").zip(child("value"))
    };
    let properties = document
        .descendants()
        .filter(|it| it.has_tag_name("property"));
    Ok(properties.filter_map(pair).collect())
}

/// A path, and the client that reaches it.
#[derive(Debug)]
pub struct Place {
    client: Client,
    name_node: String,
    path: String,
}

type Outcome<T> = hdfs_native::Result<T>;

impl Place {
    pub async fn entry(&self) -> Result<Option<Entry>> {
        let status = self.if_found(self.client.get_file_info(&self.path)).await?;
        Ok(status.map(|status| self.entry_of(status)))
    }

    pub async fn list(&self, recursive: bool) -> Result<Option<Vec<Entry>>> {
        let listed = self
            .if_found(self.client.list_status(&self.path, recursive))
            .await?;
        Ok(listed.map(|all| all.into_iter().map(|it| self.entry_of(it)).collect()))
    }

    async fn if_found<T>(&self, call: impl Future<Output = Outcome<T>>) -> Result<Option<T>> {
        match answer(call).await {
            Ok(found) => Ok(Some(found)),
            Err(HdfsError::FileNotFound(_)) => Ok(None),
            Err(error) => Err(cannot_list(self.location(&self.path), describe(&error))),
        }
    }

    fn location(&self, path: &str) -> Location {
        Location::Hdfs {
            name_node: self.name_node.clone(),
            key: path.trim_matches('/').to_owned(),
        }
    }

    fn entry_of(&self, status: FileStatus) -> Entry {
        let location = self.location(&status.path);
        match status.isdir {
            true => Entry::Folder(location),
            false => Entry::File(FileEntry {
                location,
                size: status.length as u64,
                tag: status.modification_time.to_string(),
            }),
        }
    }

    pub async fn open(&self, entry: &FileEntry) -> Result<FileReader> {
        let cannot_open = |error| entry.error(ErrorCode::HiveCannotOpenSplit, describe(&error));
        let reader = answer(self.client.read(&self.path))
            .await
            .map_err(cannot_open)?;
        let status = answer(self.client.get_file_info(&self.path))
            .await
            .map_err(cannot_open)?;
        entry.check(
            reader.file_length() as u64,
            &status.modification_time.to_string(),
        )?;
        Ok(reader)
    }

    pub async fn create(&self) -> Outcome<FileWriter> {
        answer(self.client.create(&self.path, WriteOptions::default())).await
    }

    /// No reader sees a part of the content.
    pub async fn put(&self, content: Bytes, replace: bool) -> Outcome<()> {
        let (folder, _) = self.path.rsplit_once('/').unwrap_or_default();
        let draft = format!("{folder}/.{}.draft", Uuid::new_v4());
        let mut file = answer(self.client.create(&draft, WriteOptions::default())).await?;
        file.write(content).await?;
        file.close().await?;
        let placed = answer(self.client.rename(&draft, &self.path, replace)).await;
        if placed.is_err() {
            answer(self.client.delete(&draft, false)).await?;
        }
        placed
    }

    pub async fn rename(&self, to: &str) -> Outcome<()> {
        let (folder, _) = to.rsplit_once('/').unwrap_or_default();
        answer(
            self.client
                .mkdirs(&format!("/{folder}"), FOLDER_PERMISSIONS, true),
        )
        .await?;
        answer(self.client.rename(&self.path, &format!("/{to}"), false)).await
    }

    pub async fn make_folder(&self) -> Outcome<()> {
        answer(self.client.mkdirs(&self.path, FOLDER_PERMISSIONS, true)).await
    }

    pub async fn delete(&self, recursive: bool) -> Outcome<()> {
        answer(self.client.delete(&self.path, recursive))
            .await
            .map(drop)
    }
}

pub async fn read(file: &FileReader, entry: &FileEntry, range: Range<u64>) -> Result<Bytes> {
    let bytes = file.read_range(range.start as usize, (range.end - range.start) as usize);
    bytes
        .await
        .map_err(|error| entry.error(ErrorCode::HiveFilesystemError, describe(&error)))
}

async fn answer<T>(call: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    timeout(ANSWER_TIMEOUT, call).await.unwrap_or_else(|_| {
        let seconds = ANSWER_TIMEOUT.as_secs();
        Err(HdfsError::OperationFailed(format!(
            "the name node did not answer within {seconds} seconds"
        )))
    })
}

/// The library's own text gives only the kind of an error. A server's ends in its stack trace.
pub fn describe(error: &HdfsError) -> String {
    match error {
        HdfsError::IOError(cause) => cause.to_string(),
        HdfsError::FileNotFound(_) => "it does not exist".to_owned(),
        HdfsError::RPCError(_, detail)
        | HdfsError::FatalRPCError(_, detail)
        | HdfsError::OperationFailed(detail)
        | HdfsError::DataTransferError(detail)
        | HdfsError::InvalidArgument(detail) => {
            detail.lines().next().unwrap_or_default().to_owned()
        }
        other => other.to_string(),
    }
}

//! Where a file or folder is.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tributary_spi::Error;
use url::Url;

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Location {
    /// An absolute path, which means the same on every node.
    Local(PathBuf),
    /// The key has no slash at either end.
    S3 { bucket: String, key: String },
    /// The key is as for S3. With no name node, the one that Hadoop's configuration names.
    Hdfs { name_node: String, key: String },
}

impl Location {
    /// Reads a path, or a `file`, `s3`, `s3a` or `hdfs` URL. The error does not repeat the text, in case a
    /// secret was written into it, and reads on from the name of what was given.
    pub fn parse(text: &str, base_dir: &Path) -> Result<Self, String> {
        let path = match text.split_once("://") {
            Some(("s3" | "s3a" | "s3n", rest)) => return Self::parse_s3(rest),
            Some(("hdfs", rest)) => return Self::parse_hdfs(rest),
            _ if text.starts_with("file:/") => {
                let path = Url::parse(text)
                    .ok()
                    .and_then(|url| url.to_file_path().ok());
                path.ok_or("must have an absolute path and no host, as in file:///data")?
            }
            Some(_) => {
                return Err(
                    "must be a path, or a URL that starts with file://, s3://, s3a:// or hdfs://"
                        .to_owned(),
                );
            }
            None if text.is_empty() => return Err("is empty".to_owned()),
            None => base_dir.join(text),
        };
        let path =
            std::path::absolute(path).map_err(|error| format!("has no absolute form: {error}"))?;
        Ok(Self::Local(path.components().collect()))
    }

    /// Reads a location as Hadoop writes it into table metadata: a URL that has no escapes.
    pub fn in_metadata(text: &str) -> tributary_spi::Result<Self> {
        let path = text.strip_prefix("file://").or(text.strip_prefix("file:"));
        let parsed = match path.unwrap_or(text) {
            path if path.starts_with('/') => {
                Ok(Self::Local(Path::new(path).components().collect()))
            }
            _ if text.contains("://") => Self::parse(text, Path::new("")),
            _ => Err("must be an absolute path or a URL".to_owned()),
        };
        parsed.map_err(|problem| {
            let shown = text.rsplit('@').next().unwrap_or_default();
            Error::not_supported(format!("The location '{shown}' {problem}"))
        })
    }

    /// The reverse of [`Location::in_metadata`].
    pub fn uri(&self) -> String {
        match self {
            Self::Local(_) => format!("file://{self}"),
            _ => self.to_string(),
        }
    }

    fn parse_hdfs(rest: &str) -> Result<Self, String> {
        let (name_node, key) = rest.split_once('/').unwrap_or((rest, ""));
        if name_node.contains('@') {
            return Err("must have no user, as in hdfs://host:8020/folder".to_owned());
        }
        Ok(Self::Hdfs {
            name_node: name_node.to_owned(),
            key: parse_key(key)?,
        })
    }

    fn parse_s3(rest: &str) -> Result<Self, String> {
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        if bucket.is_empty()
            || !bucket
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || "-._".contains(letter))
        {
            return Err("must name a bucket, as in s3://bucket/folder".to_owned());
        }
        Ok(Self::S3 {
            bucket: bucket.to_owned(),
            key: parse_key(key)?,
        })
    }

    /// What has this name directly in this folder; `None` for a name that would lead elsewhere.
    pub fn child(&self, name: &str) -> Option<Self> {
        if matches!(name, "" | "." | "..") || name.contains('/') {
            return None;
        }
        let mut child = self.clone();
        match &mut child {
            Self::Local(path) => path.push(name),
            Self::S3 { key, .. } | Self::Hdfs { key, .. } => {
                key.extend((!key.is_empty()).then_some('/'));
                key.push_str(name);
            }
        }
        Some(child)
    }

    /// What lies at a path with slashes below this folder.
    pub fn join(&self, path: &str) -> tributary_spi::Result<Self> {
        let joined = path
            .split('/')
            .try_fold(self.clone(), |folder, name| folder.child(name));
        joined.ok_or_else(|| {
            Error::not_supported(format!("'{path}' cannot be the name of a file or folder"))
        })
    }

    /// Whether `other` is this folder, or lies below it.
    pub fn holds(&self, other: &Self) -> bool {
        format!("{other}/").starts_with(&format!("{}/", self.to_string().trim_end_matches('/')))
    }

    pub fn name(&self) -> &str {
        self.path().rsplit('/').next().unwrap_or_default()
    }

    /// The path from `folder` down to here, with slashes between its parts.
    pub fn below(&self, folder: &Self) -> &str {
        self.path()
            .strip_prefix(folder.path())
            .unwrap_or_default()
            .trim_start_matches('/')
    }

    pub(super) fn path(&self) -> &str {
        match self {
            Self::Local(path) => path.to_str().unwrap_or_default(),
            Self::S3 { key, .. } | Self::Hdfs { key, .. } => key,
        }
    }
}

fn parse_key(key: &str) -> Result<String, &'static str> {
    let key = object_store::path::Path::parse(key);
    key.map(Into::into)
        .map_err(|_| "has an empty, '.' or '..' part")
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::S3 { bucket, key } => write!(f, "s3://{bucket}/{key}"),
            Self::Hdfs { name_node, key } => write!(f, "hdfs://{name_node}/{key}"),
        }
    }
}

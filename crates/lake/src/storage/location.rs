//! Where a file or folder is.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Location {
    /// An absolute path, which means the same on every node.
    Local(PathBuf),
    /// The key has no slash at either end.
    S3 { bucket: String, key: String },
}

impl Location {
    /// Reads a path, or a `file`, `s3` or `s3a` URL. The error does not repeat the text, in case a
    /// secret was written into it, and reads on from the name of what was given.
    pub fn parse(text: &str, base_dir: &Path) -> Result<Self, String> {
        let path = match text.split_once("://") {
            Some(("s3" | "s3a", rest)) => return Self::parse_s3(rest),
            _ if text.starts_with("file:/") => {
                let path = Url::parse(text)
                    .ok()
                    .and_then(|url| url.to_file_path().ok());
                path.ok_or("must have an absolute path and no host, as in file:///data")?
            }
            Some(_) => {
                return Err(
                    "must be a path, or a URL that starts with file://, s3:// or s3a://".to_owned(),
                );
            }
            None if text.is_empty() => return Err("is empty".to_owned()),
            None => base_dir.join(text),
        };
        let path =
            std::path::absolute(path).map_err(|error| format!("has no absolute form: {error}"))?;
        Ok(Self::Local(path.components().collect()))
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
        let key =
            object_store::path::Path::parse(key).map_err(|_| "has an empty, '.' or '..' part")?;
        Ok(Self::S3 {
            bucket: bucket.to_owned(),
            key: key.into(),
        })
    }

    /// What has this name directly in this folder; `None` for a name that would lead elsewhere.
    pub fn child(&self, name: &str) -> Option<Self> {
        if matches!(name, "" | "." | "..") || name.contains('/') {
            return None;
        }
        Some(match self {
            Self::Local(path) => Self::Local(path.join(name)),
            Self::S3 { bucket, key } if key.is_empty() => Self::S3 {
                bucket: bucket.clone(),
                key: name.to_owned(),
            },
            Self::S3 { bucket, key } => Self::S3 {
                bucket: bucket.clone(),
                key: format!("{key}/{name}"),
            },
        })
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

    fn path(&self) -> &str {
        match self {
            Self::Local(path) => path.to_str().unwrap_or_default(),
            Self::S3 { key, .. } => key,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::S3 { bucket, key } => write!(f, "s3://{bucket}/{key}"),
        }
    }
}

//! The audit log: one JSON object a line.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use chrono::{SecondsFormat, Utc};
use serde::Serialize;
use tributary_spi::{Error, Result};

const FORMAT: u32 = 1;

/// The file is opened for each event, so that it can be moved away at any time.
pub struct AuditLog(Option<PathBuf>);

#[derive(Serialize)]
struct Line<'a, T> {
    format: u32,
    time: String,
    event: &'a str,
    #[serde(flatten)]
    details: T,
}

impl AuditLog {
    pub fn new(path: Option<PathBuf>) -> Result<Self> {
        if let Some(path) = &path {
            let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
            folder.and_then(|()| open(path)).map_err(|error| {
                Error::configuration(format!("Cannot write {}: {error}", path.display()))
            })?;
        }
        Ok(Self(path))
    }

    pub fn record<T: Serialize>(&self, event: &str, details: impl FnOnce() -> T) {
        let Some(path) = &self.0 else { return };
        let write = || {
            let mut line = serde_json::to_vec(&Line {
                format: FORMAT,
                time: Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true),
                event,
                details: details(),
            })?;
            line.push(b'\n');
            open(path)?.write_all(&line)
        };
        if let Err(error) = write() {
            tracing::error!(event, %error, "cannot write the audit log");
        }
    }
}

fn open(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.create(true).append(true).mode(0o600).open(path)
}

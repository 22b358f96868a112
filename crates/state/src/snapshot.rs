//! The whole state at one point of the log, as JSON. A backup is the same. Everything here blocks.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use openraft::SnapshotMeta;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::command::Records;
use crate::{Error, Member, Result};

/// In the data folder. It holds all that a replica stores.
pub(crate) const RAFT_FOLDER: &str = "raft";
const FILE_NAME: &str = "snapshot.json";
/// Raise it with any change that an older reader would misread, to the layout or to a record.
const FORMAT_VERSION: u64 = 1;

#[derive(Default, Clone)]
pub(crate) struct Snapshot {
    pub meta: SnapshotMeta<u64, Member>,
    pub records: Records,
}

#[derive(Deserialize)]
struct Version {
    format: u64,
}

#[derive(Serialize, Deserialize)]
struct Sealed<'a> {
    format: u64,
    crc32: u32,
    #[serde(borrow)]
    body: &'a RawValue,
}

#[derive(Serialize, Deserialize)]
struct Body {
    meta: SnapshotMeta<u64, Member>,
    records: Vec<(String, String, Arc<str>)>,
}

impl Snapshot {
    pub fn encode(&self) -> Result<String> {
        let records = self.records.iter();
        let body = Body {
            meta: self.meta.clone(),
            records: records
                .map(|((kind, key), json)| (kind.clone(), key.clone(), Arc::clone(json)))
                .collect(),
        };
        let body = serde_json::value::to_raw_value(&body).map_err(Error::interrupted)?;
        serde_json::to_string(&Sealed {
            format: FORMAT_VERSION,
            crc32: crc32fast::hash(body.get().as_bytes()),
            body: &body,
        })
        .map_err(Error::interrupted)
    }

    /// Errors name `origin`.
    pub fn decode(bytes: &[u8], origin: &Path) -> Result<Self> {
        let damaged = |cause: String| Error::Damaged {
            path: origin.to_owned(),
            cause,
        };
        // The parser's own message may quote a record, and so a secret.
        let unreadable = |cause: serde_json::Error| {
            let (line, column) = (cause.line(), cause.column());
            damaged(format!("it is no snapshot, at {line}:{column}"))
        };
        let Version { format } = serde_json::from_slice(bytes).map_err(unreadable)?;
        if format > FORMAT_VERSION {
            return Err(Error::NewerFormat {
                path: origin.to_owned(),
                found: format,
                known: FORMAT_VERSION,
            });
        }
        let Sealed { crc32, body, .. } = serde_json::from_slice(bytes).map_err(unreadable)?;
        if crc32 != crc32fast::hash(body.get().as_bytes()) {
            return Err(damaged("its checksum is wrong".to_owned()));
        }
        let Body { meta, records } = serde_json::from_str(body.get()).map_err(unreadable)?;
        let records = records.into_iter();
        Ok(Self {
            meta,
            records: records
                .map(|(kind, key, json)| ((kind, key), json))
                .collect(),
        })
    }
}

pub(crate) struct SnapshotFile {
    folder: PathBuf,
    pub path: PathBuf,
}

impl SnapshotFile {
    pub fn in_dir(dir: &Path) -> Self {
        let folder = dir.join(RAFT_FOLDER);
        Self {
            path: folder.join(FILE_NAME),
            folder,
        }
    }

    pub fn belongs_to_a_server(&self) -> bool {
        self.folder.exists()
    }

    pub fn modified(&self) -> Option<SystemTime> {
        fs::metadata(&self.path).ok()?.modified().ok()
    }

    pub fn load(&self) -> Result<Option<Snapshot>> {
        match fs::read(&self.path) {
            Ok(bytes) => Snapshot::decode(&bytes, &self.path).map(Some),
            Err(cause) => match cause.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory => Ok(None),
                _ => Err(Error::storage("read", &self.path, cause)),
            },
        }
    }

    /// The file takes its name only when it is whole, so that a crash leaves no half of one.
    pub fn save(&self, encoded: &str) -> Result<()> {
        let draft = self.path.with_extension("draft");
        let write = || -> io::Result<()> {
            let mut file = File::create(&draft)?;
            file.write_all(encoded.as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, &self.path)?;
            File::open(&self.folder)?.sync_all()
        };
        write().map_err(|cause| Error::storage("write", &self.path, cause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As the first release wrote it. This must open for ever.
    const VERSION_1: &str = r#"{"format":1,"crc32":2307822972,"body":{"meta":{"last_log_id":{"leader_id":1,"index":2},"last_membership":{"log_id":{"leader_id":0,"index":0},"membership":{"configs":[[7]],"nodes":{"7":{"name":"one","http_uri":"http://one:8080/","grpc_uri":"http://one:8081/"}}}},"snapshot_id":"1-2"},"records":[["tag","a","\"a\""]]}}"#;

    fn decode(text: &str) -> Result<Snapshot> {
        Snapshot::decode(text.as_bytes(), Path::new("backup"))
    }

    #[test]
    fn version_1_is_read_and_written() {
        let snapshot = decode(VERSION_1).unwrap();
        assert_eq!(&*snapshot.records[&("tag".into(), "a".into())], "\"a\"");
        assert_eq!(snapshot.meta.last_log_id.unwrap().index, 2);
        assert_eq!(snapshot.encode().unwrap(), VERSION_1);
    }

    #[test]
    fn damage_and_a_newer_format_are_refused() {
        for damaged in [&VERSION_1.replace("tag", "tap"), &VERSION_1[..90], ""] {
            assert!(matches!(decode(damaged), Err(Error::Damaged { .. })));
        }
        let newer = decode(r#"{"format":2,"anything":[]}"#);
        assert!(matches!(newer, Err(Error::NewerFormat { found: 2, .. })));
    }
}

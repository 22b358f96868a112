//! The records in memory, and the order in which they and the file change.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::{Mutex, RwLock};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::task::spawn_blocking;

use crate::command::Records;
use crate::file::StateFile;
use crate::{Command, Error, Result};

pub trait Record: Serialize + DeserializeOwned {
    /// Names this type in the file, so it never changes.
    const KIND: &'static str;

    /// Unique among the records of its kind.
    fn key(&self) -> String;
}

/// Clones share one state.
#[derive(Debug, Clone)]
pub struct Store {
    records: Arc<RwLock<Records>>,
    /// Held until `records` agree with the file again. Reads never take it.
    disk: Option<Arc<Mutex<Disk>>>,
}

#[derive(Debug)]
struct Disk {
    file: StateFile,
    /// The file's time of change just before the last load.
    seen: Option<SystemTime>,
}

impl Store {
    /// A store that ends with the process.
    pub fn in_memory() -> Self {
        Self {
            records: Arc::default(),
            disk: None,
        }
    }

    /// Loads what is stored in a folder, and blocks meanwhile. Nothing is created before a write.
    pub fn open(dir: &Path) -> Result<Self> {
        let file = StateFile::in_dir(dir);
        let seen = file.modified();
        Ok(Self {
            records: Arc::new(RwLock::new(file.load()?)),
            disk: Some(Arc::new(Mutex::new(Disk { file, seen }))),
        })
    }

    pub fn get<R: Record>(&self, key: &str) -> Result<Option<R>> {
        self.json::<R>(key)
            .map(|json| serde_json::from_str(&json).map_err(invalid::<R>))
            .transpose()
    }

    /// Replaces any record of the same kind and key.
    pub async fn put<R: Record>(&self, record: &R) -> Result<()> {
        let command = Command::Put {
            kind: R::KIND.to_owned(),
            key: record.key(),
            json: serde_json::to_string(record).map_err(invalid::<R>)?,
        };
        self.apply(command).await
    }

    /// Writes nothing if there is no such record.
    pub async fn remove<R: Record>(&self, key: &str) -> Result<()> {
        if self.json::<R>(key).is_none() {
            return Ok(());
        }
        let command = Command::Remove {
            kind: R::KIND.to_owned(),
            key: key.to_owned(),
        };
        self.apply(command).await
    }

    /// Takes in what other processes have written. A file that is refused is reported once.
    pub async fn refresh(&self) -> Result<()> {
        let Some(disk) = self.disk.clone() else {
            return Ok(());
        };
        let records = Arc::clone(&self.records);
        let reload = move || -> Result<()> {
            let mut disk = disk.lock();
            let modified = disk.file.modified();
            if std::mem::replace(&mut disk.seen, modified) != modified {
                let loaded = disk.file.load()?;
                *records.write() = loaded;
            }
            Ok(())
        };
        spawn_blocking(reload).await?
    }

    /// Once begun, a write ends even if this future is dropped.
    async fn apply(&self, command: Command) -> Result<()> {
        let Some(disk) = self.disk.clone() else {
            command.apply(&mut self.records.write());
            return Ok(());
        };
        let records = Arc::clone(&self.records);
        let write = move || -> Result<()> {
            let disk = disk.lock();
            let mut stored = disk.file.write(&command)?;
            command.apply(&mut stored);
            *records.write() = stored;
            Ok(())
        };
        spawn_blocking(write).await?
    }

    fn json<R: Record>(&self, key: &str) -> Option<Arc<str>> {
        let name = (R::KIND.to_owned(), key.to_owned());
        self.records.read().get(&name).cloned()
    }
}

fn invalid<R: Record>(cause: serde_json::Error) -> Error {
    Error::InvalidRecord {
        kind: R::KIND,
        cause,
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde::Deserialize;
    use tempfile::tempdir;

    use super::*;
    use crate::file::{FILE_NAME, FORMAT, FORMAT_VERSION};

    #[derive(Serialize, Deserialize)]
    struct Note {
        title: String,
        text: String,
    }

    impl Record for Note {
        const KIND: &'static str = "note";

        fn key(&self) -> String {
            self.title.clone()
        }
    }

    #[derive(Serialize, Deserialize)]
    struct Tag(String);

    impl Record for Tag {
        const KIND: &'static str = "tag";

        fn key(&self) -> String {
            self.0.clone()
        }
    }

    async fn put(store: &Store, title: &str, text: &str) -> Result<()> {
        let (title, text) = (title.to_owned(), text.to_owned());
        store.put(&Note { title, text }).await
    }

    fn text(store: &Store, title: &str) -> Option<String> {
        store.get::<Note>(title).unwrap().map(|note| note.text)
    }

    /// Changes the file under an open store. Returns why both that and a new store refuse it.
    async fn refusal(change: impl FnOnce(&Path)) -> Error {
        let dir = tempdir().unwrap();
        let path = dir.path().join(FILE_NAME);
        let store = Store::open(dir.path()).unwrap();
        put(&store, "a", "original").await.unwrap();
        change(&path);
        let changed = fs::read(&path).unwrap();

        assert!(put(&store, "a", "later").await.is_err());
        assert_eq!(text(&store, "a").as_deref(), Some("original"));
        let error = Store::open(dir.path()).unwrap_err();
        assert!(fs::read(&path).unwrap() == changed);
        error
    }

    #[tokio::test]
    async fn kinds_keep_their_keys_apart() {
        let store = Store::in_memory();
        put(&store, "a", "one").await.unwrap();
        store.put(&Tag("a".to_owned())).await.unwrap();
        store.remove::<Tag>("a").await.unwrap();
        assert!(store.get::<Tag>("a").unwrap().is_none());
        assert_eq!(text(&store, "a").as_deref(), Some("one"));
    }

    #[tokio::test]
    async fn writes_outlive_the_store() {
        let dir = tempdir().unwrap();
        let store = Store::open(dir.path()).unwrap();
        for (title, text) in [("a", "one"), ("b", "two"), ("a", "three")] {
            put(&store, title, text).await.unwrap();
        }
        store.remove::<Note>("b").await.unwrap();
        let reopened = Store::open(dir.path()).unwrap();
        assert_eq!(text(&reopened, "a").as_deref(), Some("three"));
        assert_eq!(text(&reopened, "b"), None);
    }

    #[tokio::test]
    async fn nothing_is_created_before_the_first_write() {
        let parent = tempdir().unwrap();
        let dir = parent.path().join("var");
        let store = Store::open(&dir).unwrap();
        store.remove::<Note>("a").await.unwrap();
        store.refresh().await.unwrap();
        assert!(!dir.exists());
        put(&store, "a", "one").await.unwrap();
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
    }

    #[tokio::test]
    async fn stores_on_one_folder_lose_none_of_each_others_writes() {
        let dir = tempdir().unwrap();
        let [one, other, reader] = [(); 3].map(|()| Store::open(dir.path()).unwrap());
        let (first, second) = tokio::join!(put(&one, "a", "one"), put(&other, "b", "two"));
        first.and(second).unwrap();
        reader.refresh().await.unwrap();
        assert_eq!(text(&reader, "a").as_deref(), Some("one"));
        assert_eq!(text(&reader, "b").as_deref(), Some("two"));
    }

    #[tokio::test]
    async fn a_file_that_its_writer_never_closed_is_read() {
        let (dir, crashed) = (tempdir().unwrap(), tempdir().unwrap());
        let store = Store::open(dir.path()).unwrap();
        put(&store, "a", "one").await.unwrap();
        let path = dir.path().join(FILE_NAME);
        let _writer = redb::Database::open(&path).unwrap();
        fs::copy(&path, crashed.path().join(FILE_NAME)).unwrap();
        let recovered = Store::open(crashed.path()).unwrap();
        assert_eq!(text(&recovered, "a").as_deref(), Some("one"));
    }

    #[tokio::test]
    async fn a_newer_format_is_refused_and_left_alone() {
        let error = refusal(|path| {
            let database = redb::Database::open(path).unwrap();
            let transaction = database.begin_write().unwrap();
            let mut format = transaction.open_table(FORMAT).unwrap();
            format.insert((), FORMAT_VERSION + 1).unwrap();
            drop(format);
            transaction.commit().unwrap();
        });
        assert!(matches!(error.await, Error::NewerFormat { .. }));
    }

    #[tokio::test]
    async fn a_damaged_file_is_refused_and_left_alone() {
        let damages: [fn(&mut Vec<u8>); 4] = [
            |bytes| bytes.clear(),
            |bytes| bytes.truncate(5000),
            |bytes| bytes.fill(b'x'),
            |bytes| {
                while let Some(at) = bytes.windows(8).position(|word| word == b"original") {
                    bytes[at] = b'O';
                }
            },
        ];
        for damage in damages {
            let error = refusal(|path| {
                let mut bytes = fs::read(path).unwrap();
                damage(&mut bytes);
                fs::write(path, bytes).unwrap();
            });
            assert!(matches!(error.await, Error::Damaged { .. }));
        }
    }
}

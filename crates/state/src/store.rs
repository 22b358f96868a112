//! Typed records, read from memory and written through a group or to a folder.

use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::task::spawn_blocking;
use tributary_spi::TableName;

use crate::command::{Command, Expect, Proposal};
use crate::folder::Folder;
use crate::memory::Memory;
use crate::{Error, Replica, Result};

pub trait Record: Serialize + DeserializeOwned {
    /// Names this type in the files, so it never changes.
    const KIND: &'static str;

    /// Unique among the records of its kind.
    fn key(&self) -> String;
}

/// Joins names with dots, each in quotes since it may hold one. Stored keys are made so.
pub fn key_of_names(names: &[&str]) -> String {
    let quoted = |name: &&str| format!("\"{}\"", name.replace('"', "\"\""));
    names.iter().map(quoted).collect::<Vec<_>>().join(".")
}

/// Ends in a dot, so that the key of a catalog or a schema begins those of what it holds.
pub fn nested_key(names: &[&str]) -> String {
    key_of_names(names) + "."
}

pub fn key_of_table(catalog: &str, name: &TableName) -> String {
    key_of_names(&[catalog, &name.schema, &name.table])
}

/// Clones share one state. Once begun, a write may end even if its future is dropped.
#[derive(Clone)]
pub struct Store {
    memory: Arc<Memory>,
    keeper: Keeper,
}

#[derive(Clone)]
enum Keeper {
    Nobody,
    Folder(Arc<Folder>),
    Group(Arc<Replica>),
}

impl Store {
    /// A store that ends with the process.
    pub fn in_memory() -> Self {
        Self {
            memory: Arc::default(),
            keeper: Keeper::Nobody,
        }
    }

    /// For a process that is no server. Loads what is stored in a folder, and blocks meanwhile.
    /// Nothing is created before a write.
    pub fn open(dir: &Path) -> Result<Self> {
        let memory = Arc::<Memory>::default();
        let folder = Folder::open(dir, Arc::clone(&memory))?;
        Ok(Self {
            memory,
            keeper: Keeper::Folder(Arc::new(folder)),
        })
    }

    pub fn replicated(replica: Arc<Replica>) -> Self {
        Self {
            memory: replica.memory(),
            keeper: Keeper::Group(replica),
        }
    }

    pub fn replica(&self) -> Option<&Arc<Replica>> {
        match &self.keeper {
            Keeper::Group(replica) => Some(replica),
            _ => None,
        }
    }

    /// Differs after any change.
    pub fn revision(&self) -> u64 {
        self.memory.revision()
    }

    /// Differs after any change but one to a record of these kinds.
    pub fn revision_without(&self, kinds: &[&str]) -> u64 {
        self.memory.revision_without(kinds)
    }

    pub fn get<R: Record>(&self, key: &str) -> Result<Option<R>> {
        let json = self.memory.get(R::KIND, key);
        json.map(|json| decode(&json)).transpose()
    }

    pub fn all<R: Record>(&self) -> Vec<R> {
        self.under("")
    }

    /// Those whose keys begin so, in order. One that is not valid is reported and left out.
    pub fn under<R: Record>(&self, prefix: &str) -> Vec<R> {
        let readable = |json: Arc<str>| {
            decode(&json)
                .inspect_err(|error| tracing::warn!(%error, "ignoring a stored record"))
                .ok()
        };
        let of_kind = self.memory.of_kind(R::KIND, prefix);
        of_kind.into_iter().filter_map(readable).collect()
    }

    /// Replaces any record of the same kind and key.
    pub async fn put<R: Record>(&self, record: &R) -> Result<()> {
        let command = Command::put(record, Expect::Anything)?;
        self.write(command).await.map(drop)
    }

    /// Returns false, and changes nothing, if the key is taken.
    pub async fn insert<R: Record>(&self, record: &R) -> Result<bool> {
        self.write(Command::put(record, Expect::Absent)?).await
    }

    /// Returns false, and changes nothing, if there is no record to replace.
    pub async fn update<R: Record>(&self, record: &R) -> Result<bool> {
        self.write(Command::put(record, Expect::Present)?).await
    }

    /// Returns false, and changes nothing, unless the record that it would replace `is_expected`.
    pub async fn replace<R: Record>(
        &self,
        record: &R,
        is_expected: impl FnOnce(R) -> bool,
    ) -> Result<bool> {
        let Some(json) = self.memory.get(R::KIND, &record.key()) else {
            return Ok(false);
        };
        Ok(is_expected(decode(&json)?)
            && self
                .write(Command::put(record, Expect::Exactly(json))?)
                .await?)
    }

    /// Returns whether there was such a record.
    pub async fn delete<R: Record>(&self, key: &str) -> Result<bool> {
        self.write(Command::remove::<R>(key, Expect::Present)).await
    }

    /// As [`Self::delete`], but writes nothing if this process knows of no such record.
    pub async fn remove<R: Record>(&self, key: &str) -> Result<()> {
        if self.memory.get(R::KIND, key).is_some() {
            self.write(Command::remove::<R>(key, Expect::Anything))
                .await?;
        }
        Ok(())
    }

    /// Waits until reads show every change that any member had acknowledged before this call.
    /// Returns false if there is no quorum to say so; reads then show the last known state.
    pub async fn catch_up(&self) -> bool {
        match self.replica() {
            Some(replica) => replica.catch_up().await,
            None => true,
        }
    }

    /// Takes in what other processes have written to the folder. A file that is refused is
    /// reported once.
    pub async fn refresh(&self) -> Result<()> {
        match self.keeper.clone() {
            Keeper::Folder(folder) => spawn_blocking(move || folder.refresh()).await?,
            _ => Ok(()),
        }
    }

    async fn write(&self, command: Command) -> Result<bool> {
        match self.keeper.clone() {
            Keeper::Nobody => Ok(self.memory.apply(vec![command])),
            Keeper::Folder(folder) => spawn_blocking(move || folder.write(command)).await?,
            Keeper::Group(replica) => replica.write(Proposal::of(vec![command])).await,
        }
    }
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Store at revision {}", self.revision())
    }
}

fn decode<R: Record>(json: &str) -> Result<R> {
    serde_json::from_str(json).map_err(Error::invalid::<R>)
}

#[cfg(test)]
pub(crate) mod tests {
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
    pub(crate) struct Tag(pub String);

    #[tokio::test]
    async fn a_revision_can_leave_a_kind_out() {
        let store = Store::in_memory();
        let revisions = || [Tag::KIND, Note::KIND].map(|kind| store.revision_without(&[kind]));
        let [without_tags, without_notes] = revisions();
        store.put(&Tag("a".to_owned())).await.unwrap();
        assert_eq!(revisions()[0], without_tags);
        assert_ne!(revisions()[1], without_notes);
    }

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

    #[test]
    fn a_key_quotes_each_name() {
        assert_eq!(key_of_names(&["a.b", "c\"d"]), r#""a.b"."c""d""#);
    }

    #[tokio::test]
    async fn conditional_writes_see_what_another_process_wrote() {
        let dir = tempdir().unwrap();
        let [one, other] = [(); 2].map(|()| Store::open(dir.path()).unwrap());
        let tag = Tag("a".to_owned());
        assert!(!one.update(&tag).await.unwrap());
        assert!(one.insert(&tag).await.unwrap());
        assert!(!other.insert(&tag).await.unwrap());
        assert!(other.delete::<Tag>("a").await.unwrap());
        assert!(!one.delete::<Tag>("a").await.unwrap());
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

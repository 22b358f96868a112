//! From names to folders and files.

use std::collections::BTreeSet;
use std::path::Path;

use futures::future::OptionFuture;
use tributary_lake::{Entry, FileEntry, Format, Location, Storage};
use tributary_spi::{Error, ErrorCode, Result, TableName};

/// A table's file or folder, and the files that it now has.
pub struct Listing {
    pub location: Location,
    pub files: Vec<FileEntry>,
}

impl Listing {
    pub async fn at(storage: &Storage, location: &Location) -> Result<Option<Self>> {
        OptionFuture::from(
            storage
                .entry(location)
                .await?
                .map(|entry| Self::of(storage, entry)),
        )
        .await
        .transpose()
    }

    async fn of(storage: &Storage, entry: Entry) -> Result<Self> {
        let location = entry.location().clone();
        let files = match entry {
            Entry::Folder(_) => storage.walk(&location).await?,
            Entry::File(file) => Vec::from_iter((file.size > 0).then_some(file)),
        };
        Ok(Self { location, files })
    }
}

pub async fn at_path(storage: &Storage, path: &str) -> Result<Option<Listing>> {
    let location = Location::parse(path, Path::new("")).map_err(|problem| {
        Error::new(
            ErrorCode::TableNotFound,
            format!("A table's path {problem}"),
        )
    })?;
    Listing::at(storage, &location).await
}

pub struct Root<'a> {
    pub storage: &'a Storage,
    pub location: &'a Location,
}

impl Root<'_> {
    pub async fn schemas(&self) -> Result<Vec<String>> {
        Ok(names(&self.storage.list(self.location).await?, schema_name))
    }

    pub async fn tables(&self, schema: &str) -> Result<Vec<String>> {
        let Some(folder) = self.schema(schema).await? else {
            return Ok(Vec::new());
        };
        Ok(names(
            &self.storage.list(folder.location()).await?,
            table_name,
        ))
    }

    pub async fn table(&self, name: &TableName) -> Result<Option<Listing>> {
        // Most folders are named in lower case, so all three levels are asked for at once on that
        // guess. An answer is used only once the level above has confirmed the guess.
        let guessed_schema = self.location.child(&name.schema);
        let guessed_table = guessed_schema
            .as_ref()
            .and_then(|schema| schema.child(&name.table));
        let (schema, entries, files) = futures::join!(
            self.schema(&name.schema),
            OptionFuture::from(
                guessed_schema
                    .as_ref()
                    .map(|folder| self.storage.list(folder))
            ),
            OptionFuture::from(
                guessed_table
                    .as_ref()
                    .map(|folder| self.storage.walk(folder))
            ),
        );
        let Some(schema) = schema? else {
            return Ok(None);
        };
        let entries = match entries.filter(|_| guessed_schema.as_ref() == Some(schema.location())) {
            Some(entries) => entries?,
            None => self.storage.list(schema.location()).await?,
        };
        match (find(entries, &name.table, table_name)?, files) {
            (None, _) => Ok(None),
            (Some(Entry::Folder(location)), Some(files))
                if guessed_table.as_ref() == Some(&location) =>
            {
                Ok(Some(Listing {
                    location,
                    files: files?,
                }))
            }
            (Some(entry), _) => Listing::of(self.storage, entry).await.map(Some),
        }
    }

    async fn schema(&self, name: &str) -> Result<Option<Entry>> {
        find(self.storage.list(self.location).await?, name, schema_name)
    }
}

/// The name under which an entry is seen, if it is a schema or a table.
type Naming = fn(&Entry) -> Option<String>;

fn schema_name(entry: &Entry) -> Option<String> {
    matches!(entry, Entry::Folder(_)).then(|| entry.location().name().to_lowercase())
}

fn table_name(entry: &Entry) -> Option<String> {
    match entry {
        Entry::Folder(location) => Some(location.name().to_lowercase()),
        Entry::File(file) => {
            Format::of_name(file.location.name()).map(|(stem, _)| stem.to_lowercase())
        }
    }
}

fn names(entries: &[Entry], naming: Naming) -> Vec<String> {
    entries
        .iter()
        .filter_map(naming)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

fn find(mut entries: Vec<Entry>, name: &str, naming: Naming) -> Result<Option<Entry>> {
    let name = name.to_lowercase();
    entries.retain(|entry| naming(entry).as_ref() == Some(&name));
    entries.sort_by(|a, b| a.location().cmp(b.location()));
    if let [one, other, ..] = entries.as_slice() {
        let message = format!(
            "The name '{name}' fits both {} and {}. Rename one of them",
            one.location(),
            other.location()
        );
        return Err(Error::new(ErrorCode::AmbiguousName, message));
    }
    Ok(entries.pop())
}

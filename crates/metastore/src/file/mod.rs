//! A metastore that is only files, laid out as Trino's `hive.metastore=file`.
//!
//! A schema is `.NAME.trinoSchema` beside its folder. A table or a partition is a `.trinoSchema`
//! in its own folder, which also has its data unless that is external.

mod documents;

use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tributary_lake::{CONCURRENT_REQUESTS, Entry, Lake, Location, Storage};
use tributary_spi::{Error, ErrorCode, Result, TableName};

use self::documents::{DatabaseDocument, Document, WRITER_VERSION};
use crate::{HiveTable, Metastore, Parameters, Partition, partition_name, partition_values};

const DOCUMENT: &str = ".trinoSchema";
const PERMISSIONS: &str = ".trinoPermissions";

#[derive(Debug)]
pub struct FileMetastore {
    lake: Arc<Lake>,
    root: Location,
}

impl FileMetastore {
    pub fn new(lake: Arc<Lake>, root: Location) -> Self {
        Self { lake, root }
    }

    fn storage(&self) -> &Storage {
        self.lake.storage()
    }

    fn database_document(&self, name: &str) -> Result<Location> {
        child(&self.root, name).and_then(|_| child(&self.root, &format!(".{name}{DOCUMENT}")))
    }

    fn folder(&self, table: &TableName) -> Result<Location> {
        child(&child(&self.root, &table.schema)?, &table.table)
    }

    fn partition_folder(&self, table: &HiveTable, values: &[String]) -> Result<Location> {
        self.folder(&table.name)?
            .join(&partition_name(&table.partition_keys, values))
    }

    async fn read<T: DeserializeOwned>(&self, file: &Location) -> Result<Option<T>> {
        let parsed = self
            .storage()
            .get(file)
            .await?
            .map(|json| serde_json::from_slice(&json));
        parsed.transpose().map_err(|error| {
            Error::new(
                ErrorCode::HiveMetastoreError,
                format!("Cannot read {file}: {error}"),
            )
        })
    }

    /// Returns whether the file was not there yet.
    async fn create(&self, file: &Location, document: &impl Serialize) -> Result<bool> {
        self.storage().put_new(file, json(document)?.into()).await
    }

    async fn change(
        &self,
        folder: &Location,
        change: impl FnOnce(&mut Document),
    ) -> Result<Option<()>> {
        let file = folder.join(DOCUMENT)?;
        let Some(mut document) = self.read(&file).await? else {
            return Ok(None);
        };
        change(&mut document);
        self.storage()
            .put(&file, json(&document)?.into())
            .await
            .map(Some)
    }

    async fn folders_in(&self, folder: &Location) -> Result<Vec<Location>> {
        let entries = self.storage().list_all(folder).await?.into_iter().flatten();
        Ok(entries
            .filter(|it| matches!(it, Entry::Folder(_)))
            .map(|it| it.location().clone())
            .collect())
    }

    async fn with_documents(&self, folders: Vec<Location>) -> Result<Vec<Location>> {
        let check = async |folder: Location| {
            let entry = self.storage().entry(&folder.join(DOCUMENT)?).await?;
            Ok(entry.and_then(Entry::into_file).map(|_| folder))
        };
        found(folders.into_iter().map(check).collect()).await
    }
}

fn json(document: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec_pretty(document).map_err(Error::internal)
}

/// A name with a dot before it could be that of a document.
fn child(folder: &Location, name: &str) -> Result<Location> {
    let child = folder
        .child(name)
        .filter(|_| !name.starts_with('.') || name.ends_with(DOCUMENT));
    child.ok_or_else(|| {
        Error::not_supported(format!(
            "'{name}' cannot be a name here, since it is also that of a folder"
        ))
    })
}

async fn found<T>(lookups: Vec<impl Future<Output = Result<Option<T>>>>) -> Result<Vec<T>> {
    let results: Vec<_> = stream::iter(lookups)
        .buffered(CONCURRENT_REQUESTS)
        .try_collect()
        .await?;
    Ok(results.into_iter().flatten().collect())
}

#[async_trait]
impl Metastore for FileMetastore {
    async fn databases(&self) -> Result<Vec<String>> {
        let entries = self
            .storage()
            .list_all(&self.root)
            .await?
            .unwrap_or_default();
        let names = entries.iter().filter_map(|it| {
            it.location()
                .name()
                .strip_prefix('.')?
                .strip_suffix(DOCUMENT)
        });
        Ok(names.map(str::to_owned).collect())
    }

    async fn database_location(&self, name: &str) -> Result<String> {
        let document: Option<DatabaseDocument> = self.read(&self.database_document(name)?).await?;
        document
            .ok_or_else(|| Error::no_schema(name))
            .and(child(&self.root, name))
            .map(|it| it.uri())
    }

    async fn create_database(
        &self,
        name: &str,
        location: Option<&Location>,
        owner: &str,
    ) -> Result<()> {
        let folder = child(&self.root, name)?;
        if location.is_some_and(|it| *it != folder) {
            return Err(Error::not_supported(format!(
                "With a file metastore, the location of this schema can only be {folder}"
            )));
        }
        let document = DatabaseDocument {
            writer_version: Some(WRITER_VERSION.to_owned()),
            owner_name: Some(owner.to_owned()),
            owner_type: Some("USER".to_owned()),
            parameters: Parameters::new(),
        };
        self.storage().make_folder(&folder).await?;
        let is_new = self
            .create(&self.database_document(name)?, &document)
            .await?;
        is_new
            .then_some(())
            .ok_or_else(|| Error::schema_exists(name))
    }

    async fn drop_database(&self, name: &str) -> Result<()> {
        self.storage()
            .delete_file(&self.database_document(name)?)
            .await
    }

    async fn table_names(&self, database: &str) -> Result<Vec<String>> {
        let Ok(folder) = child(&self.root, database) else {
            return Ok(Vec::new());
        };
        let folders = self.with_documents(self.folders_in(&folder).await?).await?;
        Ok(folders.iter().map(|it| it.name().to_owned()).collect())
    }

    async fn tables(&self, database: &str) -> Result<Vec<HiveTable>> {
        let names = self.table_names(database).await?.into_iter();
        let names: Vec<_> = names.map(|name| TableName::new(database, name)).collect();
        found(names.iter().map(|name| self.table(name)).collect()).await
    }

    async fn table(&self, name: &TableName) -> Result<Option<HiveTable>> {
        let Ok(folder) = self.folder(name) else {
            return Ok(None);
        };
        let document: Option<Document> = self.read(&folder.join(DOCUMENT)?).await?;
        Ok(document.map(|it| it.into_table(name.clone(), &folder)))
    }

    async fn create_table(&self, table: &HiveTable) -> Result<()> {
        let (schema, folder) = (&table.name.schema, self.folder(&table.name)?);
        if table.kind == HiveTable::EXTERNAL
            && folder.holds(&Location::in_metadata(&table.storage.location)?)
        {
            return Err(Error::not_supported(format!(
                "An external table cannot be in {folder}, which is for its metadata"
            )));
        }
        let database: Option<DatabaseDocument> =
            self.read(&self.database_document(schema)?).await?;
        let mut document = Document::default();
        // So that the Trino which made the schema can read the table.
        document.writer_version = database
            .ok_or_else(|| Error::no_schema(schema))?
            .writer_version;
        document.set_table(table);
        let is_new = self.create(&folder.join(DOCUMENT)?, &document).await?;
        is_new.then_some(()).ok_or_else(|| table.name_is_taken())
    }

    async fn replace_table(&self, name: &TableName, table: &HiveTable) -> Result<()> {
        let (folder, new_folder) = (self.folder(name)?, self.folder(&table.name)?);
        match folder {
            _ if folder == new_folder => self
                .change(&folder, |it| it.set_table(table))
                .await?
                .ok_or_else(|| Error::no_table(name)),
            Location::S3 { .. } => Err(Error::not_supported(
                "Renaming a table is not supported with a file metastore on S3",
            )),
            _ => self.storage().rename(&folder, &new_folder).await,
        }
    }

    async fn drop_table(&self, table: &HiveTable) -> Result<()> {
        let folder = self.folder(&table.name)?;
        self.storage().delete_file(&folder.join(DOCUMENT)?).await?;
        if table.is_managed() {
            return self.storage().delete_folder(&folder).await;
        }
        // A folder of that name may have been there before, with someone's files.
        let partitions = self.partition_names(table, &[]).await?;
        let documents = partitions
            .iter()
            .map(|name| folder.join(name)?.join(DOCUMENT));
        self.storage()
            .delete(&documents.collect::<Result<Vec<_>>>()?)
            .await?;
        self.storage()
            .delete_folder(&folder.join(PERMISSIONS)?)
            .await?;
        self.storage().delete_empty_folder(&folder).await
    }

    async fn partition_names(
        &self,
        table: &HiveTable,
        values: &[Option<String>],
    ) -> Result<Vec<String>> {
        let root = self.folder(&table.name)?;
        let mut folders = vec![root.clone()];
        for (depth, key) in table.partition_keys.chunks(1).enumerate() {
            let wanted = values.get(depth).and_then(Option::as_ref);
            let below = async |folder: Location| self.folders_in(&folder).await.map(Some);
            folders = found(folders.into_iter().map(below).collect())
                .await?
                .concat();
            folders.retain(|it| {
                partition_values(key, it.name())
                    .is_some_and(|found| wanted.is_none_or(|it| found.contains(it)))
            });
        }
        let folders = self.with_documents(folders).await?;
        Ok(folders
            .iter()
            .map(|it| it.below(&root).to_owned())
            .collect())
    }

    async fn partitions(&self, table: &HiveTable, names: &[String]) -> Result<Vec<Partition>> {
        let mut lookups = Vec::new();
        for name in names {
            lookups.push(async move {
                let folder = self.folder(&table.name)?.join(name)?;
                let document: Option<Document> = self.read(&folder.join(DOCUMENT)?).await?;
                let values = partition_values(&table.partition_keys, name);
                Ok(document
                    .zip(values)
                    .map(|(it, values)| it.into_partition(table, values, &folder)))
            });
        }
        found(lookups).await
    }

    async fn add_partitions(&self, table: &HiveTable, partitions: &[Partition]) -> Result<()> {
        let mut additions = Vec::new();
        for partition in partitions {
            additions.push(async move {
                let (folder, mut document) = (
                    self.partition_folder(table, &partition.values)?,
                    Document::default(),
                );
                document.set_partition(table, partition, &folder);
                self.create(&folder.join(DOCUMENT)?, &document)
                    .await
                    .map(Some)
            });
        }
        found(additions).await.map(drop)
    }

    async fn replace_partition(&self, table: &HiveTable, partition: &Partition) -> Result<()> {
        let folder = self.partition_folder(table, &partition.values)?;
        self.change(&folder, |it| it.set_partition(table, partition, &folder))
            .await
            .map(drop)
    }

    async fn drop_partition(&self, table: &HiveTable, values: &[String]) -> Result<()> {
        let folder = self.partition_folder(table, values)?;
        self.storage().delete_file(&folder.join(DOCUMENT)?).await?;
        self.storage().delete_empty_folder(&folder).await
    }
}

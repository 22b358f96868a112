//! The catalog in a Hive Metastore.

use async_trait::async_trait;
use iceberg::spec::TableMetadataBuildResult;
use tributary_lake::Location;
use tributary_metastore::{Descriptor, HiveColumn, HiveTable, Metastore, ThriftMetastore};
use tributary_spi::{Error, ErrorCode, Result, TableName};

use super::{Catalog, Draft};
use crate::metadata::{Metadata, MetadataFiles};
use crate::{invalid_metadata, types};

const METADATA: &str = "metadata_location";

#[derive(Debug)]
pub struct HiveCatalog {
    pub metastore: ThriftMetastore,
    pub files: MetadataFiles,
}

impl HiveCatalog {
    async fn find(&self, name: &TableName) -> Result<Option<HiveTable>> {
        match self.metastore.table(name).await? {
            Some(record) if !record.is_iceberg() => Err(Error::not_supported(format!(
                "Not an Iceberg table: {name}"
            ))),
            record => Ok(record),
        }
    }

    async fn record(&self, name: &TableName) -> Result<HiveTable> {
        self.find(name).await?.ok_or_else(|| Error::no_table(name))
    }

    /// The server may report an error after it has made a change, as when a listener fails.
    async fn confirmed(&self, name: &TableName, file: &str, outcome: Result<()>) -> Result<()> {
        let Err(error) = outcome else { return Ok(()) };
        match self.metastore.table(name).await {
            Ok(Some(record)) if record.parameters.get(METADATA).is_some_and(|it| it == file) => {
                Ok(())
            }
            Ok(_) => Err(error),
            Err(_) => Err(Error {
                code: ErrorCode::OutcomeUnknown,
                ..error.context("The change may have been made")
            }),
        }
    }

    async fn create(
        &self,
        name: &TableName,
        file: String,
        table: &Metadata,
        user: &str,
    ) -> Result<bool> {
        let parameters = [
            ("EXTERNAL", "TRUE"),
            ("table_type", "ICEBERG"),
            (METADATA, &file),
        ];
        let record = HiveTable {
            name: name.clone(),
            owner: Some(user.to_owned()),
            kind: HiveTable::EXTERNAL.to_owned(),
            storage: Descriptor {
                columns: columns(table),
                location: table.location().to_owned(),
                serde: "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe".to_owned(),
                input_format: "org.apache.hadoop.mapred.FileInputFormat".to_owned(),
                output_format: "org.apache.hadoop.mapred.FileOutputFormat".to_owned(),
                ..Descriptor::default()
            },
            partition_keys: Vec::new(),
            parameters: parameters
                .map(|(key, value)| (key.to_owned(), value.to_owned()))
                .into(),
            view_text: None,
        };
        match self
            .confirmed(name, &file, self.metastore.create_table(&record).await)
            .await
        {
            Err(error) if error.code == ErrorCode::TableAlreadyExists => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    async fn swap(
        &self,
        name: &TableName,
        old: &str,
        new: String,
        table: &Metadata,
    ) -> Result<bool> {
        let mut record = self.record(name).await?;
        if record
            .parameters
            .insert(METADATA.to_owned(), new.clone())
            .as_deref()
            != Some(old)
        {
            return Ok(false);
        }
        record
            .parameters
            .insert("previous_metadata_location".to_owned(), old.to_owned());
        let listed = std::mem::replace(&mut record.storage.columns, columns(table));
        match self
            .confirmed(
                name,
                &new,
                self.metastore.replace_table(name, &record).await,
            )
            .await
        {
            // The server may hold the columns, which are only for show, to Hive's rules for changes.
            Err(error)
                if error.code != ErrorCode::OutcomeUnknown && listed != record.storage.columns =>
            {
                record.storage.columns = listed;
                self.confirmed(
                    name,
                    &new,
                    self.metastore.replace_table(name, &record).await,
                )
                .await?;
            }
            outcome => outcome?,
        }
        Ok(true)
    }
}

fn columns(table: &Metadata) -> Vec<HiveColumn> {
    let fields = table.current_schema().as_struct().fields().iter();
    fields
        .map(|it| HiveColumn {
            name: it.name.to_lowercase(),
            ty: types::hive_name(it),
            comment: None,
        })
        .collect()
}

#[async_trait]
impl Catalog for HiveCatalog {
    fn keeps_letter_case(&self) -> bool {
        false
    }

    async fn schemas(&self) -> Result<Vec<String>> {
        self.metastore.databases().await
    }

    async fn create_schema(
        &self,
        name: &str,
        location: Option<&Location>,
        user: &str,
    ) -> Result<()> {
        self.metastore.create_database(name, location, user).await
    }

    async fn drop_schema(&self, name: &str) -> Result<()> {
        self.metastore.drop_database(name).await
    }

    async fn tables(&self, schema: &str) -> Result<Vec<String>> {
        let records = self.metastore.tables(schema).await?.into_iter();
        Ok(records
            .filter(HiveTable::is_iceberg)
            .map(|it| it.name.table)
            .collect())
    }

    async fn load(&self, name: &TableName) -> Result<Option<Metadata>> {
        let Some(record) = self.find(name).await? else {
            return Ok(None);
        };
        let file = record.parameters.get(METADATA);
        let file =
            file.ok_or_else(|| invalid_metadata(format_args!("Table '{name}' has no {METADATA}")))?;
        self.files.metadata(file).await.map(Some)
    }

    async fn stage(&self, name: &TableName, draft: Draft) -> Result<Metadata> {
        draft.in_schema(&self.metastore.database_location(&name.schema).await?)
    }

    async fn commit(
        &self,
        name: &TableName,
        base: &Metadata,
        next: TableMetadataBuildResult,
        user: &str,
    ) -> Result<bool> {
        let swap = |file, table: Metadata| async move {
            match &base.file {
                None => self.create(name, file, &table, user).await,
                Some(old) => {
                    self.metastore
                        .with_lock(name, self.swap(name, old, file, &table))
                        .await
                }
            }
        };
        self.files.commit(base, next, swap).await
    }

    async fn rename(&self, from: &TableName, to: &TableName) -> Result<()> {
        let rename = async {
            let record = HiveTable {
                name: to.clone(),
                ..self.record(from).await?
            };
            self.metastore.replace_table(from, &record).await
        };
        self.metastore.with_lock(from, rename).await
    }

    async fn drop_table(&self, name: &TableName, with_files: bool) -> Result<bool> {
        let record = HiveTable {
            kind: HiveTable::EXTERNAL.to_owned(),
            ..self.record(name).await?
        };
        self.metastore.drop_table(&record).await?;
        Ok(with_files)
    }
}

//! Begins a write: decides what its files will be like.

mod staging;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::datatypes::{DataType, Field, Schema};
use serde::{Deserialize, Serialize};
use tributary_lake::{Codec, Encoding, FileSettings, Location};
use tributary_metastore::HiveTable;
use tributary_spi::{
    Column, Error, ErrorCode, Grouping, Result, Session, SortKey, SqlType, WriteLayout, WriteTarget,
};

use crate::Hive;
use crate::buckets::Hashing;
use crate::format::FileLayout;
use crate::journal::{Journal, new_write_id};
use crate::table::{Content, TableHandle, spark_provider};
use crate::types::hive_type;

#[derive(Debug, Serialize, Deserialize)]
pub struct Write {
    pub id: String,
    pub record: HiveTable,
    pub mode: Mode,
    /// With the partition keys last.
    columns: Vec<Column>,
    encoding: Encoding,
    codec: Codec,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    Create,
    Append,
    /// Fails on a partition that exists.
    AddPartitions,
    Overwrite,
    Replace(Vec<Location>),
}

/// One staged file.
#[derive(Debug, Serialize, Deserialize)]
pub struct Fragment {
    pub partition: Vec<String>,
    pub file: Location,
}

impl Hive {
    pub async fn start_write(&self, session: &Session, target: WriteTarget) -> Result<Write> {
        self.config.allow("write")?;
        let (record, mode) = match target {
            WriteTarget::NewTable {
                name,
                columns,
                comment,
                properties,
            } => {
                let record = self
                    .new_record(session, name, &columns, comment, properties)
                    .await?;
                self.check_vacant(&record).await?;
                (record, Mode::Create)
            }
            WriteTarget::Existing(table) => match self.config.existing_partitions.value(session) {
                "OVERWRITE" => (TableHandle::changeable(&table)?, Mode::Overwrite),
                "ERROR" => (TableHandle::changeable(&table)?, Mode::AddPartitions),
                _ => (TableHandle::changeable(&table)?, Mode::Append),
            },
            WriteTarget::Overwrite(table) => (TableHandle::changeable(&table)?, Mode::Overwrite),
            WriteTarget::Rewrite(table) => {
                let TableHandle {
                    record,
                    content: Content::Files(listing),
                } = TableHandle::of(&table)?
                else {
                    return Err(Error::internal("A rewrite names no files"));
                };
                let files = listing.into_iter().flat_map(|(_, files)| files);
                (
                    record,
                    Mode::Replace(files.map(|file| file.location).collect()),
                )
            }
            other => return Err(tributary_spi::refuse(other.ability())),
        };
        let mode = match mode {
            Mode::Append | Mode::Overwrite if self.config.immutable_partitions => {
                Mode::AddPartitions
            }
            other => other,
        };
        let layout = FileLayout::new(&record, &record.storage, &self.config, session)?;
        Ok(Write {
            id: new_write_id(),
            columns: self
                .columns(&record)
                .into_iter()
                .filter(|it| !it.hidden)
                .collect(),
            encoding: layout.encoding(),
            codec: layout.codec(self.config.codec.value(session))?,
            record,
            mode,
        })
    }

    /// A new managed table must not take over files that are already in its folder.
    async fn check_vacant(&self, record: &HiveTable) -> Result<()> {
        if let Some(earlier) = self.metastore.table(&record.name).await? {
            if !self
                .unfinished_creation(&earlier)
                .await?
                .is_some_and(|entry| entry.is_abandoned())
            {
                let message = format!(
                    "Table '{}' already exists, or is being created",
                    record.name
                );
                return Err(Error::new(ErrorCode::TableAlreadyExists, message));
            }
            self.metastore.drop_table(&earlier).await?;
        }
        let (storage, folder) = (
            self.lake.storage(),
            Location::in_metadata(&record.storage.location)?,
        );
        let exists = storage.list_all(&folder).await?.is_some();
        if !record.is_managed() && !exists {
            return Err(Error::new(
                ErrorCode::InvalidTableProperty,
                format!("External location must be a directory: {folder}"),
            ));
        }
        if record.is_managed() && exists {
            let journal = Journal::of(&self.lake, record)?.snapshot().await?;
            if storage
                .walk(&folder)
                .await?
                .iter()
                .any(|file| !journal.hides(&file.location))
            {
                let message = format!(
                    "Target directory for table '{}' already exists, and has files: {folder}",
                    record.name
                );
                return Err(Error::new(ErrorCode::HivePathAlreadyExists, message));
            }
        }
        Ok(())
    }

    /// Asked only of a write that has rows, so this is where those are refused.
    pub fn layout(&self, write: &Write) -> Result<WriteLayout> {
        let record = &write.record;
        if !record.is_managed() && !self.config.writes_external_tables {
            return Err(Error::not_supported(
                "Cannot write to non-managed Hive table, unless hive.non-managed-table-writes-enabled is set",
            ));
        }
        if spark_provider(record).is_some()
            && record
                .parameters
                .contains_key("spark.sql.sources.schema.numBuckets")
        {
            return Err(Error::not_supported(
                "Writing to a table with Spark's own buckets is not supported",
            ));
        }
        write
            .columns
            .iter()
            .try_for_each(|column| hive_type(&column.ty).map(drop))?;
        self.file_settings(write).check()?;
        drop(write.grouping()?);
        let sorted_by = record
            .storage
            .buckets
            .iter()
            .flat_map(|buckets| &buckets.sorted_by);
        // Hive takes NULL for less than all values.
        let key = |(name, descending): &(String, bool)| {
            Ok(SortKey {
                column: write.position(name)?,
                descending: *descending,
                nulls_first: !descending,
            })
        };
        Ok(WriteLayout {
            grouped: !record.partition_keys.is_empty() || record.storage.buckets.is_some(),
            order: sorted_by.map(key).collect::<Result<_>>()?,
        })
    }

    fn file_settings(&self, write: &Write) -> FileSettings {
        let columns = write
            .columns
            .iter()
            .take(write.record.storage.columns.len());
        FileSettings {
            schema: Arc::new(Schema::new(Vec::from_iter(
                columns.map(|it| stored_field(&it.name, &it.ty)),
            ))),
            encoding: write.encoding.clone(),
            codec: write.codec,
            target_bytes: self.config.target_file_bytes,
        }
    }
}

impl Write {
    fn position(&self, name: &str) -> Result<usize> {
        let position = self.columns.iter().position(|column| column.name == name);
        position.ok_or_else(|| {
            Error::new(
                ErrorCode::HiveInvalidMetadata,
                format!(
                    "The table is bucketed or sorted by '{name}', which is not one of its columns"
                ),
            )
        })
    }

    /// A row's partition values, and then its bucket if it has one.
    pub fn grouping(&self) -> Result<Grouping> {
        let (storage, hashing) = (&self.record.storage, Hashing::of(&self.record)?);
        let (first_key, count) = (
            storage.columns.len(),
            storage.buckets.as_ref().map(|it| it.count),
        );
        let mut hashed = Vec::new();
        for name in storage.buckets.iter().flat_map(|buckets| &buckets.columns) {
            let position = self.position(name)?;
            Hashing::check(&self.columns[position].ty)?;
            hashed.push((position, self.columns[position].ty.clone()));
        }
        Ok(Box::new(move |rows: &RecordBatch| {
            let mut groups: Vec<ArrayRef> =
                rows.columns().iter().skip(first_key).cloned().collect();
            if let Some(count) = count {
                let columns: Vec<_> = hashed
                    .iter()
                    .map(|(at, ty)| (Arc::clone(rows.column(*at)), ty.clone()))
                    .collect();
                groups.push(Arc::new(UInt32Array::from(
                    hashing.buckets(&columns, count)?,
                )));
            }
            Ok(groups)
        }))
    }
}

/// With the names that Parquet's specification gives the parts of lists and maps.
fn stored_field(name: &str, ty: &SqlType) -> Field {
    let layout = match ty {
        SqlType::Array(element) => DataType::List(Arc::new(stored_field("element", element))),
        SqlType::Map(key, value) => {
            let (key, value) = (
                stored_field("key", key).with_nullable(false),
                stored_field("value", value),
            );
            return Field::new_map(name, "key_value", key, value, false, true);
        }
        SqlType::Row(fields) => DataType::Struct(
            fields
                .iter()
                .map(|it| stored_field(it.name.as_deref().unwrap_or_default(), &it.ty))
                .collect(),
        ),
        _ => ty.arrow_type(),
    };
    Field::new(name, layout, true)
}

//! Rows that take the place of those with the same key, by equality deletes.
//!
//! The deletes belong to a spec with no fields, so they reach a row in whichever partition it was.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{filter_record_batch, not};
use arrow::datatypes::Schema;
use iceberg::spec::{FormatVersion, UnboundPartitionSpec};
use serde::{Deserialize, Serialize};
use tributary_lake::{Codec, Encoding, FileSettings, FileWriter, Location};
use tributary_spi::{Error, ErrorCode, Result, Session};
use uuid::Uuid;

use crate::manifest::{Content, ContentFile};
use crate::table::OpenTable;
use crate::{Iceberg, against_rules};

#[derive(Debug, Serialize, Deserialize)]
pub struct Key {
    columns: Vec<usize>,
    ids: Vec<i32>,
    spec: i32,
    folder: String,
}

impl Iceberg {
    pub async fn upsert_key(
        &self,
        session: &Session,
        table: &OpenTable,
        names: &[String],
    ) -> Result<Key> {
        if table.metadata.format_version() == FormatVersion::V1 {
            return Err(Error::not_supported(
                "Replication needs a table of format_version 2",
            ));
        }
        let fields = table.schema.as_struct().fields();
        let position = |name: &String| {
            let found = fields.iter().position(|it| it.name.to_lowercase() == *name);
            found.ok_or_else(|| {
                Error::new(
                    ErrorCode::ColumnNotFound,
                    format!("The table lacks the key's column '{name}'"),
                )
            })
        };
        let columns = names.iter().map(position).collect::<Result<Vec<_>>>()?;
        Ok(Key {
            ids: columns.iter().map(|it| fields[*it].id).collect(),
            columns,
            spec: self.spec_without_fields(session, table).await?,
            folder: table.metadata.folder("data"),
        })
    }

    async fn spec_without_fields(&self, session: &Session, table: &OpenTable) -> Result<i32> {
        let found = |table: &crate::metadata::Metadata| {
            table
                .partition_specs_iter()
                .find(|it| it.fields().is_empty())
                .map(|it| it.spec_id())
        };
        if let Some(spec) = found(&table.metadata) {
            return Ok(spec);
        }
        let mut attempts = self.attempts(session, table).await?;
        loop {
            let base = attempts.next().await?;
            let next = base
                .builder()
                .add_partition_spec(UnboundPartitionSpec::builder().build());
            if found(&base).is_some()
                || attempts.commit(&base, next.map_err(against_rules)?).await?
            {
                let now = self.require(&table.handle.name).await?.metadata;
                return found(&now).ok_or_else(|| {
                    Error::not_supported("The catalog takes no second partition spec")
                });
            }
        }
    }
}

pub struct KeyWriter<'a> {
    key: &'a Key,
    writer: FileWriter,
    name: String,
}

impl<'a> KeyWriter<'a> {
    pub fn new(iceberg: &Iceberg, key: &'a Key, stored: &Schema) -> Result<Self> {
        let settings = FileSettings {
            schema: Arc::new(stored.project(&key.columns)?),
            encoding: Encoding::Parquet {
                bloom_filters: Vec::new(),
                row_group_bytes: Encoding::ROW_GROUP_BYTES,
            },
            codec: Codec::Zstd,
            target_bytes: u64::MAX,
        };
        let name = format!("{}/{}-deletes.parquet", key.folder, Uuid::new_v4());
        Ok(Self {
            key,
            writer: FileWriter::new(Arc::clone(&iceberg.lake), settings),
            name,
        })
    }

    /// Writes every row's key, and returns the rows that are to be added.
    pub async fn take(&mut self, rows: &RecordBatch) -> Result<RecordBatch> {
        let name = &self.name;
        self.writer
            .write(&rows.project(&self.key.columns)?, &[], &|_| {
                Location::in_metadata(name)
            })
            .await?;
        let deleted = rows.columns().last().and_then(|it| it.as_boolean_opt());
        let deleted = deleted
            .ok_or_else(|| Error::internal("An upsert does not say which rows are deleted"))?;
        Ok(filter_record_batch(rows, &not(deleted)?)?)
    }

    pub async fn finish(self) -> Result<Option<ContentFile>> {
        Ok(self.writer.finish().await?.pop().map(|file| ContentFile {
            content: Content::EqualityDeletes,
            path: self.name,
            format: "PARQUET".to_owned(),
            spec: self.key.spec,
            rows: file.rows,
            size: file.size,
            equality_ids: self.key.ids.clone(),
            ..ContentFile::default()
        }))
    }
}

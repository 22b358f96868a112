//! From a metastore's record to a table.

use serde::{Deserialize, Serialize};
use tributary_lake::FileEntry;
use tributary_metastore::{HiveTable, Partition};
use tributary_spi::{Column, Error, Handle, Placement, Result, Session, SqlType, Table, TableName};

use crate::format::{FileKind, data_columns};
use crate::types::sql_type;
use crate::{Hive, views};

pub const PARTITION_KEY: &str = Column::PARTITION_KEY;
const PARTITIONS_SUFFIX: &str = "$partitions";
/// In the order in which [`crate::files`] gives their values.
const HIDDEN_COLUMNS: [(&str, SqlType); 3] = [
    ("$path", SqlType::VARCHAR),
    ("$file_size", SqlType::Bigint),
    ("$partition", SqlType::VARCHAR),
];

#[derive(Debug, Serialize, Deserialize)]
pub struct TableHandle {
    pub record: HiveTable,
    pub content: Content,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Content {
    Rows,
    /// The rows of these files alone.
    Files(Vec<(Partition, Vec<FileEntry>)>),
    /// One row for each partition.
    Partitions,
}

impl TableHandle {
    pub fn of(table: &Table) -> Result<Self> {
        table.handle.decode()
    }

    /// The record of a table that is to be changed.
    pub fn changeable(table: &Table) -> Result<HiveTable> {
        match Self::of(table)? {
            Self {
                content: Content::Partitions,
                ..
            } => Err(Error::not_supported(format!(
                "'{}' can only be read",
                table.name
            ))),
            handle => Ok(handle.record),
        }
    }
}

impl Hive {
    /// `None` also for a table whose `CREATE TABLE AS` has not committed.
    pub async fn record(&self, name: &TableName) -> Result<Option<HiveTable>> {
        match self.metastore.table(name).await? {
            Some(record) if self.unfinished_creation(&record).await?.is_none() => Ok(Some(record)),
            _ => Ok(None),
        }
    }

    pub async fn find_table(&self, session: &Session, name: &TableName) -> Result<Option<Table>> {
        let partitioned = name.table.strip_suffix(PARTITIONS_SUFFIX);
        let own = TableName::new(&name.schema, partitioned.unwrap_or(&name.table));
        let Some(record) = self
            .caches
            .records
            .get_or_ask(session, &own, self.record(&own))
            .await?
        else {
            return Ok(None);
        };
        let (columns, content) = match (partitioned, views::view_of(&record)?) {
            (Some(_), _) if record.partition_keys.is_empty() => return Ok(None),
            (Some(_), _) => (self.partition_columns(&record), Content::Partitions),
            (None, Some(view)) => (view.columns, Content::Rows),
            (None, None) => {
                check_supported(&record)
                    .map_err(|error| error.context(format_args!("Table '{name}'")))?;
                (self.columns(&record), Content::Rows)
            }
        };
        Ok(Some(Table {
            name: name.clone(),
            columns,
            handle: Handle::new(&TableHandle { record, content })?,
            version: None,
            placement: Placement::AnyWorker,
        }))
    }

    pub fn columns(&self, record: &HiveTable) -> Vec<Column> {
        let keys = self.partition_columns(record).into_iter();
        let keys = keys.map(|column| Column {
            extra: Some(PARTITION_KEY.to_owned()),
            ..column
        });
        let hidden = HIDDEN_COLUMNS.map(|(name, ty)| Column::hidden(name, ty));
        data_columns(&record.storage, self.config.timestamp_digits)
            .into_iter()
            .chain(keys)
            .chain(hidden)
            .collect()
    }

    pub fn partition_columns(&self, record: &HiveTable) -> Vec<Column> {
        let columns = record.partition_keys.iter().map(|key| Column {
            comment: key.comment.clone(),
            ..Column::new(&key.name, sql_type(&key.ty, self.config.timestamp_digits))
        });
        columns.collect()
    }
}

/// The format that Spark keeps a table in, if it is one of Spark's own and not of Hive's.
pub fn spark_provider(record: &HiveTable) -> Option<&String> {
    let provider = record.parameters.get("spark.sql.sources.provider");
    provider.filter(|it| !it.eq_ignore_ascii_case("hive"))
}

fn check_supported(record: &HiveTable) -> Result<()> {
    let kind = FileKind::of(&record.storage);
    let is_as_hive_reads_it = |provider: &&String| {
        kind.is_ok() && ["parquet", "orc"].contains(&&*provider.to_lowercase())
    };
    let problem = if record.is_iceberg() {
        "It is an Iceberg table, which needs a catalog with connector.name=iceberg".to_owned()
    } else if record.has("transactional", "true") {
        "Transactional (ACID) tables are not supported".to_owned()
    } else if let Some(provider) = spark_provider(record).filter(|it| !is_as_hive_reads_it(it)) {
        format!("Spark's own layout of {provider} tables is not supported")
    } else if let Some(handler) = record.parameters.get("storage_handler") {
        format!("The storage handler {handler} is not supported")
    } else {
        return kind.map(drop);
    };
    Err(Error::not_supported(problem))
}

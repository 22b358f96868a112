//! The tables about a table, such as `"orders$snapshots"`, with Trino's columns.

mod cell;
mod files;
mod history;

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tributary_spi::{
    Column, Handle, Result, RowField, Scan, Split, SplitStream, SqlType, TableName,
};

use self::cell::Cell;
use crate::Iceberg;
use crate::table::OpenTable;

const ROWS_PER_SPLIT: usize = 500;

type Columns = Vec<(&'static str, SqlType)>;
type Rows = Vec<Vec<Cell>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Inspection {
    Snapshots,
    History,
    Refs,
    Properties,
    Manifests,
    Files,
    Partitions,
}

impl Inspection {
    /// With the name of the table that it is about.
    pub fn named(name: &TableName) -> Option<(TableName, Self)> {
        let (table, suffix) = name.table.rsplit_once('$')?;
        let inspection = match suffix {
            "snapshots" => Self::Snapshots,
            "history" => Self::History,
            "refs" => Self::Refs,
            "properties" => Self::Properties,
            "manifests" => Self::Manifests,
            "files" => Self::Files,
            "partitions" => Self::Partitions,
            _ => return None,
        };
        Some((TableName::new(&name.schema, table), inspection))
    }

    pub fn columns(self, table: &OpenTable) -> Result<Vec<Column>> {
        let columns = match self {
            Self::Snapshots => history::snapshot_columns(),
            Self::History => history::history_columns(),
            Self::Refs => history::reference_columns(),
            Self::Properties => vec![("key", SqlType::VARCHAR), ("value", SqlType::VARCHAR)],
            Self::Manifests => files::manifest_columns(),
            Self::Files => files::file_columns(),
            Self::Partitions => files::partition_columns(table)?,
        };
        Ok(columns
            .into_iter()
            .map(|(name, ty)| Column::new(name, ty))
            .collect())
    }
}

impl Iceberg {
    /// Each split carries its rows.
    pub async fn inspection_splits(
        &self,
        table: &OpenTable,
        inspection: Inspection,
        scan: &Scan,
    ) -> Result<SplitStream> {
        let metadata = &table.metadata;
        let rows = match inspection {
            Inspection::Snapshots => history::snapshots(metadata),
            Inspection::History => history::history(metadata),
            Inspection::Refs => history::references(metadata),
            Inspection::Properties => history::properties(metadata),
            Inspection::Manifests => files::manifests(
                metadata,
                &self
                    .files
                    .manifests(metadata, table.handle.snapshot)
                    .await?,
            )?,
            Inspection::Partitions => files::partitions(table, &self.all_tasks(table).await?)?,
            Inspection::Files => {
                let manifests = self
                    .files
                    .manifests(metadata, table.handle.snapshot)
                    .await?;
                files::files(
                    metadata,
                    &self
                        .files
                        .entries_of_all(metadata, manifests.iter().collect())
                        .await?,
                )
            }
        };
        let split = |rows: &[Vec<Cell>]| {
            let wanted = rows
                .iter()
                .map(|row| Vec::from_iter(scan.columns.iter().filter_map(|it| row.get(*it))));
            Handle::new(&Vec::from_iter(wanted)).map(Split::new)
        };
        Ok(stream::iter(Vec::from_iter(rows.chunks(ROWS_PER_SPLIT).map(split))).boxed())
    }
}

pub fn read(scan: &Arc<Scan>, split: &Split) -> Result<RecordBatch> {
    let rows: Rows = split.handle.decode()?;
    let types = scan
        .columns
        .iter()
        .filter_map(|it| scan.table.columns.get(*it));
    let columns = types.enumerate().map(|(at, column)| {
        cell::array(
            rows.iter()
                .map(|row| row.get(at).unwrap_or(&Cell::Null))
                .collect(),
            &column.ty,
        )
    });
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    Ok(RecordBatch::try_new_with_options(
        scan.schema(),
        columns.collect::<Result<_>>()?,
        &options,
    )?)
}

fn row_type<S: ToString>(fields: impl IntoIterator<Item = (S, SqlType)>) -> SqlType {
    SqlType::Row(
        fields
            .into_iter()
            .map(|(name, ty)| RowField {
                name: Some(name.to_string()),
                ty,
            })
            .collect(),
    )
}

fn map_type(key: SqlType, value: SqlType) -> SqlType {
    SqlType::Map(Box::new(key), Box::new(value))
}

//! A table in one of its states, as the engine holds it.

use std::sync::Arc;

use iceberg::spec::{SchemaRef, Transform};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tributary_spi::{
    AsOf, Column, Error, ErrorCode, Handle, Placement, Result, SqlType, Table, TableName, Version,
};
use uuid::Uuid;

use crate::inspect::Inspection;
use crate::metadata::Metadata;
use crate::{Iceberg, invalid_metadata, types};

const PATH_COLUMN: &str = "$path";
const POSITION_COLUMN: &str = "$row_position";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TableHandle {
    /// In the catalog's own letter case.
    pub name: TableName,
    pub metadata: String,
    pub uuid: (u64, u64),
    pub snapshot: Option<i64>,
    pub schema: i32,
    pub shown: Shown,
    /// The columns that have one value in every file.
    pub constant_columns: Vec<usize>,
    /// Those that new files are partitioned by, other than into buckets.
    pub partition_columns: Vec<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shown {
    Present,
    Past,
    /// The rows that a procedure writes anew.
    Rewritten(crate::upkeep::Rewrite),
    ChangesSince(i64),
    /// The rows that were appended after that snapshot.
    AddedSince(Option<i64>),
    Inspection(Inspection),
}

/// A [`TableHandle`] with the metadata that it names.
#[derive(Debug, Clone)]
pub struct OpenTable {
    pub handle: TableHandle,
    pub metadata: Metadata,
    pub schema: SchemaRef,
}

impl TableHandle {
    pub fn changeable(table: &Table) -> Result<Self> {
        let handle: Self = table.handle.decode()?;
        match handle.shown {
            Shown::Present | Shown::Rewritten(_) => Ok(handle),
            _ => Err(Error::not_supported(format!(
                "Cannot change '{}': only the present state of an Iceberg table can be changed",
                table.name
            ))),
        }
    }
}

impl OpenTable {
    pub fn present(name: TableName, metadata: Metadata) -> Self {
        let schema = Arc::clone(metadata.current_schema());
        let handle = TableHandle {
            name,
            metadata: metadata.file.clone().unwrap_or_default(),
            uuid: metadata.uuid().as_u64_pair(),
            snapshot: metadata.current_snapshot_id(),
            schema: schema.schema_id(),
            shown: Shown::Present,
            constant_columns: Vec::new(),
            partition_columns: Vec::new(),
        };
        Self {
            handle,
            metadata,
            schema,
        }
    }

    /// With the columns that the snapshot had.
    pub fn at(mut self, snapshot: i64) -> Result<Self> {
        let schema = self.metadata.snapshot(snapshot)?.schema(&self.metadata);
        self.schema = schema.map_err(invalid_metadata)?;
        (self.handle.snapshot, self.handle.schema, self.handle.shown) =
            (Some(snapshot), self.schema.schema_id(), Shown::Past);
        Ok(self)
    }

    fn travelled(mut self, as_of: AsOf) -> Result<Self> {
        let invalid = |message| Error::new(ErrorCode::InvalidArguments, message);
        match as_of {
            AsOf::Snapshot(id) => self.at(id),
            AsOf::Reference(name) => match self.metadata.references().get(&name) {
                None => Err(invalid(format!(
                    "Cannot find snapshot with reference name: {name}"
                ))),
                // A branch has the table's present columns.
                Some(branch) if branch.is_branch() => {
                    (self.handle.snapshot, self.handle.shown) =
                        (Some(branch.snapshot_id), Shown::Past);
                    Ok(self)
                }
                Some(tag) => self.at(tag.snapshot_id),
            },
            AsOf::Instant(micros) => {
                let then = self
                    .metadata
                    .history()
                    .iter()
                    .rfind(|it| it.timestamp_ms <= micros.div_euclid(1000));
                let instant = chrono::DateTime::from_timestamp_micros(micros).unwrap_or_default();
                let then = then
                    .ok_or_else(|| {
                        invalid(format!(
                            "No version history table {} at or before {instant}",
                            self.handle.name
                        ))
                    })?
                    .snapshot_id;
                self.at(then)
            }
        }
    }

    /// The column that a field is, unless it is nested or dropped.
    pub fn column_of(&self, field: i32) -> Option<usize> {
        self.schema
            .as_struct()
            .fields()
            .iter()
            .position(|it| it.id == field)
    }

    pub fn stored_columns(&self) -> Result<Vec<Column>> {
        let fields = self.schema.as_struct().fields().iter();
        let columns = fields
            .map(|it| types::column(it))
            .collect::<Result<Vec<_>>>()?;
        match columns.iter().map(|it| &it.name).duplicates().next() {
            Some(name) => Err(Error::not_supported(format!(
                "Table '{}' has columns named '{name}' that differ only in letter case",
                self.handle.name
            ))),
            None => Ok(columns),
        }
    }

    /// `extra` columns follow the stored ones; the path and the position come last.
    pub fn into_table(mut self, name: TableName, extra: Vec<Column>) -> Result<Table> {
        let mut columns = self.stored_columns()?;
        let is_partition = |column: &usize| {
            let has_it = |spec: &iceberg::spec::PartitionSpecRef| {
                spec.fields().iter().any(|it| {
                    it.transform == Transform::Identity
                        && self.column_of(it.source_id) == Some(*column)
                })
            };
            columns[*column].ty != SqlType::Varbinary
                && self.metadata.partition_specs_iter().all(has_it)
        };
        let constant = (0..columns.len())
            .filter(is_partition)
            .chain(columns.len()..=columns.len() + extra.len());
        self.handle.constant_columns = constant.collect();
        let keys = self.metadata.default_partition_spec().fields().iter();
        let keys =
            keys.filter(|it| !matches!(it.transform, Transform::Bucket(_) | Transform::Void));
        let fields = self.schema.as_struct().fields();
        let positions = keys.filter_map(|key| fields.iter().position(|it| it.id == key.source_id));
        self.handle.partition_columns = positions.collect();
        columns.extend(extra);
        columns.extend([
            Column::hidden(PATH_COLUMN, SqlType::VARCHAR),
            Column::hidden(POSITION_COLUMN, SqlType::Bigint),
        ]);
        self.with_columns(name, columns)
    }

    pub fn with_columns(&self, name: TableName, columns: Vec<Column>) -> Result<Table> {
        let TableHandle {
            metadata,
            snapshot,
            schema,
            shown,
            ..
        } = &self.handle;
        Ok(Table {
            name,
            columns,
            handle: Handle::new(&self.handle)?,
            version: Some(Version(format!(
                "{metadata} {snapshot:?} {schema} {shown:?}"
            ))),
            placement: Placement::AnyWorker,
        })
    }
}

impl Iceberg {
    pub async fn open(&self, handle: TableHandle) -> Result<OpenTable> {
        let metadata = match Metadata::remembered(
            &handle.metadata,
            Uuid::from_u64_pair(handle.uuid.0, handle.uuid.1),
        ) {
            Some(metadata) => metadata,
            None => self.files.metadata(&handle.metadata).await?,
        };
        let schema = metadata.schema_by_id(handle.schema).cloned();
        let schema = schema.ok_or_else(|| invalid_metadata("The table has lost a schema"))?;
        Ok(OpenTable {
            handle,
            metadata,
            schema,
        })
    }

    /// The catalog's own spelling of a schema's name, or else the given one.
    pub async fn schema_named(&self, name: &str) -> Result<String> {
        Ok(spelling(self.catalog.schemas().await?, name))
    }

    pub async fn table_named(&self, name: &TableName) -> Result<TableName> {
        let schema = self.schema_named(&name.schema).await?;
        let table = spelling(self.catalog.tables(&schema).await?, &name.table);
        Ok(TableName { schema, table })
    }

    pub async fn find(&self, name: &TableName) -> Result<Option<OpenTable>> {
        let mut found = (name.clone(), self.catalog.load(name).await?);
        if found.1.is_none() && self.catalog.keeps_letter_case() {
            found.0 = self.table_named(name).await?;
            if found.0 != *name {
                found.1 = self.catalog.load(&found.0).await?;
            }
        }
        Ok(found
            .1
            .map(|metadata| OpenTable::present(found.0, metadata)))
    }

    pub async fn require(&self, name: &TableName) -> Result<OpenTable> {
        self.find(name).await?.ok_or_else(|| Error::no_table(name))
    }

    pub async fn find_table(&self, name: &TableName, as_of: Option<AsOf>) -> Result<Option<Table>> {
        let inspected = Inspection::named(name);
        let Some(mut table) = self
            .find(inspected.as_ref().map_or(name, |(base, _)| base))
            .await?
        else {
            return Ok(None);
        };
        if let Some(as_of) = as_of {
            table = table.travelled(as_of)?;
        }
        let Some((_, inspection)) = inspected else {
            return table.into_table(name.clone(), Vec::new()).map(Some);
        };
        table.handle.shown = Shown::Inspection(inspection);
        table
            .with_columns(name.clone(), inspection.columns(&table)?)
            .map(Some)
    }
}

/// A table or a column with one of the connector's own names could never be read.
pub fn check_new_names(table: &TableName, columns: &[Column]) -> Result<()> {
    let mut names = columns.iter().map(|it| it.name.as_str());
    let hidden = names.find(|it| [PATH_COLUMN, POSITION_COLUMN].contains(it));
    match Inspection::named(table)
        .map(|_| table.table.as_str())
        .or(hidden)
    {
        Some(name) => Err(Error::not_supported(format!(
            "The name '{name}' is reserved by the Iceberg connector"
        ))),
        None => Ok(()),
    }
}

fn spelling(names: Vec<String>, lower: &str) -> String {
    // Lower case sorts last, so an exact match wins.
    names
        .into_iter()
        .filter(|it| it.to_lowercase() == lower)
        .max()
        .unwrap_or_else(|| lower.to_owned())
}

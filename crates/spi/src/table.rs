//! What a connector says about a table.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::{Handle, SqlType, Value, Version};

/// A table's name within its catalog. The engine's names are all lower case.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    pub schema: String,
    pub table: String,
}

impl TableName {
    pub fn new(schema: impl Into<String>, table: impl Into<String>) -> Self {
        Self {
            schema: schema.into(),
            table: table.into(),
        }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.table)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub ty: SqlType,
    pub nullable: bool,
    pub comment: Option<String>,
    /// The `Extra` column of `DESCRIBE`, such as "partition key".
    pub extra: Option<String>,
    /// It can be selected by name, and is left out of `*` and of every list of columns.
    /// Such columns come after all others of their table.
    pub hidden: bool,
}

impl Column {
    /// The `extra` of a column whose values name folders.
    pub const PARTITION_KEY: &str = "partition key";

    pub fn new(name: impl Into<String>, ty: SqlType) -> Self {
        Self {
            name: name.into(),
            ty,
            nullable: true,
            comment: None,
            extra: None,
            hidden: false,
        }
    }

    pub fn hidden(name: &str, ty: SqlType) -> Self {
        Self {
            hidden: true,
            ..Self::new(name, ty)
        }
    }

    /// The Arrow schema of these columns, with each SQL type in its field's metadata.
    pub fn schema<'a>(columns: impl IntoIterator<Item = &'a Column>) -> SchemaRef {
        let fields: Vec<_> = columns
            .into_iter()
            .map(|column| column.ty.field(&column.name))
            .collect();
        Arc::new(Schema::new(fields))
    }
}

/// Where a table's splits can be read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placement {
    #[default]
    AnyWorker,
    /// The rows are in the coordinator's memory. It sends a split's rows to a worker in one
    /// message, so a split holds a few megabytes at most.
    Coordinator,
    /// As `Coordinator`, for tables about the cluster itself, which must answer with no worker.
    System,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    pub name: TableName,
    pub columns: Vec<Column>,
    pub handle: Handle,
    pub version: Option<Version>,
    pub placement: Placement,
}

impl Table {
    pub fn visible_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| !column.hidden)
    }
}

/// A guess at the size of a scan. It shapes the plan and never the answer.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Estimate {
    /// Rows left by the scan's enforced filters and by dropped splits, before any other filter.
    pub rows: Option<u64>,
    /// The decoded size of those rows, counting the scan's columns only.
    pub bytes: Option<u64>,
    /// One for each of the scan's columns, or empty.
    pub columns: Vec<ColumnEstimate>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ColumnEstimate {
    pub min: Option<Value>,
    pub max: Option<Value>,
    pub nulls: Option<u64>,
    pub distinct: Option<u64>,
    /// Whether `distinct` was counted. Otherwise it is a guess, and may be far too high.
    pub counted: bool,
    /// The size of all values, for a type that has no fixed size.
    pub bytes: Option<u64>,
}

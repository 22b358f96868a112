//! The ways in which a statement changes a table.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Column, PropertyList, PropertyValue, SqlType, Table, TableName};

/// Where the rows of a write go. They have the table's columns that are not hidden, in order.
#[derive(Debug, Clone)]
pub enum WriteTarget {
    /// The table appears only when the write commits.
    NewTable {
        name: TableName,
        columns: Vec<Column>,
        comment: Option<String>,
        properties: PropertyList,
    },
    Existing(Arc<Table>),
    /// `INSERT OVERWRITE`: the rows replace the partitions that they fall in, or all rows of a
    /// table that has no partitions.
    Overwrite(Arc<Table>),
    /// `DELETE`, `UPDATE` and `MERGE`. More columns follow the table's: a boolean that says
    /// whether those values are a row to add, and then the [`crate::Connector::row_identity`] of
    /// a row to remove, all NULL if there is none. A row that is removed twice fails the write.
    Change(Arc<Table>, ChangeKind),
    /// The rows are all those of a table that [`crate::Connector::rows_to_rewrite`] gave, and
    /// take their place.
    Rewrite(Arc<Table>),
    /// `ANALYZE`, where the connector [`crate::Connector::keeps_statistics`]. The rows are all
    /// of the table's, with the listed columns alone, and are only measured.
    Statistics(Arc<Table>, Vec<usize>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChangeKind {
    Delete,
    Update,
    Merge,
}

impl ChangeKind {
    pub fn statement(self) -> &'static str {
        match self {
            Self::Delete => "DELETE",
            Self::Update => "UPDATE",
            Self::Merge => "MERGE",
        }
    }
}

impl WriteTarget {
    /// As in "This connector does not support creating tables".
    pub fn ability(&self) -> &'static str {
        match self {
            Self::NewTable { .. } => "creating tables",
            Self::Existing(_) | Self::Change(..) => "modifying table rows",
            Self::Overwrite(_) => "INSERT OVERWRITE",
            Self::Rewrite(_) => "table procedures",
            Self::Statistics(..) => "keeping statistics",
        }
    }

    /// Trino's name for the statement.
    pub fn update_type(&self) -> &'static str {
        match self {
            Self::NewTable { .. } => "CREATE TABLE",
            Self::Existing(_) | Self::Overwrite(_) => "INSERT",
            Self::Change(_, kind) => kind.statement(),
            Self::Rewrite(_) => "ALTER TABLE EXECUTE",
            Self::Statistics(..) => "ANALYZE",
        }
    }

    pub fn name(&self) -> &TableName {
        match self {
            Self::NewTable { name, .. } => name,
            Self::Existing(table)
            | Self::Overwrite(table)
            | Self::Change(table, _)
            | Self::Rewrite(table)
            | Self::Statistics(table, _) => &table.name,
        }
    }
}

/// How the engine deals out and orders the rows before writers get them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct WriteLayout {
    /// Whether rows that agree in [`crate::Connector::write_groups`] all go to one writer, one
    /// after another.
    pub grouped: bool,
    /// Each writer gets the rows of a group in this order.
    pub order: Vec<SortKey>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct SortKey {
    /// A position among the columns of the written rows.
    pub column: usize,
    pub descending: bool,
    pub nulls_first: bool,
}

/// `ALTER TABLE` and `COMMENT ON`. The engine has checked that the columns and the table that are
/// named exist, and that new names are free.
#[derive(Debug, Clone)]
pub enum TableChange {
    Rename(TableName),
    AddColumn(Column, PropertyList),
    DropColumn(String),
    RenameColumn {
        from: String,
        to: String,
    },
    SetColumnType {
        column: String,
        ty: SqlType,
    },
    SetProperties(PropertyList),
    SetComment(Option<String>),
    SetColumnComment {
        column: String,
        comment: Option<String>,
    },
    /// An `EXECUTE` that rewrites no rows.
    Execute {
        procedure: String,
        arguments: PropertyList,
    },
}

impl TableChange {
    /// Trino's name for the statement.
    pub fn update_type(&self) -> &'static str {
        match self {
            Self::Rename(_) => "RENAME TABLE",
            Self::AddColumn(..) => "ADD COLUMN",
            Self::DropColumn(_) => "DROP COLUMN",
            Self::RenameColumn { .. } => "RENAME COLUMN",
            Self::SetColumnType { .. } => "SET DATA TYPE",
            Self::SetProperties(_) => "SET PROPERTIES",
            Self::SetComment(_) | Self::SetColumnComment { .. } => "COMMENT",
            Self::Execute { .. } => "ALTER TABLE EXECUTE",
        }
    }
}

/// `FOR VERSION AS OF` and `FOR TIMESTAMP AS OF`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AsOf {
    Snapshot(i64),
    /// A branch or a tag.
    Reference(String),
    /// Microseconds since the epoch.
    Instant(i64),
}

/// What `SHOW CREATE TABLE` adds to the columns.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TableDetails {
    pub comment: Option<String>,
    pub properties: Vec<(&'static str, PropertyValue)>,
}

/// How a table's rows differ from those that it once had.
#[derive(Debug, Clone)]
pub enum Growth {
    Same,
    /// It has them all, and the rows of this table too.
    Appended(Table),
    Unknown,
}

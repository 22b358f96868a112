//! A table as a job's step sees it: with a row for each change in a stretch of the source's log.

use std::sync::Arc;

use tributary_spi::{
    ChangeLog, Column, DELETED_COLUMN, Handle, Result, SEQUENCE_COLUMN, SqlType, Table, TableName,
};

/// Gives a table's log, by the source's own spelling of its name.
pub type Logs = Box<dyn Fn(TableName) -> Arc<dyn ChangeLog> + Send + Sync>;

pub(crate) fn table_of_changes(
    mut table: Table,
    remote: &TableName,
    stretch: &Handle,
) -> Result<Table> {
    // One that was added since has no value in the earlier changes.
    table.columns.iter_mut().for_each(|it| it.nullable = true);
    table.columns.extend([
        Column::hidden(SEQUENCE_COLUMN, SqlType::Bigint),
        Column::hidden(DELETED_COLUMN, SqlType::Boolean),
    ]);
    Ok(Table {
        handle: Handle::new(&(remote, stretch))?,
        ..table
    })
}

/// A database's own tables have no hidden column.
pub(crate) fn is_of_changes(table: &Table) -> bool {
    table
        .columns
        .last()
        .is_some_and(|it| it.hidden && it.name == DELETED_COLUMN)
}

//! An index in the state store.
//!
//! These fields are a stored format, which `docs/indexes.md` describes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tributary_spi::{
    Catalog, Constraint, Error, ErrorCode, IndexMethod, Result, Scan, Table, TableChange, TableName,
};
use tributary_state::Record;

use crate::column_values::ColumnValues;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct IndexRecord {
    pub name: String,
    /// Names its folder, and tells it from an earlier index of that name.
    pub id: Arc<str>,
    pub user: String,
    pub catalog: String,
    pub table: TableName,
    pub column: String,
    pub method: IndexMethod,
    /// `None` for the whole table.
    pub partitions: Option<ColumnValues>,
    /// The name of a file in its folder; empty until it is first built.
    pub manifest: String,
    /// Of its manifest and its segments.
    pub bytes: u64,
}

impl Record for IndexRecord {
    const KIND: &'static str = "index";

    fn key(&self) -> String {
        self.name.clone()
    }
}

impl IndexRecord {
    /// Of its column, in the partitions that it is for.
    pub fn scan(&self, catalog: &Catalog, table: &Arc<Table>) -> Result<Scan> {
        let position = |name: &str| {
            let found = table.columns.iter().position(|column| column.name == name);
            found.ok_or_else(|| {
                let message = format!(
                    "Index '{}' needs the column '{name}', which its table has lost",
                    self.name
                );
                Error::new(ErrorCode::ColumnNotFound, message)
            })
        };
        let mut scan = Scan::new(Arc::clone(table), vec![position(&self.column)?]);
        if let Some(ColumnValues { column, values, .. }) = &self.partitions {
            let column = position(column)?;
            match catalog.connector.enforces(table, column, values) {
                true => scan.enforced.push((column, values.clone())),
                // The table has since been partitioned another way.
                false => scan.constraint = Constraint::on_column(column, values.clone()),
            }
        }
        Ok(scan)
    }

    pub(super) fn follow(&mut self, change: &TableChange) {
        match change {
            TableChange::Rename(name) => self.table = name.clone(),
            TableChange::RenameColumn { from, to } => {
                let key = self.partitions.as_mut().map(|it| &mut it.column);
                let names = key.into_iter().chain([&mut self.column]);
                names
                    .filter(|name| *name == from)
                    .for_each(|name| name.clone_from(to));
            }
            _ => {}
        }
    }
}

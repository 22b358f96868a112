//! What the analysis of one statement has met, for the pre-check and the audit log.

use crate::context::StandIn;
use crate::planner::TablePath;
use std::collections::BTreeMap;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tributary_spi::{Catalog, Table, TableName};

use crate::planner::Binding;

type Tables = BTreeMap<(String, TableName), (Catalog, Arc<Table>)>;

/// A column's name in the plan, its view, and its name there.
pub type ViewColumn = (String, tributary_spi::FullName, String);

#[derive(Default)]
pub struct Usage {
    tables: Mutex<Tables>,
    is_restricted: AtomicBool,
    bindings: Mutex<Vec<Binding>>,
    stand_ins: Mutex<HashMap<TablePath, StandIn>>,
    view_columns: Mutex<Vec<ViewColumn>>,
}

impl Usage {
    /// Each table and view that was found, by the catalog and the name that it was asked by.
    pub fn tables(&self) -> Tables {
        self.tables.lock().clone()
    }

    /// Whether the user reads only a part of some table.
    pub fn is_restricted(&self) -> bool {
        self.is_restricted.load(Ordering::Relaxed)
    }

    pub(crate) fn note_table(&self, catalog: &Catalog, name: &TableName, table: &Arc<Table>) {
        let found = (catalog.clone(), Arc::clone(table));
        (self.tables.lock()).insert((catalog.name.clone(), name.clone()), found);
    }

    /// The values of the parameters of the statement that is to run.
    pub(crate) fn bindings(&self) -> Vec<Binding> {
        self.bindings.lock().clone()
    }

    pub(crate) fn note_bindings(&self, bindings: &[Binding]) {
        *self.bindings.lock() = bindings.to_vec();
    }

    pub fn view_columns(&self) -> Vec<ViewColumn> {
        self.view_columns.lock().clone()
    }

    pub(crate) fn note_view_columns(&self, path: &TablePath, fields: &[crate::planner::Field]) {
        let view = tributary_spi::FullName::new(&path.catalog, &path.name);
        let columns = fields.iter().filter_map(|it| {
            Some((
                it.value().expr.try_as_col()?.name.clone(),
                view.clone(),
                it.name()?.to_owned(),
            ))
        });
        self.view_columns.lock().extend(columns);
    }

    pub(crate) fn stand_in(&self, path: &TablePath) -> Option<StandIn> {
        self.stand_ins.lock().get(path).cloned()
    }

    pub(crate) fn note_stand_in(&self, path: &TablePath, stand_in: StandIn) {
        self.stand_ins.lock().insert(path.clone(), stand_in);
    }

    pub(crate) fn note_restriction(&self) {
        self.is_restricted.store(true, Ordering::Relaxed);
    }
}

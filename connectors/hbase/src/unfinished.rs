//! The HBase tables that a statement here has created and may yet delete, because it has failed.
//!
//! That happens after its client has been answered, so the next statement must not map them.

use std::collections::HashSet;
use std::time::Duration;

use tokio::sync::watch;
use tributary_spi::{Error, ErrorCode, Result};

use crate::client::TableId;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub struct Unfinished(watch::Sender<HashSet<TableId>>);

/// The table is finished when this is dropped.
pub struct Finishing<'a>(&'a Unfinished, &'a TableId);

impl Unfinished {
    pub fn add(&self, table: &TableId) {
        self.0.send_if_modified(|all| all.insert(table.clone()));
    }

    pub fn finishing<'a>(&'a self, table: &'a TableId) -> Finishing<'a> {
        Finishing(self, table)
    }

    pub async fn wait_for(&self, table: &TableId) -> Result<()> {
        let mut changes = self.0.subscribe();
        let finished = changes.wait_for(|all| !all.contains(table));
        let outcome = tokio::time::timeout(PATIENCE, finished).await;
        outcome.map(drop).map_err(|_| {
            let message = format!("Another statement is creating '{table}' in HBase");
            Error::new(ErrorCode::TableAlreadyExists, message)
        })
    }
}

impl Drop for Finishing<'_> {
    fn drop(&mut self) {
        let Self(Unfinished(tables), table) = self;
        tables.send_if_modified(|all| all.remove(*table));
    }
}

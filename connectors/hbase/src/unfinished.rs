//! The HBase tables that a statement here has created and may yet delete, because it has failed.
//!
//! That happens after its client has been answered, so the next statement must not map them.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{oneshot, watch};
use tributary_spi::{Error, ErrorCode, Result};

use crate::HBase;
use crate::client::{Client, TableId};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub struct Unfinished(watch::Sender<HashSet<TableId>>);

/// The table is finished when this is dropped.
pub struct Finishing<'a>(&'a Unfinished, &'a TableId);

impl HBase {
    /// The master goes on when the statement is cancelled, so a task sees the creation to its end.
    pub async fn create_source(
        &self,
        table: &TableId,
        families: Vec<String>,
        split_keys: Vec<Bytes>,
    ) -> Result<()> {
        let (client, unfinished) = (Arc::clone(&self.client), Arc::clone(&self.unfinished));
        let (table, (report, outcome)) = (table.clone(), oneshot::channel());
        let (acknowledge, acknowledged) = oneshot::channel();
        unfinished
            .0
            .send_if_modified(|all| all.insert(table.clone()));
        tokio::spawn(async move {
            let created = client.create_table(&table, &families, split_keys).await;
            let is_created = created.is_ok();
            drop(report.send(created));
            if is_created && acknowledged.await.is_ok() {
                return;
            }
            let _finishing = unfinished.finishing(&table);
            if is_created {
                delete(&client, &table).await;
            }
        });
        outcome.await.map_err(Error::internal)??;
        acknowledge
            .send(())
            .map_err(|()| Error::internal("A table's creation broke off"))
    }
}

pub async fn delete(client: &Client, table: &TableId) {
    if let Err(fault) = client.delete_table(table).await {
        tracing::warn!(%table, fault = fault.message, "an unfinished HBase table is left");
    }
}

impl Unfinished {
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

//! The connector's contract.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryFutureExt};
use serde::{Deserialize, Serialize};
use tributary_spi::{
    BatchStream, Column, Connector, Error, Estimate, Handle, LiveConstraint, Offsets, Placement,
    ReadRequest, Reading, Result, Scan, Session, Slice, Split, SplitStream, Table, TableName,
};

use crate::Kafka;
use crate::description::{Internal, Topic};

/// For the planner, which sizes a scan by its bytes.
const TYPICAL_VALUE_BYTES: u64 = 64;

/// Where a column's values come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    Key(usize),
    Message(usize),
    Internal(Internal),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TableHandle {
    pub topic: Topic,
    /// One for each of the table's columns.
    pub origins: Vec<Origin>,
}

impl Kafka {
    fn assemble(&self, name: &TableName, topic: Topic) -> Result<Table> {
        let keys = topic
            .key
            .fields
            .iter()
            .enumerate()
            .map(|(at, it)| (it.column.clone(), Origin::Key(at)));
        let messages = topic
            .message
            .fields
            .iter()
            .enumerate()
            .map(|(at, it)| (it.column.clone(), Origin::Message(at)));
        let internal = Internal::NAMED.map(|(name, it)| {
            let column = Column::new(format!("{}{name}", self.internal_prefix), it.ty());
            (
                Column {
                    hidden: self.hides_internal_columns,
                    ..column
                },
                Origin::Internal(it),
            )
        });
        let mut all = Vec::from_iter(keys.chain(messages).chain(internal));
        if topic.slice.is_some() {
            let extra = Slice::COLUMNS.into_iter().zip(Internal::OF_SLICE);
            all.extend(
                extra.map(|(name, it)| (Column::hidden(name, it.ty()), Origin::Internal(it))),
            );
        }
        let mut seen = HashSet::new();
        if let Some((column, _)) = all.iter().find(|(it, _)| !seen.insert(it.name.clone())) {
            return Err(Error::configuration(format!(
                "It has two columns named '{}'",
                column.name
            )));
        }
        all.sort_by_key(|(column, _)| column.hidden);
        let (columns, origins) = all.into_iter().unzip();
        Ok(Table {
            name: name.clone(),
            columns,
            handle: Handle::new(&TableHandle { topic, origins })?,
            version: None,
            placement: Placement::AnyWorker,
        })
    }
}

#[async_trait]
impl Connector for Kafka {
    async fn schemas(&self, _: &Session) -> Result<Vec<String>> {
        let schemas: BTreeSet<_> = self
            .descriptions()?
            .into_keys()
            .map(|it| it.schema)
            .collect();
        Ok(schemas.into_iter().collect())
    }

    async fn tables(&self, _: &Session, schema: &str) -> Result<Vec<String>> {
        let names = self.descriptions()?.into_keys();
        Ok(names
            .filter(|it| it.schema == schema)
            .map(|it| it.table)
            .collect())
    }

    async fn table(&self, session: &Session, name: &TableName) -> Result<Option<Table>> {
        let Some(description) = self.descriptions()?.remove(name) else {
            return Ok(None);
        };
        let blame = |error: Error| error.context(format_args!("The description of '{name}'"));
        let mut topic = self.topic(description).map_err(blame)?;
        if let Some(step) = &session.step {
            topic.slice = match &step.reading {
                Reading::Records(slice)
                    if step.source.catalog == self.catalog && step.source.name == *name =>
                {
                    Some(slice.clone())
                }
                // As by a view that was replaced. All of it would be added at every step.
                _ => {
                    return Err(Error::not_supported(format!(
                        "A job that was made for {} now reads '{name}'",
                        step.source
                    )));
                }
            };
        }
        self.assemble(name, topic).map(Some).map_err(blame)
    }

    async fn estimate(&self, _: &Session, scan: &Scan) -> Result<Estimate> {
        let needed = self
            .needed(&scan.table.handle.decode()?, &scan.constraint)
            .await?;
        let rows = needed
            .iter()
            .map(|it| (it.offsets.end - it.offsets.start).max(0) as u64)
            .sum::<u64>();
        let row_bytes = TYPICAL_VALUE_BYTES * scan.columns.len().max(1) as u64;
        Ok(Estimate {
            rows: Some(rows),
            bytes: Some(rows.saturating_mul(row_bytes)),
            columns: Vec::new(),
        })
    }

    fn has_topics(&self) -> bool {
        true
    }

    async fn offsets(&self, table: &Table) -> Result<Offsets> {
        let TableHandle { topic, .. } = table.handle.decode()?;
        let partitions = self.client.partitions(&topic.name).await?;
        let kept = partitions
            .iter()
            .map(async |it| Ok::<_, Error>((it.number, self.kept_offsets(it).await?)));
        Ok(futures::future::try_join_all(Vec::from_iter(kept))
            .await?
            .into_iter()
            .collect())
    }

    fn splits(
        &self,
        _: Arc<Session>,
        scan: Arc<Scan>,
        constraint: LiveConstraint,
        _: usize,
    ) -> SplitStream {
        self.clone()
            .list_splits(scan, constraint)
            .try_flatten_stream()
            .boxed()
    }

    fn read(&self, request: &ReadRequest, split: Split) -> BatchStream {
        crate::read::read(Arc::clone(&self.client), request.clone(), split)
    }
}

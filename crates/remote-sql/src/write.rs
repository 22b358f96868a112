//! Writes that are all or nothing. Workers fill a table that nobody else reads, and the commit is
//! one statement: it gives that table its name, or copies its rows into the target.

use std::sync::Arc;

use arrow::array::Array;
use arrow::compute::concat_batches;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use bytes::Bytes;
use futures::TryStreamExt;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tributary_spi::{
    BatchStream, Column, Error, ErrorCode, Result, Table, TableName, WriteTarget, refuse,
};

use crate::metadata::Metadata;
use crate::pool::Pool;
use crate::{Database, Select, qualified, quote, source_error};

pub(crate) const STAGING_PREFIX: &str = "tmp_tributary_";
/// Smaller batches are sent together.
const ROWS_PER_STATEMENT: usize = 4096;

/// Where a writer puts its rows.
#[derive(Debug, Serialize, Deserialize)]
pub struct Destination {
    /// Qualified and quoted.
    pub relation: String,
    /// Quoted, with commas between.
    pub columns: String,
}

/// The handle of a write.
#[derive(Serialize, Deserialize)]
pub(crate) struct Write {
    destination: Destination,
    publication: Publication,
}

#[derive(Serialize, Deserialize)]
enum Publication {
    Rename(String),
    Copy(String),
}

/// Writes values as both databases read them; binary ones in hexadecimal.
pub fn formatter(values: &dyn Array) -> Result<ArrayFormatter<'_>> {
    const TIMESTAMP: Option<&str> = Some("%Y-%m-%d %H:%M:%S%.f");
    static OPTIONS: FormatOptions<'_> = FormatOptions::new()
        .with_display_error(false)
        .with_timestamp_format(TIMESTAMP)
        .with_timestamp_tz_format(TIMESTAMP);
    Ok(ArrayFormatter::try_new(values, &OPTIONS)?)
}

fn destination<'a, D: Database>(
    table: &TableName,
    names: impl Iterator<Item = &'a String>,
) -> Destination {
    Destination {
        relation: qualified::<D>(table),
        columns: names.map(|name| quote::<D>(name)).join(", "),
    }
}

fn staging_table(schema: &str) -> TableName {
    TableName::new(
        schema,
        format!("{STAGING_PREFIX}{}", uuid::Uuid::new_v4().simple()),
    )
}

impl<D: Database> Metadata<D> {
    pub async fn begin_write(&self, target: WriteTarget) -> Result<Write> {
        let (write, statements) = match target {
            WriteTarget::NewTable {
                name,
                columns,
                comment,
                properties,
            } => {
                properties.finish()?;
                self.plan_new_table(name, &columns, comment.as_deref())
                    .await?
            }
            WriteTarget::Existing(table) => self.plan_insert(&table).await?,
            other => return Err(refuse(other.ability())),
        };
        let mut litter = Litter(Some((
            Arc::clone(&self.pool),
            write.destination.relation.clone(),
        )));
        for statement in statements {
            self.pool.records(&statement).await?;
        }
        litter.0 = None;
        Ok(write)
    }

    async fn plan_new_table(
        &self,
        name: TableName,
        columns: &[Column],
        comment: Option<&str>,
    ) -> Result<(Write, Vec<String>)> {
        columns
            .iter()
            .map(|column| &column.name)
            .chain([&name.table])
            .try_for_each(|name| D::check_name(name))?;
        let schema = self.existing_schema(&name.schema).await?;
        let (staging, target) = (staging_table(&schema), TableName::new(schema, &name.table));
        let write = Write {
            destination: destination::<D>(&staging, columns.iter().map(|column| &column.name)),
            publication: Publication::Rename(D::rename_table(&staging, &target)),
        };
        Ok((write, D::create_table(&staging, columns, comment)?))
    }

    async fn plan_insert(&self, table: &Table) -> Result<(Write, Vec<String>)> {
        let select = Select::<D>::decode(table)?;
        let target = select
            .plain_table()
            .ok_or_else(|| refuse("writing to a query"))?;
        let spelling = |column: &Column| {
            let mut names = select.writable.iter().flatten();
            names.find(|name| name.to_lowercase() == column.name).ok_or_else(|| {
                Error::not_supported(format!("Column '{}' cannot be written, since it is not read as the type that it has", column.name))
            })
        };
        let names: Vec<_> = table.columns.iter().map(spelling).try_collect()?;
        if let Some(query) = D::no_rollback_query(target)
            && !self.pool.records(&query).await?.is_empty()
        {
            return Err(Error::not_supported(format!(
                "Table '{}' has no transactions, so a failed INSERT would leave some rows in it",
                table.name
            )));
        }
        let destination = destination::<D>(&staging_table(&target.schema), names.into_iter());
        let (
            Destination {
                relation: staging,
                columns,
            },
            target,
        ) = (&destination, qualified::<D>(target));
        let create = format!(
            "{} AS SELECT {columns} FROM {target} WHERE FALSE",
            D::create_scratch_table(staging)
        );
        let publication = Publication::Copy(format!(
            "INSERT INTO {target} ({columns}) SELECT {columns} FROM {staging}"
        ));
        Ok((
            Write {
                destination,
                publication,
            },
            vec![create],
        ))
    }

    pub async fn existing_schema(&self, schema: &str) -> Result<String> {
        let spelling = self.remote_schema(schema).await?;
        spelling.ok_or_else(|| Error::no_schema(schema))
    }

    /// Returns the count of its rows. It holds no connection while it waits for them, since the
    /// scans that make them may need it.
    pub async fn write(&self, write: &Write, mut rows: BatchStream) -> Result<Bytes> {
        let (mut pending, mut count, mut has_more) = (Vec::new(), 0, true);
        while has_more {
            let batch = rows.try_next().await?;
            has_more = batch.is_some();
            pending.extend(batch.filter(|batch| batch.num_rows() > 0));
            let held: usize = pending.iter().map(|batch| batch.num_rows()).sum();
            if let Some(first) = pending
                .first()
                .filter(|_| held >= ROWS_PER_STATEMENT || !has_more)
            {
                let batch = concat_batches(first.schema_ref(), &pending)?;
                let mut lease = self.pool.lease().await?;
                lease
                    .connection()?
                    .insert(&write.destination, &batch)
                    .await?;
                lease.release();
                pending.clear();
                count += held as u64;
            }
        }
        Ok(Bytes::copy_from_slice(&count.to_le_bytes()))
    }

    pub async fn commit_write(&self, write: &Write, counts: &[Bytes]) -> Result<()> {
        let outcome = self.publish(write, counts).await;
        if outcome.is_err() || matches!(write.publication, Publication::Copy(_)) {
            self.drop_staging(write).await;
        }
        outcome
    }

    async fn publish(&self, write: &Write, counts: &[Bytes]) -> Result<()> {
        let (Publication::Rename(statement) | Publication::Copy(statement)) = &write.publication;
        let counts = counts.iter().filter_map(|count| count[..].try_into().ok());
        let written: u64 = counts.map(u64::from_le_bytes).sum();
        let mut lease = self.pool.lease().await?;
        let counted = lease
            .connection()?
            .records(&format!(
                "SELECT count(*) AS n FROM {}",
                write.destination.relation
            ))
            .await?;
        let found: u64 = counted.first().map_or(Ok(0), |count| count.required("n"))?;
        if found != written {
            return Err(source_error(format!(
                "It has {found} of the {written} rows that were written. Has it restarted?"
            )));
        }
        match lease.connection()?.records(statement).await {
            Err(error) if !lease.connection()?.is_alive().await => Err(Error::new(
                ErrorCode::OutcomeUnknown,
                format!(
                    "The connection was lost during the commit, so the rows may all be there or none: {}",
                    error.message
                ),
            )),
            outcome => outcome.map(|_| lease.release()),
        }
    }

    pub async fn drop_staging(&self, write: &Write) {
        drop_table(&self.pool, &write.destination.relation).await;
    }
}

/// A table that is dropped if its making fails or is cancelled.
struct Litter(Option<(Arc<Pool>, String)>);

impl Drop for Litter {
    fn drop(&mut self) {
        if let Some((pool, table)) = self.0.take() {
            pool.runtime
                .clone()
                .spawn(async move { drop_table(&pool, &table).await });
        }
    }
}

async fn drop_table(pool: &Arc<Pool>, table: &str) {
    if let Err(error) = pool.records(&format!("DROP TABLE IF EXISTS {table}")).await {
        tracing::warn!(table, %error, "A write has left a table behind, which can be dropped");
    }
}

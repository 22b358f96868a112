//! `CREATE INDEX`, `UPDATE INDEX` and `DROP INDEX … WHERE`.

use std::sync::Arc;

use arrow::array::AsArray;
use futures::TryStreamExt;
use tributary_spi::{Catalog, Domain, Error, ErrorCode, Result, Scan, Table};
use tributary_sql::{IndexAction, IndexChange};

use super::Driver;
use crate::column_values::ColumnValues;
use crate::indexes::{Draft, IndexRecord};

impl Driver<'_> {
    pub(super) async fn change_index(&self, change: IndexChange) -> Result<&'static str> {
        let IndexChange {
            name,
            catalog,
            table,
            action,
        } = change;
        let indexes = &self.coordinator.indexes;
        match action {
            IndexAction::Create {
                if_not_exists,
                column,
                method,
                partitions,
            } => {
                let indexed = table
                    .columns
                    .get(column)
                    .map(|it| it.name.clone())
                    .unwrap_or_default();
                if catalog
                    .connector
                    .enforces(&table, column, &Domain::not_null())
                {
                    return Err(Error::not_supported(format!(
                        "Column '{indexed}' needs no index, since the table is partitioned by it"
                    )));
                }
                let record = IndexRecord {
                    name,
                    id: uuid::Uuid::new_v4().simple().to_string().into(),
                    user: self.context.session.identity.user.clone(),
                    catalog: catalog.name.clone(),
                    table: table.name.clone(),
                    column: indexed,
                    method,
                    partitions: partitions
                        .map(|it| ColumnValues::of_partitions(&it, &catalog, &table))
                        .transpose()?,
                    manifest: String::new(),
                    bytes: 0,
                };
                if self.create_index(&record, &catalog, &table).await? || if_not_exists {
                    return Ok("CREATE INDEX");
                }
                let message = format!("Index '{}' already exists", record.name);
                Err(Error::new(ErrorCode::AlreadyExists, message))
            }
            IndexAction::Update => {
                // Listed before the record was read, it might lack files that the index has by now.
                let record = indexes.named(&name)?;
                let latest = self.versions().find(&catalog.name, &table.name).await?;
                let table = latest.map_or(table, |(_, it)| Arc::new(it));
                self.build_index(record, &catalog, &table).await?;
                Ok("UPDATE INDEX")
            }
            IndexAction::DropPartitions(filter) => {
                let dropped = ColumnValues::of_partitions(&filter, &catalog, &table)?;
                let narrow = |record: &mut IndexRecord| {
                    record.partitions = Some(dropped.taken_from(record.partitions.as_ref())?);
                    Ok(())
                };
                let record = indexes.modify(&name, narrow).await?;
                match &record.partitions {
                    Some(left) if left.values.is_none() => indexes.remove(&record).await?,
                    _ => drop(self.build_index(record, &catalog, &table).await?),
                }
                Ok("DROP INDEX")
            }
        }
    }

    /// One of that name that differs only in its partitions gets these too. Returns false if the
    /// name is taken otherwise.
    async fn create_index(
        &self,
        new: &IndexRecord,
        catalog: &Catalog,
        table: &Arc<Table>,
    ) -> Result<bool> {
        let Some(old) = self.coordinator.indexes.find(&new.name)? else {
            return self.build_index(new.clone(), catalog, table).await;
        };
        let is_alike = (&old.catalog, &old.table, &old.column, old.method)
            == (&new.catalog, &new.table, &new.column, new.method);
        let Some(more) = new.partitions.as_ref().filter(|_| is_alike) else {
            return Ok(false);
        };
        let widen = |record: &mut IndexRecord| {
            record.partitions = more.added_to(record.partitions.as_ref())?;
            Ok(())
        };
        let record = self.coordinator.indexes.modify(&new.name, widen).await?;
        Ok(record.partitions != old.partitions && self.build_index(record, catalog, table).await?)
    }

    /// Brings it in step with the table. Returns false if it is new, and its name is taken by then.
    async fn build_index(
        &self,
        record: IndexRecord,
        catalog: &Catalog,
        table: &Arc<Table>,
    ) -> Result<bool> {
        let (indexes, scan) = (&self.coordinator.indexes, record.scan(catalog, table)?);
        let survey = indexes
            .survey(&record, catalog, &scan, &self.context.session)
            .await?;
        if !survey.needs_update() {
            return Ok(true);
        }
        let (pruner, indexing) = (survey.pruner(&scan), Some(record.method));
        let mut draft = Draft::new(Arc::clone(indexes), record);
        if survey.has_files_to_read() {
            let workers = self.coordinator.members.worker_set();
            let plan = (self.coordinator.engine)
                .plan_scan(catalog, Scan { indexing, ..scan }, &self.context, workers)
                .await?;
            for planned in &plan.scans {
                planned.constraint.prune_with(Arc::clone(&pruner));
            }
            let (_, mut batches) = self.execute(Arc::new(plan))?;
            while let Some(batch) = batches.try_next().await? {
                let entries = batch
                    .columns()
                    .first()
                    .and_then(|it| it.as_binary_opt::<i32>());
                for entry in entries
                    .ok_or_else(|| Error::internal("A scan gave no entries"))?
                    .iter()
                    .flatten()
                {
                    draft.add(entry).await?;
                }
            }
            draft.flush().await?;
        }
        self.begin_commit().await?;
        draft.commit(&survey).await
    }
}

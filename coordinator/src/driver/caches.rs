//! `CACHE TABLE`, `SHOW CACHE`, `DROP CACHE` and `REFRESH META CACHE`.

use tributary_spi::{Error, ErrorCode, Result, TableName};
use tributary_sql::{Analysis, CacheChange, PartOfTable};

use super::Driver;
use crate::caches::CachedTable;
use crate::column_values::ColumnValues;

impl Driver<'_> {
    pub(super) async fn change_cache(&self, change: CacheChange) -> Result<&'static str> {
        let caches = &self.coordinator.caches;
        self.begin_commit().await?;
        match change {
            CacheChange::Add(part) => {
                let mut wanted = described(part)?;
                if let Some((held, more)) = caches
                    .find(&wanted.catalog, &wanted.table)?
                    .zip(wanted.partitions.as_ref())
                {
                    wanted.partitions = more.added_to(held.partitions.as_ref())?;
                }
                caches.put(&wanted).await?;
                Ok("CACHE TABLE")
            }
            CacheChange::DropPartitions { part, if_exists } => {
                self.drop_cache(described(part)?, if_exists).await
            }
            CacheChange::Drop {
                catalog,
                table,
                if_exists,
            } => {
                let partitions = None;
                self.drop_cache(
                    CachedTable {
                        catalog,
                        table,
                        partitions,
                    },
                    if_exists,
                )
                .await
            }
            CacheChange::RefreshMetadata => {
                caches.note_write().await?;
                Ok("REFRESH META CACHE")
            }
        }
    }

    async fn drop_cache(&self, dropped: CachedTable, if_exists: bool) -> Result<&'static str> {
        let (
            caches,
            CachedTable {
                catalog,
                table,
                partitions,
            },
        ) = (&self.coordinator.caches, dropped);
        if let Some(held) = caches.find(&catalog, &table)? {
            let left = partitions
                .map(|it| it.taken_from(held.partitions.as_ref()))
                .transpose()?;
            match left.filter(|it| !it.values.is_none()) {
                None => caches.remove(&catalog, &table).await?,
                partitions => caches.put(&CachedTable { partitions, ..held }).await?,
            }
        } else if !if_exists {
            return Err(Error::new(
                ErrorCode::NotFound,
                format!("Table '{catalog}.{table}' is not cached"),
            ));
        }
        Ok("DROP CACHE")
    }

    pub(super) async fn show_caches(&self, only: Option<(String, TableName)>) -> Result<()> {
        let mut cached = self.coordinator.caches.all();
        cached.retain(|it| {
            only.as_ref()
                .is_none_or(|(catalog, table)| it.catalog == *catalog && it.table == *table)
        });
        cached.retain(|it| self.rights_on(&it.catalog, &it.table).reads_whole());
        let row = |it: CachedTable| {
            vec![
                format!("{}.{}", it.catalog, it.table).into(),
                ColumnValues::spell(it.partitions.as_ref()).into(),
            ]
        };
        self.answer(
            Analysis::cache_columns(),
            cached.into_iter().map(row).collect(),
            None,
        )
        .await
    }
}

fn described(
    PartOfTable {
        catalog,
        table,
        filter,
    }: PartOfTable,
) -> Result<CachedTable> {
    Ok(CachedTable {
        partitions: filter
            .map(|it| ColumnValues::of_partitions(&it, &catalog, &table))
            .transpose()?,
        catalog: catalog.name,
        table: table.name.clone(),
    })
}

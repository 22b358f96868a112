//! `CACHE TABLE`, `SHOW CACHE`, `DROP CACHE` and `REFRESH META CACHE`.

use datafusion::sql::sqlparser::ast::{Expr, Ident};
use tributary_spi::Result;

use super::Analyzer;
use crate::analysis::{Analysis, CacheChange, PartOfTable};
use crate::planner::TablePath;
use crate::syntax::{CacheStatement, fold};

impl Analyzer<'_> {
    pub(super) async fn cache_statement(self, statement: &CacheStatement) -> Result<Analysis> {
        let named = |name| {
            self.names
                .table_path(name)
                .map(|TablePath { catalog, name }| (catalog, name))
        };
        Ok(Analysis::ChangeCache(match statement {
            CacheStatement::Add { table, partitions } => {
                CacheChange::Add(self.part_to_cache(table, partitions.as_ref()).await?)
            }
            CacheStatement::Drop {
                table,
                if_exists,
                partitions: Some(partitions),
            } => CacheChange::DropPartitions {
                part: self.part_to_cache(table, Some(partitions)).await?,
                if_exists: *if_exists,
            },
            CacheStatement::Drop {
                table, if_exists, ..
            } => {
                let (catalog, table) = named(table)?;
                CacheChange::Drop {
                    catalog,
                    table,
                    if_exists: *if_exists,
                }
            }
            CacheStatement::Show(table) => {
                return Ok(Analysis::ShowCaches(
                    table.as_deref().map(named).transpose()?,
                ));
            }
            CacheStatement::RefreshMetadata(catalog) => {
                if let Some(catalog) = catalog {
                    self.names.catalog(&fold(catalog))?;
                }
                CacheChange::RefreshMetadata
            }
        }))
    }

    async fn part_to_cache(
        self,
        table: &[Ident],
        partitions: Option<&Expr>,
    ) -> Result<PartOfTable> {
        let target = self.table_of_files(table, "cached").await?;
        self.part_of(target, partitions).await
    }
}

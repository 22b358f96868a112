//! What a check asks of live catalogs.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::sql::sqlparser::ast::Expr;
use serde::{Deserialize, Serialize};
use tributary_spi::{Catalog, Domain, Result, SqlType, Table, TableName, TableRights, Value};

#[async_trait]
pub trait Metadata: Sync {
    fn has_catalog(&self, name: &str) -> bool;

    /// `None` also for one that the user may not see.
    async fn table(&self, catalog: &str, name: &TableName) -> Result<Option<LiveTable>>;

    /// For suggesting a near name.
    async fn tables(&self, catalog: &str, schema: &str) -> Vec<String>;

    /// What a scan of these columns reads once `filters` have pruned it. It must not wait for
    /// statistics to be gathered.
    async fn size(
        &self,
        table: &LiveTable,
        columns: Vec<usize>,
        filters: Vec<(usize, Domain)>,
    ) -> Size;

    /// The value of an expression that names no column, if the engine can work it out.
    fn constant(&self, expr: &Expr, ty: &SqlType) -> Option<Value>;
}

#[derive(Clone)]
pub struct LiveTable {
    pub catalog: Catalog,
    pub table: Arc<Table>,
    pub rights: TableRights,
    /// The engine has let the statement read it, perhaps through a view whose reader may not see it.
    pub is_read_anyway: bool,
}

/// `None` where it is not known.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub rows: Option<u64>,
    pub bytes: Option<u64>,
}

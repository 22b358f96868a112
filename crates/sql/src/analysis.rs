//! What a statement asks for, once its names and types are resolved.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::{LogicalPlan, TableSource};
use tributary_spi::{Catalog, Catalogs, Column, Session, Table, WriteTarget};

/// Makes the leaf of a plan. The schema has one field for each of the table's columns, in order,
/// under names that no other column of the plan has.
pub type TableSourceFactory = fn(Catalog, Arc<Table>, SchemaRef) -> Arc<dyn TableSource>;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub session: &'a Session,
    pub catalogs: &'a Catalogs,
    pub table_source: TableSourceFactory,
}

/// A plan, and the names and types that the client sees. The plan's own fields correspond by
/// position and have the Arrow layout of those types.
#[derive(Debug)]
pub struct QueryPlan {
    pub plan: LogicalPlan,
    pub columns: Vec<Column>,
}

#[derive(Debug)]
pub enum Analysis {
    /// Also `DESCRIBE` and each `SHOW` but `SHOW SESSION`, as queries on metadata tables.
    Query(QueryPlan),
    /// Holds a `Query`, or a `Write` with rows.
    Explain {
        analyze: bool,
        statement: Box<Analysis>,
    },
    /// `CREATE TABLE`, with or without `AS`, and `INSERT`. The rows have every column of the
    /// target, in its order and types.
    Write {
        catalog: Catalog,
        target: WriteTarget,
        rows: Option<QueryPlan>,
    },
    DropTable {
        catalog: Catalog,
        table: Arc<Table>,
    },
    CreateSchema {
        catalog: Catalog,
        schema: String,
    },
    DropSchema {
        catalog: Catalog,
        schema: String,
    },
    /// `IF EXISTS` or `IF NOT EXISTS` left nothing to do; holds Trino's name for the statement.
    Skipped {
        update_type: &'static str,
    },
    Use {
        catalog: String,
        schema: String,
    },
    SetSession {
        name: String,
        value: String,
    },
    ResetSession {
        name: String,
    },
    /// Takes the rows of `SHOW SESSION` from the caller, who knows the properties.
    ShowSession {
        like: Option<regex::Regex>,
    },
}

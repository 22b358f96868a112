//! What a statement asks for, once its names and types are resolved.

mod result_columns;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::scalar::ScalarValue;
use tributary_spi::{
    Catalog, Column, FullName, IndexMethod, MaterializedView, PropertyList, SessionChange, SqlType,
    Table, TableChange, TableName, View, WriteTarget,
};

use crate::CubeShape;

#[derive(Debug)]
pub struct ViewChange {
    /// It may be gone, if the view is to be dropped.
    pub view: FullName,
    pub action: ViewAction,
}

#[derive(Debug)]
pub enum ViewAction {
    Create {
        definition: Box<MaterializedView>,
        replace: bool,
    },
    Refresh,
    Drop,
}

/// A call of one of the advisor's procedures. A number is that of a proposal.
#[derive(Debug, Clone, Copy)]
pub enum Decision {
    Advise,
    Approve { id: i64, immediately: bool },
    Reject(i64),
    RollBack(i64),
}

/// A condition on the rows of one table.
#[derive(Debug)]
pub struct RowFilter {
    pub predicate: Expr,
    /// The table's columns, under the names that the predicate has for them.
    pub schema: SchemaRef,
}

#[derive(Debug)]
pub struct PartOfTable {
    pub catalog: Catalog,
    pub table: Arc<Table>,
    /// `None` for all of it.
    pub filter: Option<RowFilter>,
}

/// The caller finds out what is cached.
#[derive(Debug)]
pub enum CacheChange {
    Add(PartOfTable),
    DropPartitions {
        part: PartOfTable,
        if_exists: bool,
    },
    /// The table may be gone.
    Drop {
        catalog: String,
        table: TableName,
        if_exists: bool,
    },
    RefreshMetadata,
}

#[derive(Debug)]
pub struct IndexChange {
    pub name: String,
    pub catalog: Catalog,
    pub table: Arc<Table>,
    pub action: IndexAction,
}

#[derive(Debug)]
pub enum IndexAction {
    /// The caller finds out whether it exists, in the same step in which it makes it.
    Create {
        if_not_exists: bool,
        column: usize,
        method: IndexMethod,
        partitions: Option<RowFilter>,
    },
    Update,
    DropPartitions(RowFilter),
}

#[derive(Debug)]
pub struct CubeChange {
    /// It may be gone, if the cube is to be dropped.
    pub catalog: String,
    pub name: TableName,
    pub action: CubeAction,
}

#[derive(Debug)]
pub enum CubeAction {
    Create(Box<NewCube>),
    Insert {
        rows: PartOfTable,
        overwrite: bool,
    },
    /// Holds all of its source.
    Reload(PartOfTable),
    Drop,
}

#[derive(Debug)]
pub struct NewCube {
    pub if_not_exists: bool,
    /// With the rows that are to be loaded at once, and none if it names none.
    pub source: PartOfTable,
    pub shape: CubeShape,
    pub filter: Option<RowFilter>,
    pub properties: PropertyList,
}

/// The value of a `?` or `$n`. It is cast to the Arrow layout of its type if it has another.
#[derive(Debug, Clone, PartialEq)]
pub struct Parameter {
    pub value: ScalarValue,
    pub ty: SqlType,
}

/// What a statement takes and gives.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Description {
    /// `None` where neither the client nor the statement tells the type.
    pub parameters: Vec<Option<SqlType>>,
    /// Empty for a statement that gives no rows, or only the count of those that it wrote.
    pub columns: Vec<Column>,
}

/// A plan, and the names and types that the client sees. The plan's own fields correspond by
/// position and have the Arrow layout of those types.
#[derive(Debug)]
pub struct QueryPlan {
    pub plan: LogicalPlan,
    pub columns: Vec<Column>,
}

/// What `ANALYZE` finds out about a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    /// How many are not NULL.
    Values,
    Distinct,
    Min,
    Max,
    /// The size of all values together.
    Bytes,
}

/// The query of an `ANALYZE`.
#[derive(Debug)]
pub struct Survey {
    pub catalog: Catalog,
    pub table: Arc<Table>,
    /// Gives one row: the table's number of rows, and then each of the `measures`.
    pub plan: LogicalPlan,
    /// Each with its column's position in the table.
    pub measures: Vec<(usize, Measure)>,
}

/// The caller finds out whether the catalog exists, in the same step in which it changes it.
pub enum CatalogChange {
    Create {
        name: String,
        if_not_exists: bool,
        connector: String,
        properties: BTreeMap<String, String>,
    },
    Drop {
        name: String,
        if_exists: bool,
    },
}

impl std::fmt::Debug for CatalogChange {
    /// Leaves out the properties, which hold secrets.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::Create { name, .. } | Self::Drop { name, .. }) = self;
        write!(f, "CatalogChange({name})")
    }
}

#[derive(Debug)]
pub struct NewJob {
    pub name: String,
    pub if_not_exists: bool,
    pub definition: String,
    pub target: FullName,
    pub work: JobWork,
    pub properties: PropertyList,
}

#[derive(Debug)]
pub enum JobWork {
    Ingest { source: FullName, insert: String },
    Replicate(FullName),
    Maintain,
}

#[derive(Debug, Clone, Copy)]
pub enum JobVerb {
    Pause,
    Resume,
    Drop,
}

/// An `ALTER TABLE … EXECUTE` that answers with a report.
#[derive(Debug)]
pub struct Tending {
    pub catalog: Catalog,
    pub table: Arc<Table>,
    pub procedure: String,
    pub arguments: PropertyList,
    /// To be written first.
    pub rewrite: Option<(WriteTarget, QueryPlan)>,
}

#[derive(Debug)]
pub enum Analysis {
    ChangeView(ViewChange),
    /// The caller knows whose a proposal is.
    Decide(Decision),
    Tend(Box<Tending>),
    /// The caller finds out whether it exists.
    CreateJob {
        catalog: Catalog,
        new_table: Option<WriteTarget>,
        job: Box<NewJob>,
    },
    ChangeJob {
        name: String,
        if_exists: bool,
        verb: JobVerb,
    },
    /// Also `DESCRIBE` and each `SHOW` but `SESSION` and `STATS`, as queries on metadata tables.
    Query(QueryPlan),
    /// Holds a `Query`, or a `Write` with rows.
    Explain {
        analyze: bool,
        statement: Box<Analysis>,
    },
    /// `EXPLAIN (TYPE VALIDATE)` of a statement that analysis has passed. Holds the answer.
    Validate(QueryPlan),
    /// The rows are as the target describes them, in its types. Only `CREATE TABLE` may have none.
    Write {
        catalog: Catalog,
        target: WriteTarget,
        rows: Option<QueryPlan>,
    },
    Analyze(Survey),
    /// Holds the query to estimate, which is not run.
    ShowStats(QueryPlan),
    DropTable {
        catalog: Catalog,
        table: Arc<Table>,
    },
    AlterTable {
        catalog: Catalog,
        table: Arc<Table>,
        change: TableChange,
    },
    Call {
        catalog: Catalog,
        name: TableName,
        arguments: PropertyList,
    },
    CreateView {
        catalog: Catalog,
        name: TableName,
        view: View,
        replace: bool,
    },
    DropView {
        catalog: Catalog,
        table: Arc<Table>,
    },
    CreateSchema {
        catalog: Catalog,
        schema: String,
        properties: PropertyList,
    },
    DropSchema {
        catalog: Catalog,
        schema: String,
    },
    ChangeCatalog(CatalogChange),
    ChangeCache(CacheChange),
    /// Of one table in its catalog, or of all.
    ShowCaches(Option<(String, TableName)>),
    ChangeCube(CubeChange),
    /// Of one table in its catalog, or of all.
    ShowCubes(Option<(String, TableName)>),
    ShowCreateCube(String, TableName),
    ChangeIndex(IndexChange),
    /// Its table, and its catalog, may be gone.
    DropIndex {
        name: String,
        catalog: String,
    },
    /// With no name, all of them.
    ShowIndexes {
        name: Option<String>,
    },
    /// `IF EXISTS` or `IF NOT EXISTS` left nothing to do; holds Trino's name for the statement.
    Skipped {
        update_type: &'static str,
    },
    /// Nothing is left to do but to tell whoever holds the session.
    ChangeSession {
        update_type: &'static str,
        changes: Vec<SessionChange>,
    },
    KillQuery {
        query_id: String,
        message: Option<String>,
    },
    /// The caller checks this and `ResetSession`, since it knows the properties.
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

impl Analysis {
    pub(crate) fn change(update_type: &'static str, change: SessionChange) -> Self {
        Self::ChangeSession {
            update_type,
            changes: vec![change],
        }
    }

    /// The name of the catalog that running this would change.
    pub(crate) fn changed_catalog(&self) -> Option<&str> {
        match self {
            Self::Write { catalog, .. }
            | Self::Analyze(Survey { catalog, .. })
            | Self::ChangeIndex(IndexChange { catalog, .. })
            | Self::DropTable { catalog, .. }
            | Self::AlterTable { catalog, .. }
            | Self::Call { catalog, .. }
            | Self::CreateJob { catalog, .. }
            | Self::CreateView { catalog, .. }
            | Self::DropView { catalog, .. }
            | Self::CreateSchema { catalog, .. }
            | Self::DropSchema { catalog, .. } => Some(&catalog.name),
            Self::Tend(tending) => Some(&tending.catalog.name),
            Self::ChangeView(change) => Some(&change.view.catalog),
            Self::Decide(_) => Some("system"),
            Self::ChangeCatalog(
                CatalogChange::Create { name, .. } | CatalogChange::Drop { name, .. },
            ) => Some(name),
            Self::DropIndex { catalog, .. } | Self::ChangeCube(CubeChange { catalog, .. }) => {
                Some(catalog)
            }
            Self::Explain { analyze, statement } => {
                statement.changed_catalog().filter(|_| *analyze)
            }
            Self::Query(_)
            | Self::Validate(_)
            | Self::ShowStats(_)
            | Self::ShowIndexes { .. }
            | Self::ChangeCache(_)
            | Self::ChangeJob { .. }
            | Self::ShowCaches(_)
            | Self::ShowCubes(_)
            | Self::ShowCreateCube(..)
            | Self::Skipped { .. }
            | Self::ChangeSession { .. }
            | Self::KillQuery { .. }
            | Self::SetSession { .. }
            | Self::ResetSession { .. }
            | Self::ShowSession { .. } => None,
        }
    }

    /// The full name of the table or view that running this would change.
    pub fn changed_table(&self) -> Option<String> {
        let name = match self {
            Self::Explain {
                analyze: true,
                statement,
            } => return statement.changed_table(),
            Self::Write { target, .. } => target.name(),
            Self::Tend(tending) => &tending.table.name,
            Self::ChangeView(change) => &change.view.name,
            Self::CreateJob { job, .. } => &job.target.name,
            Self::DropTable { table, .. }
            | Self::AlterTable { table, .. }
            | Self::DropView { table, .. } => &table.name,
            Self::CreateView { name, .. } | Self::ChangeCube(CubeChange { name, .. }) => name,
            _ => return None,
        };
        Some(format!("{}.{name}", self.changed_catalog()?))
    }
}

//! A statement of any dialect. Queries and expressions are sqlparser's, in the engine's forms.

use datafusion::sql::sqlparser::ast::{Expr, Ident, Query, TableFactor};
use tributary_spi::Column;

use crate::text::Span;

/// The parts of a dotted name; never empty.
pub(crate) type Name = Vec<Ident>;

/// Names that only the token pass can write.
pub(crate) mod marks {
    /// A table that stands for a clause whose columns are not worked out, such as `PIVOT`.
    pub const OPAQUE: &str = "$opaque";
    /// The first key of an `ORDER BY` that was a `DISTRIBUTE BY`, `SORT BY` or `CLUSTER BY`.
    pub const SPREAD: &str = "$spread";
    /// A further column of the select item before it: `f(x) AS (a, b)`.
    pub const PREVIOUS: &str = "$previous";
}

pub(crate) struct Statement {
    /// Its first words in capitals, such as `DROP TABLE`.
    pub kind: String,
    pub span: Span,
    /// Under `EXPLAIN` or `PREPARE`, and so without effect.
    pub is_explained: bool,
    pub body: Body,
}

pub(crate) enum Body {
    Query(Box<Query>),
    Insert(Insert),
    CreateTable(Box<CreateTable>),
    CreateView(CreateView),
    Alter {
        name: Name,
        if_exists: bool,
        changes: Vec<Change>,
    },
    Drop {
        name: Name,
        if_exists: bool,
    },
    Truncate(Name),
    ChangeRows(Box<RowChange>),
    DropSchema(Name),
    UseSchema(Name),
    UseCatalog(Name),
    /// One that reads and changes nothing that a rule looks at.
    Other,
}

pub(crate) struct Insert {
    /// `None` for Hive's `INSERT OVERWRITE DIRECTORY`.
    pub table: Option<Name>,
    pub columns: Option<Vec<Ident>>,
    /// Those with no value are filled by the query's last columns.
    pub partition: Vec<(Ident, Option<Expr>)>,
    /// Spark's `BY NAME`.
    pub is_by_name: bool,
    pub overwrites: bool,
    pub query: Box<Query>,
}

#[derive(Default)]
pub(crate) struct CreateTable {
    pub name: Name,
    pub if_not_exists: bool,
    pub is_temporary: bool,
    pub columns: Vec<ColumnDefinition>,
    /// Names for the query's columns.
    pub aliases: Vec<Ident>,
    pub like: Vec<Name>,
    pub partition_keys: Vec<String>,
    /// Flink's `WATERMARK FOR column AS expression`.
    pub watermarks: Vec<Expr>,
    pub query: Option<Box<Query>>,
    /// Hive's `numRows` and `totalSize`.
    pub size: crate::Size,
}

pub(crate) struct ColumnDefinition {
    pub span: Span,
    /// A type that the engine lacks is `unknown`.
    pub column: Column,
    /// Flink's `name AS expression`.
    pub computed: Option<Expr>,
    /// Whether it is read and never written.
    pub is_virtual: bool,
}

pub(crate) struct CreateView {
    pub name: Name,
    pub is_temporary: bool,
    pub aliases: Vec<Ident>,
    pub query: Box<Query>,
}

pub(crate) enum Change {
    Rename(Name),
    Add(ColumnDefinition),
    Drop {
        column: Ident,
        if_exists: bool,
    },
    RenameColumn {
        from: Ident,
        to: Ident,
    },
    /// The column gets this one's name and type.
    Redefine(Ident, ColumnDefinition),
    ClearColumns,
}

/// `DELETE` and `UPDATE` are a `MERGE` with no source.
pub(crate) struct RowChange {
    pub table: Name,
    pub alias: Option<Ident>,
    pub source: Option<TableFactor>,
    /// `WHERE`, or the `ON` of a source.
    pub condition: Option<Expr>,
    pub clauses: Vec<When>,
}

#[derive(Default)]
pub(crate) struct When {
    pub span: Option<Span>,
    /// Whether the row has values in the target, and in the source.
    pub lacks_target: bool,
    pub lacks_source: bool,
    pub condition: Option<Expr>,
    /// `None` for all the table's.
    pub columns: Option<Vec<Ident>>,
    /// `None` for Spark's `*`: the source's columns of the same names.
    pub values: Option<Vec<Expr>>,
}

pub(crate) fn fold(ident: &Ident) -> String {
    ident.value.to_lowercase()
}

pub(crate) fn span_of(name: &[Ident]) -> Span {
    Span::union_iter(name.iter().map(|part| part.span))
}

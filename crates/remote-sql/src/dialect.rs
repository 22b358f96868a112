//! What differs between databases in the SQL they are sent.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tributary_spi::{Result, SqlType, TableName, Value};

use crate::{ColumnStatistics, Record, TypeRules};

pub trait Dialect: Send + Sync + 'static {
    /// Classes of columns that the source compares alike.
    type Kind: Copy + Serialize + DeserializeOwned + Send + Sync;

    /// What surrounds a name.
    const QUOTE: &'static str;
    /// What follows an expression to test it for NULL.
    const IS_NULL: &'static str;
    /// What precedes a query to get the plan that [`Dialect::plan_size`] reads.
    const EXPLAIN: &'static str;
    /// Yields each schema's `name`.
    const SCHEMAS_QUERY: &'static str;

    fn is_system_schema(name: &str) -> bool;

    /// Yields the `name` of each table and view.
    fn tables_query(schema: &str) -> String;

    /// Yields, in order, each column's `name`, `nullable` (`YES` or `NO`), `comment` and
    /// `type_name`, and whatever else [`Dialect::map_type`] reads.
    fn columns_query(table: &TableName) -> String;

    /// How to read a column, whose quoted name is given; `None` if its type is not supported.
    fn map_type(
        &self,
        column: &Record,
        quoted: &str,
        rules: &TypeRules,
    ) -> Result<Option<Mapping<Self::Kind>>>;

    /// How to read a column of any type as the text that the source prints for it.
    fn map_to_varchar(column: &Record, quoted: &str) -> Mapping<Self::Kind>;

    /// A literal that is this text whatever the session's settings are.
    fn text_literal(text: &str) -> String;

    /// The table of what is safe to push. Tests for NULL always are, and are not asked about.
    fn pushdown(kind: Self::Kind, condition: &Condition<'_>, expression: &str) -> Pushdown;

    fn plan_size(plan: &[Record]) -> Option<PlanSize>;

    /// Each yields a column's `name` and whatever [`Dialect::column_statistics`] reads. Where several
    /// rows give the same figure the first wins, and a query that fails counts as empty.
    fn statistics_queries(table: &TableName) -> Vec<String>;

    fn column_statistics(record: &Record) -> ColumnStatistics;
}

/// A source's column as the engine sees it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mapping<Kind> {
    pub ty: SqlType,
    pub kind: Kind,
    /// What is selected and compared: the quoted name, or a conversion of it.
    pub expression: String,
}

/// A filter on one column's values.
#[derive(Debug)]
pub struct Condition<'a> {
    pub shape: Shape,
    /// Every value that will be written as a literal.
    pub values: Vec<&'a Value>,
}

impl Condition<'_> {
    pub fn all_text(&self, test: impl Fn(&str) -> bool) -> bool {
        let passes = |value: &&Value| matches!(value, Value::Text(text) if test(text));
        self.values.iter().all(passes)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    OneOf,
    NoneOf,
    Ranges,
}

/// How a source can be made to select exactly the rows that pass a [`Condition`].
#[derive(Debug)]
pub enum Pushdown {
    /// By comparing the column as it is.
    Exact,
    /// By that, and this further test.
    Guarded(String),
    /// By comparing this expression in place of the column.
    Through(String),
    /// By comparing both: the column finds too many rows, but can use an index to find them.
    Narrowed(String),
    Refused,
}

/// What the source's planner expects a query to return.
#[derive(Debug, Clone, Copy)]
pub struct PlanSize {
    pub rows: u64,
    pub row_bytes: Option<u64>,
}

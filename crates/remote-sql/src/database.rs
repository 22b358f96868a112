//! What a database adds to its dialect: its catalog, its type map, its ranges and its DDL.

use std::iter;

use async_trait::async_trait;
use itertools::Itertools;
use tributary_spi::{Column, Result, SqlType, TableName};

use crate::{Abilities, ColumnStatistics, Connection, Dialect, Record, TypeRules};

#[async_trait]
pub trait Database: Dialect {
    /// What precedes a query to get the plan that [`Database::plan_size`] reads.
    const EXPLAIN: &'static str;
    /// Yields each schema's `name`.
    const SCHEMAS_QUERY: &'static str;

    fn is_system_schema(name: &str) -> bool;

    /// Yields the `name` of each table and view.
    fn tables_query(schema: &str) -> String;

    /// Yields, in order, each column's `name`, `nullable` (`YES` or `NO`), `comment`, `collation` and
    /// `type_name`, and whatever else [`Database::map_type`] and [`Database::abilities`] read.
    /// `unchecked` is set if the source does not hold the column to its `nullable`, `is_stored`
    /// if the table is no view, and `is_indexed` if an index starts with the column.
    fn columns_query(table: &TableName) -> String;

    fn abilities(column: &Record) -> Abilities;

    /// How to read a column, whose quoted name is given; `None` if its type is not supported.
    fn map_type(
        &self,
        column: &Record,
        quoted: &str,
        rules: &TypeRules,
    ) -> Result<Option<Mapping<Self::Kind>>>;

    /// How to read a column of any type as the text that the source prints for it.
    fn map_to_varchar(column: &Record, quoted: &str) -> Mapping<Self::Kind>;

    fn plan_size(plan: &[Record]) -> Option<PlanSize>;

    /// Each yields a column's `name` and whatever [`Database::column_statistics`] reads. Where several
    /// rows give the same figure the first wins, and a query that fails counts as empty.
    fn statistics_queries(table: &TableName) -> Vec<String>;

    fn column_statistics(record: &Record) -> ColumnStatistics;

    /// Cuts a table into two to `count` parts that can each be read without the others.
    async fn ranges(
        connection: &mut dyn Connection,
        table: &TableName,
        count: u64,
    ) -> Result<Option<Ranges>>;

    /// False if it would cut or round values of the type that the column is read as.
    fn keeps_values(column: &Record) -> bool;

    /// The statements that make a table, to be run in order.
    fn create_table(
        name: &TableName,
        columns: &[Column],
        comment: Option<&str>,
    ) -> Result<Vec<String>>;

    /// What precedes `AS SELECT` to make a table for rows on their way into another.
    fn create_scratch_table(relation: &str) -> String;

    /// Fails if the new name is taken. The schema stays.
    fn rename_table(from: &TableName, to: &TableName) -> String;

    /// Refuses a name that the source would change.
    fn check_name(_name: &str) -> Result<()> {
        Ok(())
    }

    /// Yields a row if a failed `INSERT` would leave some of its rows in the table.
    fn no_rollback_query(_table: &TableName) -> Option<String> {
        None
    }
}

/// A source's column as the engine sees it.
#[derive(Debug, Clone)]
pub struct Mapping<Kind> {
    pub ty: SqlType,
    pub kind: Kind,
    /// What is selected and compared: the quoted name, or a conversion of it.
    pub expression: String,
}

/// What the source's planner expects a query to return.
#[derive(Debug, Clone, Copy)]
pub struct PlanSize {
    pub rows: u64,
    pub row_bytes: Option<u64>,
}

#[derive(Debug)]
pub struct Ranges {
    /// Each row passes exactly one.
    pub filters: Vec<String>,
    /// Begins a transaction that sees what the connection which made these does, while that lives.
    pub begin: Option<String>,
}

impl Ranges {
    /// `key` is never NULL, and `cuts` are in order. The first and the last range are open, for rows
    /// that have come since.
    pub fn between(key: &str, cuts: Vec<String>, begin: Option<String>) -> Self {
        let lows = iter::once(None).chain(cuts.iter().map(|cut| Some(format!("{key} >= {cut}"))));
        let highs = cuts
            .iter()
            .map(|cut| Some(format!("{key} < {cut}")))
            .chain([None]);
        let filters = lows
            .zip(highs)
            .map(|(low, high)| low.into_iter().chain(high).join(" AND "));
        Self {
            filters: filters.collect(),
            begin,
        }
    }
}

//! One SELECT, which takes more clauses for as long as their order allows.

use std::iter;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tributary_spi::{Conjunction, Constraint, Domain, Error, Result, Scan, Table, TableName};

use super::filter::{self, MAX_RANGES};
use crate::{Abilities, Dialect, Term};

/// Of the filters that only save work. Trino takes a million characters in all.
const MAX_HINT_BYTES: usize = 400_000;
const ALIAS: &str = "c";

/// A table's handle: all that is needed to write SQL about it.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Select<D: Dialect> {
    pub(super) from: String,
    /// The source's name of the table, if `from` is just that.
    pub(super) table: Option<TableName>,
    /// Whether that is known to be no view, which might have filters of its own.
    pub(super) is_stored: bool,
    /// In the order of the table's columns.
    pub(super) columns: Vec<Term<D::Kind>>,
    pub(super) filters: Vec<String>,
    pub(super) grouping: Option<Vec<String>>,
    pub(super) has_windows: bool,
    pub(super) order: Vec<String>,
    pub(super) limit: Option<u64>,
    /// Whether its rows have an order in the plan, which they have lost here.
    pub(super) was_sorted: bool,
    pub(super) joined_tables: usize,
    pub(super) abilities: Abilities,
    /// What the names given to its columns start with, and no column of `from` does.
    alias: String,
    /// The source's name of each column that can be written to.
    pub(crate) writable: Vec<Option<String>>,
}

impl<D: Dialect> Select<D> {
    /// `from` has columns of these `names`.
    pub fn new(
        from: String,
        names: &[String],
        columns: Vec<Term<D::Kind>>,
        abilities: Abilities,
    ) -> Self {
        // ORDER BY and GROUP BY would take a name for that of a result.
        let is_taken = |alias: &str| {
            let mut rests = names
                .iter()
                .filter_map(|name| Some(name.to_lowercase().strip_prefix(alias)?.to_owned()));
            rests.any(|rest| rest.parse::<usize>().is_ok())
        };
        let mut aliases =
            iter::successors(Some(ALIAS.to_owned()), |alias| Some(format!("{alias}_")));
        Self {
            from,
            table: None,
            is_stored: false,
            columns,
            filters: Vec::new(),
            grouping: None,
            has_windows: false,
            order: Vec::new(),
            limit: None,
            was_sorted: false,
            joined_tables: 1,
            abilities,
            alias: aliases.find(|alias| !is_taken(alias)).unwrap_or_default(),
            writable: Vec::new(),
        }
    }

    /// Says that `from` is a table of the source.
    pub fn of_table(self, name: TableName, is_stored: bool) -> Self {
        Self {
            table: Some(name),
            is_stored,
            ..self
        }
    }

    pub fn decode(table: &Table) -> Result<Self> {
        table.handle.decode()
    }

    /// With the scan's columns, enforced filters and limit.
    pub fn of_scan(scan: &Scan) -> Result<Self> {
        Self::narrowed(scan, &Constraint::all())
    }

    /// The same, with as much of the constraint as the source can test.
    pub fn narrowed(scan: &Scan, constraint: &Constraint) -> Result<Self> {
        let mut select = Self::decode(&scan.table)?;
        if !scan.enforced.is_empty() || !constraint.is_all() {
            select = select.opened();
        }
        let enforced = scan
            .enforced
            .iter()
            .map(|(column, domain)| select.exact_filter(*column, domain));
        let mut filters: Vec<_> = enforced
            .collect::<Option<_>>()
            .ok_or_else(|| Error::internal("A scan holds a filter that was not promised"))?;
        let mut room = MAX_HINT_BYTES;
        for hint in select.hints(constraint) {
            if hint.len() <= room && !select.filters.contains(&hint) && !filters.contains(&hint) {
                room -= hint.len();
                filters.push(hint);
            }
        }
        select.filters.append(&mut filters);
        let columns = scan
            .columns
            .iter()
            .map(|column| select.columns.get(*column).cloned());
        select.columns = columns
            .collect::<Option<_>>()
            .ok_or_else(|| Error::internal("A scan names a column that its table lacks"))?;
        select.limit_to(scan.limit);
        Ok(select)
    }

    pub(super) fn limit_to(&mut self, rows: Option<usize>) {
        let rows = rows
            .and_then(|rows| i64::try_from(rows).ok())
            .map(i64::unsigned_abs);
        self.limit = self.limit.into_iter().chain(rows).min();
    }

    pub fn exact_filter(&self, column: usize, domain: &Domain) -> Option<String> {
        let column = self.columns.get(column)?;
        filter::exact::<D>(column, domain)
            .filter(|_| !column.can_fail || self.abilities.keeps_guards)
    }

    /// Filters that together pass at least the rows which the constraint does.
    fn hints(&self, constraint: &Constraint) -> Vec<String> {
        let all_of = |conjunction: &Conjunction| {
            let mut tests = conjunction
                .iter()
                .filter_map(|(column, domain)| self.exact_filter(*column, domain));
            Some(tests.join(" AND ")).filter(|sql| !sql.is_empty())
        };
        let alternatives: Option<_> = constraint.alternatives().iter().map(all_of).collect();
        // The domain of many keys is only their range.
        let spanned = constraint
            .keys()
            .filter(|(_, keys)| keys.domain.values().is_none());
        let lists = spanned.filter_map(|(column, keys)| {
            self.exact_filter(
                column,
                &keys.listed(&self.columns.get(column)?.ty, MAX_RANGES)?,
            )
        });
        alternatives
            .map(filter::any_of)
            .into_iter()
            .chain(lists)
            .collect()
    }

    /// Whether a `WHERE` would come before some clause that it has.
    fn is_closed(&self) -> bool {
        self.grouping.is_some() || self.has_windows || self.limit.is_some()
    }

    /// The table, if each row that this gives is made of one of its rows alone.
    pub fn plain_table(&self) -> Option<&TableName> {
        self.table.as_ref().filter(|_| !self.is_closed())
    }

    pub fn with_filter(mut self, filter: String) -> Self {
        self.filters.push(filter);
        self
    }

    /// Writes each column another way.
    pub fn with_columns(mut self, respell: impl Fn(&Term<D::Kind>) -> String) -> Self {
        for column in &mut self.columns {
            column.sql = respell(column);
        }
        self
    }

    /// The same rows, from a query that takes any clause.
    pub(super) fn opened(self) -> Self {
        if !self.is_closed() {
            return self;
        }
        let (from, columns) = self.derived("t");
        Self {
            was_sorted: self.was_sorted,
            joined_tables: self.joined_tables,
            ..Self::new(from, &[], columns, self.abilities)
        }
    }

    /// This query as an item of a `FROM` clause, and its columns as seen from there.
    pub(super) fn derived(&self, name: &str) -> (String, Vec<Term<D::Kind>>) {
        let columns = self
            .columns
            .iter()
            .enumerate()
            .map(|(position, column)| Term {
                sql: format!("{name}.{}{position}", self.alias),
                is_constant: false,
                value: None,
                ..column.clone()
            });
        (
            format!("({}) AS {name}", self.write(true)),
            columns.collect(),
        )
    }

    pub fn sql(&self) -> String {
        // A result may be named after a column in it, and ORDER BY would take that name for it.
        self.write(!self.order.is_empty())
    }

    pub(super) fn write(&self, names_columns: bool) -> String {
        let columns =
            self.columns
                .iter()
                .enumerate()
                .map(|(position, column)| match names_columns {
                    true => format!("{} AS {}{position}", column.sql, self.alias),
                    false => column.sql.clone(),
                });
        let columns = match (self.columns.is_empty(), names_columns) {
            (true, true) => format!("1 AS {}0", self.alias),
            (true, false) => "1".to_owned(),
            (false, _) => columns.format(", ").to_string(),
        };
        let mut sql = format!("SELECT {columns} FROM {}", self.from);
        if !self.filters.is_empty() {
            sql += &format!(" WHERE {}", self.filters.join(" AND "));
        }
        match self.grouping.as_deref() {
            // With no aggregate left, it would give a row for each row.
            Some([]) if self.columns.iter().all(|column| column.is_constant) => {
                sql += " HAVING count(*) >= 0";
            }
            Some([]) | None => {}
            Some(keys) => sql += &format!(" GROUP BY {}", keys.join(", ")),
        }
        if !self.order.is_empty() {
            sql += &format!(" ORDER BY {}", self.order.join(", "));
        }
        if let Some(limit) = self.limit {
            sql += &format!(" LIMIT {limit}");
        }
        sql
    }
}

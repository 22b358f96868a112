//! A cube's `FILTER`, or the `WHERE` of one of its loads, as the values that pass.
//!
//! Its text would not do, since `current_date` or another session's zone would give it another meaning.

use datafusion::logical_expr::lit;
use datafusion::logical_expr::utils::split_conjunction;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tributary_spi::{Conjunction, Error, ErrorCode, Result, Table, region};
use tributary_sql::RowFilter;

use crate::column_values::ColumnValues;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Condition(pub Vec<ColumnValues>);

impl Condition {
    pub fn new(filter: Option<&RowFilter>, table: &Table) -> Result<Self> {
        let Some(RowFilter { predicate, schema }) = filter.filter(|it| it.predicate != lit(true))
        else {
            return Ok(Self::default());
        };
        let mut passing = Conjunction::new();
        for term in split_conjunction(predicate) {
            let (column, values) = tributary_exec::exact_domain(term, schema).ok_or_else(|| {
                Error::not_supported(
                    "A cube's FILTER or WHERE must be tests joined by AND, each of which compares one column with constants",
                )
            })?;
            region::narrow(&mut passing, column, &values);
        }
        let named = passing.into_iter();
        let named = named.filter_map(|(column, values)| {
            Some(ColumnValues::new(table.columns.get(column)?, values))
        });
        Ok(Self(named.collect()))
    }

    pub fn on(&self, table: &Table) -> Result<Conjunction> {
        let place = |ColumnValues { column, ty, values }: &ColumnValues| {
            let mut columns = table.columns.iter();
            let position = columns.position(|it| it.name == *column && it.ty.to_string() == *ty);
            position
                .map(|position| (position, values.clone()))
                .ok_or_else(|| {
                    let message = format!(
                        "The cube needs a column '{column}' of type {ty}, which '{}' has lost",
                        table.name
                    );
                    Error::new(ErrorCode::ColumnNotFound, message)
                })
        };
        self.0.iter().map(place).collect()
    }

    pub fn as_sql(&self) -> String {
        match self.0.is_empty() {
            true => "true".to_owned(),
            false => self.0.iter().map(ColumnValues::as_sql).join(" AND "),
        }
    }
}

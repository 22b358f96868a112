//! The SELECT that answers a scan.

use tributary_spi::{Conjunction, Constraint, Domain, Error, Result, Scan, Table};

use crate::metadata::RemoteTable;
use crate::{Dialect, filter};

pub struct Select<D: Dialect> {
    table: RemoteTable<D::Kind>,
}

impl<D: Dialect> Select<D> {
    pub fn from(table: &Table) -> Result<Self> {
        Ok(Self {
            table: table.handle.decode()?,
        })
    }

    pub fn exact_filter(&self, column: usize, domain: &Domain) -> Option<String> {
        filter::exact::<D>(self.table.columns.get(column)?, domain)
    }

    pub fn sql(&self, scan: &Scan) -> Result<String> {
        let selected = scan
            .columns
            .iter()
            .map(|column| Some(self.table.columns.get(*column)?.expression.as_str()));
        let selected: Vec<&str> = selected
            .collect::<Option<_>>()
            .ok_or_else(|| Error::internal("A scan names a column that its table lacks"))?;
        let enforced = scan
            .enforced
            .iter()
            .map(|(column, domain)| self.exact_filter(*column, domain));
        let mut filters: Vec<String> = enforced
            .collect::<Option<_>>()
            .ok_or_else(|| Error::internal("A scan holds a filter that was not promised"))?;
        filters.extend(self.superset(&scan.constraint));

        let selected = if selected.is_empty() {
            "1".to_owned()
        } else {
            selected.join(", ")
        };
        let mut sql = format!("SELECT {selected} FROM {}", self.table.relation);
        if !filters.is_empty() {
            sql += &format!(" WHERE {}", filters.join(" AND "));
        }
        if let Some(limit) = scan.limit.and_then(|limit| i64::try_from(limit).ok()) {
            sql += &format!(" LIMIT {limit}");
        }
        Ok(sql)
    }

    /// The constraint less the domains that cannot be pushed; `None` if that passes every row.
    fn superset(&self, constraint: &Constraint) -> Option<String> {
        let all_of = |conjunction: &Conjunction| {
            let tests = conjunction
                .iter()
                .filter_map(|(column, domain)| self.exact_filter(*column, domain));
            Some(tests.collect::<Vec<_>>().join(" AND ")).filter(|sql| !sql.is_empty())
        };
        constraint
            .alternatives()
            .iter()
            .map(all_of)
            .collect::<Option<_>>()
            .map(filter::any_of)
    }
}

//! Some values of one column, by which an index, a cache or a cube says which rows it is for.

use std::ops::Bound::{Excluded, Included, Unbounded};

use arrow::util::display::array_value_to_string;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tributary_spi::{Catalog, Column, Domain, Error, Range, Result, SqlType, Table, Value};
use tributary_sql::{RowFilter, parse_sql_type, spell_identifier, spell_text};

/// These fields are a stored format, which `docs/indexes.md` describes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ColumnValues {
    pub column: String,
    /// As SQL spells it.
    #[serde(rename = "type")]
    pub ty: String,
    pub values: Domain,
}

impl ColumnValues {
    pub fn new(column: &Column, values: Domain) -> Self {
        Self {
            column: column.name.clone(),
            ty: column.ty.to_string(),
            values,
        }
    }

    pub fn of_partitions(filter: &RowFilter, catalog: &Catalog, table: &Table) -> Result<Self> {
        let exact = tributary_exec::exact_domain(&filter.predicate, &filter.schema);
        let on_key =
            exact.filter(|(column, values)| catalog.connector.enforces(table, *column, values));
        let named =
            on_key.and_then(|(column, values)| Some(Self::new(table.columns.get(column)?, values)));
        named.ok_or_else(|| {
            Error::not_supported(
                "This WHERE clause must compare one partition column with constants",
            )
        })
    }

    /// Here and below, `None` is all partitions.
    pub fn added_to(&self, held: Option<&Self>) -> Result<Option<Self>> {
        held.map(|held| self.with_values(held, held.values.union(&self.values)))
            .transpose()
    }

    pub fn taken_from(&self, held: Option<&Self>) -> Result<Self> {
        let others = self.values.complement();
        match held {
            Some(held) => self.with_values(held, held.values.intersect(&others)),
            None => self.with_values(self, others),
        }
    }

    fn with_values(&self, held: &Self, values: Domain) -> Result<Self> {
        if held.column != self.column {
            return Err(Error::not_supported(format!(
                "Its partitions are chosen by '{}', and cannot also be by '{}'",
                held.column, self.column
            )));
        }
        Ok(Self {
            values,
            ..self.clone()
        })
    }

    /// As in `day=2024-03-01, day>2024-03-05`.
    pub fn spell(partitions: Option<&Self>) -> String {
        partitions.map_or("all".to_owned(), |it| {
            let test = |sign: &str, text: String| format!("{}{sign}{text}", it.column);
            it.alternatives(&it.column, test).join(", ")
        })
    }

    pub fn as_sql(&self) -> String {
        let (column, ty) = (spell_identifier(&self.column), parse_sql_type(&self.ty));
        let test = |sign: &str, text: String| {
            let literal = match &ty {
                Ok(ty) if ty.is_text() => spell_text(&text),
                Ok(ty)
                    if ty.is_integer()
                        || matches!(ty, SqlType::Boolean | SqlType::Decimal { .. }) =>
                {
                    text
                }
                Ok(SqlType::Date) => format!("DATE '{text}'"),
                _ => format!(
                    "CAST({} AS {})",
                    spell_text(&text.replace('T', " ")),
                    self.ty
                ),
            };
            format!("{column} {sign} {literal}")
        };
        match &self.alternatives(&column, test)[..] {
            [] => "false".to_owned(),
            [only] => only.clone(),
            several => format!("({})", several.join(" OR ")),
        }
    }

    /// `compare` is given a sign and a value.
    fn alternatives(&self, column: &str, compare: impl Fn(&str, String) -> String) -> Vec<String> {
        let text = |value: &Value| {
            let scalar = value.to_scalar(&parse_sql_type(&self.ty).ok()?)?;
            array_value_to_string(&scalar.to_array().ok()?, 0).ok()
        };
        let test = |sign: &str, value: &Value| compare(sign, text(value).unwrap_or_default());
        let range = |range: &Range| match range.as_point() {
            Some(value) => test("=", value),
            None if *range == Range::ALL => format!("{column} IS NOT NULL"),
            None => [(&range.low, ">=", ">"), (&range.high, "<=", "<")]
                .into_iter()
                .filter_map(|(bound, inclusive, exclusive)| match bound {
                    Included(value) => Some(test(inclusive, value)),
                    Excluded(value) => Some(test(exclusive, value)),
                    Unbounded => None,
                })
                .join(" AND "),
        };
        let null = self
            .values
            .null_passes()
            .then(|| format!("{column} IS NULL"));
        self.values.ranges().iter().map(range).chain(null).collect()
    }
}

//! A cube in the state store.
//!
//! These fields are a stored format, which `docs/cubes.md` describes.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use tributary_spi::Outline;

use serde::{Deserialize, Serialize};
use tributary_spi::{Catalog, PropertyValue, Result, Session, Summary, Table, TableName, Version};
use tributary_sql::CubeShape;
use tributary_state::{Record, key_of_table};

use super::Condition;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct CubeRecord {
    pub catalog: String,
    pub name: TableName,
    pub source_catalog: String,
    pub source: TableName,
    pub user: String,
    pub shape: CubeShape,
    pub filter: Condition,
    /// Those of its table.
    pub properties: BTreeMap<String, PropertyValue>,
    /// The `WHERE` of each load. They share no row.
    pub parts: Vec<Condition>,
    pub state: State,
    /// Differs after each change.
    pub mark: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    /// Its table may be missing.
    Empty,
    /// Nobody knows yet what its table holds. So it stays if its coordinator dies.
    Committing,
    Loaded {
        source: Version,
        stored: Version,
        rows: u64,
    },
}

impl Record for CubeRecord {
    const KIND: &'static str = "cube";

    fn key(&self) -> String {
        key_of_table(&self.catalog, &self.name)
    }
}

impl fmt::Display for CubeRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.catalog, self.name)
    }
}

impl CubeRecord {
    pub fn is_of(&self, catalog: &str, table: &TableName) -> bool {
        self.source_catalog == catalog && self.source == *table
    }

    pub fn summary(
        &self,
        source: &Arc<Table>,
        (catalog, table): (Catalog, Table),
        rows: u64,
        session: &Session,
    ) -> Result<Summary> {
        let parts = self.parts.iter().map(|part| part.on(source));
        let mut summary = Summary {
            catalog,
            table: Arc::new(table),
            rows,
            outline: Outline {
                sources: vec![(self.source_catalog.clone(), Arc::clone(source))],
                filter: self.filter.on(source)?,
                parts: parts.collect::<Result<_>>()?,
                ..Outline::default()
            },
        };
        self.shape.describe(source, &mut summary, session)?;
        Ok(summary)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_is_read_and_written() {
        let stored = serde_json::json!({
            "catalog": "hive",
            "name": {"schema": "s", "table": "c"},
            "source_catalog": "ice",
            "source": {"schema": "s", "table": "t"},
            "user": "u",
            "shape": {
                "dimensions": ["day"],
                "aggregations": [
                    {"function": "count", "column": null},
                    {"function": "count_distinct", "column": "x"},
                ],
            },
            "filter": [],
            "properties": {"partitioned_by": {"List": [{"Text": "day"}]}},
            "parts": [[{
                "column": "day",
                "type": "date",
                "values": {
                    "ranges": [{"low": {"Included": {"Integer": 1}}, "high": "Unbounded"}],
                    "null_passes": true,
                },
            }]],
            "state": {"loaded": {"source": "a", "stored": "b", "rows": 3}},
            "mark": 7,
        });
        let cube: CubeRecord = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(
            cube.parts[0].as_sql(),
            "(day >= DATE '1970-01-02' OR day IS NULL)"
        );
        assert_eq!(serde_json::to_value(cube).unwrap(), stored);
    }
}

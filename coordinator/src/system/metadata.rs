//! `system.metadata`: catalogs, comments, and the properties that DDL takes.

use tributary_spi::{SqlType, Zone};

use super::listing::Depth;
use super::{Source, SystemTable, TEXT};
use crate::Coordinator;
use crate::rows::Cell;

pub(super) static TABLES: &[SystemTable] = &[
    properties("analyze_properties"),
    SystemTable {
        name: "catalogs",
        columns: &[
            ("catalog_name", TEXT),
            ("connector_id", TEXT),
            ("connector_name", TEXT),
        ],
        source: Source::Catalogs(catalog),
    },
    properties("column_properties"),
    properties("materialized_view_properties"),
    SystemTable {
        name: "materialized_views",
        columns: &[
            ("catalog_name", TEXT),
            ("schema_name", TEXT),
            ("name", TEXT),
            ("storage_catalog", TEXT),
            ("storage_schema", TEXT),
            ("storage_table", TEXT),
            ("freshness", TEXT),
            (
                "last_fresh_time",
                SqlType::TimestampWithZone(SqlType::MAX_TIME_PRECISION, Zone::UTC),
            ),
            ("comment", TEXT),
            ("definition", TEXT),
        ],
        source: Source::Empty,
    },
    properties("schema_properties"),
    SystemTable {
        name: "table_comments",
        columns: &[
            ("catalog_name", TEXT),
            ("schema_name", TEXT),
            ("table_name", TEXT),
            ("comment", TEXT),
        ],
        source: Source::Listing {
            depth: Depth::Tables,
            names: &[0, 1, 2],
            rows: |table| vec![table.row([table.comment()])],
        },
    },
    properties("table_properties"),
];

/// No connector takes a `WITH (…)` property.
const fn properties(name: &'static str) -> SystemTable {
    const COLUMNS: &[(&str, SqlType)] = &[
        ("catalog_name", TEXT),
        ("property_name", TEXT),
        ("default_value", TEXT),
        ("type", TEXT),
        ("description", TEXT),
    ];
    SystemTable {
        name,
        columns: COLUMNS,
        source: Source::Empty,
    }
}

fn catalog(coordinator: &Coordinator, name: &str) -> Vec<Cell> {
    vec![
        name.into(),
        name.into(),
        coordinator.catalogs.connector_name(name).into(),
    ]
}

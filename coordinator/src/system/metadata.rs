//! `system.metadata`: catalogs, comments, and the properties that DDL takes.

use crate::cubes::Versions;
use crate::materialized::Freshness;
use tributary_spi::{FullName, Session};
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
        source: Source::Coordinators(|coordinator, session| {
            Box::pin(materialized_views(coordinator, session))
        }),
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
            depth: Depth::Comments,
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

async fn materialized_views(coordinator: &Coordinator, session: &Session) -> Vec<Vec<Cell>> {
    let (catalogs, views, mut rows) = (
        coordinator.catalogs.pin(),
        coordinator.views.all(),
        Vec::new(),
    );
    let versions = Versions {
        registry: &coordinator.catalogs,
        catalogs: &catalogs,
        session,
    };
    for (FullName { catalog, name }, view) in views.iter() {
        if !catalogs
            .rights()
            .on_table(&session.identity, catalog, name)
            .is_visible
        {
            continue;
        }
        let (record, freshness) = (
            &view.record,
            view.record
                .freshness(versions)
                .await
                .unwrap_or(Freshness::Unknown),
        );
        let names = [catalog, &name.schema, &name.table].map(|it| Cell::from(it.as_str()));
        // As in Trino, one that is fresh has no such time.
        let last_fresh = record
            .refreshed
            .as_ref()
            .filter(|_| freshness != Freshness::Fresh)
            .map(|it| it.at);
        let comment = record.definition.view.comment.clone().unwrap_or_default();
        let rest = [
            freshness.name().into(),
            Cell::time(last_fresh),
            comment.into(),
            record.definition.view.sql.as_str().into(),
        ];
        rows.push([&names[..], &names, &rest].concat());
    }
    rows
}

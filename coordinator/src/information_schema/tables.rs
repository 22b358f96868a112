//! The tables of `information_schema`: their columns, and how a listing becomes their rows.

use tributary_spi::{SqlType, TableName};

use crate::rows::Cell;
use crate::system::listing::{Depth, Entry};
use crate::system::{Source, SystemTable, TEXT};

/// The columns of `columns` that `*` leaves out.
pub(super) const HIDDEN: [&str; 3] = ["comment", "extra_info", "column_comment"];

pub(super) static TABLES: &[SystemTable] = &[
    SystemTable {
        name: "applicable_roles",
        columns: &[
            ("grantee", TEXT),
            ("grantee_type", TEXT),
            ("role_name", TEXT),
            ("is_grantable", TEXT),
        ],
        source: Source::Empty,
    },
    SystemTable {
        name: "columns",
        columns: &[
            ("table_catalog", TEXT),
            ("table_schema", TEXT),
            ("table_name", TEXT),
            ("column_name", TEXT),
            ("ordinal_position", SqlType::Bigint),
            ("column_default", TEXT),
            ("is_nullable", TEXT),
            ("data_type", TEXT),
            ("comment", TEXT),
            ("extra_info", TEXT),
            ("column_comment", TEXT),
        ],
        source: Source::Listing {
            depth: Depth::Columns,
            names: &[0, 1, 2],
            rows: columns,
        },
    },
    SystemTable {
        name: "enabled_roles",
        columns: &[("role_name", TEXT)],
        source: Source::Empty,
    },
    SystemTable {
        name: "roles",
        columns: &[("role_name", TEXT)],
        source: Source::Empty,
    },
    SystemTable {
        name: "schemata",
        columns: &[("catalog_name", TEXT), ("schema_name", TEXT)],
        source: Source::Listing {
            depth: Depth::Schemas,
            names: &[0, 1],
            rows: |schema| vec![schema.row([])],
        },
    },
    SystemTable {
        name: "table_privileges",
        columns: &[
            ("grantor", TEXT),
            ("grantor_type", TEXT),
            ("grantee", TEXT),
            ("grantee_type", TEXT),
            ("table_catalog", TEXT),
            ("table_schema", TEXT),
            ("table_name", TEXT),
            ("privilege_type", TEXT),
            ("is_grantable", TEXT),
            ("with_hierarchy", TEXT),
        ],
        source: Source::Empty,
    },
    SystemTable {
        name: "tables",
        columns: &[
            ("table_catalog", TEXT),
            ("table_schema", TEXT),
            ("table_name", TEXT),
            ("table_type", TEXT),
        ],
        source: Source::Listing {
            depth: Depth::Tables,
            names: &[0, 1, 2],
            rows: |table| {
                let kind = table.view.as_ref().map_or("BASE TABLE", |_| "VIEW");
                vec![table.row([kind.into()])]
            },
        },
    },
    SystemTable {
        name: "views",
        columns: &[
            ("table_catalog", TEXT),
            ("table_schema", TEXT),
            ("table_name", TEXT),
            ("view_definition", TEXT),
        ],
        source: Source::Listing {
            depth: Depth::Tables,
            names: &[0, 1, 2],
            rows: |table| {
                let view = table.view.iter();
                view.map(|it| table.row([it.sql.as_str().into()])).collect()
            },
        },
    },
];

fn columns(table: &Entry) -> Vec<Vec<Cell>> {
    let numbered = table.columns.iter().zip(1u64..);
    numbered
        .map(|(column, position)| {
            table.row([
                column.name.as_str().into(),
                position.into(),
                Cell::NULL,
                if column.nullable { "YES" } else { "NO" }.into(),
                column.ty.to_string().into(),
                column.comment.as_deref().into(),
                column.extra.as_deref().into(),
                column.comment.as_deref().into(),
            ])
        })
        .collect()
}

pub(super) fn find(name: &TableName) -> Option<&'static SystemTable> {
    TABLES.iter().find(|table| table.name == name.table)
}

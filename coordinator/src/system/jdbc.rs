//! `system.jdbc`: the tables behind `DatabaseMetaData` in Trino's JDBC driver.

use tributary_spi::SqlType::{self, Bigint, Boolean};

use super::jdbc_types::{JAVA_OBJECT, JdbcType, TABLE_TYPES, TypeFamily, type_families};
use super::listing::{Depth, Entry};
use super::{Source, SystemTable, TEXT};
use crate::rows::Cell;

// Constants of `DatabaseMetaData`.
const NULLABLE: i32 = 1;
const NOT_SEARCHABLE: i32 = 0;
const SEARCHABLE: i32 = 3;

pub(super) static TABLES: &[SystemTable] = &[
    SystemTable {
        name: "attributes",
        columns: &[
            ("type_cat", TEXT),
            ("type_schem", TEXT),
            ("type_name", TEXT),
            ("attr_name", TEXT),
            ("data_type", Bigint),
            ("attr_type_name", TEXT),
            ("attr_size", Bigint),
            ("decimal_digits", Bigint),
            ("num_prec_radix", Bigint),
            ("nullable", Bigint),
            ("remarks", TEXT),
            ("attr_def", TEXT),
            ("sql_data_type", Bigint),
            ("sql_datetime_sub", Bigint),
            ("char_octet_length", Bigint),
            ("ordinal_position", Bigint),
            ("is_nullable", TEXT),
            ("scope_catalog", TEXT),
            ("scope_schema", TEXT),
            ("scope_table", TEXT),
            ("source_data_type", Bigint),
        ],
        source: Source::Empty,
    },
    SystemTable {
        name: "catalogs",
        columns: &[("table_cat", TEXT)],
        source: Source::Catalogs(|_, name| vec![name.into()]),
    },
    SystemTable {
        name: "columns",
        columns: &[
            ("table_cat", TEXT),
            ("table_schem", TEXT),
            ("table_name", TEXT),
            ("column_name", TEXT),
            ("data_type", Bigint),
            ("type_name", TEXT),
            ("column_size", Bigint),
            ("buffer_length", Bigint),
            ("decimal_digits", Bigint),
            ("num_prec_radix", Bigint),
            ("nullable", Bigint),
            ("remarks", TEXT),
            ("column_def", TEXT),
            ("sql_data_type", Bigint),
            ("sql_datetime_sub", Bigint),
            ("char_octet_length", Bigint),
            ("ordinal_position", Bigint),
            ("is_nullable", TEXT),
            ("scope_catalog", TEXT),
            ("scope_schema", TEXT),
            ("scope_table", TEXT),
            ("source_data_type", Bigint),
            ("is_autoincrement", TEXT),
            ("is_generatedcolumn", TEXT),
        ],
        source: Source::Listing {
            depth: Depth::Columns,
            names: &[0, 1, 2],
            rows: columns,
        },
    },
    SystemTable {
        name: "procedure_columns",
        columns: &[
            ("procedure_cat", TEXT),
            ("procedure_schem", TEXT),
            ("procedure_name", TEXT),
            ("column_name", TEXT),
            ("column_type", Bigint),
            ("data_type", Bigint),
            ("type_name", TEXT),
            ("precision", Bigint),
            ("length", Bigint),
            ("scale", Bigint),
            ("radix", Bigint),
            ("nullable", Bigint),
            ("remarks", TEXT),
            ("column_def", TEXT),
            ("sql_data_type", Bigint),
            ("sql_datetime_sub", Bigint),
            ("char_octet_length", Bigint),
            ("ordinal_position", Bigint),
            ("is_nullable", TEXT),
            ("specific_name", TEXT),
        ],
        source: Source::Empty,
    },
    SystemTable {
        name: "procedures",
        columns: &[
            ("procedure_cat", TEXT),
            ("procedure_schem", TEXT),
            ("procedure_name", TEXT),
            ("remarks", TEXT),
            ("procedure_type", Bigint),
            ("specific_name", TEXT),
        ],
        source: Source::Empty,
    },
    SystemTable {
        name: "pseudo_columns",
        columns: &[
            ("table_cat", TEXT),
            ("table_schem", TEXT),
            ("table_name", TEXT),
            ("column_name", TEXT),
            ("data_type", Bigint),
            ("column_size", Bigint),
            ("decimal_digits", Bigint),
            ("num_prec_radix", Bigint),
            ("column_usage", TEXT),
            ("remarks", TEXT),
            ("char_octet_length", Bigint),
            ("is_nullable", Bigint),
        ],
        source: Source::Empty,
    },
    SystemTable {
        name: "schemas",
        columns: &[("table_schem", TEXT), ("table_catalog", TEXT)],
        source: Source::Listing {
            depth: Depth::Schemas,
            names: &[1, 0],
            rows: |entry| {
                vec![vec![
                    entry.schema.as_str().into(),
                    entry.catalog.as_str().into(),
                ]]
            },
        },
    },
    SystemTable {
        name: "super_tables",
        columns: &[
            ("table_cat", TEXT),
            ("table_schem", TEXT),
            ("table_name", TEXT),
            ("supertable_name", TEXT),
        ],
        source: Source::Empty,
    },
    SystemTable {
        name: "super_types",
        columns: &[
            ("type_cat", TEXT),
            ("type_schem", TEXT),
            ("type_name", TEXT),
            ("supertype_cat", TEXT),
            ("supertype_schem", TEXT),
            ("supertype_name", TEXT),
        ],
        source: Source::Empty,
    },
    SystemTable {
        name: "table_types",
        columns: &[("table_type", TEXT)],
        source: Source::Cluster(|_| TABLE_TYPES.map(|kind| vec![kind.into()]).into()),
    },
    SystemTable {
        name: "tables",
        columns: &[
            ("table_cat", TEXT),
            ("table_schem", TEXT),
            ("table_name", TEXT),
            ("table_type", TEXT),
            ("remarks", TEXT),
            ("type_cat", TEXT),
            ("type_schem", TEXT),
            ("type_name", TEXT),
            ("self_referencing_col_name", TEXT),
            ("ref_generation", TEXT),
        ],
        source: Source::Listing {
            depth: Depth::Tables,
            names: &[0, 1, 2],
            rows: |table| vec![table.row([table.table_type().into(), table.comment()])],
        },
    },
    SystemTable {
        name: "types",
        columns: &[
            ("type_name", TEXT),
            ("data_type", Bigint),
            ("precision", Bigint),
            ("literal_prefix", TEXT),
            ("literal_suffix", TEXT),
            ("create_params", TEXT),
            ("nullable", Bigint),
            ("case_sensitive", Boolean),
            ("searchable", Bigint),
            ("unsigned_attribute", Boolean),
            ("fixed_prec_scale", Boolean),
            ("auto_increment", Boolean),
            ("local_type_name", TEXT),
            ("minimum_scale", Bigint),
            ("maximum_scale", Bigint),
            ("sql_data_type", Bigint),
            ("sql_datetime_sub", Bigint),
            ("num_prec_radix", Bigint),
        ],
        source: Source::Cluster(|_| type_families().iter().map(type_row).collect()),
    },
    SystemTable {
        name: "udts",
        columns: &[
            ("type_cat", TEXT),
            ("type_schem", TEXT),
            ("type_name", TEXT),
            ("class_name", TEXT),
            ("data_type", TEXT),
            ("remarks", TEXT),
            ("base_type", TEXT),
        ],
        source: Source::Empty,
    },
];

fn columns(table: &Entry) -> Vec<Vec<Cell>> {
    let numbered = table.columns.iter().zip(1u64..);
    numbered
        .map(|(column, position)| {
            let jdbc = JdbcType::of(&column.ty);
            let is_string = column.ty.is_text() || column.ty == SqlType::Varbinary;
            table.row([
                column.name.as_str().into(),
                jdbc.code.into(),
                column.ty.to_string().into(),
                jdbc.size.into(),
                0.into(),
                jdbc.scale.into(),
                jdbc.radix.into(),
                i32::from(column.nullable).into(),
                column.comment.as_deref().into(),
                Cell::NULL,
                Cell::NULL,
                Cell::NULL,
                jdbc.size.filter(|_| is_string).into(),
                position.into(),
                if column.nullable { "YES" } else { "NO" }.into(),
            ])
        })
        .collect()
}

/// Trino tells nothing of a type that takes parameters, but for the code of `array`.
fn type_row(family: &TypeFamily) -> Vec<Cell> {
    let is_plain = family.parameters.is_empty();
    let jdbc = (is_plain || family.name == "array").then(|| JdbcType::of(&family.widest));
    let is_searchable = is_plain && family.widest != SqlType::HyperLogLog;
    vec![
        family.name.into(),
        jdbc.map_or(JAVA_OBJECT, |jdbc| jdbc.code).into(),
        jdbc.and_then(|jdbc| jdbc.size).into(),
        Cell::NULL,
        Cell::NULL,
        Cell::NULL,
        NULLABLE.into(),
        false.into(),
        if is_searchable {
            SEARCHABLE
        } else {
            NOT_SEARCHABLE
        }
        .into(),
        Cell::NULL,
        false.into(),
        Cell::NULL,
        Cell::NULL,
        0.into(),
        0.into(),
        Cell::NULL,
        Cell::NULL,
        jdbc.and_then(|jdbc| jdbc.radix).into(),
    ]
}

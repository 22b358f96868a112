//! The functions that a query of `pg_catalog` may call.

use std::sync::Arc;

use arrow::array::new_empty_array;
use arrow::datatypes::DataType::{self, Boolean, Int32, Utf8};
use datafusion::error::Result;
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::{AggregateUDF, ColumnarValue, ScalarUDF, Volatility, create_udf};
use datafusion::scalar::ScalarValue;
use tributary_spi::{Error, ErrorCode};

use super::directory::Directory;
use super::tables::OWNER;
use crate::postgres::settings::{self, quoted};
use crate::postgres::values::type_name;

const MAX_TEXT_BYTES: usize = 16 << 20;

pub const AGGREGATES: &[&str] = &[
    "array_agg",
    "avg",
    "bool_and",
    "bool_or",
    "count",
    "max",
    "min",
    "string_agg",
    "sum",
];

/// Those of DataFusion that mean what PostgreSQL's do, and make nothing large out of little.
const STOCK: &[&str] = &[
    "abs",
    "array_element",
    "array_has",
    "array_length",
    "array_position",
    "array_to_string",
    "btrim",
    "cardinality",
    "character_length",
    "coalesce",
    "greatest",
    "least",
    "left",
    "lower",
    "ltrim",
    "make_array",
    "nullif",
    "right",
    "rtrim",
    "split_part",
    "starts_with",
    "string_to_array",
    "strpos",
    "substr",
    "upper",
];

const NO_TEXT: &str = "CAST(NULL AS TEXT)";
const NO_SIZE: &str = "CAST(NULL AS BIGINT)";

/// PostgreSQL's functions that are short for an expression over their arguments, each used once.
const EXPANSIONS: &[(&str, &str)] = &[
    ("array_upper", "CAST(cardinality($1) AS BIGINT)"),
    (
        "col_description",
        "(SELECT max(\"#\".description) FROM pg_description \"#\" \
          WHERE \"#\".objoid = $1 AND \"#\".objsubid = $2)",
    ),
    (
        "format_type",
        "format_type(CAST($1 AS INT), CAST($2 AS INT))",
    ),
    ("has_any_column_privilege", "true"),
    ("has_column_privilege", "true"),
    ("has_database_privilege", "true"),
    ("has_schema_privilege", "true"),
    ("has_table_privilege", "true"),
    ("obj_description", NO_TEXT),
    ("pg_encoding_to_char", "CASE $1 WHEN 6 THEN 'UTF8' END"),
    ("pg_get_expr", NO_TEXT),
    ("pg_get_partkeydef", NO_TEXT),
    ("pg_get_userbyid", "pg_get_userbyid(CAST($1 AS INT))"),
    ("pg_get_viewdef", NO_TEXT),
    ("pg_is_in_recovery", "false"),
    ("pg_relation_size", NO_SIZE),
    ("pg_size_pretty", "CAST($1 AS TEXT) || ' bytes'"),
    (
        "pg_table_is_visible",
        "pg_table_is_visible(CAST($1 AS INT))",
    ),
    ("pg_table_size", NO_SIZE),
    ("pg_total_relation_size", NO_SIZE),
    ("pg_type_is_visible", "true"),
    ("shobj_description", NO_TEXT),
];

pub fn expansion(name: &str) -> Option<&'static str> {
    let found = EXPANSIONS.iter().find(|(known, _)| *known == name);
    found.map(|(_, expansion)| *expansion)
}

/// Whether Trino has no function of this name. Its `current_schema` takes no parentheses.
pub fn is_postgresql_only(name: &str) -> bool {
    [
        "current_database",
        "current_schema",
        "current_schemas",
        "current_setting",
    ]
    .contains(&name)
        || name.starts_with("pg_")
        || expansion(name).is_some()
}

pub fn aggregates() -> Vec<Arc<AggregateUDF>> {
    let mut functions = SessionStateDefaults::default_aggregate_functions();
    functions.retain(|function| AGGREGATES.contains(&function.name()));
    functions
}

pub fn scalars(directory: &Arc<Directory>) -> Vec<Arc<ScalarUDF>> {
    let mut functions = SessionStateDefaults::default_scalar_functions();
    functions.retain(|function| STOCK.contains(&function.name()));
    let mut add = |name, inputs: &[DataType], output, body: Body| {
        functions.push(Arc::new(by_row(
            name,
            inputs,
            output,
            Arc::clone(directory),
            body,
        )));
    };
    add("current_setting", &[Utf8], Utf8, |directory, row| {
        let name = text(row, 0).unwrap_or_default();
        let name = settings::named(name).map_err(|_| {
            Error::new(
                ErrorCode::NotFound,
                format!("Unknown configuration parameter '{name}'"),
            )
        })?;
        Ok(directory.settings.get(name).into())
    });
    add("format_type", &[Int32, Int32], Utf8, |_, row| {
        let name = |oid: i32| type_name(oid as u32, number(row, 1).unwrap_or(-1));
        Ok(ScalarValue::Utf8(
            number(row, 0).map(|oid| name(oid).unwrap_or("???".into())),
        ))
    });
    add("pg_get_userbyid", &[Int32], Utf8, |directory, row| {
        let user = &directory.session().identity.user;
        Ok(ScalarValue::Utf8(
            (number(row, 0) == Some(OWNER)).then(|| user.clone()),
        ))
    });
    add(
        "pg_table_is_visible",
        &[Int32],
        Boolean,
        |directory, row| {
            // With no schema chosen, a client that lists tables sees them all rather than none.
            let schema = directory.session().schema.as_ref();
            let table = number(row, 0).and_then(|oid| directory.listed_tables()?.get(&oid));
            Ok(table
                .map(|table| schema.is_none_or(|schema| *schema == table.name.schema))
                .into())
        },
    );
    add("quote_ident", &[Utf8], Utf8, |_, row| {
        Ok(ScalarValue::Utf8(text(row, 0).map(quoted)))
    });
    add("regclass_name", &[Int32], Utf8, |directory, row| {
        let table = number(row, 0).and_then(|oid| directory.listed_tables()?.get(&oid));
        Ok(ScalarValue::Utf8(table.map(|table| {
            let (schema, name) = (&table.name.schema, quoted(&table.name.table));
            match &directory.session().schema {
                Some(current) if current == schema => name,
                _ => format!("{}.{name}", quoted(schema)),
            }
        })))
    });
    add("regnamespace_name", &[Int32], Utf8, |directory, row| {
        let found = directory
            .listed_schemas()
            .find(|(oid, _)| Some(**oid) == number(row, 0));
        Ok(ScalarValue::Utf8(found.map(|(_, name)| quoted(name))))
    });
    add("replace", &[Utf8, Utf8, Utf8], Utf8, |_, row| {
        let (Some(whole), Some(old), Some(new)) = (text(row, 0), text(row, 1), text(row, 2)) else {
            return Ok(ScalarValue::Utf8(None));
        };
        if old.is_empty() {
            return Ok(whole.into());
        }
        check_size(whole.matches(old).count().saturating_mul(new.len()))?;
        Ok(whole.replace(old, new).into())
    });
    add("textcat", &[Utf8, Utf8], Utf8, |_, row| {
        let both = text(row, 0).zip(text(row, 1));
        Ok(ScalarValue::Utf8(
            both.map(|(left, right)| [left, right].concat()),
        ))
    });
    functions
}

type Body = fn(&Directory, &[ScalarValue]) -> Result<ScalarValue>;

fn by_row(
    name: &str,
    inputs: &[DataType],
    output: DataType,
    directory: Arc<Directory>,
    body: Body,
) -> ScalarUDF {
    let empty = new_empty_array(&output);
    let invoke = move |arguments: &[ColumnarValue]| {
        let row = |index| -> Result<ScalarValue> {
            let cells = arguments.iter().map(|argument| match argument {
                ColumnarValue::Scalar(value) => Ok(value.clone()),
                ColumnarValue::Array(array) => ScalarValue::try_from_array(array, index),
            });
            body(&directory, &cells.collect::<Result<Vec<_>>>()?)
        };
        let rows = arguments.iter().find_map(|argument| match argument {
            ColumnarValue::Array(array) => Some(array.len()),
            ColumnarValue::Scalar(_) => None,
        });
        let (mut values, mut bytes) = (Vec::new(), 0);
        for index in 0..rows.unwrap_or(1) {
            let value = row(index)?;
            bytes += value.size();
            check_size(bytes)?;
            values.push(value);
        }
        Ok(match rows {
            None => ColumnarValue::Scalar(values.pop().unwrap_or(ScalarValue::Null)),
            Some(0) => ColumnarValue::Array(Arc::clone(&empty)),
            Some(_) => ColumnarValue::Array(ScalarValue::iter_to_array(values)?),
        })
    };
    create_udf(
        name,
        inputs.to_vec(),
        output,
        Volatility::Stable,
        Arc::new(invoke),
    )
}

fn check_size(bytes: usize) -> Result<(), Error> {
    if bytes <= MAX_TEXT_BYTES {
        return Ok(());
    }
    let message = format!("A function may make {} MB of text", MAX_TEXT_BYTES >> 20);
    Err(Error::new(ErrorCode::ExceededLocalMemoryLimit, message))
}

fn text(row: &[ScalarValue], index: usize) -> Option<&str> {
    row.get(index)?.try_as_str()?
}

fn number(row: &[ScalarValue], index: usize) -> Option<i32> {
    match row.get(index)? {
        ScalarValue::Int32(number) => *number,
        _ => None,
    }
}

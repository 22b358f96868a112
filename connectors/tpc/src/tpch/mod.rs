//! TPC-H, from the rows of tpchgen.

mod fields;
mod tables;

use std::sync::{Arc, LazyLock};

use tpchgen::dates::{TOTAL_DATE_RANGE, TPCHDate};
use tpchgen::distribution::Distributions;
use tpchgen::text::TextPool;
use tributary_config::Properties;
use tributary_spi::{Column, ColumnEstimate, Error, Result, Scan, SqlType};

use self::fields::{Definition, Start};
use self::tables::TABLES;
use crate::dataset::{Dataset, Extent, Generator, Part, choices, dense, unknown};

/// Stands in for the real pool, of 300 MB, in a scan that reads no comment. Comments draw on random
/// streams of their own, so the other columns come out the same. It must hold the longest comment.
static SMALL_TEXT_POOL: LazyLock<TextPool> =
    LazyLock::new(|| TextPool::new(1024, Distributions::static_default()));

#[derive(Debug)]
struct Tpch {
    /// `l_orderkey` rather than `orderkey`.
    prefixed_names: bool,
    money: SqlType,
}

pub(crate) fn configure(properties: &mut Properties) -> tributary_config::Result<Arc<dyn Dataset>> {
    let prefixed_names = departs(properties, "tpch.column-naming", "SIMPLIFIED", "STANDARD")?;
    let decimals = departs(properties, "tpch.double-type-mapping", "DOUBLE", "DECIMAL")?;
    properties.ignore(&[
        "tpch.splits-per-node",
        "tpch.produce-pages",
        "tpch.max-rows-per-page",
        "tpch.partitioning-enabled",
        "tpch.predicate-pushdown-enabled",
    ]);
    let money = if decimals {
        SqlType::decimal(12, 2)
    } else {
        SqlType::Double
    };
    Ok(Arc::new(Tpch {
        prefixed_names,
        money,
    }))
}

/// Whether a key with two possible values has the `other` one.
fn departs(
    properties: &mut Properties,
    key: &str,
    default: &str,
    other: &str,
) -> tributary_config::Result<bool> {
    match properties.text(key) {
        Some(value) if value.eq_ignore_ascii_case(other) => Ok(true),
        Some(value) if !value.eq_ignore_ascii_case(default) => {
            Err(properties.invalid(key, format!("must be {default} or {other}, not '{value}'")))
        }
        _ => Ok(false),
    }
}

fn definition(table: &str) -> Result<&'static Definition> {
    TABLES
        .iter()
        .find(|definition| definition.name == table)
        .ok_or_else(|| unknown(table))
}

fn unprefixed(column: &str) -> &str {
    column.split_once('_').map_or(column, |(_, name)| name)
}

impl Dataset for Tpch {
    fn listed_scales(&self) -> &'static [u32] {
        &[1, 100, 300, 1000, 3000, 10_000, 30_000, 100_000]
    }

    fn tables(&self) -> Vec<&'static str> {
        TABLES.iter().map(|definition| definition.name).collect()
    }

    fn columns(&self, table: &str) -> Option<Vec<Column>> {
        let column = |(name, ty)| {
            let name = if self.prefixed_names {
                name
            } else {
                unprefixed(name)
            };
            Column {
                nullable: false,
                ..Column::new(name, ty)
            }
        };
        Some(
            definition(table)
                .ok()?
                .rows
                .columns(&self.money)
                .into_iter()
                .map(column)
                .collect(),
        )
    }

    fn extent(&self, table: &str, scale: f64) -> Result<Extent> {
        let definition = definition(table)?;
        Ok(Extent {
            units: (definition.units)(scale),
            rows_per_unit: definition.rows_per_unit,
            key: Some(definition.key),
        })
    }

    /// The ranges are those of the specification.
    fn estimate_column(&self, column: &str, scale: f64) -> ColumnEstimate {
        let first_day = i64::from(TPCHDate::UNIX_EPOCH_OFFSET);
        match unprefixed(column) {
            "partkey" => dense(1, tables::parts(scale) as i64),
            "suppkey" => dense(1, tables::suppliers(scale) as i64),
            "custkey" => dense(1, tables::customers(scale) as i64),
            "nationkey" => dense(0, 24),
            "regionkey" => dense(0, 4),
            "linenumber" => dense(1, 7),
            "size" => dense(1, 50),
            "availqty" => dense(1, 9999),
            "orderdate" | "shipdate" | "commitdate" | "receiptdate" => {
                dense(first_day, first_day + i64::from(TOTAL_DATE_RANGE) - 1)
            }
            "linestatus" => choices(2),
            "returnflag" | "orderstatus" => choices(3),
            "shipinstruct" => choices(4),
            "mktsegment" | "orderpriority" | "mfgr" => choices(5),
            "shipmode" => choices(7),
            "tax" => choices(9),
            "discount" => choices(11),
            "brand" => choices(25),
            "container" => choices(40),
            "quantity" => choices(50),
            "type" => choices(150),
            _ => ColumnEstimate::default(),
        }
    }

    fn generator(&self, scan: &Scan, scale: f64, part: Part) -> Result<Box<dyn Generator>> {
        let reads_comment = scan
            .schema()
            .fields()
            .iter()
            .any(|field| unprefixed(field.name()) == "comment");
        let start = Start {
            scale,
            part: i32::try_from(part.index + 1).map_err(Error::internal)?,
            parts: i32::try_from(part.count).map_err(Error::internal)?,
            words: Distributions::static_default(),
            text: if reads_comment {
                TextPool::get_or_init_default()
            } else {
                &SMALL_TEXT_POOL
            },
        };
        definition(&scan.table.name.table)?
            .rows
            .generator(scan, start)
    }
}

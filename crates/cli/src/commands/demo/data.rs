//! The demo's files: made-up sales to the customers of `tpch.tiny` and complaints about its orders,
//! the same on every run.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Int64Array, RecordBatch};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::errors::Result;

pub const SCHEMA: &str = "shop";

const CHANNELS: &str = "id,name\n1,web\n2,store\n3,phone\n";
const YEARS: std::ops::Range<i64> = 2018..2026;
const SALES_A_YEAR: i64 = 5000;
const COMPLAINTS: usize = 20;
const REASONS: [&str; 3] = ["late", "damaged", "wrong item"];
const CUSTOMERS: i64 = 1500;

pub fn write(root: &Path) -> io::Result<()> {
    let schema = root.join(SCHEMA);
    for year in YEARS {
        let partition = schema.join(format!("sales/year={year}"));
        fs::create_dir_all(&partition)?;
        write_sales(
            File::create(partition.join("sales.parquet"))?,
            (year - YEARS.start) * SALES_A_YEAR,
        )?;
    }
    let complaints =
        (0..COMPLAINTS).map(|n| format!("{},{}\n", 1 + n * 2976, REASONS[n % REASONS.len()]));
    fs::write(
        schema.join("complaints.csv"),
        format!("orderkey,reason\n{}", complaints.collect::<String>()),
    )?;
    fs::write(schema.join("channels.csv"), CHANNELS)
}

fn write_sales(file: File, first_id: i64) -> Result<()> {
    let ids = first_id..first_id + SALES_A_YEAR;
    let integers = |value: fn(i64) -> i64| {
        Arc::new(Int64Array::from_iter_values(ids.clone().map(value))) as ArrayRef
    };
    let cents = ids.clone().map(|id| i128::from(500 + id * 7919 % 49_999));
    let batch = RecordBatch::try_from_iter([
        ("id", integers(|id| id)),
        ("custkey", integers(|id| 1 + id * 31 % CUSTOMERS)),
        ("channel_id", integers(|id| 1 + id % 7 % 3)),
        (
            "amount",
            Arc::new(Decimal128Array::from_iter_values(cents).with_precision_and_scale(10, 2)?),
        ),
    ])?;
    let mut writer = ArrowWriter::try_new(file, batch.schema(), None)?;
    writer.write(&batch)?;
    writer.close().map(drop)
}

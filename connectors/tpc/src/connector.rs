//! Schemas as scale factors, and splits as parts of a table.

use std::ops::{Bound, RangeInclusive};
use std::sync::Arc;

use async_stream::try_stream;
use async_trait::async_trait;
use tokio::task;
use tributary_spi::{
    BatchStream, Column, Connector, Domain, Error, Estimate, Handle, LiveConstraint, Placement,
    Range, ReadRequest, Result, Scan, Session, Split, SplitStream, SqlType, Table, TableName,
    Value,
};

use crate::dataset::{Dataset, Extent, Key, Part, spread, unknown};

const TINY_SCALE: f64 = 0.01;
/// Below these some tables have no rows for others to refer to; above, the benchmarks are undefined.
const SCALES: RangeInclusive<f64> = 0.001..=100_000.0;
const MAX_ROWS_PER_SPLIT: u64 = 64 * 1024;
/// A table is cut for every reader to have a split, but no finer than this.
const MIN_UNITS_PER_SPLIT: u64 = 256;

#[derive(Debug)]
pub(crate) struct GeneratedConnector {
    pub dataset: Arc<dyn Dataset>,
}

/// The scale factor of `tiny`, `sf10` or `sf0.5`.
fn scale_of(schema: &str) -> Option<f64> {
    match schema {
        "tiny" => Some(TINY_SCALE),
        _ => schema
            .strip_prefix("sf")?
            .parse()
            .ok()
            .filter(|scale| SCALES.contains(scale)),
    }
}

fn scale_of_scan(scan: &Scan) -> Result<f64> {
    scale_of(&scan.table.name.schema).ok_or_else(|| unknown(&scan.table.name))
}

fn part_count(extent: &Extent, readers: usize) -> Result<u32> {
    let to_share = (extent.units / MIN_UNITS_PER_SPLIT).min(readers as u64);
    u32::try_from(
        extent
            .rows()
            .div_ceil(MAX_ROWS_PER_SPLIT)
            .max(to_share)
            .max(1),
    )
    .map_err(Error::internal)
}

fn split(extent: &Extent, part: Part) -> Result<Split> {
    let mut split = Split::new(Handle::new(&part)?);
    if let Some(Key { column, of_unit }) = extent.key {
        let units = part.units(extent.units);
        let bound = |unit| Bound::Included(Value::Integer(of_unit(unit)));
        let keys = Range {
            low: bound(units.start as i64),
            high: bound(units.end as i64 - 1),
        };
        split.known.insert(column, Domain::new([keys], false));
    }
    Ok(split)
}

fn typical_bytes(column: &Column) -> u64 {
    const VIEW_BYTES: u64 = 16;
    match column.ty {
        SqlType::Varchar(Some(length)) | SqlType::Char(length) => {
            VIEW_BYTES + u64::from(length) / 2
        }
        _ => column
            .ty
            .arrow_type()
            .primitive_width()
            .map_or(VIEW_BYTES, |width| width as u64),
    }
}

#[async_trait]
impl Connector for GeneratedConnector {
    fn is_immutable(&self) -> bool {
        true
    }

    async fn schemas(&self, _: &Session) -> Result<Vec<String>> {
        let scaled = self
            .dataset
            .listed_scales()
            .iter()
            .map(|scale| format!("sf{scale}"));
        Ok(scaled.chain(["tiny".to_owned()]).collect())
    }

    async fn tables(&self, _: &Session, schema: &str) -> Result<Vec<String>> {
        let tables = scale_of(schema)
            .into_iter()
            .flat_map(|_| self.dataset.tables());
        Ok(tables.map(str::to_owned).collect())
    }

    async fn table(&self, _: &Session, name: &TableName) -> Result<Option<Table>> {
        // Access rules go by names, so a scale has only one.
        let schema = match scale_of(&name.schema) {
            Some(TINY_SCALE) => "tiny".to_owned(),
            Some(scale) => format!("sf{scale}"),
            None => return Ok(None),
        };
        Ok(self.dataset.columns(&name.table).map(|columns| Table {
            name: TableName::new(schema, &name.table),
            columns,
            handle: Handle::default(),
            version: None,
            placement: Placement::AnyWorker,
        }))
    }

    async fn estimate(&self, _: &Session, scan: &Scan) -> Result<Estimate> {
        let scale = scale_of_scan(scan)?;
        let extent = self.dataset.extent(&scan.table.name.table, scale)?;
        let rows = extent.rows();
        let mut row_bytes = 0;
        let mut columns = Vec::with_capacity(scan.columns.len());
        for &position in &scan.columns {
            let column = scan
                .table
                .columns
                .get(position)
                .ok_or_else(|| unknown(position))?;
            let mut estimate = match extent.key.filter(|key| key.column == position) {
                Some(Key { of_unit, .. }) => {
                    spread(of_unit(0), of_unit(extent.units as i64 - 1), extent.units)
                }
                None => self.dataset.estimate_column(&column.name, scale),
            };
            estimate.distinct = estimate.distinct.map(|distinct| distinct.min(rows));
            // The generators' rules give these, so they are no guesses.
            estimate.counted = estimate.distinct.is_some();
            estimate.nulls = (!column.nullable).then_some(0);
            columns.push(estimate);
            row_bytes += typical_bytes(column);
        }
        Ok(Estimate {
            rows: Some(rows),
            bytes: Some(rows.saturating_mul(row_bytes)),
            columns,
        })
    }

    fn splits(
        &self,
        _: Arc<Session>,
        scan: Arc<Scan>,
        _: LiveConstraint,
        readers: usize,
    ) -> SplitStream {
        let dataset = Arc::clone(&self.dataset);
        Box::pin(try_stream! {
            let extent = dataset.extent(&scan.table.name.table, scale_of_scan(&scan)?)?;
            let count = part_count(&extent, readers)?;
            for index in 0..count {
                yield split(&extent, Part { index, count })?;
                // A filter may drop millions of splits in a row, and the query must stay cancellable.
                task::coop::consume_budget().await;
            }
        })
    }

    fn read(&self, request: &ReadRequest, split: Split) -> BatchStream {
        let dataset = Arc::clone(&self.dataset);
        let scan = Arc::clone(&request.scan);
        let batch_size = request.batch_size;
        Box::pin(try_stream! {
            let mut wanted = scan.limit.unwrap_or(usize::MAX);
            let start = move || dataset.generator(&scan, scale_of_scan(&scan)?, split.handle.decode()?);
            let mut generator = task::spawn_blocking(start).await.map_err(Error::internal)??;
            loop {
                let batch = generator.next_batch(batch_size.min(wanted))?;
                if batch.num_rows() == 0 {
                    break;
                }
                wanted -= batch.num_rows();
                yield batch;
                // Generating never waits, so nothing else would let other tasks run.
                task::yield_now().await;
            }
        })
    }
}

//! Decodes the row groups of one split.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use async_stream::try_stream;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileScanConfigBuilder, FileSource, FileStream, FileStreamBuilder, ParquetSource,
};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::physical_expr::{DynamicFilterTracking, PhysicalExpr};
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, MetricValue,
};
use futures::StreamExt;
use object_store::memory::InMemory;
use tributary_spi::{Column, ErrorCode, Result};

use super::Footer;
use super::conform::{conform, holds};
use super::pruning::Pruning;
use super::schema::FileSchema;
use super::selective::SelectiveRead;
use super::skipping::{access_plan, whole_row_groups};
use super::source::Source;
use crate::read::{Decoded, DecodedStream, FileRead};
use crate::storage::OpenFile;

/// DataFusion's names for what it pruned, and ours in `EXPLAIN ANALYZE`.
const PRUNING_METRICS: [(&str, &str); 3] = [
    (
        "row_groups_pruned_statistics",
        "row_groups_skipped_by_statistics",
    ),
    (
        "row_groups_pruned_bloom_filter",
        "row_groups_skipped_by_bloom_filter",
    ),
    ("page_index_rows_pruned", "rows_skipped_by_page_index"),
];

const SMALL_CHUNK_BYTES: i64 = 256 << 10;

/// With no `row_groups`, reads them all.
pub(crate) fn read(read: Arc<FileRead>, row_groups: Option<Vec<usize>>) -> DecodedStream {
    let decoded = try_stream! {
        let entry = &read.file.entry;
        let file = Arc::new(read.lake.storage.open(entry, read.request.physical_bytes.clone())?);
        let mut footer = Footer::of(&file).await?;
        let projection = Projection::new(&read, &footer.schema)?;
        let row_groups = row_groups.unwrap_or_else(|| (0..footer.metadata.num_row_groups()).collect());
        let mut left = row_groups.as_slice();
        while !left.is_empty() {
            // While a dynamic filter still tightens, runs start short and double, to profit from it.
            let predicate = read.request.predicate.as_ref();
            let tightens = predicate.is_some_and(|predicate| matches!(DynamicFilterTracking::classify(predicate), DynamicFilterTracking::Watching(_)));
            let (run, rest) = left.split_at(if tightens { left.len().min(row_groups.len() - left.len() + 1) } else { left.len() });
            left = rest;

            let pruning = Pruning { read: &read, schema: &footer.schema };
            let filter = if is_one_page(&footer) { None } else { pruning.of_request() };
            if filter.is_some() {
                footer = footer.with_page_index(&file).await?;
            }
            if read.request.selective
                && let Some(mut selective) = SelectiveRead::new(&read, &file, &footer, run)
                && let Some(groups) = filter.as_ref().map_or(Some(run.to_vec()), |filter| whole_row_groups(&footer, run, filter))
            {
                if groups.len() < run.len() {
                    counter(&read.request.metrics, PRUNING_METRICS[0].1).add(run.len() - groups.len());
                }
                for group in groups {
                    for await decoded in selective.row_group(footer.metadata.row_group(group)) {
                        yield decoded?;
                    }
                }
                continue;
            }
            let started = decode(&file, &footer, run, &projection, filter, read.batch_size());
            let (mut batches, metrics) = started.map_err(|error| entry.bad_data(error))?;
            // All pruning comes before the first batch, and a reader may never ask for the last.
            let mut next = batches.next().await;
            let pruned = report_pruning(&metrics, &read.request.metrics);
            let mut rows = 0;
            while let Some(batch) = next {
                let batch = batch.map_err(|error| entry.bad_data(error.find_root()))?;
                rows += batch.num_rows() as u64;
                yield projection.apply(&read, &batch)?;
                next = batches.next().await;
            }
            let expected: u64 = run.iter().map(|index| footer.metadata.row_group(*index).num_rows().unsigned_abs()).sum();
            if !pruned && rows != expected {
                Err(entry.bad_data(format!("its pages hold {rows} rows where its footer counts {expected}")))?;
            }
        }
    };
    decoded.boxed()
}

/// Such a file is read sooner than its statistics are consulted.
fn is_one_page(footer: &Footer) -> bool {
    let is_small = |chunk: &ColumnChunkMetaData| chunk.uncompressed_size() < SMALL_CHUNK_BYTES;
    matches!(footer.metadata.row_groups(), [only] if only.columns().iter().all(is_small))
}

/// How a file's columns become the scan's.
struct Projection {
    /// The file's columns to decode.
    stored: Vec<usize>,
    /// Each column to return, with its place among those decoded unless the file lacks it.
    columns: Vec<(Column, Option<usize>)>,
}

impl Projection {
    fn new(read: &FileRead, schema: &FileSchema) -> Result<Self> {
        let entry = &read.file.entry;
        schema
            .columns()
            .iter()
            .try_for_each(|stored| read.check_is_in_table(&stored.name))?;
        let mut projection = Self {
            stored: Vec::new(),
            columns: Vec::new(),
        };
        for column in read.stored_columns() {
            let Column { name, ty, .. } = column;
            let stored = schema.column(name);
            match stored.map(|stored| &stored.ty) {
                Some(Err(error)) => {
                    return Err(entry.error(error.code, format_args!("column '{name}': {error}")));
                }
                Some(Ok(stored)) if !holds(ty, stored) => {
                    let problem =
                        format!("column '{name}' is {stored} in this file, but {ty} in the table");
                    return Err(entry.error(ErrorCode::HivePartitionSchemaMismatch, problem));
                }
                _ => {}
            }
            projection
                .columns
                .push((column.clone(), stored.map(|_| projection.stored.len())));
            projection.stored.extend(stored.map(|stored| stored.index));
        }
        Ok(projection)
    }

    fn apply(&self, read: &FileRead, batch: &RecordBatch) -> Result<Decoded> {
        let rows = batch.num_rows();
        let array = |(column, place): &(Column, Option<usize>)| match place
            .and_then(|place| batch.columns().get(place))
        {
            Some(array) => conform(array, &column.ty).map_err(|error| {
                read.file
                    .entry
                    .bad_data(format_args!("column '{}': {error}", column.name))
            }),
            None => Ok(new_null_array(&column.ty.arrow_type(), rows)),
        };
        Ok(Decoded {
            arrays: self.columns.iter().map(array).collect::<Result<_>>()?,
            rows,
        })
    }
}

fn decode(
    file: &Arc<OpenFile>,
    footer: &Footer,
    row_groups: &[usize],
    projection: &Projection,
    filter: Option<Arc<dyn PhysicalExpr>>,
    batch_size: usize,
) -> datafusion::error::Result<(FileStream, ExecutionPlanMetricsSet)> {
    let plan = access_plan(footer, row_groups);
    let schema = &footer.schema.decoded;
    // With statistics here, DataFusion would return a constant for a column whose bounds are equal.
    let described = PartitionedFile::new("split", file.entry.size)
        .with_arrow_schema(Arc::clone(schema))
        .with_extension(plan);

    let bytes = Arc::new(Source {
        file: Arc::clone(file),
        metadata: Arc::clone(&footer.metadata),
    });
    let mut source = ParquetSource::new(Arc::clone(schema)).with_parquet_file_reader_factory(bytes);
    if let Some(filter) = filter {
        source = source.with_predicate(filter);
    }
    let config = FileScanConfigBuilder::new(
        ObjectStoreUrl::local_filesystem(),
        source.with_batch_size(batch_size),
    )
    .with_projection_indices(Some(projection.stored.clone()))?
    .with_file(described)
    .build();
    let unused_store = Arc::new(InMemory::new());
    let morselizer = config
        .file_source
        .create_morselizer(unused_store, &config, 0)?;
    let metrics = source.metrics().clone();
    let batches = FileStreamBuilder::new(&config)
        .with_partition(0)
        .with_morselizer(morselizer)
        .with_metrics(&metrics)
        .build()?;
    Ok((batches, metrics))
}

/// Adds to the scan's counters, which so do not grow with its splits. Returns whether anything was pruned.
fn report_pruning(run: &ExecutionPlanMetricsSet, scan: &ExecutionPlanMetricsSet) -> bool {
    let mut pruned = false;
    for metric in run.clone_inner().iter() {
        if let MetricValue::PruningMetrics {
            name,
            pruning_metrics,
        } = metric.value()
            && let Some((_, ours)) = PRUNING_METRICS.iter().find(|(theirs, _)| theirs == name)
            && pruning_metrics.pruned() > 0
        {
            counter(scan, ours).add(pruning_metrics.pruned());
            pruned = true;
        }
    }
    pruned
}

fn counter(metrics: &ExecutionPlanMetricsSet, wanted: &'static str) -> Count {
    let registered = metrics
        .clone_inner()
        .iter()
        .find_map(|metric| match metric.value() {
            MetricValue::Count { name, count } if name == wanted => Some(count.clone()),
            _ => None,
        });
    registered.unwrap_or_else(|| MetricBuilder::new(metrics).global_counter(wanted))
}

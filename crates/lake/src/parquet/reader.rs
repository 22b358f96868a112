//! Decodes the row groups of one split.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use async_stream::try_stream;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::ParquetAccessPlan;
use datafusion::datasource::physical_plan::{
    FileScanConfigBuilder, FileSource, FileStream, FileStreamBuilder, ParquetSource,
};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::parquet::arrow::arrow_reader::RowSelection;
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::physical_expr::{DynamicFilterTracking, PhysicalExpr};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricValue};
use futures::StreamExt;
use object_store::memory::InMemory;
use tributary_spi::{Result, RowRuns};

use super::Footer;
use super::bloom::Lookups;
use super::pruning::Pruning;
use super::schema::FileSchema;
use super::selective::SelectiveRead;
use super::skipping::{Part, access_plan, parts_to_read};
use super::source::Source;
use crate::matching::{Matching, Wanted};
use crate::read::{Decoded, DecodedStream, FileRead};
use crate::row_groups::matching_row_groups;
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

/// With none `chosen`, reads all row groups that may match.
pub(crate) fn read(read: Arc<FileRead>, chosen: Option<RowRuns>) -> DecodedStream {
    let decoded = try_stream! {
        let entry = &read.file.entry;
        let file = Arc::new(read.open().await?);
        let mut footer = Footer::of(&file).await?;
        read.check_file(&footer.schema.index, footer.metadata.file_metadata().num_rows().unsigned_abs())?;
        let projection = Projection::new(&read, &footer.schema)?;
        let row_groups = match &chosen {
            Some(chosen) => chosen.keys().copied().collect(),
            // `Pruning` finds the same for these, and leaves out only columns that are converted.
            None if matches!(*read.file.matching, Matching::Inferred) || read.request.scan.constraint.is_all() => (0..footer.metadata.num_row_groups()).collect(),
            None => matching_row_groups(&*footer, &read.file, &read.request.scan)?,
        };
        let lookups = Lookups::new(&read, &footer);
        let (count, row_groups) = (row_groups.len(), lookups.sift(&file, &footer, row_groups).await?);
        read.count_skipped(PRUNING_METRICS[1].1, count - row_groups.len());
        let first_rows = first_rows(&footer);
        let mut left = row_groups.as_slice();
        while !left.is_empty() {
            // While a dynamic filter still tightens, runs start short and double, to profit from it.
            let predicate = read.request.predicate.as_ref();
            let tightens = predicate.is_some_and(|predicate| matches!(DynamicFilterTracking::classify(predicate), DynamicFilterTracking::Watching(_)));
            let (run, rest) = left.split_at(if tightens { left.len().min(row_groups.len() - left.len() + 1) } else { left.len() });
            left = rest;

            let pruning = Pruning { read: &read, schema: &footer.schema };
            let mut filter = if is_one_page(&footer) { None } else { pruning.of_request() };
            let has_runs = run.iter().any(|group| chosen.as_ref().and_then(|it| it.get(group)).is_some_and(|runs| !runs.is_empty()));
            if filter.is_some() || has_runs {
                footer = footer.with_page_index(&file).await?;
            }
            if read.request.selective
                && !has_runs
                && let Some(mut selective) = SelectiveRead::new(&read, &file, &footer, run)
                && let Some(parts) = match &filter {
                    Some(filter) => parts_to_read(&footer, run, filter, &lookups),
                    None => Some(run.iter().copied().map(Part::whole).collect()),
                }
            {
                read.count_skipped(PRUNING_METRICS[0].1, run.len() - parts.len());
                for part in &parts {
                    read.count_skipped(PRUNING_METRICS[2].1, part.rows.as_ref().map_or(0, RowSelection::skipped_row_count));
                    for await decoded in selective.part(part, first_rows[part.group]) {
                        yield decoded?;
                    }
                }
                continue;
            }
            // Positions are counted here, so the reader must skip nothing.
            filter.take_if(|_| read.wants_positions());
            let (mut plan, mut ranges) = (access_plan(&footer, run), Vec::new());
            for &group in run {
                let (first, rows) = (first_rows[group], first_rows[group + 1] - first_rows[group]);
                let runs = read.chosen_rows(chosen.as_ref(), group, rows);
                ranges.extend(runs.iter().map(|run| first + run.start..first + run.end));
                if has_runs {
                    let runs = runs.into_iter().map(|run| run.start as usize..run.end as usize);
                    plan.scan_selection(group, RowSelection::from_consecutive_ranges(runs, rows as usize));
                }
            }
            let expected: u64 = ranges.iter().map(|range| range.end - range.start).sum();
            let mut positions = ranges.into_iter().flatten();
            let started = decode(&file, &footer, plan, &projection, filter, read.batch_size());
            let (mut batches, metrics) = started.map_err(|error| entry.bad_data(error))?;
            // All pruning comes before the first batch, and a reader may never ask for the last.
            let mut next = batches.next().await;
            let pruned = report_pruning(&metrics, &read);
            let mut rows = 0;
            while let Some(batch) = next {
                let batch = batch.map_err(|error| entry.bad_data(error.find_root()))?;
                rows += batch.num_rows() as u64;
                yield Decoded {
                    arrays: projection.apply(&read, &batch)?,
                    rows: batch.num_rows(),
                    positions: read.positions(positions.by_ref().take(batch.num_rows())),
                };
                next = batches.next().await;
            }
            if !pruned && rows != expected {
                Err(entry.bad_data(format!("its pages hold {rows} rows where its footer counts {expected}")))?;
            }
        }
    };
    decoded.boxed()
}

/// The position of each row group's first row, and then the number of all rows.
fn first_rows(footer: &Footer) -> Vec<u64> {
    let mut rows = vec![0];
    for (index, group) in footer.metadata.row_groups().iter().enumerate() {
        rows.push(rows[index] + group.num_rows().unsigned_abs());
    }
    rows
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
    /// For each column to return, its place among those decoded unless the file lacks it.
    places: Vec<Option<usize>>,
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
            places: Vec::new(),
        };
        for wanted in read.stored_columns() {
            let stored = schema.find(wanted);
            if let Some(stored) = stored {
                let ty = stored.ty.as_ref().map_err(|error| {
                    entry.error(
                        error.code,
                        format_args!("column '{}': {error}", wanted.column.name),
                    )
                })?;
                wanted.check(entry, ty, stored.field.data_type())?;
            }
            projection
                .places
                .push(stored.map(|_| projection.stored.len()));
            projection.stored.extend(stored.map(|stored| stored.index));
        }
        Ok(projection)
    }

    fn apply(&self, read: &FileRead, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let array = |(wanted, place): (Wanted<'_>, &Option<usize>)| match place
            .and_then(|place| batch.columns().get(place))
        {
            Some(array) => wanted.conform(&read.file.entry, array),
            None => Ok(new_null_array(
                &wanted.column.ty.arrow_type(),
                batch.num_rows(),
            )),
        };
        read.stored_columns().zip(&self.places).map(array).collect()
    }
}

fn decode(
    file: &Arc<OpenFile>,
    footer: &Footer,
    plan: ParquetAccessPlan,
    projection: &Projection,
    filter: Option<Arc<dyn PhysicalExpr>>,
    batch_size: usize,
) -> datafusion::error::Result<(FileStream, ExecutionPlanMetricsSet)> {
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
fn report_pruning(run: &ExecutionPlanMetricsSet, read: &FileRead) -> bool {
    let mut pruned = false;
    for metric in run.clone_inner().iter() {
        if let MetricValue::PruningMetrics {
            name,
            pruning_metrics,
        } = metric.value()
            && let Some((_, ours)) = PRUNING_METRICS.iter().find(|(theirs, _)| theirs == name)
            && pruning_metrics.pruned() > 0
        {
            read.count_skipped(ours, pruning_metrics.pruned());
            pruned = true;
        }
    }
    pruned
}

//! What statistics rule out of some row groups, before any of them is read.

use std::sync::Arc;

use datafusion::datasource::physical_plan::parquet::{
    PagePruningAccessPlanFilter, ParquetAccessPlan, ParquetFileMetrics, RowGroupAccess,
    RowGroupAccessPlanFilter,
};
use datafusion::parquet::arrow::arrow_reader::{RowSelection, RowSelector};
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::parquet::file::page_index::offset_index::PageLocation;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use itertools::Itertools;

use super::Footer;
use super::bloom::Lookups;

/// Leaving out pages pays once it spares one row in this many.
const WORTHWHILE: usize = 5;

/// A row group, or some of its pages.
pub(super) struct Part {
    pub group: usize,
    /// `None` for all its rows.
    pub rows: Option<RowSelection>,
}

impl Part {
    pub fn whole(group: usize) -> Self {
        Self { group, rows: None }
    }
}

/// What may have rows which pass, with a part for each row group that its own statistics allow.
/// `None` if the file is for the general reader, which alone can use bloom filters.
pub(super) fn parts_to_read(
    footer: &Footer,
    groups: &[usize],
    filter: &Arc<dyn PhysicalExpr>,
    tested: &Lookups,
) -> Option<Vec<Part>> {
    let (metadata, schema) = (&footer.metadata, &footer.schema.decoded);
    let stored = metadata.file_metadata().schema_descr();
    let figures = ParquetFileMetrics::new(0, "", &ExecutionPlanMetricsSet::new());
    let predicate = PruningPredicateBuilder::new()
        .with_file_schema(Arc::clone(schema))
        .try_build(Arc::clone(filter))
        .ok()?;
    let mut plan = RowGroupAccessPlanFilter::new(access_plan(footer, groups));
    plan.prune_by_statistics(schema, stored, metadata.row_groups(), &predicate, &figures);
    let plan = plan.build();
    let groups = plan.row_group_indexes();

    let has_bloom_filter = |name: &String| {
        let column = collect_columns(filter)
            .into_iter()
            .find(|column| column.name() == name)?;
        let leaf = footer.schema.columns().get(column.index())?.leaves.start;
        if tested.covers(leaf) {
            return None;
        }
        groups.iter().find_map(|group| {
            metadata
                .row_group(*group)
                .column(leaf)
                .bloom_filter_offset()
        })
    };
    if predicate
        .literal_columns()
        .iter()
        .any(|name| has_bloom_filter(name).is_some())
    {
        return None;
    }
    // The general reader reports a damaged index, by which rows would be lost here.
    let stored_columns = footer.schema.columns();
    let tested_leaves = collect_columns(filter).into_iter();
    let mut tested_leaves =
        tested_leaves.filter_map(|it| Some(stored_columns.get(it.index())?.leaves.start));
    let is_damaged = |group: usize, leaf: usize| {
        listed_pages(metadata, group, leaf).is_some()
            && sound_pages(metadata, group, leaf).is_none()
    };
    if tested_leaves.any(|leaf| groups.iter().any(|group| is_damaged(*group, leaf))) {
        return None;
    }
    if metadata.column_index().is_none() {
        return Some(groups.into_iter().map(Part::whole).collect());
    }
    let pages = PagePruningAccessPlanFilter::new(filter, Arc::clone(schema));
    let plan = pages.prune_plan_with_page_index(plan, schema, stored, metadata, &figures);
    let part = |group: usize| {
        let all = metadata.row_group(group).num_rows() as usize;
        let rows = match &plan.inner()[group] {
            RowGroupAccess::Skip => Some(vec![RowSelector::skip(all)].into()),
            RowGroupAccess::Scan => None,
            RowGroupAccess::Selection(selection) => Some(selection.clone()),
        };
        let is_worthwhile = |it: &RowSelection| it.skipped_row_count() * WORTHWHILE > all;
        Part {
            group,
            rows: rows.filter(is_worthwhile),
        }
    };
    Some(groups.into_iter().map(part).collect())
}

fn listed_pages(
    metadata: &ParquetMetaData,
    group: usize,
    leaf: usize,
) -> Option<&Vec<PageLocation>> {
    let index = metadata.offset_index()?.get(group)?.get(leaf)?;
    Some(index.page_locations()).filter(|it| !it.is_empty())
}

/// Where a column's pages lie, if its index makes sense. The library would take any on trust.
pub(super) fn sound_pages(
    metadata: &ParquetMetaData,
    group: usize,
    leaf: usize,
) -> Option<&Vec<PageLocation>> {
    let (pages, group) = (
        listed_pages(metadata, group, leaf)?,
        metadata.row_group(group),
    );
    let (start, length) = group.columns().get(leaf)?.byte_range();
    let is_inside = |page: &PageLocation| {
        page.compressed_page_size > 0
            && page.first_row_index < group.num_rows()
            && u64::try_from(page.offset).is_ok_and(|offset| {
                offset >= start && offset - start + page.compressed_page_size as u64 <= length
            })
    };
    let follows = |(one, next): (&PageLocation, &PageLocation)| {
        one.first_row_index < next.first_row_index && one.offset < next.offset
    };
    let is_sound = pages.first()?.first_row_index == 0
        && pages.iter().all(is_inside)
        && pages.iter().tuple_windows().all(follows);
    is_sound.then_some(pages)
}

pub(super) fn access_plan(footer: &Footer, groups: &[usize]) -> ParquetAccessPlan {
    let mut plan = ParquetAccessPlan::new_none(footer.metadata.num_row_groups());
    groups.iter().for_each(|index| plan.scan(*index));
    plan
}

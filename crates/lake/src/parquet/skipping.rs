//! What statistics rule out of some row groups, before any of them is read.

use std::sync::Arc;

use datafusion::datasource::physical_plan::parquet::{
    PagePruningAccessPlanFilter, ParquetAccessPlan, ParquetFileMetrics, RowGroupAccess,
    RowGroupAccessPlanFilter,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;

use super::Footer;
use super::bloom::Lookups;

/// Leaving out pages pays once it spares one row in this many.
const WORTHWHILE: usize = 5;

/// The row groups that may have rows which pass. `None` if bloom filters or the statistics of
/// pages may rule out much more, which only the general reader can use.
pub(super) fn whole_row_groups(
    footer: &Footer,
    groups: &[usize],
    filter: &Arc<dyn PhysicalExpr>,
    tested: &Lookups,
) -> Option<Vec<usize>> {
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
    let pages = PagePruningAccessPlanFilter::new(filter, Arc::clone(schema));
    let plan = pages.prune_plan_with_page_index(plan, schema, stored, metadata, &figures);
    let rows = |group: &usize| metadata.row_group(*group).num_rows() as usize;
    let spared = |group: &usize| match &plan.inner()[*group] {
        RowGroupAccess::Skip => rows(group),
        RowGroupAccess::Scan => 0,
        RowGroupAccess::Selection(selection) => selection.skipped_row_count(),
    };
    let (spared, rows): (usize, usize) = (
        groups.iter().map(spared).sum(),
        groups.iter().map(rows).sum(),
    );
    (spared * WORTHWHILE <= rows).then_some(groups)
}

pub(super) fn access_plan(footer: &Footer, groups: &[usize]) -> ParquetAccessPlan {
    let mut plan = ParquetAccessPlan::new_none(footer.metadata.num_row_groups());
    groups.iter().for_each(|index| plan.scan(*index));
    plan
}

//! What one partition of a scan filters with: its dynamic filters, as they arrive, and the terms
//! of the operators above.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, conjunction, split_conjunction};
use datafusion::physical_plan::metrics::MetricBuilder;
use itertools::Itertools;
use tributary_spi::{Constraint, KeyFilter, ReadRequest, RowTest, Sieve};

use super::true_rows;
use crate::QueryContext;
use crate::dynamic_filters::FilterUse;
use crate::short_circuit::can_fail;

pub(super) struct ScanFilters {
    /// With all that has arrived.
    pub request: ReadRequest,
    awaited: Vec<FilterUse>,
    /// For the rows that a reader did not test itself.
    sieves: Vec<Sieve>,
}

impl ScanFilters {
    pub fn new(mut request: ReadRequest, awaited: Vec<FilterUse>) -> Result<Self> {
        let terms = request
            .predicate
            .iter()
            .flat_map(split_conjunction)
            .filter(|term| !can_fail(term));
        let by_columns = terms
            .map(|term| (columns_of(term), Arc::clone(term)))
            .into_group_map();
        let dropped =
            MetricBuilder::new(&request.metrics).global_counter(crate::task::FILTERED_ROWS);
        for (columns, terms) in by_columns
            .into_iter()
            .sorted_by_key(|(columns, _)| columns.clone())
        {
            let test = term_test(conjunction(terms), &columns, &request)?;
            request.sieves.extend(
                (!columns.is_empty()).then(|| Arc::new(Sieve::new(columns, test, dropped.clone()))),
            );
        }
        Ok(Self {
            request,
            awaited,
            sieves: Vec::new(),
        })
    }

    /// The numbers of the filters that this node lacks.
    pub fn missing(&self, query: &QueryContext) -> Vec<u32> {
        let known = query.filters.lock();
        let awaited = self.awaited.iter().map(|used| used.filter);
        awaited
            .filter(|filter| !known.contains_key(filter))
            .collect()
    }

    pub fn take_up(&mut self, query: &QueryContext) {
        for used in std::mem::take(&mut self.awaited) {
            let arrived = query.filters.lock().get(&used.filter).cloned();
            match arrived {
                Some(filter) => self.add(used, filter),
                None => self.awaited.push(used),
            }
        }
    }

    fn add(&mut self, used: FilterUse, filter: Arc<KeyFilter>) {
        let Some(column) = self.request.scan.columns.get(used.position).copied() else {
            return;
        };
        let scan = Arc::make_mut(&mut self.request.scan);
        scan.constraint = scan
            .constraint
            .and(&Constraint::on_keys(column, Arc::clone(&filter)));
        let dropped = MetricBuilder::new(&self.request.metrics)
            .global_counter(format!("rows_skipped_by_{used}"));
        let test: RowTest = Arc::new(move |columns| filter.test(columns.first()?));
        let sieve = || Sieve::new(vec![used.position], Arc::clone(&test), dropped.clone());
        self.request.sieves.push(Arc::new(sieve()));
        self.sieves.push(sieve());
    }

    pub fn sift(&self, mut batch: RecordBatch) -> Result<RecordBatch> {
        for sieve in &self.sieves {
            if sieve.is_due(batch.num_rows())
                && let Some(kept) = sieve.test(batch.project(&sieve.columns)?.columns())
            {
                batch = filter_record_batch(&batch, &BooleanArray::new(kept, None))?;
            }
        }
        Ok(batch)
    }
}

fn columns_of(term: &PhysicalExprRef) -> Vec<usize> {
    collect_columns(term)
        .iter()
        .map(Column::index)
        .sorted()
        .dedup()
        .collect()
}

fn term_test(term: PhysicalExprRef, columns: &[usize], request: &ReadRequest) -> Result<RowTest> {
    let renumber = |part: PhysicalExprRef| {
        let renumbered = part.downcast_ref::<Column>().and_then(|column| {
            Some(Column::new(
                column.name(),
                columns.binary_search(&column.index()).ok()?,
            ))
        });
        Ok(renumbered.map_or(Transformed::no(part), |column| {
            Transformed::yes(Arc::new(column) as _)
        }))
    };
    let term = term.transform_up(renumber).data()?;
    let schema = Arc::new(request.scan.schema().project(columns)?);
    // A row on which it fails is left for the operator above, which may never see it.
    Ok(Arc::new(move |columns: &[ArrayRef]| {
        let batch = RecordBatch::try_new(Arc::clone(&schema), columns.to_vec()).ok()?;
        let passed = term
            .evaluate(&batch)
            .ok()?
            .into_array(batch.num_rows())
            .ok()?;
        passed.as_boolean_opt().map(true_rows)
    }))
}

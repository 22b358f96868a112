//! Runs the partial step of an aggregation once for each split, and keeps what that gives.

mod fingerprint;

use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{DynamicFilterTracking, PhysicalExprRef};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coop::{CooperativeExec, cooperative};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::{StreamExt, TryStreamExt};
use tributary_spi::{Cache, Connector, Error, ipc};

use self::fingerprint::Fingerprint;
use super::split_supply::GivenSplit;
use super::{OpaqueExec, ScanExec, only_child, shown_by_name, unary_operator};
use crate::batch_size::compact_batch;
use crate::rules::rewrite;
use crate::{Task, Work, decoded_size};

type Plan = Arc<dyn ExecutionPlan>;

/// A split with more groups than this holds has gained little from its aggregation.
const MAX_BYTES_PER_SPLIT: usize = 1 << 20;
const KEY_BYTES: usize = 192;

pub(crate) struct AggregateCache {
    /// A key holds the address of the connector, which no other gets while it is referred to.
    results: Cache<[u8; 32], (Bytes, Weak<dyn Connector>)>,
    max_bytes_per_split: usize,
}

impl AggregateCache {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            results: Cache::new("partial_aggregates", max_bytes),
            max_bytes_per_split: MAX_BYTES_PER_SPLIT.min(max_bytes / 4),
        }
    }
}

#[derive(Debug)]
pub(crate) struct CachedAggregateExec {
    input: Plan,
    metrics: ExecutionPlanMetricsSet,
}

impl CachedAggregateExec {
    pub fn above(input: Plan) -> Plan {
        let metrics = ExecutionPlanMetricsSet::new();
        Arc::new(Self { input, metrics })
    }

    pub fn above_partial_aggregates(plan: Plan) -> Result<Plan> {
        rewrite(plan, |node| {
            let is_kept = Self::scan_below(node).is_some_and(|it| it.scan().is_steady);
            Ok(is_kept.then(|| Self::above(Arc::clone(node))))
        })
    }

    /// If this is a partial aggregation, and what it makes of a split depends on that split alone.
    pub fn scan_below(plan: &Plan) -> Option<&ScanExec> {
        let aggregate = plan.downcast_ref::<AggregateExec>()?;
        let is_plain = *aggregate.mode() == AggregateMode::Partial
            && aggregate.limit_options().is_none()
            && plan.output_ordering().is_none();
        let mut node = is_plain.then(|| aggregate.input())?;
        loop {
            let stop_at_one =
                &mut |expr: &PhysicalExprRef| match DynamicFilterTracking::classify(expr)
                    .contains_dynamic_filter()
                {
                    true => Ok(TreeNodeRecursion::Stop),
                    false => Ok(TreeNodeRecursion::Continue),
                };
            if node.fetch().is_some()
                || node.apply_expressions(stop_at_one).ok()? == TreeNodeRecursion::Stop
            {
                return None;
            }
            if let Some(scan) = node.downcast_ref::<ScanExec>() {
                return (scan.scan().limit.is_none() && !scan.has_dynamic_filters())
                    .then_some(scan);
            }
            let goes_row_by_row = node.is::<FilterExec>()
                || node.is::<ProjectionExec>()
                || node.is::<CooperativeExec>()
                || node.is::<OpaqueExec>();
            node = node.children().pop().filter(|_| goes_row_by_row)?;
        }
    }
}

shown_by_name!(CachedAggregateExec);

impl ExecutionPlan for CachedAggregateExec {
    unary_operator!("CachedAggregateExec");

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::above(only_child(&children)?))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (input, task) = (Arc::clone(&self.input), Task::of(context.session_config())?);
        let scan = Self::scan_below(&input)
            .ok_or_else(|| Error::internal("An aggregation has lost its scan"))?;
        let connector = task.query.catalog(scan.catalog())?.connector;
        let fingerprint = Fingerprint::new(&input, scan, &connector, &task.query.session)?;
        let mut supply = scan.supply(partition, &context)?;
        let given = Arc::new(GivenSplit::default());
        let config = context
            .session_config()
            .clone()
            .with_extension(Arc::clone(&given));
        let context = TaskContext::default()
            .with_session_config(config)
            .with_runtime(context.runtime_env());
        let context = Arc::new(context);
        let rows = MetricBuilder::new(&self.metrics).output_rows(partition);
        let cpu = MetricBuilder::new(&self.metrics).elapsed_compute(partition);
        let hits = MetricBuilder::new(&self.metrics).counter("splits_skipped_by_cache", partition);
        let batches = async_stream::try_stream! {
            let (cache, mut is_first) = (Arc::clone(&task.query.aggregates), true);
            loop {
                let work = supply.next(&task, None).await?;
                // It runs at least once, since a grand total has a row even when there are none.
                if !std::mem::take(&mut is_first) && work.is_none() {
                    break;
                }
                let (is_last, key) = match &work {
                    Some(Work::Split(split)) if split.version.is_some() => (false, Some(fingerprint.with(split)?)),
                    other => (other.is_none(), None),
                };
                if let Some((kept, _)) = key.and_then(|key| cache.results.get(&key)) {
                    hits.add(1);
                    task.figures.started_splits.add(1);
                    task.figures.completed_splits.add(1);
                    for batch in ipc::decode(&kept)? {
                        yield batch;
                    }
                    continue;
                }
                *given.0.lock() = work;
                let copy = with_own_metrics(&input)?;
                let mut batches = copy.execute(partition, Arc::clone(&context))?;
                let (mut made, mut bytes) = (Some(Vec::new()), 0);
                while let Some(batch) = batches.try_next().await? {
                    bytes += decoded_size(&batch);
                    made.take_if(|_| bytes > cache.max_bytes_per_split);
                    if let Some(made) = &mut made {
                        made.push(compact_batch(&batch)?);
                    }
                    yield batch;
                }
                cpu.add_duration(cpu_of(&copy));
                if let Some((key, made)) = key.zip(made) {
                    let kept = ipc::encode(&input.schema(), &made)?;
                    let bytes = KEY_BYTES + kept.len();
                    if bytes <= cache.max_bytes_per_split {
                        cache.results.insert(key, (Bytes::copy_from_slice(&kept), Arc::downgrade(&connector)), bytes);
                    }
                }
                if is_last {
                    break;
                }
            }
        };
        let counted = batches
            .inspect_ok(move |batch| rows.add(batch.num_rows()))
            .boxed();
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(
            self.schema(),
            counted,
        ))))
    }
}

/// An operator keeps more of them each time that it runs.
fn with_own_metrics(plan: &Plan) -> Result<Plan> {
    if let Some(scan) = plan.downcast_ref::<ScanExec>() {
        return Ok(Arc::new(scan.clone().with_own_metrics()));
    }
    let inputs = plan.children().into_iter().map(with_own_metrics);
    replace_children_if_necessary(Arc::clone(plan), inputs.collect::<Result<_>>()?)
}

fn cpu_of(plan: &Plan) -> Duration {
    let own = plan.metrics().and_then(|it| it.elapsed_compute());
    let below: Duration = plan.children().into_iter().map(cpu_of).sum();
    below + Duration::from_nanos(own.unwrap_or_default() as u64)
}

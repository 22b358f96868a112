//! The hash join. It takes the place of DataFusion's once a plan is final, because that one cannot
//! spill, and tells its keys only to scans of its own task.
//!
//! It starts its probe side only when its keys are known to the coordinator, so scans never wait.

mod index;
mod keys;
mod probe;
mod run;
mod spill;
mod table;

use std::fmt;
use std::sync::Arc;

use async_stream::try_stream;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet, RecordOutput};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use itertools::Itertools;
use parking_lot::Mutex;

pub(crate) use self::probe::true_rows;
pub(crate) use self::run::column_sources;
use self::run::{Batches, Run};
use self::spill::{Bucket, Collected};
use self::table::Table;
use super::streams::{coalesced, sorted};
use crate::dynamic_filters::{FilterUse, publish};
use crate::stages;

pub(crate) struct JoinExec {
    /// Says what to join and how, and never runs.
    plan: Arc<HashJoinExec>,
    /// Each with the position of its key.
    filters: Vec<FilterUse>,
    /// For a build side that all partitions share.
    shared: Arc<Mutex<Sharing>>,
    metrics: ExecutionPlanMetricsSet,
}

type Building = Shared<BoxFuture<'static, Result<Arc<Built>, Arc<DataFusionError>>>>;

#[derive(Default)]
struct Sharing {
    building: Option<Building>,
    partitions_done: usize,
    /// What those partitions have dealt to disk, for the last of them to join.
    probe_buckets: Vec<Bucket>,
}

enum Built {
    InMemory(Table),
    OnDisk(Vec<Bucket>),
}

impl JoinExec {
    pub fn new(plan: HashJoinExec, filters: Vec<FilterUse>) -> Self {
        Self {
            plan: Arc::new(plan),
            filters,
            shared: Arc::default(),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    pub fn plan(&self) -> &HashJoinExec {
        &self.plan
    }

    pub fn filters(&self) -> &[FilterUse] {
        &self.filters
    }

    fn build(&self, run: &Arc<Run>, partition: usize, part: (u32, u32)) -> Building {
        let (run, filters) = (Arc::clone(run), self.filters.clone());
        let built = async move {
            let batches = run
                .plan
                .left()
                .execute(partition, Arc::clone(&run.context))?;
            let (built, keys) = match run.collect(batches.boxed(), 0).await? {
                Collected::InMemory(gathered) => {
                    let (table, keys) = gathered.into_table(&run)?;
                    (Built::InMemory(table), keys)
                }
                Collected::OnDisk(buckets) => (Built::OnDisk(buckets), Vec::new()),
            };
            publish(&run.context, &filters, keys, run.null_matches(), part).await?;
            Ok(Arc::new(built))
        };
        built.map_err(Arc::new).boxed().shared()
    }
}

impl Sharing {
    /// Returns what all partitions have dealt, to the last of them.
    fn finish(&mut self, partitions: usize, dealt: Vec<Bucket>) -> Option<Vec<Bucket>> {
        self.probe_buckets.resize(dealt.len(), Bucket::default());
        std::iter::zip(&mut self.probe_buckets, dealt).for_each(|(all, own)| all.extend(own));
        self.partitions_done += 1;
        // Letting go of the table frees it for the operators above.
        (self.partitions_done == partitions).then(|| std::mem::take(self).probe_buckets)
    }
}

fn join(
    run: Arc<Run>,
    partition: usize,
    building: Building,
    shared: Arc<Mutex<Sharing>>,
    partitions: usize,
) -> Batches {
    Box::pin(try_stream! {
        let built = building.await.map_err(DataFusionError::Shared)?;
        let probe = || run.plan.right().execute(partition, Arc::clone(&run.context)).map(StreamExt::boxed);
        match &*built {
            Built::InMemory(table) => {
                if table.rows.num_rows() > 0 || run.keeps_unmatched_probe_rows() {
                    for await batch in run.probe(table, probe()?, None, true) {
                        yield batch?;
                    }
                } else if *run.plan.partition_mode() == PartitionMode::Partitioned {
                    // The exchange serves other partitions. It would keep this one's rows for ever,
                    // unless it is asked once and then learns that nobody wants more.
                    probe()?.try_next().await?;
                }
                if shared.lock().finish(partitions, Vec::new()).is_some() {
                    for batch in run.settle(table) {
                        yield batch?;
                    }
                }
            }
            Built::OnDisk(build) => {
                let dealt = run.deal_probe_side(probe()?, 0).await?;
                // Only the whole probe side tells which rows of the build side have no match.
                let dealt = match run.settles_build_rows() {
                    true => shared.lock().finish(partitions, dealt).unwrap_or_default(),
                    false => {
                        shared.lock().finish(partitions, Vec::new());
                        dealt
                    }
                };
                let mut joined = Arc::clone(&run).join_buckets(build.clone(), dealt, 0);
                if let Some(ordering) = run.plan.properties().output_ordering() {
                    joined = sorted(joined, run.plan.schema(), ordering.clone(), Arc::clone(&run.context))?.boxed();
                }
                for await batch in joined {
                    yield batch?;
                }
            }
        }
    })
}

impl fmt::Debug for JoinExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for JoinExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan.fmt_as(format, f)?;
        if !self.filters.is_empty() {
            write!(f, ", produces=[{}]", self.filters.iter().format(", "))?;
        }
        Ok(())
    }
}

impl ExecutionPlan for JoinExec {
    fn name(&self) -> &str {
        self.plan.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.plan.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.plan.children()
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.plan.apply_expressions(f)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = self.plan.builder().with_new_children(children)?.build()?;
        Ok(Arc::new(Self::new(plan, self.filters.clone())))
    }

    /// Its keys may differ on a second run, so that makes no filters, and its scans use none.
    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(
            self.plan.builder().build()?,
            Vec::new(),
        )))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (task, tasks) = stages::position(&context);
        let partitions = self.plan.right().output_partitioning().partition_count();
        let run = Arc::new(Run::new(
            Arc::clone(&self.plan),
            context,
            &self.metrics,
            partition,
        ));
        let joined = if *self.plan.partition_mode() == PartitionMode::CollectLeft {
            let building = self
                .shared
                .lock()
                .building
                .get_or_insert_with(|| self.build(&run, 0, (0, 1)))
                .clone();
            join(
                Arc::clone(&run),
                partition,
                building,
                Arc::clone(&self.shared),
                partitions,
            )
        } else {
            let part = (
                task * partitions as u32 + partition as u32,
                tasks * partitions as u32,
            );
            join(
                Arc::clone(&run),
                partition,
                self.build(&run, partition, part),
                Arc::default(),
                1,
            )
        };
        let batches = coalesced(joined, self.schema(), run.batch_size, self.plan.fetch());
        let counted = batches.map_ok(move |batch| batch.record_output(&run.metrics));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            counted,
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

//! One partition's run of a join: what all its steps need, and the join of a table to a stream.

use datafusion::physical_plan::metrics::{Gauge, MetricBuilder};
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_stream::try_stream;
use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, build_join_schema};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, SpillMetrics};
use futures::stream::BoxStream;
use futures::{Stream, TryStreamExt};
use tokio::task::coop::consume_budget;

use super::probe::{Probe, settle};
use super::table::Table;

pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;

pub(super) struct Run {
    pub plan: Arc<HashJoinExec>,
    pub context: Arc<TaskContext>,
    pub build_keys: Vec<PhysicalExprRef>,
    pub probe_keys: Vec<PhysicalExprRef>,
    /// Where each column of the result comes from.
    pub columns: Vec<ColumnIndex>,
    pub batch_size: usize,
    pub metrics: BaselineMetrics,
    pub spill_metrics: SpillMetrics,
    /// The largest table that it has built.
    pub memory: Gauge,
}

/// Where each column of a join's result comes from.
pub(crate) fn column_sources(join: &HashJoinExec) -> Vec<ColumnIndex> {
    let (_, all) = build_join_schema(
        &join.left().schema(),
        &join.right().schema(),
        join.join_type(),
    );
    match &join.projection {
        Some(projection) => projection.iter().map(|index| all[*index].clone()).collect(),
        None => all,
    }
}

impl Run {
    pub fn new(
        plan: Arc<HashJoinExec>,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
        partition: usize,
    ) -> Self {
        let (build_keys, probe_keys) = plan.on().iter().cloned().unzip();
        Self {
            build_keys,
            probe_keys,
            columns: column_sources(&plan),
            batch_size: context.session_config().batch_size(),
            metrics: BaselineMetrics::new(metrics, partition),
            spill_metrics: SpillMetrics::new(metrics, partition),
            memory: MetricBuilder::new(metrics).gauge(crate::task::MEMORY_BYTES, partition),
            plan,
            context,
        }
    }

    pub fn null_matches(&self) -> bool {
        self.plan.null_equality() == NullEquality::NullEqualsNull
    }

    /// Whether the result depends on which rows of the build side had a match.
    pub fn settles_build_rows(&self) -> bool {
        use JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
        matches!(
            self.plan.join_type(),
            Full | Left | LeftAnti | LeftMark | LeftSemi
        )
    }

    pub fn settles_probe_rows(&self) -> bool {
        use JoinType::{Full, Right, RightAnti, RightMark, RightSemi};
        matches!(
            self.plan.join_type(),
            Full | Right | RightAnti | RightMark | RightSemi
        )
    }

    /// Whether rows of the probe side can be in the result without a match.
    pub fn keeps_unmatched_probe_rows(&self) -> bool {
        self.settles_probe_rows() && *self.plan.join_type() != JoinType::RightSemi
    }

    /// `matched` carries over from one part of the build side to the next, batch by batch.
    pub fn probe<'a>(
        &'a self,
        table: &'a Table,
        mut batches: Batches,
        mut matched: Option<&'a mut Vec<Vec<bool>>>,
        is_last_table: bool,
    ) -> impl Stream<Item = Result<RecordBatch>> + 'a {
        try_stream! {
            let mut earlier = matched.as_deref_mut().map(std::mem::take).unwrap_or_default().into_iter();
            while let Some(batch) = batches.try_next().await? {
                let mut probe = Probe::new(self, table, batch, earlier.next().unwrap_or_default(), is_last_table)?;
                while !probe.is_done() {
                    if let Some(joined) = probe.step()? {
                        yield joined;
                    }
                    // One batch can have any number of pairs, and a cancel must get its turn.
                    consume_budget().await;
                }
                if let Some(matched) = &mut matched {
                    matched.push(probe.matched);
                }
            }
        }
    }

    pub fn settle<'a>(
        &'a self,
        table: &'a Table,
    ) -> impl Iterator<Item = Result<RecordBatch>> + 'a {
        let rows = if self.settles_build_rows() {
            table.rows.num_rows()
        } else {
            0
        };
        let starts = (0..rows).step_by(self.batch_size);
        starts.map(move |start| {
            settle(
                self,
                table,
                start as u32..rows.min(start + self.batch_size) as u32,
            )
        })
    }
}

//! Runs a query's shared plans to their end, on the coordinator, and then its main one.

use std::fmt;
use std::sync::Arc;

use async_stream::try_stream;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use itertools::Itertools;
use tributary_spi::Error;

use crate::Task;

type Plan = Arc<dyn ExecutionPlan>;

/// Each of its inputs has one partition.
#[derive(Debug)]
pub(crate) struct SharingExec {
    shared: Vec<(usize, Plan)>,
    main: Plan,
    metrics: ExecutionPlanMetricsSet,
}

impl SharingExec {
    pub fn above(main: Plan, shared: Vec<(usize, Plan)>) -> Plan {
        if shared.is_empty() {
            return main;
        }
        Arc::new(Self {
            shared,
            main,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }
}

impl DisplayAs for SharingExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self
            .shared
            .iter()
            .map(|(number, _)| format!("result.{number}"));
        write!(f, "SharingExec: first=[{}]", names.format(", "))
    }
}

impl ExecutionPlan for SharingExec {
    fn name(&self) -> &str {
        "SharingExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.main.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.shared
            .iter()
            .map(|(_, plan)| plan)
            .chain([&self.main])
            .collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        let main = children
            .pop()
            .ok_or_else(|| Error::internal("A query has no main plan"))?;
        let numbers = self.shared.iter().map(|(number, _)| *number);
        Ok(Self::above(main, numbers.zip(children).collect()))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (shared, main) = (self.shared.clone(), Arc::clone(&self.main));
        let results = Arc::clone(&Task::of(context.session_config())?.query.shared_results);
        let spilled = SpillMetrics::new(&self.metrics, partition);
        let batches = try_stream! {
            for (number, plan) in shared {
                results.keep(number, plan.execute(0, Arc::clone(&context))?, &context, &spilled).await?;
            }
            for await batch in main.execute(partition, context)? {
                yield batch?;
            }
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

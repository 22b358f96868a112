//! Passes rows through, and hides from the operators above what is known about them.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};

use super::{only_child, shown_by_name, unary_operator};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hidden {
    Order,
    /// Also their partitioning, and which columns are constant or equal.
    All,
}

#[derive(Debug)]
pub(crate) struct OpaqueExec {
    input: Arc<dyn ExecutionPlan>,
    pub hides: Hidden,
    properties: Arc<PlanProperties>,
}

impl OpaqueExec {
    pub fn above(input: Arc<dyn ExecutionPlan>, hides: Hidden) -> Arc<dyn ExecutionPlan> {
        let known = PlanProperties::clone(input.properties());
        let properties = Arc::new(match hides {
            Hidden::Order => {
                let mut equivalences = input.equivalence_properties().clone();
                equivalences.clear_orderings();
                known.with_eq_properties(equivalences)
            }
            Hidden::All => {
                let partitions = input.output_partitioning().partition_count();
                known
                    .with_eq_properties(EquivalenceProperties::new(input.schema()))
                    .with_partitioning(Partitioning::UnknownPartitioning(partitions))
            }
        });
        Arc::new(Self {
            input,
            hides,
            properties,
        })
    }
}

shown_by_name!(OpaqueExec);

impl ExecutionPlan for OpaqueExec {
    unary_operator!("OpaqueExec");

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::above(only_child(&children)?, self.hides))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }
}

//! Brings the rows of a write into the layout that its connector asks for.
//!
//! Rows are dealt out and sorted by a hash of their group, so a writer needs only one file open,
//! however many partitions there are.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::hash_utils::create_hashes;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{
    EquivalenceProperties, LexOrdering, PhysicalExprRef, PhysicalSortExpr,
};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::{REPARTITION_RANDOM_STATE, RepartitionExec};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures::StreamExt;
use tributary_spi::{Handle, WriteLayout};

use super::{Hidden, OpaqueExec, only_child, unary_operator};
use crate::Task;

type Plan = Arc<dyn ExecutionPlan>;

pub(crate) fn lay_out(
    mut rows: Plan,
    catalog: &str,
    write: &Handle,
    layout: &WriteLayout,
    partitions: usize,
) -> Result<Plan> {
    let schema = rows.schema();
    let column =
        |index: usize| Arc::new(Column::new(schema.field(index).name(), index)) as PhysicalExprRef;
    let mut order = Vec::new();
    if layout.grouped {
        let group: PhysicalExprRef = Arc::new(Column::new(GROUP, schema.fields().len()));
        let hashed = Arc::new(WriteGroupsExec::new(
            rows,
            catalog.to_owned(),
            write.clone(),
        ));
        let dealt = Partitioning::Hash(vec![Arc::clone(&group)], partitions);
        rows = Arc::new(RepartitionExec::try_new(hashed, dealt)?);
        order.push(PhysicalSortExpr::new_default(group));
    }
    order.extend(layout.order.iter().map(|key| {
        PhysicalSortExpr::new(
            column(key.column),
            SortOptions::new(key.descending, key.nulls_first),
        )
    }));
    let Some(order) = LexOrdering::new(order) else {
        return Ok(rows);
    };
    let sorted = SortExec::new(order, OpaqueExec::above(rows, Hidden::Order))
        .with_preserve_partitioning(true);
    let written = schema.fields().iter().enumerate();
    let written = written.map(|(index, field)| (column(index), field.name().clone()));
    Ok(Arc::new(ProjectionExec::try_new(
        written,
        Arc::new(sorted),
    )?))
}

const GROUP: &str = "$write_group";

/// Adds a column with the hash of each row's group.
#[derive(Debug)]
pub(crate) struct WriteGroupsExec {
    input: Plan,
    pub catalog: String,
    pub write: Handle,
    properties: Arc<PlanProperties>,
}

impl WriteGroupsExec {
    pub fn new(input: Plan, catalog: String, write: Handle) -> Self {
        let mut fields = input.schema().fields().to_vec();
        fields.push(Arc::new(Field::new(GROUP, DataType::UInt64, false)));
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(Schema::new(fields))),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            input,
            catalog,
            write,
            properties: Arc::new(properties),
        }
    }
}

impl DisplayAs for WriteGroupsExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WriteGroupsExec: catalog={}", self.catalog)
    }
}

impl ExecutionPlan for WriteGroupsExec {
    unary_operator!("WriteGroupsExec");

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self::new(
            only_child(&children)?,
            self.catalog.clone(),
            self.write.clone(),
        )))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let catalog = Task::of(context.session_config())?
            .query
            .catalog(&self.catalog)?;
        let (groups_of, schema) = (catalog.connector.write_groups(&self.write)?, self.schema());
        let hashed = self.input.execute(partition, context)?.map(move |batch| {
            let batch = batch?;
            let mut hashes = vec![0; batch.num_rows()];
            create_hashes(
                &groups_of(&batch)?,
                REPARTITION_RANDOM_STATE.random_state(),
                &mut hashes,
            )?;
            let mut columns = batch.into_parts().1;
            columns.push(Arc::new(UInt64Array::from(hashes)));
            Ok(RecordBatch::try_new(Arc::clone(&schema), columns)?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            hashed,
        )))
    }
}

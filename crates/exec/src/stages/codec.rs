//! Our operators as bytes, inside the plans sent to workers.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::PhysicalExprNode;
use prost::Message;
use tributary_proto::operator::Kind;
use tributary_proto::{OpaqueOperator, Operator, ScanOperator, WriterOperator};
use tributary_spi::{Error, Scan};

use super::nesting;
use crate::operators::{BorrowedExec, Hidden, OpaqueExec, ScanExec, WriterExec, only_child};

#[derive(Debug)]
pub(super) struct OperatorCodec;

impl PhysicalExtensionCodec for OperatorCodec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        buf: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let kind = if let Some(task) = node.downcast_ref::<BorrowedExec>() {
            Kind::Task(nesting::encode(&task.plan()?)?)
        } else if let Some(scan) = node.downcast_ref::<ScanExec>() {
            // The converter passed in keeps a dynamic filter shared between its join and this scan.
            let hints = scan.hints().iter().map(|hint| {
                Ok(converter
                    .physical_expr_to_proto(hint, self)?
                    .encode_to_vec())
            });
            let planned = scan.planned();
            Kind::Scan(ScanOperator {
                id: planned.id,
                catalog: planned.catalog,
                scan: serde_json::to_vec(&planned.scan).map_err(Error::internal)?,
                field_names: scan
                    .schema()
                    .fields()
                    .iter()
                    .map(|field| field.name().clone())
                    .collect(),
                partitions: planned.partitions as u32,
                hints: hints.collect::<Result<_>>()?,
                sieves: scan.sieves().to_vec(),
            })
        } else if let Some(writer) = node.downcast_ref::<WriterExec>() {
            let write = serde_json::to_vec(&writer.write).map_err(Error::internal)?;
            Kind::Writer(WriterOperator {
                catalog: writer.catalog.clone(),
                write,
            })
        } else if let Some(opaque) = node.downcast_ref::<OpaqueExec>() {
            Kind::Opaque(OpaqueOperator {
                hides_all: opaque.hides == Hidden::All,
            })
        } else {
            return Err(
                Error::internal(format!("{} cannot be sent to a worker", node.name())).into(),
            );
        };
        Ok(Operator { kind: Some(kind) }
            .encode(buf)
            .map_err(Error::internal)?)
    }

    fn try_decode(
        &self,
        buf: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(match Operator::decode(buf).map_err(Error::internal)?.kind {
            Some(Kind::Task(plan)) => nesting::decode(&plan, context)?,
            Some(Kind::Scan(operator)) => {
                let scan: Scan = serde_json::from_slice(&operator.scan).map_err(Error::internal)?;
                let types = scan.schema();
                let fields = operator.field_names.iter().zip(types.fields());
                let fields: Vec<_> = fields
                    .map(|(name, field)| Field::new(name, field.data_type().clone(), true))
                    .collect();
                let schema = Arc::new(Schema::new(fields));
                let decoding = PhysicalPlanDecodeContext::new(context, self);
                let hints = operator.hints.iter().map(|hint| {
                    converter.proto_to_physical_expr(
                        &PhysicalExprNode::decode(&hint[..]).map_err(Error::internal)?,
                        &schema,
                        &decoding,
                    )
                });
                let hints = hints.collect::<Result<_>>()?;
                Arc::new(
                    ScanExec::new(
                        operator.id,
                        operator.catalog,
                        Arc::new(scan),
                        schema,
                        operator.partitions as usize,
                    )
                    .with_hints(hints)
                    .with_sieves(operator.sieves),
                )
            }
            Some(Kind::Writer(operator)) => {
                let write = serde_json::from_slice(&operator.write).map_err(Error::internal)?;
                Arc::new(WriterExec::new(
                    only_child(inputs)?,
                    operator.catalog,
                    write,
                ))
            }
            Some(Kind::Opaque(operator)) => {
                let hides = if operator.hides_all {
                    Hidden::All
                } else {
                    Hidden::Order
                };
                OpaqueExec::above(only_child(inputs)?, hides)
            }
            None => {
                return Err(
                    Error::internal("A plan has an operator that this node does not know").into(),
                );
            }
        })
    }
}

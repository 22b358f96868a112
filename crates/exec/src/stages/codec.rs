//! Our operators as bytes, inside the plans sent to workers.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::{Field, Schema};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::PhysicalExprNode;
use prost::Message;
use tributary_proto::operator::Kind;
use tributary_proto::{
    CachedAggregateOperator, CompactOperator, GroupTopOperator, JoinOperator, OpaqueOperator,
    Operator, ScanOperator, ShortcutOperator, SortKey, WriterOperator,
};
use tributary_spi::{Error, Scan};

use super::nesting;
use crate::FilterUse;
use crate::operators::{
    BorrowedExec, CachedAggregateExec, CompactExec, GroupTopExec, Hidden, JoinExec, OpaqueExec,
    Rank, Rollup, ScanExec, ShortcutExec, WriteGroupsExec, WriterExec, only_child,
};

#[derive(Debug)]
pub(super) struct OperatorCodec;

impl PhysicalExtensionCodec for OperatorCodec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        buf: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        // The converter passed in keeps the filter of a top-N shared between its sort and its scan.
        let encode_expr = |expr| {
            Ok(converter
                .physical_expr_to_proto(expr, self)?
                .encode_to_vec())
        };
        let kind = if let Some(task) = node.downcast_ref::<BorrowedExec>() {
            Kind::Task(nesting::encode(&task.plan()?)?)
        } else if let Some(scan) = node.downcast_ref::<ScanExec>() {
            let hints = scan.hints().iter().map(encode_expr);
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
                filters: encode_uses(&planned.filters),
            })
        } else if let Some(join) = node.downcast_ref::<JoinExec>() {
            let stand_in =
                |input: &Arc<dyn ExecutionPlan>| Arc::new(EmptyExec::new(input.schema())) as _;
            let inputs = join.children().into_iter().map(stand_in).collect();
            Kind::Join(JoinOperator {
                plan: nesting::encode(
                    &join
                        .plan()
                        .builder()
                        .with_new_children(inputs)?
                        .build_exec()?,
                )?,
                filters: encode_uses(join.filters()),
            })
        } else if let Some(top) = node.downcast_ref::<GroupTopExec>() {
            let keys = top.keys.iter().map(|key| {
                Ok(SortKey {
                    value: encode_expr(&key.expr)?,
                    descending: key.options.descending,
                    nulls_first: key.options.nulls_first,
                })
            });
            Kind::GroupTop(GroupTopOperator {
                keys: keys.collect::<Result<_>>()?,
                group_keys: top.group_keys as u32,
                rows: top.rows as u64,
            })
        } else if let Some(writer) = node.downcast_ref::<WriterExec>() {
            let write = serde_json::to_vec(&writer.write).map_err(Error::internal)?;
            Kind::Writer(WriterOperator {
                catalog: writer.catalog.clone(),
                write,
            })
        } else if let Some(groups) = node.downcast_ref::<WriteGroupsExec>() {
            Kind::WriteGroups(WriterOperator {
                catalog: groups.catalog.clone(),
                write: serde_json::to_vec(&groups.write).map_err(Error::internal)?,
            })
        } else if let Some(opaque) = node.downcast_ref::<OpaqueExec>() {
            Kind::Opaque(OpaqueOperator {
                hides_all: opaque.hides == Hidden::All,
            })
        } else if node.is::<CachedAggregateExec>() {
            Kind::CachedAggregate(CachedAggregateOperator {})
        } else if node.is::<CompactExec>() {
            Kind::Compact(CompactOperator {})
        } else if node.is::<ShortcutExec<Rank>>() {
            Kind::Rank(ShortcutOperator {})
        } else if node.is::<ShortcutExec<Rollup>>() {
            Kind::Rollup(ShortcutOperator {})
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
        let decode_expr = |bytes: &[u8], schema: &Schema| {
            let expr = PhysicalExprNode::decode(bytes).map_err(Error::internal)?;
            converter.proto_to_physical_expr(
                &expr,
                schema,
                &PhysicalPlanDecodeContext::new(context, self),
            )
        };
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
                let hints = operator.hints.iter().map(|hint| decode_expr(hint, &schema));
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
                    .with_filters(decode_uses(&operator.filters)),
                )
            }
            Some(Kind::Join(operator)) => {
                let plan = nesting::decode(&operator.plan, context)?;
                let plan = plan
                    .downcast_ref::<HashJoinExec>()
                    .ok_or_else(|| Error::internal("A join has no plan"))?;
                let plan = plan
                    .builder()
                    .with_new_children(inputs.to_vec())?
                    .recompute_properties();
                Arc::new(JoinExec::new(plan.build()?, decode_uses(&operator.filters)))
            }
            Some(Kind::GroupTop(operator)) => {
                let input = only_child(inputs)?;
                let keys = operator.keys.iter().map(|key| {
                    let options = SortOptions::new(key.descending, key.nulls_first);
                    Ok(PhysicalSortExpr::new(
                        decode_expr(&key.value, &input.schema())?,
                        options,
                    ))
                });
                let keys: Vec<_> = keys.collect::<Result<_>>()?;
                let group_keys = keys.len().min(operator.group_keys as usize);
                Arc::new(GroupTopExec::new(
                    input,
                    keys,
                    group_keys,
                    operator.rows as usize,
                ))
            }
            Some(Kind::Writer(operator)) => {
                let write = serde_json::from_slice(&operator.write).map_err(Error::internal)?;
                Arc::new(WriterExec::new(
                    only_child(inputs)?,
                    operator.catalog,
                    write,
                ))
            }
            Some(Kind::WriteGroups(operator)) => {
                let write = serde_json::from_slice(&operator.write).map_err(Error::internal)?;
                Arc::new(WriteGroupsExec::new(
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
            Some(Kind::CachedAggregate(_)) => CachedAggregateExec::above(only_child(inputs)?),
            Some(Kind::Compact(_)) => CompactExec::above(only_child(inputs)?),
            Some(Kind::Rank(_)) => ShortcutExec::<Rank>::above(only_child(inputs)?),
            Some(Kind::Rollup(_)) => ShortcutExec::<Rollup>::above(only_child(inputs)?),
            None => {
                return Err(
                    Error::internal("A plan has an operator that this node does not know").into(),
                );
            }
        })
    }
}

fn encode_uses(uses: &[FilterUse]) -> Vec<tributary_proto::FilterUse> {
    let encode = |used: &FilterUse| tributary_proto::FilterUse {
        filter: used.filter,
        position: used.position as u32,
    };
    uses.iter().map(encode).collect()
}

fn decode_uses(uses: &[tributary_proto::FilterUse]) -> Vec<FilterUse> {
    let decode = |used: &tributary_proto::FilterUse| FilterUse {
        filter: used.filter,
        position: used.position as usize,
    };
    uses.iter().map(decode).collect()
}

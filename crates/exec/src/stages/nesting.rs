//! A task's plan as bytes, however deep it is.
//!
//! prost refuses a message nested more than 100 levels, which some twenty joins or forty operators
//! reach. So every few levels, what lies below is packed into a field of bytes and decoded apart.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_distributed::DistributedCodec;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr_with_converter;
use datafusion_proto::physical_plan::{
    ComposedPhysicalExtensionCodec, PhysicalExtensionCodec, PhysicalPlanDecodeContext,
    PhysicalPlanNodeExt, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::physical_expr_node::ExprType;
use datafusion_proto::protobuf::physical_plan_node::PhysicalPlanType;
use datafusion_proto::protobuf::{
    PhysicalExprNode, PhysicalExtensionExprNode, PhysicalExtensionNode, PhysicalPlanNode,
};
use prost::Message;
use tributary_spi::Error;

use super::codec::OperatorCodec;

const LEVELS_PER_MESSAGE: usize = 8;
/// No message starts with this byte, so it tells a packed part from a codec's own bytes.
const PACKED: u8 = 0;

fn codec() -> ComposedPhysicalExtensionCodec {
    ComposedPhysicalExtensionCodec::new(vec![Arc::new(DistributedCodec), Arc::new(OperatorCodec)])
}

pub(crate) fn encode(plan: &Arc<dyn ExecutionPlan>) -> Result<Vec<u8>> {
    Ok(Converter::default()
        .execution_plan_to_proto(plan, &codec())?
        .encode_to_vec())
}

pub(crate) fn encode_expr(expr: &Arc<dyn PhysicalExpr>) -> Result<Vec<u8>> {
    Ok(Converter::default()
        .physical_expr_to_proto(expr, &codec())?
        .encode_to_vec())
}

pub(super) fn decode(bytes: &[u8], context: &TaskContext) -> Result<Arc<dyn ExecutionPlan>> {
    let plan = PhysicalPlanNode::decode(bytes).map_err(Error::internal)?;
    Converter::default()
        .proto_to_execution_plan(&plan, &PhysicalPlanDecodeContext::new(context, &codec()))
}

#[derive(Default)]
struct Converter {
    depth: Cell<usize>,
    /// A top-N and its scan must share one dynamic filter again.
    shared: RefCell<HashMap<u64, Arc<dyn PhysicalExpr>>>,
}

impl Converter {
    fn descend<M: Message>(
        &self,
        convert: impl FnOnce() -> Result<M>,
        holder: fn(Vec<u8>) -> M,
    ) -> Result<M> {
        let depth = self.depth.get() + 1;
        self.depth.set(depth);
        let message = convert();
        self.depth.set(depth - 1);
        Ok(match depth % LEVELS_PER_MESSAGE {
            0 => holder([vec![PACKED], message?.encode_to_vec()].concat()),
            _ => message?,
        })
    }
}

impl PhysicalProtoConverterExtension for Converter {
    fn execution_plan_to_proto(
        &self,
        plan: &Arc<dyn ExecutionPlan>,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalPlanNode> {
        self.descend(
            || {
                PhysicalPlanNode::try_from_physical_plan_with_converter(
                    Arc::clone(plan),
                    codec,
                    self,
                )
            },
            |node| PhysicalPlanNode {
                physical_plan_type: Some(PhysicalPlanType::Extension(PhysicalExtensionNode {
                    node,
                    inputs: Vec::new(),
                })),
            },
        )
    }

    fn physical_expr_to_proto(
        &self,
        expr: &Arc<dyn PhysicalExpr>,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalExprNode> {
        self.descend(
            || serialize_physical_expr_with_converter(expr, codec, self),
            |expr| PhysicalExprNode {
                expr_id: None,
                expr_type: Some(ExprType::Extension(PhysicalExtensionExprNode {
                    expr,
                    inputs: Vec::new(),
                })),
            },
        )
    }

    fn proto_to_execution_plan(
        &self,
        proto: &PhysicalPlanNode,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if let Some(PhysicalPlanType::Extension(holder)) = &proto.physical_plan_type
            && let [PACKED, packed @ ..] = holder.node.as_slice()
        {
            let plan = PhysicalPlanNode::decode(packed).map_err(Error::internal)?;
            return self.proto_to_execution_plan(&plan, context);
        }
        self.default_proto_to_execution_plan(proto, context)
    }

    fn proto_to_physical_expr(
        &self,
        proto: &PhysicalExprNode,
        schema: &Schema,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        if let Some(ExprType::Extension(holder)) = &proto.expr_type
            && let [PACKED, packed @ ..] = holder.expr.as_slice()
        {
            let expr = PhysicalExprNode::decode(packed).map_err(Error::internal)?;
            return self.proto_to_physical_expr(&expr, schema, context);
        }
        let expr = self.default_proto_to_physical_expr(proto, schema, context)?;
        let Some(id) = proto.expr_id else {
            return Ok(expr);
        };
        let first = Arc::clone(
            self.shared
                .borrow_mut()
                .entry(id)
                .or_insert_with(|| Arc::clone(&expr)),
        );
        if Arc::ptr_eq(&first, &expr) {
            return Ok(expr);
        }
        first.with_new_children(expr.children().into_iter().cloned().collect())
    }
}

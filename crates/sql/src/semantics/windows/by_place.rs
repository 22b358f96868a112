//! The window functions that look at a row's place, as functions that a worker finds by name.
//!
//! DataFusion's own take only literal offsets, and on the way to a worker they forget
//! `IGNORE NULLS` and that the optimizer reversed them. Ours carry the first in their name and are
//! never reversed. A plain call still runs on DataFusion's evaluator, which streams.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::error::Result;
use datafusion::functions_window::{lead_lag, nth_value};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    LimitEffect, PartitionEvaluator, Signature, WindowUDF, WindowUDFImpl,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::scalar::ScalarValue;

use super::whole_partition::WholePartition;
use crate::semantics::kernel::ANY_ARGUMENTS;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Before,
    After,
    First,
    Last,
    Nth,
    Tile,
}

impl Place {
    pub const ALL: [Self; 6] = [
        Self::Before,
        Self::After,
        Self::First,
        Self::Last,
        Self::Nth,
        Self::Tile,
    ];

    pub fn sql_name(self) -> &'static str {
        match self {
            Self::Before => "lag",
            Self::After => "lead",
            Self::First => "first_value",
            Self::Last => "last_value",
            Self::Nth => "nth_value",
            Self::Tile => "ntile",
        }
    }

    pub fn udf(self, ignores_nulls: bool) -> Arc<WindowUDF> {
        let suffix = if ignores_nulls { "_ignoring_nulls" } else { "" };
        Arc::new(WindowUDF::new_from_impl(ByPlace {
            name: format!("${}{suffix}", self.sql_name()),
            place: self,
            ignores_nulls,
        }))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct ByPlace {
    name: String,
    pub place: Place,
    ignores_nulls: bool,
}

impl ByPlace {
    /// DataFusion's function, if it gives the same answer for these arguments.
    fn streaming(&self, args: &[Arc<dyn PhysicalExpr>]) -> Option<Arc<WindowUDF>> {
        let is_offset = |arg: &Arc<dyn PhysicalExpr>| {
            matches!(
                arg.downcast_ref::<Literal>().map(Literal::value),
                Some(ScalarValue::Int64(Some(0..)))
            )
        };
        let is_literal = |arg: &Arc<dyn PhysicalExpr>| arg.downcast_ref::<Literal>().is_some();
        let is_plain = args.get(1).is_none_or(is_offset) && args.get(2).is_none_or(is_literal);
        match self.place {
            _ if self.ignores_nulls || !is_plain => None,
            Place::Before => Some(lead_lag::lag_udwf()),
            Place::After => Some(lead_lag::lead_udwf()),
            Place::First => Some(nth_value::first_value_udwf()),
            Place::Last => Some(nth_value::last_value_udwf()),
            Place::Nth | Place::Tile => None,
        }
    }
}

impl WindowUDFImpl for ByPlace {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    /// That of the first argument, which for `ntile` is a bigint too.
    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        let values = args.input_fields().first();
        let data_type = values.map_or(DataType::Null, |values| values.data_type().clone());
        Ok(Field::new(args.name(), data_type, true).into())
    }

    fn partition_evaluator(
        &self,
        args: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        match self.streaming(args.input_exprs()) {
            Some(function) => function.partition_evaluator_factory(args),
            None => Ok(Box::new(WholePartition::new(
                self.place,
                self.ignores_nulls,
            ))),
        }
    }

    fn limit_effect(&self, args: &[Arc<dyn PhysicalExpr>]) -> LimitEffect {
        match self.streaming(args) {
            Some(function) => function.inner().limit_effect(args),
            None => LimitEffect::Unknown,
        }
    }
}

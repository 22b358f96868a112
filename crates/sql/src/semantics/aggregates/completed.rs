//! Gives an aggregate what SQL asks of all: `DISTINCT`, `ORDER BY`, and frames that slide.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature,
};
use datafusion::scalar::ScalarValue;
use tributary_spi::Error;

use super::fold::{self, Folding};
use super::replay::{Arranged, Frame, Recipe};
use crate::semantics::kernel::ANY_ARGUMENTS;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Nature {
    /// Its accumulator takes out again, exactly, the rows that leave a window's frame.
    Retracts,
    /// What is left of a frame is aggregated anew.
    Recomputes,
    /// It recomputes, and its result depends on `ORDER BY`. The others ignore that, as in Trino.
    Ordered,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Completed {
    name: &'static str,
    inner: Arc<AggregateUDF>,
    nature: Nature,
}

impl Completed {
    pub fn udf(name: &'static str, inner: Arc<AggregateUDF>, nature: Nature) -> Arc<AggregateUDF> {
        Arc::new(
            Self {
                name,
                inner,
                nature,
            }
            .into(),
        )
    }

    fn needs_arranging(&self, is_distinct: bool, sort_keys: usize) -> bool {
        is_distinct || (self.nature == Nature::Ordered && sort_keys > 0)
    }

    fn arranged(&self, args: &AccumulatorArgs) -> Result<Option<Folding<Arranged>>> {
        let order = match self.nature {
            Nature::Ordered => args.order_bys,
            _ => &[],
        };
        self.needs_arranging(args.is_distinct, order.len())
            .then(|| Arranged::folding(Recipe::new(&self.inner, args), order, args.is_distinct))
            .transpose()
    }
}

fn unordered(args: AccumulatorArgs<'_>) -> AccumulatorArgs<'_> {
    AccumulatorArgs {
        order_bys: &[],
        ..args
    }
}

impl AggregateUDFImpl for Completed {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, arg_types: &[DataType]) -> Result<DataType> {
        let fields: Vec<FieldRef> = arg_types
            .iter()
            .map(|data_type| Field::new("values", data_type.clone(), true).into())
            .collect();
        Ok(self.inner.return_field(&fields)?.data_type().clone())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        if self.needs_arranging(args.is_distinct, args.ordering_fields.len()) {
            return Ok(fold::state_fields(args.name));
        }
        self.inner.state_fields(StateFieldsArgs {
            ordering_fields: &[],
            ..args
        })
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match self.arranged(&args)? {
            Some(arranged) => Ok(arranged.of_one_group()),
            None => self.inner.accumulator(unordered(args)),
        }
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        self.needs_arranging(args.is_distinct, args.order_bys.len())
            || self.inner.groups_accumulator_supported(unordered(args))
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        match self.arranged(&args)? {
            Some(arranged) => Ok(Box::new(arranged)),
            None => self.inner.create_groups_accumulator(unordered(args)),
        }
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if args.is_distinct {
            return Err(
                Error::not_supported("DISTINCT in a window function is not supported").into(),
            );
        }
        if self.nature == Nature::Retracts {
            return self.inner.create_sliding_accumulator(args);
        }
        Ok(Box::new(Frame::new(Recipe::new(&self.inner, &args))?))
    }

    /// An ordered one is given its sort keys, and sorts each group for itself.
    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        match self.nature {
            Nature::Ordered => AggregateOrderSensitivity::Beneficial,
            _ => AggregateOrderSensitivity::Insensitive,
        }
    }

    fn with_beneficial_ordering(
        self: Arc<Self>,
        _: bool,
    ) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        self.inner.default_value(data_type)
    }
}

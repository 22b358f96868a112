//! Gives an aggregate of one argument what SQL asks of all: `DISTINCT`, and frames that slide.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, new_empty_array};
use arrow::compute::{concat, filter};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::utils::take_function_args;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::scalar::ScalarValue;
use tributary_spi::Error;

use crate::semantics::kernel::ANY_ARGUMENTS;

/// What happens when rows leave a window's frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Sliding {
    /// The accumulator takes them out again, exactly.
    Retracts,
    /// What is left of the frame is aggregated anew.
    Recomputes,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Completed {
    name: &'static str,
    inner: Arc<AggregateUDF>,
    sliding: Sliding,
}

impl Completed {
    pub fn udf(
        name: &'static str,
        inner: Arc<AggregateUDF>,
        sliding: Sliding,
    ) -> Arc<AggregateUDF> {
        Arc::new(
            Self {
                name,
                inner,
                sliding,
            }
            .into(),
        )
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
        let [values] = take_function_args(self.name, arg_types)?;
        let result = self
            .inner
            .return_field(&[Field::new("values", values.clone(), true).into()])?;
        Ok(result.data_type().clone())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        if !args.is_distinct {
            return self.inner.state_fields(args);
        }
        let [values] = take_function_args(self.name, args.input_fields)?;
        let list = DataType::new_list(values.data_type().clone(), true);
        Ok(vec![
            Field::new(format_state_name(args.name, "distinct"), list, true).into(),
        ])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if !args.is_distinct {
            return self.inner.accumulator(args);
        }
        let [values] = take_function_args(self.name, args.expr_fields)?;
        let inner = self.inner.accumulator(AccumulatorArgs {
            is_distinct: false,
            ..args
        })?;
        Ok(Box::new(Distinct {
            inner,
            data_type: values.data_type().clone(),
            seen: HashSet::new(),
            bytes: 0,
        }))
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        !args.is_distinct && self.inner.groups_accumulator_supported(args)
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        self.inner.create_groups_accumulator(args)
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if args.is_distinct {
            return Err(
                Error::not_supported("DISTINCT in a window function is not supported").into(),
            );
        }
        if self.sliding == Sliding::Retracts {
            return self.inner.create_sliding_accumulator(args);
        }
        let [values] = take_function_args(self.name, args.expr_fields)?;
        Ok(Box::new(Frame {
            aggregate: self.inner.clone(),
            result: args.return_field,
            schema: args.schema.clone(),
            exprs: args.exprs.to_vec(),
            field: values.clone(),
            values: new_empty_array(values.data_type()),
        }))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        self.inner.default_value(data_type)
    }
}

/// Passes on each value the first time that it is seen.
#[derive(Debug)]
struct Distinct {
    inner: Box<dyn Accumulator>,
    data_type: DataType,
    seen: HashSet<ScalarValue>,
    bytes: usize,
}

impl Accumulator for Distinct {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let values = &values[0];
        let is_new = (0..values.len()).map(|row| {
            let value = ScalarValue::try_from_array(values, row)?.compacted();
            let size = value.size();
            let is_new = !value.is_null() && self.seen.insert(value);
            self.bytes += if is_new { size } else { 0 };
            Ok(is_new)
        });
        let is_new = BooleanArray::from(is_new.collect::<Result<Vec<_>>>()?);
        self.inner.update_batch(&[filter(values, &is_new)?])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0]
            .as_list::<i32>()
            .iter()
            .flatten()
            .try_for_each(|values| self.update_batch(&[values]))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values: Vec<_> = self.seen.iter().cloned().collect();
        Ok(vec![ScalarValue::List(ScalarValue::new_list_nullable(
            &values,
            &self.data_type,
        ))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.inner.evaluate()
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.inner.size() + self.bytes
    }
}

/// Holds the values of a sliding frame, and what it takes to aggregate them from the start.
#[derive(Debug)]
struct Frame {
    aggregate: Arc<AggregateUDF>,
    result: FieldRef,
    schema: Schema,
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    field: FieldRef,
    values: ArrayRef,
}

impl Accumulator for Frame {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.values = concat(&[&self.values, &values[0]])?;
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let gone = values[0].len().min(self.values.len());
        self.values = self.values.slice(gone, self.values.len() - gone);
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut accumulator = self.aggregate.accumulator(AccumulatorArgs {
            return_field: self.result.clone(),
            schema: &self.schema,
            ignore_nulls: false,
            order_bys: &[],
            is_reversed: false,
            name: self.aggregate.name(),
            is_distinct: false,
            exprs: &self.exprs,
            expr_fields: std::slice::from_ref(&self.field),
        })?;
        accumulator.update_batch(std::slice::from_ref(&self.values))?;
        accumulator.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Err(Error::internal("A window's frame has no partial state").into())
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        self.state().map(drop)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.values.get_array_memory_size()
    }
}

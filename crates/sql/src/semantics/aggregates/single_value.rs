//! The aggregate that holds a subquery to one row.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::utils::take_function_args;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Signature};
use datafusion::scalar::ScalarValue;
use tributary_spi::{Error, ErrorCode};

use crate::semantics::kernel::ANY_ARGUMENTS;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct SingleValue;

impl AggregateUDFImpl for SingleValue {
    fn name(&self) -> &str {
        "$single_value"
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, arg_types: &[DataType]) -> Result<DataType> {
        let [values] = take_function_args(self.name(), arg_types)?;
        Ok(values.clone())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![
            Field::new(
                format_state_name(args.name, "value"),
                args.return_type().clone(),
                true,
            )
            .into(),
            Field::new(
                format_state_name(args.name, "seen"),
                DataType::Boolean,
                true,
            )
            .into(),
        ])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(OneRow {
            value: ScalarValue::try_from(args.return_type())?,
            seen: false,
        }))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

#[derive(Debug)]
struct OneRow {
    value: ScalarValue,
    seen: bool,
}

impl OneRow {
    fn keep(&mut self, values: &dyn Array, row: usize) -> Result<()> {
        if std::mem::replace(&mut self.seen, true) {
            return Err(Error::new(
                ErrorCode::SubqueryMultipleRows,
                "Scalar sub-query has returned multiple rows",
            )
            .into());
        }
        self.value = ScalarValue::try_from_array(values, row)?.compacted();
        Ok(())
    }
}

impl Accumulator for OneRow {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        (0..values[0].len()).try_for_each(|row| self.keep(&values[0], row))
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let mut seen = states[1]
            .as_boolean()
            .iter()
            .enumerate()
            .filter(|(_, seen)| *seen == Some(true));
        seen.try_for_each(|(row, _)| self.keep(&states[0], row))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.value.clone(), self.seen.into()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.value.clone())
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.value.size()
    }
}

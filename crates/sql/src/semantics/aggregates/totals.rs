//! `sum` of bigints, intervals and decimals, which fails where DataFusion's wraps, and `avg` of
//! decimals, which keeps its argument's type and rounds half up.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    DataType, Decimal128Type, DurationMillisecondType, Field, FieldRef, Int64Type,
};
use datafusion::common::utils::take_function_args;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, GroupsAccumulator, Signature};
use datafusion::scalar::ScalarValue;
use tributary_spi::SqlType;

use super::total_groups::{Averages, Sums};
use crate::semantics::expression::out_of_range;
use crate::semantics::kernel::ANY_ARGUMENTS;
use crate::semantics::number::{divide_half_up, exact_range};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Total {
    Sum,
    Average,
}

pub(super) fn sum_type(values: &DataType) -> DataType {
    match values {
        DataType::Decimal128(_, scale) => {
            DataType::Decimal128(SqlType::MAX_DECIMAL_PRECISION, *scale)
        }
        _ => values.clone(),
    }
}

pub(super) fn check_overflow(overflowed: bool, data_type: &DataType) -> Result<()> {
    match data_type {
        _ if !overflowed => Ok(()),
        DataType::Decimal128(..) => Err(out_of_range("Decimal overflow").into()),
        _ => Err(out_of_range("bigint addition overflow").into()),
    }
}

impl AggregateUDFImpl for Total {
    fn name(&self) -> &str {
        match self {
            Self::Sum => "sum",
            Self::Average => "avg",
        }
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, arg_types: &[DataType]) -> Result<DataType> {
        let [values] = take_function_args(self.name(), arg_types)?;
        Ok(if *self == Self::Sum {
            sum_type(values)
        } else {
            values.clone()
        })
    }

    /// The sum, which is NULL until there is a value; for an average, the count too.
    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = |name, data_type| {
            Field::new(format_state_name(args.name, name), data_type, true).into()
        };
        let count = (*self == Self::Average).then(|| field("count", DataType::Int64));
        Ok([field("sum", sum_type(args.return_type()))]
            .into_iter()
            .chain(count)
            .collect())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Running {
            total: *self,
            result_type: args.return_type().clone(),
            sum: 0,
            count: 0,
        }))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        let result_type = args.return_type().clone();
        Ok(match (self, &result_type) {
            (Self::Average, _) => Box::new(Averages::new(result_type)),
            (Self::Sum, DataType::Decimal128(..)) => {
                Box::new(Sums::<Decimal128Type>::new(result_type))
            }
            (Self::Sum, DataType::Duration(_)) => {
                Box::new(Sums::<DurationMillisecondType>::new(result_type))
            }
            (Self::Sum, _) => Box::new(Sums::<Int64Type>::new(result_type)),
        })
    }
}

/// The total of one group or one frame.
#[derive(Debug)]
struct Running {
    total: Total,
    result_type: DataType,
    sum: i128,
    count: i64,
}

fn sum_of<N: Copy + Into<i128>>(values: &[N], array: &dyn Array) -> Option<i128> {
    let add = |sum: i128, value: N| sum.checked_add(value.into());
    match array.nulls() {
        Some(nulls) => nulls
            .valid_indices()
            .map(|row| values[row])
            .try_fold(0, add),
        None => values.iter().copied().try_fold(0, add),
    }
}

fn count_of(values: &dyn Array) -> i64 {
    (values.len() - values.null_count()) as i64
}

impl Running {
    /// A negative count takes the values out.
    fn add(&mut self, values: &dyn Array, count: i64) -> Result<()> {
        let change = match values.data_type() {
            DataType::Decimal128(..) => {
                sum_of(values.as_primitive::<Decimal128Type>().values(), values)
            }
            DataType::Duration(_) => sum_of(
                values.as_primitive::<DurationMillisecondType>().values(),
                values,
            ),
            _ => sum_of(values.as_primitive::<Int64Type>().values(), values),
        };
        let sum = change.and_then(|change| {
            if count < 0 {
                self.sum.checked_sub(change)
            } else {
                self.sum.checked_add(change)
            }
        });
        check_overflow(sum.is_none(), &self.result_type)?;
        self.sum = sum.unwrap_or_default();
        self.count += count;
        Ok(())
    }

    fn scalar(&self, value: i128, data_type: &DataType) -> ScalarValue {
        let value = (self.count > 0).then_some(value);
        match data_type {
            DataType::Decimal128(precision, scale) => {
                ScalarValue::Decimal128(value, *precision, *scale)
            }
            DataType::Duration(_) => {
                ScalarValue::DurationMillisecond(value.map(|value| value as i64))
            }
            _ => ScalarValue::Int64(value.map(|value| value as i64)),
        }
    }
}

impl Accumulator for Running {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[0], count_of(&values[0]))
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[0], -count_of(&values[0]))
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let counts = states
            .get(1)
            .map(|counts| counts.as_primitive::<Int64Type>().iter().flatten().sum());
        self.add(&states[0], counts.unwrap_or_else(|| count_of(&states[0])))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let count = (self.total == Total::Average).then_some(ScalarValue::Int64(Some(self.count)));
        // A partial sum of decimals may have a digit too many, if the result has not.
        let fits = self.result_type.is_decimal() || i64::try_from(self.sum).is_ok();
        check_overflow(!fits, &self.result_type)?;
        Ok([self.scalar(self.sum, &sum_type(&self.result_type))]
            .into_iter()
            .chain(count)
            .collect())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let divisor = if self.total == Total::Average {
            self.count.max(1)
        } else {
            1
        };
        let value = divide_half_up(self.sum, divisor.into());
        let fits = exact_range(&self.result_type).contains(&value);
        check_overflow(!fits, &self.result_type)?;
        Ok(self.scalar(value, &self.result_type))
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }
}

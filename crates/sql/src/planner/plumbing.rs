//! Functions that only the shape of a plan needs. They work on Arrow's types, as some of the
//! planner's own columns have no SQL type.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, AsArray, Int64Array, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use tributary_spi::{Error, ErrorCode};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Plumbing {
    /// Its argument, of which the optimizer then knows nothing.
    Same,
    /// The numbers from 1 to the length of the longest of these arrays.
    Positions,
    /// Fails for any row, naming the depth that a recursion may have.
    TooDeep,
}

pub(crate) fn plumbing_functions() -> impl Iterator<Item = Arc<ScalarUDF>> {
    [Plumbing::Same, Plumbing::Positions, Plumbing::TooDeep]
        .into_iter()
        .map(|function| Arc::new(ScalarUDF::new_from_impl(function)))
}

impl Plumbing {
    pub fn call(self, args: Vec<Expr>) -> Expr {
        ScalarUDF::new_from_impl(self).call(args)
    }
}

static IMMUTABLE: LazyLock<Signature> =
    LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
static VOLATILE: LazyLock<Signature> =
    LazyLock::new(|| Signature::variadic_any(Volatility::Volatile));

impl ScalarUDFImpl for Plumbing {
    fn name(&self) -> &str {
        match self {
            Self::Same => "$same",
            Self::Positions => "$positions",
            Self::TooDeep => "$too_deep",
        }
    }

    fn signature(&self) -> &Signature {
        match self {
            Self::Same | Self::Positions => &IMMUTABLE,
            Self::TooDeep => &VOLATILE,
        }
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(match self {
            Self::Same => types.first().cloned().unwrap_or(DataType::Null),
            Self::Positions => DataType::new_list(DataType::Int64, true),
            Self::TooDeep => DataType::Boolean,
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        match (self, call.args.as_slice()) {
            (Self::Same, [value]) => Ok(value.clone()),
            (Self::Positions, lists) => positions(lists, call.number_rows),
            (Self::TooDeep, _) if call.number_rows == 0 => {
                Ok(ColumnarValue::Scalar(ScalarValue::Boolean(None)))
            }
            (Self::TooDeep, [ColumnarValue::Scalar(depth)]) => {
                let message = format!(
                    "Recursion depth limit exceeded ({depth}). \
                     Use 'max_recursion_depth' session property to modify the limit."
                );
                Err(Error::new(ErrorCode::NotSupported, message).into())
            }
            _ => Err(
                Error::internal(format!("{} was given the wrong arguments", self.name())).into(),
            ),
        }
    }
}

fn positions(arguments: &[ColumnarValue], rows: usize) -> Result<ColumnarValue> {
    let mut lengths = vec![0; rows];
    for argument in arguments {
        let array = argument.to_array(rows)?;
        let lists = array
            .as_list_opt::<i32>()
            .ok_or_else(|| Error::internal("Only an array has positions"))?;
        for (row, (longest, length)) in lengths
            .iter_mut()
            .zip(lists.offsets().lengths())
            .enumerate()
        {
            if lists.is_valid(row) {
                *longest = length.max(*longest);
            }
        }
    }
    let numbers = Int64Array::from(
        lengths
            .iter()
            .flat_map(|&length| 1..=length as i64)
            .collect::<Vec<_>>(),
    );
    Ok(ColumnarValue::Array(Arc::new(ListArray::try_new(
        Arc::new(Field::new_list_field(DataType::Int64, true)),
        OffsetBuffer::from_lengths(lengths),
        Arc::new(numbers),
        None,
    )?)))
}

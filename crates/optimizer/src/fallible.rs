//! Which expressions may be computed for more rows than the query asks.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator};
use datafusion::scalar::ScalarValue;
use tributary_spi::SqlType;

/// Functions that have a result for any arguments.
const TOTAL: &[&str] = &[
    "$canonical",
    "$coalesce",
    "$day",
    "$length",
    "$lower",
    "$month",
    "$ordered",
    "$same",
    "$substring",
    "$trim",
    "$upper",
    "$year",
    "coalesce",
    "lower",
    "substr",
    "upper",
];

/// Errs on the side of yes.
pub(crate) fn can_fail(expr: &Expr, schema: &DFSchema) -> bool {
    let fails = |part: &Expr| {
        Ok(match part {
            Expr::ScalarFunction(call) => !is_total(call, part.get_type(schema)?),
            Expr::Cast(cast) => !widens(&cast.expr.get_type(schema)?, &part.get_type(schema)?),
            Expr::BinaryExpr(binary) => {
                let is_arithmetic = binary.op.is_numerical_operators();
                is_arithmetic && !part.get_type(schema)?.is_floating()
                    || binary.op == Operator::StringConcat
            }
            Expr::Like(like) => like.pattern.as_literal().is_none(),
            Expr::Negative(_) => !part.get_type(schema)?.is_floating(),
            _ => false,
        })
    };
    expr.exists(fails).unwrap_or(true)
}

fn is_total(call: &ScalarFunction, result: DataType) -> bool {
    // The type of a decimal result has room for any operands, unless it was cut to the most digits.
    let has_room = matches!(result, DataType::Decimal128(digits, _) if digits < SqlType::MAX_DECIMAL_PRECISION);
    let divisor = call.args.get(1).and_then(Expr::as_literal);
    match call.name() {
        "$add" | "$subtract" | "$multiply" => has_room,
        "$divide" => {
            has_room
                && matches!(divisor, Some(ScalarValue::Decimal128(Some(digits), ..)) if *digits != 0)
        }
        name => TOTAL.contains(&name),
    }
}

/// The digits before and after the point.
pub(crate) fn digits(layout: &DataType) -> Option<(i16, i16)> {
    Some(match layout {
        DataType::Int8 => (3, 0),
        DataType::Int16 => (5, 0),
        DataType::Int32 => (10, 0),
        DataType::Int64 => (19, 0),
        DataType::Decimal128(all, scale) => (i16::from(*all) - i16::from(*scale), (*scale).into()),
        _ => return None,
    })
}

fn widens(from: &DataType, to: &DataType) -> bool {
    match (digits(from), digits(to)) {
        (Some(from_digits), Some(to_digits)) if from.is_integer() || !to.is_integer() => {
            from_digits.0 <= to_digits.0 && from_digits.1 <= to_digits.1
        }
        _ => from == to || (from.is_numeric() && *to == DataType::Float64),
    }
}

//! Comparisons of floats. DataFusion takes NaN for a number that equals itself and lies beyond
//! infinity; in Trino it neither equals nor compares with anything. Both agree that 0.0 = -0.0.

use arrow::array::ArrayRef;
use datafusion::logical_expr::Operator;
use datafusion::scalar::ScalarValue;
use tributary_spi::{Result, SqlType};

use super::{by_kernel, plain};
use crate::semantics::arguments::Arguments;
use crate::semantics::expression::{as_literal, boolean, is_leaf, is_repeatable};
use crate::semantics::kernel::Kernel;
use crate::typed::Typed;

/// Whether neither operand is NaN. It is NULL when the comparison beside it is.
pub(super) const ORDERED: Kernel = Kernel::new("$ordered", ordered);

fn ordered(args: &Arguments) -> Result<ArrayRef> {
    let (left, right) = (args.floats(0)?, args.floats(1)?);
    Ok(args.test_rows(|row| !(left.at(row).is_nan() | right.at(row).is_nan())))
}

/// True of a literal other than zero and NaN, for which even a hash table finds the right matches.
pub(super) fn equals_only_its_own_bits(value: &Typed) -> bool {
    match as_literal(value) {
        Some(ScalarValue::Float32(Some(value))) => value.abs() > 0.0,
        Some(ScalarValue::Float64(Some(value))) => value.abs() > 0.0,
        _ => false,
    }
}

pub(super) fn compare(operator: Operator, left: Typed, right: Typed) -> Typed {
    let operands = [&left, &right];
    if matches!(operator, Operator::Eq | Operator::NotEq)
        && operands.into_iter().any(equals_only_its_own_bits)
    {
        return plain(operator, left, right);
    }
    // The plain comparison stays as a conjunct where a join or a scan can use it.
    let is_useful = match operator {
        Operator::Eq => operands
            .into_iter()
            .all(|operand| is_repeatable(operand) && as_literal(operand).is_none()),
        Operator::NotEq => false,
        _ => {
            operands.into_iter().all(is_leaf) && operands.into_iter().any(equals_only_its_own_bits)
        }
    };
    if !is_useful {
        return by_kernel(operator, left, right);
    }
    let ordered = ORDERED.call(vec![left.clone(), right.clone()], SqlType::Boolean);
    boolean(plain(operator, left, right).expr.and(ordered.expr))
}

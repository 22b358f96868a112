//! Whether a database can use the keys of a join, on which its time depends.

use datafusion::common::NullEquality;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan};
use tributary_spi::Scan;

use super::Select;
use crate::Dialect;

/// [`tributary_spi::Connector::joins_by_key`] for a database, which needs a plain equality.
pub fn joins_by_key<D: Dialect>(join: &Join, inputs: &[Scan]) -> bool {
    let ([left, right], NullEquality::NullEqualsNothing) = (inputs, join.null_equality) else {
        return false;
    };
    let (looks_up_left, looks_up_right) = match join.join_type {
        JoinType::Inner => (true, true),
        JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => (true, false),
        _ => (false, true),
    };
    join.on.iter().any(|(left_key, right_key)| {
        looks_up_left && can_look_up::<D>(left, &join.left, left_key)
            || looks_up_right && can_look_up::<D>(right, &join.right, right_key)
    })
}

fn can_look_up<D: Dialect>(scan: &Scan, input: &LogicalPlan, key: &Expr) -> bool {
    Select::<D>::of_scan(scan).is_ok_and(|select| {
        let key = select.translator(input.schema()).unwidened(key);
        !select.abilities.joins_by_index_only || key.is_ok_and(|key| key.is_indexed)
    })
}

//! Whether a key has a row with `y <> x` follows from the least and the greatest `y` of that key.
//! The join then meets one row for each key, where it would have met every pair.

use datafusion::error::Result;
use datafusion::functions_aggregate::min_max::{max, min};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, Join, JoinType, LogicalPlan, Operator,
};
use itertools::Itertools;
use tributary_spi::KeyFilter;

use crate::Optimizer;
use crate::plans::{aggregate, is_within, join_like, named, rewrite_up};

/// With fewer rows to a key, grouping them costs more than pairing them.
const MIN_ROWS_PER_KEY: f64 = 4.0;

impl Optimizer<'_> {
    pub(crate) fn group_differing_rows(&self, plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        rewrite_up(plan, &|node| match node {
            LogicalPlan::Join(join) => self.group_differing(join),
            _ => Ok(None),
        })
    }

    fn group_differing(&self, join: &Join) -> Result<Option<LogicalPlan>> {
        let Some((outer, inner)) = compared_columns(join) else {
            return Ok(None);
        };
        let keys: Vec<_> = join
            .on
            .iter()
            .map(|(_, key)| key.clone())
            .unique()
            .collect();
        // These types have one order, and one form for each value.
        let is_plain = |value: &Expr| {
            let layout = value.get_type(join.right.schema());
            value.try_as_col().is_some() && layout.is_ok_and(|layout| KeyFilter::supports(&layout))
        };
        if keys.is_empty() || !keys.iter().chain([inner]).all(is_plain) {
            return Ok(None);
        }
        let rows = self.guess(&join.right);
        if rows.count < MIN_ROWS_PER_KEY * rows.groups(&keys) {
            return Ok(None);
        }
        let (least, greatest) = (self.new_column("least"), self.new_column("greatest"));
        let calls = vec![
            named(least.clone(), min(inner.clone())),
            named(greatest.clone(), max(inner.clone())),
        ];
        let differs = |extreme| outer.clone().not_eq(Expr::Column(extreme));
        let model = Join {
            filter: Some(differs(least).or(differs(greatest))),
            ..join.clone()
        };
        let grouped = aggregate(join.right.as_ref().clone(), keys, calls)?;
        join_like(&model, join.left.as_ref().clone(), grouped).map(Some)
    }
}

/// The outer and the inner operand, if the join only asks whether there is a row where they differ.
fn compared_columns(join: &Join) -> Option<(&Expr, &Expr)> {
    let (
        JoinType::LeftSemi | JoinType::LeftAnti,
        Some(Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::NotEq,
            right,
        })),
    ) = (join.join_type, &join.filter)
    else {
        return None;
    };
    [(&**left, &**right), (right, left)]
        .into_iter()
        .find(|(outer, inner)| {
            outer.try_as_col().is_some()
                && is_within(outer, join.left.schema())
                && is_within(inner, join.right.schema())
        })
}

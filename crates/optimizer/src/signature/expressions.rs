//! The signature of an expression, given those of its columns.

use std::mem::discriminant;

use datafusion::common::Column;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use super::Signature;

pub(crate) fn sign(expr: &Expr, column: &dyn Fn(&Column) -> Signature) -> Signature {
    let of = |part: &Expr| sign(part, column);
    let head = match expr {
        Expr::Alias(alias) => return of(&alias.expr),
        Expr::Column(name) => return column(name),
        Expr::Literal(value, _) => return Signature::of_literal(value),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            return match op {
                Operator::And | Operator::Or => {
                    Signature::of(op).then(split_binary(expr, *op).into_iter().map(of).sum())
                }
                Operator::Eq | Operator::NotEq => Signature::of(op).then(of(left) + of(right)),
                Operator::Gt | Operator::GtEq => {
                    Signature::of(&op.swap()).then(of(right)).then(of(left))
                }
                _ => Signature::of(&Some(*op)).then(of(left)).then(of(right)),
            };
        }
        Expr::InList(list) => {
            let mut items: Signature = list.list.iter().map(of).sum();
            // Nor does the length of a list of literals tell templates apart.
            if list.list.iter().all(|item| item.as_literal().is_some()) {
                items.template = Default::default();
            }
            return Signature::of(&("in", list.negated))
                .then(of(&list.expr))
                .then(items);
        }
        Expr::ScalarFunction(call) if matches!(call.name(), "$add" | "$multiply") => {
            return Signature::of(call.name()).then(call.args.iter().map(of).sum());
        }
        Expr::ScalarFunction(call) => Signature::of(call.name()),
        Expr::AggregateFunction(call) => {
            let order = Vec::from_iter(
                call.params
                    .order_by
                    .iter()
                    .map(|it| (it.asc, it.nulls_first)),
            );
            Signature::of(&(call.func.name(), call.params.distinct, order))
        }
        Expr::WindowFunction(call) => {
            let (params, name) = (&call.params, call.fun.name());
            let order = Vec::from_iter(params.order_by.iter().map(|it| (it.asc, it.nulls_first)));
            Signature::of(&(
                name,
                params.partition_by.len(),
                order,
                &params.window_frame,
                params.null_treatment,
            ))
        }
        Expr::Cast(cast) => Signature::of(cast.field.data_type()),
        Expr::Like(like) => Signature::of(&("like", like.negated)),
        Expr::Between(between) => Signature::of(&("between", between.negated)),
        other => Signature::of(&discriminant(other)),
    };
    let mut all = head;
    // The visitor never fails.
    let _ = expr.apply_children(|child| {
        all = all.then(of(child));
        Ok(TreeNodeRecursion::Continue)
    });
    all
}

//! `CASE` and `BETWEEN`, which may compare one operand several times.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Case, Expr, Operator, lit};
use datafusion::sql::sqlparser::ast::{self, CaseWhen};
use tributary_spi::{Result, SqlType};

use super::expression::Translator;
use crate::semantics::{self, boolean, type_mismatch};
use crate::typed::Typed;

pub(super) fn calls_function(expr: &Expr) -> Result<bool> {
    Ok(expr.exists(|part| Ok(matches!(part, Expr::ScalarFunction(_))))?)
}

/// DataFusion turns a boolean `CASE WHEN …` into `AND` and `OR`, and then computes each result for
/// all rows, which may fail. It leaves `CASE TRUE WHEN …` alone.
pub(super) fn keep_lazy(mut expr: Expr) -> Result<Expr> {
    if matches!(expr, Expr::Case(Case { expr: None, .. }))
        && calls_function(&expr)?
        && let Expr::Case(case) = &mut expr
    {
        case.expr = Some(Box::new(lit(true)));
    }
    Ok(expr)
}

impl Translator<'_, '_, '_> {
    pub(super) fn between(
        &mut self,
        value: &ast::Expr,
        negated: bool,
        low: &ast::Expr,
        high: &ast::Expr,
    ) -> Result<Typed> {
        let session = self.session();
        let (value, low, high) = (
            self.shared(value, 2)?,
            self.translate(low)?,
            self.translate(high)?,
        );
        let Some(ty) = semantics::common_type(&value.ty, &low.ty)
            .and_then(|ty| semantics::common_type(&ty, &high.ty))
        else {
            let message = format!(
                "Cannot check if {} is BETWEEN {} and {}",
                value.ty, low.ty, high.ty
            );
            return Err(type_mismatch(message));
        };
        let bound = |op, bound| {
            semantics::compare(
                op,
                value.clone(),
                semantics::coerce(bound, &ty, session)?,
                session,
            )
        };
        let within = bound(Operator::GtEq, low)?
            .expr
            .and(bound(Operator::LtEq, high)?.expr);
        self.bounded(boolean(if negated { !within } else { within }))
    }

    pub(super) fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[CaseWhen],
        otherwise: Option<&ast::Expr>,
    ) -> Result<Typed> {
        let session = self.session();
        let operand = operand
            .map(|operand| self.shared(operand, branches.len()))
            .transpose()?;
        let mut conditions = Vec::new();
        for CaseWhen { condition, .. } in branches {
            conditions.push(Box::new(match &operand {
                None => self.predicate(condition, "CASE WHEN clause")?,
                Some(operand) => {
                    semantics::compare(
                        Operator::Eq,
                        operand.clone(),
                        self.translate(condition)?,
                        session,
                    )
                    .map_err(|error| error.at(self.locate(condition)))?
                    .expr
                }
            }));
        }
        let mut ty = SqlType::Unknown;
        let mut results = Vec::new();
        for syntax in branches
            .iter()
            .map(|branch| &branch.result)
            .chain(otherwise)
        {
            let result = self.translate(syntax)?;
            ty = semantics::common_type(&ty, &result.ty).ok_or_else(|| {
                type_mismatch(format!(
                    "All CASE results must be the same type or coercible to a common type. \
                     Cannot find common type between {ty} and {}",
                    result.ty
                ))
                .at(self.locate(syntax))
            })?;
            results.push(result);
        }
        let mut results = results
            .into_iter()
            .map(|result| Ok(Box::new(semantics::coerce(result, &ty, session)?.expr)))
            .collect::<Result<Vec<_>>>()?;
        let otherwise = otherwise.and_then(|_| results.pop());
        let case = Case::new(
            None,
            conditions.into_iter().zip(results).collect(),
            otherwise,
        );
        self.bounded(Typed {
            expr: Expr::Case(case),
            ty,
        })
    }
}

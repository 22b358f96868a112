//! Subqueries in expressions, each reduced to one of two questions: "is there a row such that…"
//! and "what is the value". `decorrelate` answers those with joins.
//!
//! DataFusion's subquery expressions are not used. Its rewrites of them lose SQL's NULL in `IN`, and
//! the row that an aggregate yields for no input, and they work only in some clauses.

use datafusion::common::Column as Symbol;
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::bool_and_or::bool_or;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, FetchType, LogicalPlan, Operator, SkipType, lit};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, Query, UnaryOperator};
use tributary_spi::{Error, ErrorCode, Location, Result, SqlType};

use super::deferred::Deferred;
use super::expression::{Clause, Translator, comparison};
use super::nodes::{self, column};
use super::pull_up::is_correlated;
use super::query::Order;
use super::scope::Relation;
use super::unsupported;
use crate::semantics;
use crate::syntax::query_start;
use crate::typed::Typed;

pub(super) struct Subquery {
    /// The column that will hold the answer.
    pub symbol: Symbol,
    pub plan: LogicalPlan,
    pub question: Question,
    pub at: Option<Location>,
}

pub(super) enum Question {
    /// Whether any row meets the condition, which may use the enclosing query's columns.
    Exists(Option<Expr>),
    /// This value of the only row: NULL if there is none, and an error if there are several.
    Value(Typed),
}

/// How much of a predicate's value matters. A filter does not tell NULL from false.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    Value,
    IsTrue,
    IsFalse,
}

impl Wanted {
    fn negated(self) -> Self {
        match self {
            Self::Value => Self::Value,
            Self::IsTrue => Self::IsFalse,
            Self::IsFalse => Self::IsTrue,
        }
    }
}

/// `value op ANY (query)`. For `ALL`, the question is whether any row fails the comparison.
struct Comparison<'q> {
    value: &'q ast::Expr,
    op: Operator,
    seeks_failure: bool,
    query: &'q Query,
}

impl Translator<'_, '_, '_> {
    /// Expressions that are all true exactly when the condition is.
    pub(super) fn conjuncts(&mut self, condition: &ast::Expr) -> Result<Vec<Expr>> {
        let what = match self.clause {
            Clause::Scalar(name) => format!("{name} clause"),
            _ => "HAVING clause".to_owned(),
        };
        Ok(split_conjunction_owned(self.is_true(condition, &what)?))
    }

    fn is_true(&mut self, condition: &ast::Expr, what: &str) -> Result<Expr> {
        const TERM: &str = "Logical expression term";
        match unnested(condition) {
            ast::Expr::BinaryOp {
                left,
                op: BinaryOperator::And,
                right,
            } => Ok(self.is_true(left, TERM)?.and(self.is_true(right, TERM)?)),
            ast::Expr::BinaryOp {
                left,
                op: BinaryOperator::Or,
                right,
            } => Ok(self.is_true(left, TERM)?.or(self.is_true(right, TERM)?)),
            ast::Expr::UnaryOp {
                op: UnaryOperator::Not,
                expr,
            } if is_subquery_predicate(unnested(expr)) => {
                self.subquery_predicate(unnested(expr), Wanted::IsFalse)
            }
            predicate if is_subquery_predicate(predicate) => {
                self.subquery_predicate(predicate, Wanted::IsTrue)
            }
            other => self.predicate(other, what),
        }
    }

    pub(super) fn subquery_predicate(
        &mut self,
        predicate: &ast::Expr,
        wanted: Wanted,
    ) -> Result<Expr> {
        let result = match predicate {
            ast::Expr::Exists { subquery, negated } => self.exists(subquery).map(|exists| {
                if *negated == (wanted == Wanted::IsFalse) {
                    exists
                } else {
                    !exists
                }
            }),
            ast::Expr::InSubquery {
                expr,
                subquery,
                negated,
            } => {
                let comparison = Comparison {
                    value: expr,
                    op: Operator::Eq,
                    seeks_failure: false,
                    query: subquery,
                };
                self.any_or_none(&comparison, *negated, wanted)
            }
            ast::Expr::AnyOp {
                left,
                compare_op,
                right,
                is_some: _,
            }
            | ast::Expr::AllOp {
                left,
                compare_op,
                right,
            } => {
                let is_all = matches!(predicate, ast::Expr::AllOp { .. });
                match (comparison(compare_op), right.as_ref()) {
                    (Some(op), ast::Expr::Subquery(query)) => {
                        // `<> ALL` is `NOT IN`, which a hash join can answer.
                        let is_not_in = is_all && op == Operator::NotEq;
                        let op = if is_not_in { Operator::Eq } else { op };
                        let comparison = Comparison {
                            value: left,
                            op,
                            seeks_failure: is_all && !is_not_in,
                            query,
                        };
                        self.any_or_none(&comparison, is_all, wanted)
                    }
                    _ => Err(Error::new(
                        ErrorCode::SyntaxError,
                        "ANY, SOME and ALL need a subquery",
                    )),
                }
            }
            other => Err(unsupported(other)),
        };
        result.map_err(|error| error.at(self.locate(predicate)))
    }

    fn plan_subquery(&mut self, query: &Query) -> Result<Relation> {
        self.planner.joins.spend(1)?;
        self.planner
            .query(query, self.scope.for_subquery(), Order::Ignored)
    }

    fn ask(&mut self, query: &Query, plan: LogicalPlan, question: Question) -> Expr {
        let stem = if matches!(question, Question::Exists(_)) {
            "exists"
        } else {
            "subquery"
        };
        let symbol = self.planner.symbol(stem);
        let answer = column(&symbol);
        let subquery = Subquery {
            symbol,
            plan,
            question,
            at: query_start(query),
        };
        self.deferred.push(Deferred::Subquery(Box::new(subquery)));
        answer
    }

    /// Asks for one boolean aggregate of all the rows.
    fn ask_aggregate(&mut self, query: &Query, plan: LogicalPlan, call: Expr) -> Result<Expr> {
        let symbol = self.planner.symbol("any");
        let value = semantics::boolean(column(&symbol));
        let plan = nodes::aggregate(plan, Vec::new(), vec![(symbol, call)])?;
        Ok(self.ask(query, plan, Question::Value(value)))
    }

    pub(super) fn scalar_subquery(&mut self, query: &Query) -> Result<Typed> {
        let relation = self.plan_subquery(query)?;
        let mut columns: Vec<_> = relation.fields.iter().map(|field| field.value()).collect();
        let value = match columns.pop_if(|_| relation.fields.len() == 1) {
            Some(value) => value,
            None => semantics::call("$row", columns, self.session())?,
        };
        let ty = value.ty.clone();
        Ok(Typed {
            expr: self.ask(query, relation.plan, Question::Value(value)),
            ty,
        })
    }

    fn exists(&mut self, query: &Query) -> Result<Expr> {
        let plan = rows_for_existence(self.plan_subquery(query)?.plan)?;
        if is_correlated(&plan)? {
            return Ok(self.ask(query, plan, Question::Exists(None)));
        }
        Ok(self
            .ask_aggregate(query, nodes::limit(plan, 0, Some(1)), bool_or(lit(true)))?
            .is_not_null())
    }

    fn any_or_none(
        &mut self,
        comparison: &Comparison<'_>,
        negated: bool,
        wanted: Wanted,
    ) -> Result<Expr> {
        if !negated {
            return self.any(comparison, wanted);
        }
        let any = self.any(comparison, wanted.negated())?;
        Ok(if wanted == Wanted::Value { !any } else { any })
    }

    /// True if the comparison is for some row; else NULL if it is for some row; else false.
    fn any(&mut self, comparison: &Comparison<'_>, wanted: Wanted) -> Result<Expr> {
        let values = match unnested(comparison.value) {
            ast::Expr::Tuple(fields) if comparison.op == Operator::Eq && fields.len() > 1 => fields
                .iter()
                .map(|field| self.shared(field, 2))
                .collect::<Result<_>>()?,
            value => vec![self.shared(value, 2)?],
        };
        let mut relation = self.plan_subquery(comparison.query)?;
        if let Some(function) = deciding_aggregate(comparison, &values, &relation)? {
            relation = self.extreme(relation, function)?;
        }
        let test = self.test(comparison, &values, &relation)?;
        let found = self.ask(
            comparison.query,
            relation.plan,
            Question::Exists(Some(test)),
        );
        if wanted == Wanted::IsTrue {
            return Ok(found);
        }
        let unknown = self.any_unknown(comparison, &values)?;
        Ok(match wanted {
            Wanted::IsFalse => (!found).and(!unknown),
            _ => found.or(unknown.and(lit(ScalarValue::Boolean(None)))),
        })
    }

    /// Whether the comparison is NULL for some row. This reads the subquery a second time.
    fn any_unknown(&mut self, comparison: &Comparison<'_>, values: &[Typed]) -> Result<Expr> {
        let relation = self.plan_subquery(comparison.query)?;
        if let ([value], [field]) = (values, relation.fields.as_slice())
            && !value.ty.is_nested()
            && !is_correlated(&relation.plan)?
        {
            // NULL if there is no row at all.
            let has_null = self.ask_aggregate(
                comparison.query,
                relation.plan,
                bool_or(field.value().expr.is_null()),
            )?;
            return Ok(has_null
                .clone()
                .is_not_null()
                .and(has_null.or(value.expr.clone().is_null())));
        }
        let is_unknown = self.test(comparison, values, &relation)?.is_null();
        Ok(self.ask(
            comparison.query,
            relation.plan,
            Question::Exists(Some(is_unknown)),
        ))
    }

    /// The comparison with one row of the subquery.
    fn test(&self, comparison: &Comparison<'_>, values: &[Typed], rows: &Relation) -> Result<Expr> {
        let session = self.session();
        let mut columns: Vec<_> = rows.fields.iter().map(|field| field.value()).collect();
        let mut values = values.to_vec();
        if values.len() != columns.len() {
            for side in [&mut values, &mut columns]
                .into_iter()
                .filter(|side| side.len() > 1)
            {
                *side = vec![semantics::call("$row", std::mem::take(side), session)?];
            }
        }
        let tests = std::iter::zip(values, columns)
            .map(|(value, column)| {
                Ok(semantics::compare(comparison.op, value, column, session)?.expr)
            })
            .collect::<Result<Vec<_>>>()?;
        let test = nodes::conjunction(tests).unwrap_or(lit(true));
        Ok(if comparison.seeks_failure {
            !test
        } else {
            test
        })
    }

    fn extreme(&mut self, mut relation: Relation, function: &str) -> Result<Relation> {
        let args = relation
            .fields
            .drain(..)
            .map(|field| field.value())
            .collect();
        let call = semantics::aggregate(function, args, self.session())?;
        let symbol = self.planner.symbol(function);
        let value = call.finish(column(&symbol));
        let plan = nodes::aggregate(
            relation.plan,
            Vec::new(),
            vec![(symbol, call.function.call(call.args))],
        )?;
        self.planner
            .compute(plan, vec![(function.to_owned(), value)])
    }
}

/// The one row that decides an inequality with a whole subquery: its least or its greatest.
fn deciding_aggregate(
    comparison: &Comparison<'_>,
    values: &[Typed],
    rows: &Relation,
) -> Result<Option<&'static str>> {
    let seeks_greater = match comparison.op {
        Operator::Lt | Operator::LtEq => !comparison.seeks_failure,
        Operator::Gt | Operator::GtEq => comparison.seeks_failure,
        _ => return Ok(None),
    };
    let ([value], [field]) = (values, rows.fields.as_slice()) else {
        return Ok(None);
    };
    // NaN, and NULL inside a value, have no place in the order.
    let is_ordered = |ty: &SqlType| !ty.is_float() && !ty.is_nested() && *ty != SqlType::Unknown;
    let applies = is_ordered(&value.ty) && is_ordered(&field.ty) && !is_correlated(&rows.plan)?;
    Ok(applies.then_some(if seeks_greater { "max" } else { "min" }))
}

/// Drops the top nodes that cannot change whether there is a row.
fn rows_for_existence(mut plan: LogicalPlan) -> Result<LogicalPlan> {
    loop {
        let input = match &plan {
            LogicalPlan::Projection(projection) => &projection.input,
            LogicalPlan::Sort(sort) => &sort.input,
            LogicalPlan::Limit(limit) if keeps_first_row(limit)? => &limit.input,
            LogicalPlan::Aggregate(aggregate) if aggregate.aggr_expr.is_empty() => &aggregate.input,
            _ => return Ok(plan),
        };
        plan = input.as_ref().clone();
    }
}

pub(super) fn keeps_first_row(limit: &datafusion::logical_expr::Limit) -> Result<bool> {
    Ok(matches!(limit.get_skip_type()?, SkipType::Literal(0))
        && !matches!(limit.get_fetch_type()?, FetchType::Literal(Some(0))))
}

pub(super) fn is_subquery_predicate(expr: &ast::Expr) -> bool {
    use ast::Expr::{AllOp, AnyOp, Exists, InSubquery};
    matches!(
        expr,
        Exists { .. } | InSubquery { .. } | AnyOp { .. } | AllOp { .. }
    )
}

pub(super) fn unnested(mut expr: &ast::Expr) -> &ast::Expr {
    while let ast::Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

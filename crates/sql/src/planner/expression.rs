//! Translates expressions. Logic is here; what the other operators mean is in
//! `semantics`.

use datafusion::common::Column as Symbol;
use datafusion::logical_expr::{Expr, Operator, SortExpr, binary_expr, when};
use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, Subscript, UnaryOperator,
};
use tributary_spi::{ErrorCode, Location, Result, Session, SqlType};

use super::case::{calls_function, keep_lazy};
use super::deferred::Deferred;
use super::nodes::{self, Assignment};
use super::scope::Scope;
use super::subquery::Wanted;
use super::window::NamedWindows;
use super::{Planner, literal, unsupported};
use crate::semantics::{self, boolean, type_mismatch};
use crate::syntax::{fold, resolve_type};
use crate::typed::Typed;

/// Where an expression stands, which decides whether it may hold aggregates and window functions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Clause {
    /// Neither, in the clause of this name.
    Scalar(&'static str),
    Select,
    Having,
    UngroupedOrderBy,
    InAggregate,
}

/// What the expressions of one `SELECT` share.
#[derive(Default)]
pub(super) struct Block<'q> {
    pub named_windows: NamedWindows<'q>,
    pub aggregates: Vec<Assignment>,
    /// What the aggregates' arguments need.
    pub before_aggregation: Vec<Deferred>,
    pub grouping_arguments: Vec<(Expr, Option<Location>)>,
    pub windows: Vec<Assignment>,
}

impl Block<'_> {
    pub fn has_aggregates(&self) -> bool {
        !self.aggregates.is_empty()
    }

    pub fn is_aggregate_or_window(&self, symbol: &Symbol) -> bool {
        self.aggregates
            .iter()
            .chain(&self.windows)
            .any(|(other, _)| other == symbol)
    }
}

pub(super) struct Translator<'t, 'a, 'q> {
    pub planner: &'t mut Planner<'a>,
    pub scope: Scope<'t>,
    pub block: &'t mut Block<'q>,
    pub clause: Clause,
    pub in_window: bool,
    /// The parameters of the lambdas around the expression, innermost last.
    pub lambda_parameters: Vec<(String, Typed)>,
    /// What must be computed before the expressions translated so far, in order.
    pub deferred: Vec<Deferred>,
}

impl<'a> Planner<'a> {
    pub(super) fn translator<'t, 'q>(
        &'t mut self,
        scope: Scope<'t>,
        block: &'t mut Block<'q>,
        clause: Clause,
    ) -> Translator<'t, 'a, 'q> {
        Translator {
            planner: self,
            scope,
            block,
            clause,
            in_window: false,
            lambda_parameters: Vec::new(),
            deferred: Vec::new(),
        }
    }
}

pub(super) fn comparison(op: &BinaryOperator) -> Option<Operator> {
    Some(match op {
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::NotEq => Operator::NotEq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        _ => return None,
    })
}

/// In a cast, Trino calls an unknown type a mismatch.
fn cast_target(ty: &ast::DataType) -> Result<SqlType> {
    resolve_type(ty).map_err(|error| match error.code {
        ErrorCode::TypeNotFound => type_mismatch(error.message),
        _ => error,
    })
}

impl<'a> Translator<'_, 'a, '_> {
    pub fn session(&self) -> &'a Session {
        self.planner.session()
    }

    pub fn locate(&self, expr: &ast::Expr) -> Option<Location> {
        self.planner.positions.of(expr)
    }

    pub fn take_deferred(&mut self) -> Vec<Deferred> {
        std::mem::take(&mut self.deferred)
    }

    pub fn translate(&mut self, expr: &ast::Expr) -> Result<Typed> {
        self.planner.expressions.spend(1)?;
        let mut value = self
            .dispatch(expr)
            .map_err(|error| error.at(self.locate(expr)))?;
        if value.ty == SqlType::Boolean {
            value.expr = keep_lazy(value.expr)?;
        }
        self.planner.parameters.infer_operands(expr, &value.ty);
        Ok(value)
    }

    pub fn translate_all(&mut self, exprs: &[ast::Expr]) -> Result<Vec<Typed>> {
        exprs.iter().map(|expr| self.translate(expr)).collect()
    }

    fn dispatch(&mut self, expr: &ast::Expr) -> Result<Typed> {
        use ast::Expr as E;
        let session = self.session();
        match expr {
            E::Identifier(name) => self.column(std::slice::from_ref(name)),
            E::CompoundIdentifier(parts) => self.column(parts),
            E::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            E::Nested(inner) => self.translate(inner),
            E::Value(value) => self.planner.parameters.value(&value.value, session),
            E::TypedString(typed) => literal::typed(typed, session),
            E::Interval(interval) => literal::interval(interval),
            E::Tuple(fields) => semantics::call("$row", self.translate_all(fields)?, session),
            E::UnaryOp { op, expr } => self.unary(*op, expr),
            E::BinaryOp { left, op, right } => self.binary(left, op, right),
            E::IsNull(value) => Ok(boolean(self.translate(value)?.expr.is_null())),
            E::IsNotNull(value) => Ok(boolean(self.translate(value)?.expr.is_not_null())),
            E::IsDistinctFrom(left, right) => self.compare(Operator::IsDistinctFrom, left, right),
            E::IsNotDistinctFrom(left, right) => {
                self.compare(Operator::IsNotDistinctFrom, left, right)
            }
            E::Between {
                expr,
                negated,
                low,
                high,
            } => self.between(expr, *negated, low, high),
            E::InList {
                expr,
                list,
                negated,
            } => {
                let (value, list) = (self.translate(expr)?, self.translate_all(list)?);
                self.bounded(semantics::in_list(value, list, *negated, session)?)
            }
            E::Like {
                negated,
                any: false,
                expr,
                pattern,
                escape_char,
            } => {
                let escape = escape_char
                    .as_ref()
                    .map(|escape| self.planner.parameters.value(&escape.value, session))
                    .transpose()?;
                semantics::like(
                    self.translate(expr)?,
                    self.translate(pattern)?,
                    escape,
                    *negated,
                )
            }
            E::Cast {
                kind,
                expr,
                data_type,
                array: false,
                format: None,
            } => semantics::cast(
                self.translate(expr)?,
                &cast_target(data_type)?,
                *kind == CastKind::TryCast,
                session,
            ),
            E::Case {
                case_token: _,
                end_token: _,
                operand,
                conditions,
                else_result,
            } => self.case(operand.as_deref(), conditions, else_result.as_deref()),
            E::Function(function) => self.function(function, expr),
            E::Subquery(query) => self.scalar_subquery(query),
            E::Exists { .. } | E::InSubquery { .. } | E::AnyOp { .. } | E::AllOp { .. } => {
                self.subquery_predicate(expr, Wanted::Value).map(boolean)
            }
            E::AtTimeZone {
                timestamp,
                time_zone,
            } => self.at_time_zone(timestamp, time_zone),
            E::Lambda(_) => Err(type_mismatch(
                "Lambda expression should always be used inside a function".to_owned(),
            )),
            E::Named { name, .. } => Err(unsupported(&name.value)),
            other => Err(unsupported(other)),
        }
    }

    fn column(&mut self, parts: &[ast::Ident]) -> Result<Typed> {
        let parameter = parts.split_first().and_then(|(first, fields)| {
            let mut parameters = self.lambda_parameters.iter();
            let (_, value) = parameters.rfind(|(name, _)| *name == fold(first))?;
            Some((value.clone(), fields))
        });
        let (value, fields) = parameter.map_or_else(|| self.scope.resolve(parts), Ok)?;
        fields
            .iter()
            .try_fold(value, |row, field| semantics::row_field(row, &fold(field)))
    }

    fn access(&mut self, root: &ast::Expr, chain: &[AccessExpr]) -> Result<Typed> {
        chain
            .iter()
            .try_fold(self.translate(root)?, |value, access| match access {
                AccessExpr::Dot(ast::Expr::Identifier(field)) => {
                    semantics::row_field(value, &fold(field))
                }
                AccessExpr::Subscript(Subscript::Index { index }) => semantics::call(
                    "$subscript",
                    vec![value, self.translate(index)?],
                    self.session(),
                ),
                other => Err(unsupported(other)),
            })
    }

    fn at_time_zone(&mut self, value: &ast::Expr, zone: &ast::Expr) -> Result<Typed> {
        use SqlType::{Time, TimeWithZone, Timestamp, TimestampWithZone};
        let (value, zone) = (self.translate(value)?, self.translate(zone)?);
        if !matches!(
            value.ty,
            Time(_) | TimeWithZone(..) | Timestamp(_) | TimestampWithZone(..)
        ) {
            return Err(type_mismatch(format!(
                "Type of value must be a time or timestamp with or without time zone (actual {})",
                value.ty
            )));
        }
        semantics::call("at_timezone", vec![value, zone], self.session())
    }

    fn unary(&mut self, op: UnaryOperator, operand: &ast::Expr) -> Result<Typed> {
        match (op, operand) {
            (UnaryOperator::Not, _) => Ok(boolean(!self.logical_operand(operand)?)),
            // The sign belongs to the literal, or the least integer could not be written.
            (
                UnaryOperator::Minus,
                ast::Expr::Value(ast::ValueWithSpan {
                    value: ast::Value::Number(digits, _),
                    ..
                }),
            ) => semantics::number_literal(&format!("-{digits}")),
            (UnaryOperator::Minus, _) => semantics::negate(self.translate(operand)?),
            (UnaryOperator::Plus, _) => {
                let value = self.translate(operand)?;
                let ty = &value.ty;
                if ty.is_integer() || ty.is_float() || matches!(ty, SqlType::Decimal { .. }) {
                    return Ok(value);
                }
                Err(type_mismatch(format!(
                    "Unary '+' operator cannot by applied to {ty} type"
                )))
            }
            _ => Err(unsupported(format!("The operator {op}"))),
        }
    }

    fn binary(
        &mut self,
        left: &ast::Expr,
        op: &BinaryOperator,
        right: &ast::Expr,
    ) -> Result<Typed> {
        let session = self.session();
        let op = match op {
            BinaryOperator::And => return self.logical(left, Operator::And, right),
            BinaryOperator::Or => return self.logical(left, Operator::Or, right),
            BinaryOperator::StringConcat => {
                return semantics::call(
                    "concat",
                    vec![self.translate(left)?, self.translate(right)?],
                    session,
                );
            }
            BinaryOperator::Plus => Operator::Plus,
            BinaryOperator::Minus => Operator::Minus,
            BinaryOperator::Multiply => Operator::Multiply,
            BinaryOperator::Divide => Operator::Divide,
            BinaryOperator::Modulo => Operator::Modulo,
            other => {
                let op = comparison(other)
                    .ok_or_else(|| unsupported(format!("The operator {other}")))?;
                return self.compare(op, left, right);
            }
        };
        semantics::arithmetic(op, self.translate(left)?, self.translate(right)?, session)
    }

    fn compare(&mut self, op: Operator, left: &ast::Expr, right: &ast::Expr) -> Result<Typed> {
        let (left, right) = (self.translate(left)?, self.translate(right)?);
        self.bounded(semantics::compare(op, left, right, self.session())?)
    }

    /// For a result that may hold an operand twice, which nesting would make exponential.
    pub fn bounded(&self, value: Typed) -> Result<Typed> {
        crate::limits::EXPRESSIONS.check(nodes::size(&value.expr)?)?;
        Ok(value)
    }

    /// Translates an operand of which `uses` copies will be made.
    pub fn shared(&mut self, expr: &ast::Expr, uses: usize) -> Result<Typed> {
        let value = self.translate(expr)?;
        self.share(value, uses)
    }

    pub fn share(&mut self, value: Typed, uses: usize) -> Result<Typed> {
        if !value.expr.is_volatile() {
            self.planner
                .expressions
                .spend(nodes::size(&value.expr)?.saturating_mul(uses))?;
            return Ok(value);
        }
        let symbol = self.planner.symbol("expr");
        self.deferred
            .push(Deferred::Value((symbol.clone(), value.expr)));
        Ok(Typed {
            expr: Expr::Column(symbol),
            ty: value.ty,
        })
    }

    /// A function on the right may fail, so it skips the rows that a short left side decides.
    fn logical(&mut self, left: &ast::Expr, op: Operator, right: &ast::Expr) -> Result<Typed> {
        const MOST_REPEATED_TERMS: usize = 64;
        let (left, mut right) = (self.logical_operand(left)?, self.logical_operand(right)?);
        if calls_function(&right)?
            && !left.is_volatile()
            && nodes::size(&left)? <= MOST_REPEATED_TERMS
        {
            let is_undecided = match op {
                Operator::And => left.clone().is_not_false(),
                _ => left.clone().is_not_true(),
            };
            right = keep_lazy(when(is_undecided, right).end()?)?;
        }
        Ok(boolean(binary_expr(left, op, right)))
    }

    fn logical_operand(&mut self, expr: &ast::Expr) -> Result<Expr> {
        self.predicate(expr, "Logical expression term")
    }

    /// Translates what must be a boolean; `what` names it in the error.
    pub fn predicate(&mut self, expr: &ast::Expr, what: &str) -> Result<Expr> {
        let value = self.translate(expr)?;
        self.planner.parameters.infer(expr, &SqlType::Boolean);
        if !matches!(value.ty, SqlType::Boolean | SqlType::Unknown) {
            let message = format!("{what} must evaluate to a boolean (actual: {})", value.ty);
            return Err(type_mismatch(message).at(self.locate(expr)));
        }
        Ok(semantics::coerce(value, &SqlType::Boolean, self.session())?.expr)
    }

    /// NULL comes last in both directions, unless the user says otherwise.
    pub fn sort_key(&self, value: Typed, item: &ast::OrderByExpr) -> Result<SortExpr> {
        let ast::OrderByExpr {
            expr,
            options: ast::OrderByOptions { asc, nulls_first },
            with_fill,
        } = item;
        if with_fill.is_some() {
            return Err(unsupported("WITH FILL"));
        }
        if !semantics::is_orderable(&value.ty) {
            let message = format!(
                "Type {} is not orderable, and therefore cannot be used in ORDER BY: {expr}",
                value.ty
            );
            return Err(type_mismatch(message).at(self.locate(expr)));
        }
        Ok(value
            .expr
            .sort(asc.unwrap_or(true), nulls_first.unwrap_or(false)))
    }
}

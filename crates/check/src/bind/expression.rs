//! Expressions, each with what is known of its values.

use std::sync::Arc;

use datafusion::logical_expr::Operator;
use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, DataType, Expr, Query, Subscript, UnaryOperator,
};
use itertools::Itertools;
use tributary_spi::SqlType;
use tributary_sql::{grammar, typing};

use super::scope::Scope;
use super::{Binder, How, Kind, Origin, Traits, Value};
use crate::text::{Span, UNDEFINED};
use crate::tree::fold;

impl<'a> Value<'a> {
    pub(super) fn new(kind: Kind, args: Vec<Self>, span: Span, traits: Traits) -> Self {
        Self {
            kind,
            args,
            syntax: None,
            span,
            traits,
        }
    }
}

impl<'a> Binder<'a> {
    pub(super) fn value(&mut self, expr: &'a Expr, scope: Scope<'_, 'a>) -> Value<'a> {
        self.work += 1;
        let value = match self.is_exhausted() {
            true => Value::new(Kind::Other, Vec::new(), Span::empty(), Traits::default()),
            false => self.dispatch(expr, scope),
        };
        Value {
            syntax: value.syntax.or(Some(expr)),
            ..value
        }
    }

    fn dispatch(&mut self, expr: &'a Expr, scope: Scope<'_, 'a>) -> Value<'a> {
        match expr {
            Expr::Identifier(name) => self.column(std::slice::from_ref(name), scope),
            Expr::CompoundIdentifier(parts) => self.column(parts, scope),
            Expr::Nested(inner) | Expr::Named { expr: inner, .. } => self.value(inner, scope),
            Expr::Value(literal) => constant(&literal.value, literal.span),
            Expr::TypedString(literal) => typed_constant(&literal.data_type, &literal.value),
            Expr::Function(call) => self.call(call, scope),
            Expr::BinaryOp { left, op, right } => self.binary(left, op, right, scope),
            Expr::UnaryOp {
                op: UnaryOperator::Not,
                expr,
            } => self.predicate(Kind::Not, [&**expr], false, scope),
            Expr::UnaryOp { op, expr } => {
                let inner = self.value(expr, scope);
                match &inner.kind {
                    Kind::Number(digits) => Value {
                        kind: Kind::Number(format!("{op}{digits}")),
                        syntax: None,
                        ..inner
                    },
                    _ => self.alike(Kind::Other, inner),
                }
            }
            Expr::IsNull(inner) => self.predicate(Kind::IsNull, [&**inner], false, scope),
            Expr::IsNotNull(inner) => self.predicate(Kind::IsNull, [&**inner], true, scope),
            Expr::IsTrue(inner) => self.predicate(Kind::Other, [&**inner], false, scope),
            Expr::IsDistinctFrom(left, right) => self.predicate(
                Kind::Compare(Operator::IsDistinctFrom),
                [&**left, right],
                false,
                scope,
            ),
            Expr::IsNotDistinctFrom(left, right) => self.predicate(
                Kind::Compare(Operator::IsNotDistinctFrom),
                [&**left, right],
                false,
                scope,
            ),
            Expr::Between {
                expr,
                negated,
                low,
                high,
            } => self.predicate(Kind::Between, [&**expr, low, high], *negated, scope),
            Expr::InList {
                expr,
                list,
                negated,
            } => self.predicate(
                Kind::InList,
                [&**expr].into_iter().chain(list),
                *negated,
                scope,
            ),
            Expr::Like {
                expr,
                pattern,
                negated,
                ..
            } => self.predicate(Kind::Other, [&**expr, pattern], *negated, scope),
            Expr::AnyOp { left, right, .. } | Expr::AllOp { left, right, .. } => {
                self.predicate(Kind::Other, [&**left, right], false, scope)
            }
            Expr::InSubquery {
                expr,
                subquery,
                negated,
            } => {
                let args = vec![self.value(expr, scope), self.subquery(subquery, scope)];
                self.test(Kind::InQuery, args, *negated)
            }
            Expr::Subquery(query) => self.subquery(query, scope),
            Expr::Exists { subquery, .. } => {
                let span = self.subquery(subquery, scope).span;
                Value::new(
                    Kind::Subquery,
                    Vec::new(),
                    span,
                    Traits {
                        ty: Some(SqlType::Boolean),
                        ..Traits::default()
                    },
                )
            }
            Expr::Cast {
                kind,
                expr,
                data_type,
                ..
            } => {
                let inner = self.value(expr, scope);
                let mut value = self.alike(Kind::Cast, inner);
                value.traits.ty = grammar::resolve_type(data_type).ok();
                value.traits.is_nullable |= *kind == CastKind::TryCast;
                value
            }
            Expr::Case {
                operand,
                conditions,
                else_result,
                case_token,
                end_token,
            } => {
                let results = conditions
                    .iter()
                    .map(|it| &it.result)
                    .chain(else_result.as_deref());
                let count = results.clone().count();
                let parts = results
                    .chain(operand.as_deref())
                    .chain(conditions.iter().map(|it| &it.condition));
                let mut args = self.values_of(parts, scope);
                // `CASE x WHEN NULL` compares as `=` does.
                if operand.is_some() {
                    let tested = args.split_off(count);
                    args.push(self.test(Kind::InList, tested, false));
                }
                let mut value =
                    self.choice(args, count, case_token.0.span.union(&end_token.0.span));
                value.traits.is_nullable |= else_result.is_none();
                value
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                let root = self.value(root, scope);
                access_chain
                    .iter()
                    .fold(root, |value, access| self.access(value, access, scope))
            }
            Expr::Lambda(lambda) => {
                let own = lambda.params.iter().map(|it| fold(&it.name));
                let parameters = scope.parameters.iter().cloned().chain(own).collect_vec();
                let body = self.value(
                    &lambda.body,
                    Scope {
                        parameters: &parameters,
                        ..scope
                    },
                );
                self.untyped(vec![body])
            }
            Expr::Interval(interval) => {
                let length = self.value(&interval.value, scope);
                self.untyped(vec![length])
            }
            Expr::Tuple(items) => {
                let items = self.values_of(items, scope);
                self.untyped(items)
            }
            Expr::AtTimeZone {
                timestamp,
                time_zone,
            } => {
                let args = self.values_of([&**timestamp, time_zone], scope);
                self.untyped(args)
            }
            _ => Value::new(Kind::Other, Vec::new(), Span::empty(), Traits::default()),
        }
    }

    pub(super) fn values_of(
        &mut self,
        exprs: impl IntoIterator<Item = &'a Expr>,
        scope: Scope<'_, 'a>,
    ) -> Vec<Value<'a>> {
        exprs.into_iter().map(|it| self.value(it, scope)).collect()
    }

    fn binary(
        &mut self,
        left: &'a Expr,
        op: &BinaryOperator,
        right: &'a Expr,
        scope: Scope<'_, 'a>,
    ) -> Value<'a> {
        use BinaryOperator as Written;
        let kind = match op {
            Written::And => Kind::And,
            Written::Or => Kind::Or,
            Written::Eq => Kind::Compare(Operator::Eq),
            Written::NotEq => Kind::Compare(Operator::NotEq),
            Written::Lt => Kind::Compare(Operator::Lt),
            Written::LtEq => Kind::Compare(Operator::LtEq),
            Written::Gt => Kind::Compare(Operator::Gt),
            Written::GtEq => Kind::Compare(Operator::GtEq),
            Written::Plus => Kind::Arithmetic(Operator::Plus),
            Written::Minus => Kind::Arithmetic(Operator::Minus),
            Written::Multiply => Kind::Arithmetic(Operator::Multiply),
            Written::Divide => Kind::Arithmetic(Operator::Divide),
            Written::Modulo => Kind::Arithmetic(Operator::Modulo),
            _ => Kind::Other,
        };
        let args = self.values_of([left, right], scope);
        let operator = match kind {
            Kind::Arithmetic(operator) => operator,
            Kind::Other => return self.untyped(args),
            _ => return self.test(kind, args, false),
        };
        let types = args[0].ty().zip(args[1].ty());
        let ty = match types {
            Some((one, two))
                if operator == Operator::Divide
                    && one.is_integer()
                    && two.is_integer()
                    && self.dialect.converts_freely() =>
            {
                None
            }
            Some((one, two)) => typing::of_arithmetic(operator, [one, two], self.session),
            None => None,
        };
        let keeps_unit = matches!(operator, Operator::Plus | Operator::Minus);
        let unit = args
            .iter()
            .find_map(|it| it.traits.unit.clone())
            .filter(|_| keeps_unit);
        let mut value = self.derived(kind, args, Span::empty(), ty);
        value.traits.unit = unit;
        value
    }

    fn predicate(
        &mut self,
        kind: Kind,
        parts: impl IntoIterator<Item = &'a Expr>,
        negated: bool,
        scope: Scope<'_, 'a>,
    ) -> Value<'a> {
        let args = self.values_of(parts, scope);
        self.test(kind, args, negated)
    }

    fn test(&mut self, kind: Kind, args: Vec<Value<'a>>, negated: bool) -> Value<'a> {
        let test = self.derived(kind, args, Span::empty(), Some(SqlType::Boolean));
        match negated {
            true => self.test(Kind::Not, vec![test], false),
            false => test,
        }
    }

    /// It has the traits of its first column, and the origins of all.
    pub(super) fn subquery(&mut self, query: &'a Query, scope: Scope<'_, 'a>) -> Value<'a> {
        let output = self.query(query, scope.for_subquery());
        let span = Span::union_iter(output.fields.iter().map(|it| it.span));
        let origins = output
            .fields
            .iter()
            .flat_map(|it| it.traits.origins.iter().cloned())
            .collect();
        let first = match output.fields.as_slice() {
            [only] if output.open.is_none() => only.traits.clone(),
            _ => Traits::default(),
        };
        let traits = Traits {
            origins: self.distinct(origins),
            bases: Arc::default(),
            is_constant: false,
            is_null: false,
            ..first
        };
        Value::new(Kind::Subquery, Vec::new(), span, traits)
    }

    fn access(
        &mut self,
        value: Value<'a>,
        access: &'a AccessExpr,
        scope: Scope<'_, 'a>,
    ) -> Value<'a> {
        match access {
            AccessExpr::Dot(Expr::Identifier(name)) => self.field_of(value, name),
            AccessExpr::Subscript(Subscript::Index { index }) => {
                let ty = match value.ty() {
                    Some(SqlType::Array(element) | SqlType::Map(_, element)) => {
                        Some(SqlType::clone(element))
                    }
                    _ => None,
                };
                let args = vec![value, self.value(index, scope)];
                self.derived(Kind::Other, args, Span::empty(), ty)
            }
            _ => self.untyped(vec![value]),
        }
    }

    /// One of the first `results` of the arguments.
    pub(super) fn choice(&mut self, args: Vec<Value<'a>>, results: usize, span: Span) -> Value<'a> {
        let chosen = || args.iter().take(results);
        let mut types = chosen().map(|it| it.ty().cloned());
        let first = types.next().flatten();
        let ty =
            first.and_then(|first| types.try_fold(first, |all, one| typing::common(&all, &one?)));
        let unit = chosen().find_map(|it| it.traits.unit.clone());
        let (is_nullable, is_constant) = (
            chosen().any(|it| it.traits.is_nullable),
            chosen().all(|it| it.traits.is_constant),
        );
        let mut value = self.derived(Kind::Choice(results), args, span, ty);
        // Constants have the narrowest type that holds them, and a wider one says nothing of a loss.
        value.traits.ty = value.traits.ty.filter(|_| !is_constant);
        (value.traits.unit, value.traits.is_nullable) = (unit, is_nullable);
        value
    }

    /// Of the same type and unit as its argument.
    pub(super) fn alike(&mut self, kind: Kind, inner: Value<'a>) -> Value<'a> {
        let (ty, unit) = (inner.traits.ty.clone(), inner.traits.unit.clone());
        let is_null = inner.traits.is_null;
        let mut value = self.derived(kind, vec![inner], Span::empty(), ty);
        (value.traits.unit, value.traits.is_null) = (unit, is_null);
        value
    }

    fn untyped(&mut self, args: Vec<Value<'a>>) -> Value<'a> {
        self.derived(Kind::Other, args, Span::empty(), None)
    }

    pub(super) fn derived(
        &mut self,
        kind: Kind,
        args: Vec<Value<'a>>,
        span: Span,
        ty: Option<SqlType>,
    ) -> Value<'a> {
        let span = args.iter().fold(span, |all, it| all.union(&it.span));
        let traits = self.derived_traits(&args, ty);
        Value::new(kind, args, span, traits)
    }

    pub(super) fn derived_traits(&mut self, args: &[Value<'a>], ty: Option<SqlType>) -> Traits {
        let origins = args.iter().flat_map(|it| it.traits.origins.iter());
        let changed = |it: &Origin| Origin {
            how: it.how.max(How::Transformation),
            ..it.clone()
        };
        Traits {
            ty,
            is_nullable: args.iter().any(|it| it.traits.is_nullable),
            is_constant: args
                .iter()
                .all(|it| it.traits.is_constant && it.column().is_none()),
            origins: self.distinct(origins.map(changed).collect()),
            ..Traits::default()
        }
    }

    /// Each column once, with the most that has been done to it.
    pub(super) fn distinct(&mut self, mut origins: Vec<Origin>) -> Arc<[Origin]> {
        self.work += origins.len() / 4;
        origins.sort_unstable_by(|one, other| other.cmp(one));
        origins.dedup_by(|one, other| one.table == other.table && one.column == other.column);
        origins.into_iter().rev().collect()
    }
}

fn constant<'a>(literal: &ast::Value, span: Span) -> Value<'a> {
    let (kind, ty) = match literal {
        ast::Value::Number(digits, _) => (Kind::Number(digits.clone()), typing::of_number(digits)),
        ast::Value::SingleQuotedString(text) if text.contains(UNDEFINED) => {
            (Kind::Other, Some(SqlType::VARCHAR))
        }
        ast::Value::SingleQuotedString(text) => (
            Kind::Text(text.clone()),
            Some(SqlType::Varchar(text.chars().count().try_into().ok())),
        ),
        ast::Value::Boolean(_) => (Kind::Other, Some(SqlType::Boolean)),
        ast::Value::Null => (Kind::Other, Some(SqlType::Unknown)),
        _ => (Kind::Other, None),
    };
    let is_null = *literal == ast::Value::Null;
    Value::new(
        kind,
        Vec::new(),
        span,
        Traits {
            ty,
            is_null,
            is_nullable: is_null,
            is_constant: true,
            ..Traits::default()
        },
    )
}

fn typed_constant<'a>(ty: &DataType, literal: &ast::ValueWithSpan) -> Value<'a> {
    let mut value = constant(&literal.value, literal.span);
    if let Kind::Text(text) = value.kind {
        value.kind = Kind::Typed(ty.to_string().to_lowercase(), text);
    }
    // The digits of a decimal or a time are those of its text.
    value.traits.ty = grammar::resolve_type(ty)
        .ok()
        .filter(|ty| !matches!(ty, SqlType::Decimal { .. } | SqlType::Char(_)));
    value
}

//! Comparisons and `IN`, in forms that no collation or NaN changes, and that can use an index.

use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{Expr, Operator};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;
use tributary_spi::{Declined, Domain, SqlType};

use super::expressions::{Translator, boolean, common_type, in_form, plain_value};
use super::numbers::is_lossless;
use super::{Sent, decline, filter};
use crate::{Condition, Dialect, Operation, Pushdown, Shape, Term, Use};

impl<D: Dialect> Translator<'_, D> {
    /// Of floats, it may go either way on NaN: the plan has a test for that beside it.
    pub fn comparison(&self, left: &Expr, operator: Operator, right: &Expr) -> Sent<Term<D::Kind>> {
        let value = |expr: &Expr| plain_value(expr.as_literal()?);
        let with_constant = match (value(left), value(right), operator.swap()) {
            (_, Some(value), _) => Some((left, operator, value)),
            (Some(value), _, Some(swapped)) => Some((right, swapped, value)),
            _ => None,
        };
        if let Some((operand, operator, value)) = with_constant
            && let Some(domain) = Domain::of_comparison(operator, value)
        {
            let test = self.within(operand, &domain.intersect(&Domain::not_null()))?;
            return Ok(match operator {
                Operator::IsNotDistinctFrom => {
                    boolean::<D>(format!("coalesce({}, FALSE)", test.sql), &[test])
                }
                Operator::IsDistinctFrom => {
                    boolean::<D>(format!("coalesce({}, TRUE)", test.sql), &[test])
                }
                _ => test,
            });
        }
        let own = [self.unwidened(left)?, self.unwidened(right)?];
        let [one, other] = self.comparable(&own)?;
        let written = |operator: &str| format!("{} {operator} {}", one.sql, other.sql);
        let mut tests = match operator {
            Operator::IsNotDistinctFrom => {
                return Ok(boolean::<D>(format!("({})", written(D::IS_SAME)), &own));
            }
            Operator::IsDistinctFrom => {
                return Ok(boolean::<D>(
                    format!("(NOT ({}))", written(D::IS_SAME)),
                    &own,
                ));
            }
            Operator::Eq => equality::<D>(&own, written("=")),
            Operator::NotEq => vec![written("<>")],
            Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq => {
                vec![written(&operator.to_string())]
            }
            other => return decline(format_args!("the operator {other} is not sent")),
        };
        tests.extend(
            own.iter()
                .filter(|term| !term.is_constant)
                .filter_map(D::is_proper),
        );
        Ok(boolean::<D>(format!("({})", tests.join(" AND ")), &own))
    }

    /// Every source compares exact numbers of different types exactly, and a cast would hide an index.
    pub fn unwidened(&self, expr: &Expr) -> Sent<Term<D::Kind>> {
        match expr {
            Expr::Cast(cast) if is_lossless(&self.type_of(&cast.expr)?, &self.type_of(expr)?) => {
                self.unwidened(&cast.expr)
            }
            _ => self.operand(expr),
        }
    }

    fn comparable(&self, [one, other]: &[Term<D::Kind>; 2]) -> Sent<[Term<D::Kind>; 2]> {
        let both = |purpose| {
            let (one, other) = (
                in_form::<D>(one, purpose, self.abilities)?,
                in_form::<D>(other, purpose, self.abilities)?,
            );
            let is_exact = |ty: &SqlType| ty.is_integer() || matches!(ty, SqlType::Decimal { .. });
            if !(is_exact(&one.ty) && is_exact(&other.ty)) {
                common_type(&one.ty, &other.ty)?;
            }
            Ok([one, other])
        };
        both(Use::Compare).or_else(|_: Declined| both(Use::Value))
    }

    /// NULL for NULL.
    fn within(&self, operand: &Expr, domain: &Domain) -> Sent<Term<D::Kind>> {
        let operand = self.operand(operand)?;
        let test = filter::exact::<D>(&operand, domain).ok_or_else(|| {
            Declined(format!(
                "the source does not compare these values of type {} as we do",
                operand.ty
            ))
        })?;
        Ok(boolean::<D>(format!("({test})"), &[operand]))
    }

    pub fn membership(&self, list: &InList) -> Sent<Term<D::Kind>> {
        let literals: Option<Vec<_>> = list.list.iter().map(Expr::as_literal).collect();
        let Some(literals) =
            literals.filter(|all| !all.is_empty() && !all.iter().any(|it| it.is_null()))
        else {
            return decline("its IN list is not one of constants");
        };
        if let Some(values) = literals
            .iter()
            .map(|it| plain_value(it))
            .collect::<Option<Vec<_>>>()
        {
            let domain = Domain::of_values(values);
            return self.within(
                &list.expr,
                &if list.negated {
                    domain.other_values()
                } else {
                    domain
                },
            );
        }
        let operand = self.in_form(&list.expr, Use::Compare)?;
        let items: Vec<_> = list
            .list
            .iter()
            .map(|item| self.operand(item))
            .try_collect()?;
        let words = if list.negated { "NOT IN" } else { "IN" };
        let sql = format!(
            "({} {words} ({}))",
            operand.sql,
            items.iter().map(|item| &item.sql).join(", ")
        );
        Ok(boolean::<D>(sql, &[operand]))
    }

    pub fn ordered(&self, floats: &[Expr]) -> Sent<Term<D::Kind>> {
        let is_number = |float: &&Expr| match float.as_literal() {
            Some(ScalarValue::Float32(Some(number))) => !number.is_nan(),
            Some(ScalarValue::Float64(Some(number))) => !number.is_nan(),
            _ => false,
        };
        let doubtful = floats.iter().filter(|float| !is_number(float));
        let doubtful: Vec<_> = doubtful
            .map(|float| self.in_form(float, Use::Compare))
            .try_collect()?;
        if doubtful.is_empty() {
            return decline("it compares constants");
        }
        self.apply(Operation::Ordered, &doubtful, &SqlType::Boolean)
    }

    /// NaN differs from everything, and passes no other comparison.
    pub fn float_comparison(
        &self,
        left: &Expr,
        operator: Option<&str>,
        right: &Expr,
    ) -> Sent<Term<D::Kind>> {
        use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        let known = [Eq, NotEq, Lt, LtEq, Gt, GtEq]
            .into_iter()
            .find(|it| Some(&*it.to_string()) == operator);
        let (Some(operator), true) = (known, self.type_of(left)?.is_float()) else {
            return decline("comparisons of arrays, maps and rows are not sent");
        };
        let tests = [
            self.comparison(left, operator, right)?,
            self.ordered(&[left.clone(), right.clone()])?,
        ];
        let words = if operator == NotEq { "OR NOT" } else { "AND" };
        Ok(boolean::<D>(
            format!("({} {words} {})", tests[0].sql, tests[1].sql),
            &tests,
        ))
    }
}

/// Two columns of one collation are also compared as they are, which an index can answer.
fn equality<D: Dialect>([one, other]: &[Term<D::Kind>; 2], exact: String) -> Vec<String> {
    if one.collation.is_none()
        || one.collation != other.collation
        || common_type(&one.ty, &other.ty).is_err()
    {
        return vec![exact];
    }
    let plain = format!("{} = {}", one.sql, other.sql);
    let equals = Condition {
        shape: Shape::OneOf,
        values: Vec::new(),
    };
    match [one, other].map(|term| D::pushdown(term.kind, &equals, &term.sql)) {
        [Pushdown::Exact, Pushdown::Exact] => vec![plain],
        [Pushdown::Narrowed(_), Pushdown::Narrowed(_)] => vec![plain, exact],
        _ => vec![exact],
    }
}

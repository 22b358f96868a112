//! Scalar expressions. What SQL spells alike everywhere is here, and the dialect has the rest.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{
    BinaryExpr, Case, Expr, ExprSchemable, Like, Operator, Volatility, binary_expr, lit,
};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;
use tributary_spi::{Declined, SqlType, Value};

use super::nodes::{SEES_MORE_ROWS, TOO_LARGE};
use super::{Sent, decline};
use crate::{Abilities, Constant, Dialect, Operation, Term, Use};

/// Of one chain of AND, OR or UNION.
pub(super) const MAX_OPERANDS: usize = 100;
/// Some forms write an operand several times, so nesting could make them grow exponentially.
const MAX_TERM_BYTES: usize = 200_000;

pub(super) struct Translator<'a, D: Dialect> {
    pub schema: &'a DFSchema,
    /// One for each field of the schema.
    pub columns: &'a [Term<D::Kind>],
    pub abilities: Abilities,
}

impl<D: Dialect> Translator<'_, D> {
    /// The value of a column of a query, which may be one that cannot be read.
    pub fn column(&self, expr: &Expr) -> Sent<Term<D::Kind>> {
        let term = match expr {
            Expr::Alias(alias) => self.column(&alias.expr)?,
            Expr::Column(column) => {
                let position = self.schema.maybe_index_of_column(column);
                let term = position.and_then(|position| self.columns.get(position));
                term.cloned()
                    .ok_or_else(|| Declined::because("it reads a column of another query"))?
            }
            Expr::Literal(value, _) => self.constant(value)?,
            Expr::BinaryExpr(binary) => self.binary(expr, binary)?,
            Expr::Not(inner) => self.test(inner, |sql| format!("(NOT {sql})"))?,
            Expr::IsNull(inner) | Expr::IsUnknown(inner) => {
                self.test(inner, |sql| format!("({sql} {})", D::IS_NULL))?
            }
            Expr::IsNotNull(inner) | Expr::IsNotUnknown(inner) => {
                self.test(inner, |sql| format!("({sql} IS NOT NULL)"))?
            }
            Expr::IsTrue(inner) => self.test(inner, |sql| format!("coalesce({sql}, FALSE)"))?,
            Expr::IsNotTrue(inner) => {
                self.test(inner, |sql| format!("coalesce(NOT {sql}, TRUE)"))?
            }
            Expr::IsFalse(inner) => {
                self.test(inner, |sql| format!("coalesce(NOT {sql}, FALSE)"))?
            }
            Expr::IsNotFalse(inner) => self.test(inner, |sql| format!("coalesce({sql}, TRUE)"))?,
            Expr::InList(list) => self.membership(list)?,
            Expr::Like(like) => self.like(like)?,
            Expr::Case(case) => self.case(case)?,
            Expr::Cast(cast) => self.widening(&cast.expr, &self.type_of(expr)?)?,
            Expr::ScalarFunction(call) => self.function(call, &self.type_of(expr)?)?,
            Expr::GroupingSet(_) => return decline("grouping sets are not sent"),
            other => return decline(format_args!("{} is not sent", other.variant_name())),
        };
        if term.sql.len() > MAX_TERM_BYTES {
            decline(TOO_LARGE)
        } else {
            Ok(term)
        }
    }

    pub fn operand(&self, expr: &Expr) -> Sent<Term<D::Kind>> {
        match self.column(expr)? {
            term if term.stands_for_float_key => decline("it works on our own form of floats"),
            term => Ok(term),
        }
    }

    pub fn in_form(&self, expr: &Expr, purpose: Use) -> Sent<Term<D::Kind>> {
        in_form::<D>(&self.operand(expr)?, purpose, self.abilities)
    }

    /// The type that has the expression's layout.
    pub fn type_of(&self, expr: &Expr) -> Sent<SqlType> {
        type_of_layout(&expr.get_type(self.schema).map_err(Declined::because)?)
    }

    fn constant(&self, value: &ScalarValue) -> Sent<Term<D::Kind>> {
        let ty = type_of_layout(&value.data_type())?;
        let constant = match value {
            _ if value.is_null() => Some(Constant::Null),
            ScalarValue::Float32(number) => number.map(f64::from).map(Constant::Float),
            ScalarValue::Float64(number) => number.map(Constant::Float),
            _ => plain_value(value).map(Constant::Other),
        };
        let sql = constant
            .as_ref()
            .and_then(|constant| D::constant(&ty, constant));
        let sql =
            sql.filter(|_| ty != SqlType::Unknown && (self.abilities.any_text || !ty.is_text()));
        let sql = sql.ok_or_else(|| {
            Declined(format!(
                "the source has no literal for a constant of type {ty}"
            ))
        })?;
        let ty = match ty {
            SqlType::Varchar(_) => SqlType::Varchar(
                value
                    .try_as_str()
                    .flatten()
                    .unwrap_or_default()
                    .chars()
                    .count()
                    .try_into()
                    .ok(),
            ),
            other => other,
        };
        Ok(Term {
            is_constant: true,
            value: plain_value(value),
            ..Term::computed::<D>(sql, &ty)
        })
    }

    fn test(&self, operand: &Expr, write: impl Fn(&str) -> String) -> Sent<Term<D::Kind>> {
        let operand = self.operand(operand)?;
        Ok(boolean::<D>(write(&operand.sql), &[operand]))
    }

    fn binary(
        &self,
        whole: &Expr,
        BinaryExpr { left, op, right }: &BinaryExpr,
    ) -> Sent<Term<D::Kind>> {
        match op {
            Operator::And | Operator::Or => {
                let terms: Vec<_> = split_binary(whole, *op)
                    .into_iter()
                    .map(|term| self.operand(term))
                    .try_collect()?;
                if terms.len() > MAX_OPERANDS {
                    return decline(TOO_LARGE);
                }
                let mut sql = String::new();
                for term in &terms {
                    sql = match (op, &term.sql) {
                        (_, first) if sql.is_empty() => first.clone(),
                        (_, next) if !term.can_fail || self.abilities.keeps_guards => {
                            format!("{sql} {op} {next}")
                        }
                        // Only a CASE keeps a source from computing it where the others have decided.
                        (Operator::Or, next) => {
                            format!("CASE WHEN {sql} THEN TRUE ELSE {sql} OR {next} END")
                        }
                        (_, next) => {
                            format!("CASE WHEN NOT ({sql}) THEN FALSE ELSE {sql} AND {next} END")
                        }
                    };
                    if sql.len() > MAX_TERM_BYTES {
                        return decline(TOO_LARGE);
                    }
                }
                Ok(boolean::<D>(format!("({sql})"), &terms))
            }
            Operator::Plus if is_float_zero(right) => self.plain_zero(left),
            _ => self.comparison(left, *op, right),
        }
    }

    fn plain_zero(&self, float: &Expr) -> Sent<Term<D::Kind>> {
        let float = self.operand(float)?;
        let (ty, nullable) = (float.ty.clone(), float.nullable);
        Ok(Term {
            nullable,
            ..self.apply(Operation::PlainZero, &[float], &ty)?
        })
    }

    fn like(&self, like: &Like) -> Sent<Term<D::Kind>> {
        let is_usual =
            !like.case_insensitive && like.escape_char.is_none_or(|escape| escape == '\\');
        let Some(pattern) = text_of(&like.pattern).filter(|_| is_usual) else {
            return decline("its LIKE has a pattern that is not constant");
        };
        let (mut characters, mut ours) = (pattern.chars(), String::new());
        while let Some(character) = characters.next() {
            match character {
                '%' | '_' => ours.push(character),
                '\\' => push_escaped(&mut ours, characters.next().unwrap_or(character)),
                _ => push_escaped(&mut ours, character),
            }
        }
        let test = self.matches(&like.expr, &ours)?;
        Ok(if like.negated {
            boolean::<D>(format!("(NOT {})", test.sql), &[test])
        } else {
            test
        })
    }

    fn matches(&self, text: &Expr, pattern: &str) -> Sent<Term<D::Kind>> {
        if pattern.contains('\0') {
            return decline("its pattern holds a NUL");
        }
        self.apply(
            Operation::Like(&D::text_literal(pattern)),
            &[self.operand(text)?],
            &SqlType::Boolean,
        )
    }

    fn case(&self, case: &Case) -> Sent<Term<D::Kind>> {
        let (mut sql, mut tests, mut results) = (String::from("CASE"), Vec::new(), Vec::new());
        for (when, then) in &case.when_then_expr {
            let test = match case.expr.as_deref() {
                Some(subject) if *subject != lit(true) => self.operand(&binary_expr(
                    subject.clone(),
                    Operator::Eq,
                    when.as_ref().clone(),
                ))?,
                _ => self.operand(when)?,
            };
            let result = self.in_form(then, Use::Value)?;
            sql += &format!(" WHEN {} THEN {}", test.sql, result.sql);
            tests.push(test);
            results.push(result);
        }
        if let Some(otherwise) = case
            .else_expr
            .as_deref()
            .filter(|it| !it.as_literal().is_some_and(ScalarValue::is_null))
        {
            let result = self.in_form(otherwise, Use::Value)?;
            sql += &format!(" ELSE {}", result.sql);
            results.push(result);
        }
        let term = Term::computed::<D>(sql + " END", &common_type_of(&results)?);
        Ok(made_of(term, &[tests, results].concat()))
    }

    /// DataFusion's own casts, which in our plans change no number but to round it to a float.
    fn widening(&self, operand: &Expr, to: &SqlType) -> Sent<Term<D::Kind>> {
        let operand = self.operand(operand)?;
        let keeps_fraction = operand
            .ty
            .digits()
            .zip(to.digits())
            .is_some_and(|(from, to)| from.1 <= to.1);
        match &operand.ty {
            from if from == to => Ok(operand),
            from if keeps_fraction || (to.is_float() && (from.is_integer() || from.is_float())) => {
                self.apply(Operation::Cast { from }, std::slice::from_ref(&operand), to)
            }
            from => decline(format_args!("this cast from {from} to {to} is not sent")),
        }
    }

    fn function(&self, call: &ScalarFunction, ty: &SqlType) -> Sent<Term<D::Kind>> {
        // Our kernels have their result's type as one more argument.
        let (name, args) = match (call.name(), call.args.split_last()) {
            ("$same", Some((only, []))) => return self.operand(only),
            (name, Some((_, args))) if name.starts_with('$') => (name, args),
            (name, _) => (name, &call.args[..]),
        };
        match (name, args) {
            _ if call.func.signature().volatility != Volatility::Immutable => {
                decline(format_args!("{} gives a new value each time", shown(name)))
            }
            ("$add", [float, zero]) if is_float_zero(zero) => self.plain_zero(float),
            ("$canonical", [float]) if ty.is_float() => self.plain_zero(float),
            ("$ordered", operands) => self.ordered(operands),
            ("$compare", [left, right, operator]) => {
                self.float_comparison(left, text_of(operator), right)
            }
            ("$float_key", [float, _]) => Ok(Term {
                stands_for_float_key: true,
                ..self.in_form(float, Use::Value)?
            }),
            ("$float_of_key", [key]) => match self.column(key)? {
                float if float.ty == *ty => Ok(Term {
                    stands_for_float_key: false,
                    ..float
                }),
                _ => decline("it works on our own form of floats"),
            },
            ("$starts_with", [text, prefix]) if let Some(prefix) = text_of(prefix) => {
                let mut pattern = String::new();
                prefix
                    .chars()
                    .for_each(|character| push_escaped(&mut pattern, character));
                self.matches(text, &(pattern + "%"))
            }
            ("$coalesce", _) => {
                let values: Vec<_> = args
                    .iter()
                    .map(|arg| self.in_form(arg, Use::Value))
                    .try_collect()?;
                let sql = format!(
                    "coalesce({})",
                    values.iter().map(|value| &value.sql).join(", ")
                );
                Ok(made_of(
                    Term::computed::<D>(sql, &common_type_of(&values)?),
                    &values,
                ))
            }
            ("$null_if", [value, other, _]) if !ty.is_float() && self.type_of(other)? == *ty => {
                let (test, value) = (
                    self.comparison(value, Operator::Eq, other)?,
                    self.in_form(value, Use::Value)?,
                );
                let sql = format!("CASE WHEN {} THEN NULL ELSE {} END", test.sql, value.sql);
                Ok(made_of(Term::computed::<D>(sql, &value.ty), &[test, value]))
            }
            ("$cast", [value, description]) => {
                let described =
                    text_of(description).and_then(|text| serde_json::from_str(text).ok());
                let (from, to, _zone, _now): (SqlType, SqlType, String, i64) =
                    described.ok_or_else(|| Declined::because("its cast is not described"))?;
                self.apply(
                    Operation::Cast { from: &from },
                    &[self.operand(value)?],
                    &to,
                )
            }
            _ => {
                let args: Vec<_> = args.iter().map(|arg| self.operand(arg)).try_collect()?;
                self.apply(Operation::Function(name), &args, ty)
            }
        }
    }

    pub fn apply(
        &self,
        operation: Operation<'_>,
        args: &[Term<D::Kind>],
        ty: &SqlType,
    ) -> Sent<Term<D::Kind>> {
        let is_possible = self.abilities.any_text || !args.iter().any(|arg| arg.ty.is_text());
        let term = D::operation(operation, args, ty, self.abilities).filter(|_| is_possible);
        let Some(term) = term.filter(|term| term.ty.arrow_type() == ty.arrow_type()) else {
            let name = match operation {
                Operation::Function(name) => shown(name).to_owned(),
                Operation::Cast { .. } => format!("a cast to {ty}"),
                Operation::Like(_) => "LIKE".to_owned(),
                Operation::PlainZero | Operation::Ordered => "a comparison".to_owned(),
            };
            return Err(differs(&name, args));
        };
        match made_of(term, args) {
            // We would have folded it, so it does fail. A source fails it even if no row needs it.
            term if term.is_constant && term.can_fail => decline(SEES_MORE_ROWS),
            term => Ok(term),
        }
    }
}

pub(super) fn in_form<D: Dialect>(
    term: &Term<D::Kind>,
    purpose: Use,
    abilities: Abilities,
) -> Sent<Term<D::Kind>> {
    let is_possible = !term.stands_for_float_key && (abilities.any_text || !term.ty.is_text());
    D::form(term, purpose)
        .filter(|_| is_possible)
        .ok_or_else(|| {
            let verb = match purpose {
                Use::Compare => "compare",
                Use::Key => "sort or group",
                Use::Value => "keep",
            };
            Declined(format!(
                "the source does not {verb} these values of type {} as we do",
                term.ty
            ))
        })
}

pub(super) fn differs<Kind>(name: &str, args: &[Term<Kind>]) -> Declined {
    let types = args.iter().map(|arg| &arg.ty).join(", ");
    Declined(format!(
        "the source may compute {name} of ({types}) otherwise"
    ))
}

pub(super) fn shown(name: &str) -> &str {
    name.trim_start_matches('$').trim_end_matches("_double")
}

pub(super) fn made_of<Kind: Copy>(term: Term<Kind>, operands: &[Term<Kind>]) -> Term<Kind> {
    Term {
        is_constant: operands.iter().all(|operand| operand.is_constant),
        ..term.failing(operands.iter().any(|operand| operand.can_fail))
    }
}

pub(super) fn boolean<D: Dialect>(sql: String, operands: &[Term<D::Kind>]) -> Term<D::Kind> {
    made_of(Term::computed::<D>(sql, &SqlType::Boolean), operands)
}

/// The type of a column of both, if the source need not convert either.
pub(super) fn common_type(one: &SqlType, other: &SqlType) -> Sent<SqlType> {
    use SqlType::{Char, Time, Timestamp, TimestampWithZone, Varchar};
    match (one, other) {
        (Varchar(one), Varchar(other)) => {
            Ok(Varchar(one.zip(*other).map(|(one, other)| one.max(other))))
        }
        (Char(_), Char(_))
        | (Time(_), Time(_))
        | (Timestamp(_), Timestamp(_))
        | (TimestampWithZone(..), TimestampWithZone(..)) => Ok(one.max(other).clone()),
        _ if one == other => Ok(one.clone()),
        _ => decline(format_args!(
            "the source would convert between {one} and {other}"
        )),
    }
}

fn common_type_of<Kind>(terms: &[Term<Kind>]) -> Sent<SqlType> {
    let (first, rest) = terms
        .split_first()
        .ok_or_else(|| Declined::because("it has no operand"))?;
    rest.iter()
        .try_fold(first.ty.clone(), |ty, term| common_type(&ty, &term.ty))
}

/// Ranks are unsigned in a plan, and bigints at a source.
fn type_of_layout(layout: &DataType) -> Sent<SqlType> {
    match layout {
        DataType::UInt64 => Ok(SqlType::Bigint),
        _ => SqlType::from_arrow(layout).map_err(|error| Declined(error.message)),
    }
}

pub(super) fn plain_value(value: &ScalarValue) -> Option<Value> {
    match value {
        ScalarValue::UInt64(rank) => Some(Value::Integer((*rank)?.try_into().ok()?)),
        _ => Value::from_scalar(value),
    }
}

fn text_of(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

fn is_float_zero(expr: &Expr) -> bool {
    match expr.as_literal() {
        Some(ScalarValue::Float32(Some(number))) => number.to_bits() == 0,
        Some(ScalarValue::Float64(Some(number))) => number.to_bits() == 0,
        _ => false,
    }
}

fn push_escaped(pattern: &mut String, character: char) {
    if matches!(character, '%' | '_' | '!') {
        pattern.push('!');
    }
    pattern.push(character);
}
